"""The one way to try again: exponential back-off, and as long as the other side asks, up to a cap."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt, wait_exponential

T = TypeVar("T")

# For a rate limit that names no end. GitHub asks for a minute, and for longer each time.
_RATE_LIMIT_BACK_OFF = wait_exponential(multiplier=60)


class TransientError(Exception):
    """A failure that may pass."""

    def __init__(self, message: str, *, wait: float | None = 0, maybe_stored: bool = False) -> None:
        super().__init__(message)
        self.wait = wait  # the seconds that the other side asked for; None for a rate limit that names no end
        self.maybe_stored = maybe_stored  # if it was a write, it may have taken effect all the same


class WaitTooLong(TransientError):
    """The next try would come after more than the policy's `max_wait`."""

    wait: float


@dataclass(frozen=True)
class RetryPolicy:
    """Times are in seconds."""

    tries: int
    first_wait: float
    factor: float  # each wait is this many times the one before
    min_wait: float = 0
    max_wait: float = math.inf
    retry_at_once: tuple[type[Exception], ...] = ()  # other errors to try again after, with no wait

    def call(
        self,
        action: Callable[[], T],
        *,
        repeatable: bool = True,
        before_retry: Callable[[], None] = lambda: None,
        log: logging.Logger | None = None,
    ) -> T:
        """What `action` returns. Its last failure is raised when the tries run out, or `WaitTooLong` before that.

        An action that is not `repeatable` is not tried again once it may have been stored. `before_retry` runs after
        each wait, and a failure of its own ends the tries.
        """

        def sleep(seconds: float) -> None:
            time.sleep(seconds)
            before_retry()

        retrying = Retrying(
            retry=retry_if_exception(partial(self._should_retry, repeatable=repeatable)),
            stop=stop_after_attempt(self.tries),
            wait=self._next_wait,
            before_sleep=partial(self._check_wait, log=log),
            sleep=sleep,
            reraise=True,
        )
        return retrying(action)

    def back_off(self, failures: int) -> float:
        """The wait after this many failures in a row, for a caller whose next try is not the same action."""
        state = RetryCallState(Retrying(), None, (), {})
        state.attempt_number = failures
        return wait_exponential(multiplier=self.first_wait, exp_base=self.factor, min=self.min_wait)(state)

    def _should_retry(self, error: BaseException, repeatable: bool) -> bool:
        if isinstance(error, TransientError):
            return repeatable or not error.maybe_stored
        return isinstance(error, self.retry_at_once)

    def _next_wait(self, state: RetryCallState) -> float:
        failure = _failure(state)
        if not isinstance(failure, TransientError):
            return 0
        asked = _RATE_LIMIT_BACK_OFF(state) if failure.wait is None else failure.wait
        return max(self.back_off(state.attempt_number), asked)

    def _check_wait(self, state: RetryCallState, log: logging.Logger | None) -> None:
        failure, seconds = _failure(state), state.upcoming_sleep
        if isinstance(failure, TransientError) and seconds > self.max_wait:
            raise WaitTooLong(str(failure), wait=seconds, maybe_stored=failure.maybe_stored)
        if log:
            log.log(logging.WARNING if seconds > 1 else logging.DEBUG, "%s; trying again in %.1f s", failure, seconds)


def _failure(state: RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None
