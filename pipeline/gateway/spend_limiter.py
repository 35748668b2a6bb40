"""The spend of one launch, across its gateways, or of several launches that share a limit."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from pipeline.gateway.meter import Meter
from pipeline.gateway.rules import Refusal
from pipeline.sandbox.job import SharedLimit

OVER_BUDGET = 402


@dataclass(eq=False)
class Reservation:
    """One request. It counts at its worst case unless its reply shows otherwise."""

    worst: float
    meter: Meter
    billed: bool = True

    @property
    def usd(self) -> float:
        if not (self.billed and self.worst):
            return 0.0
        metered = self.meter.usd
        return self.worst if metered is None else metered


def _counts_of(reservations: Iterable[Reservation]) -> list[tuple[int | None, bool]]:
    return [(each.meter.tokens, each.worst > 0) for each in reservations if each.billed]


class SpendLimiter:
    def __init__(
        self,
        limit: float | None = None,
        on_spend: Callable[[float], None] = lambda usd: None,
        on_refusal: Callable[[], None] = lambda: None,
        shared: SharedLimit | None = None,
    ) -> None:
        self._on_spend, self._on_refusal, self._shared = on_spend, on_refusal, shared
        self.refused = False
        self._limit = float("inf") if limit is None else limit
        self._spent = self._set_aside = 0.0
        self._counts: list[tuple[int | None, bool]] = []  # each billed reply's tokens, and whether it had a price
        self._open: set[Reservation] = set()
        self._closed = False
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, reservation: Reservation) -> Iterator[None]:
        """Hold a request within the shared limit, and within this launch's own."""
        with ExitStack() as held:
            try:
                if self._shared:
                    held.enter_context(self._shared.reserve(reservation))
                held.enter_context(self._hold(reservation))
            except Refusal as refusal:
                reservation.billed = False
                if refusal.status == OVER_BUDGET:
                    self.refused = True
                    self._on_refusal()
                raise
            yield

    def set_aside(self, usd: float) -> None:
        """This much of the limit, in all, is spent where no gateway sees it."""
        with self._changed:
            self._set_aside = usd

    @contextmanager
    def _hold(self, reservation: Reservation) -> Iterator[None]:
        """Hold the worst case while a request runs. One that fits only once others have ended waits for them."""
        with self._changed:
            while True:
                if self._closed:
                    raise Refusal(503, "The program has ended.")
                left = self._limit - self._spent - self._set_aside
                if reservation.worst and reservation.worst > left:
                    raise Refusal(
                        OVER_BUDGET,
                        f"This request could cost ${reservation.worst:.2f}, and ${max(left, 0):.2f} of the budget is left. "
                        "Raise `budget.usd`, or set a lower limit on output tokens.",
                    )
                if not reservation.worst or reservation.worst + sum(other.worst for other in self._open) <= left:
                    break
                self._changed.wait()
            self._open.add(reservation)
            self._report_spend()
        try:
            yield
        finally:
            with self._changed:
                self._open.remove(reservation)
                self._spent += reservation.usd
                self._counts += _counts_of([reservation])
                self._report_spend()
                self._changed.notify_all()

    def _report_spend(self) -> None:
        if not self._closed:
            self._on_spend(self._spent + sum(reservation.worst for reservation in self._open))

    @property
    def tokens(self) -> int | None:
        """None if no reply gave a count, or a priced one gave none. Others without a count are not a model's."""
        with self._changed:
            counts = [*self._counts, *_counts_of(self._open)]
        total = sum(tokens or 0 for tokens, _ in counts)
        if (counts and not total) or any(priced and not tokens for tokens, priced in counts):
            return None
        return total

    def close(self) -> float:
        """Admit no more requests, and give the total, with those still running."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
            return self._spent + sum(reservation.usd for reservation in self._open)
