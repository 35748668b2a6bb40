"""The controller's log: plain lines on standard error, with no secret and no traceback for an expected failure."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pipeline.core.errors import FocusError, ProgramError
from pipeline.core.text import Secrets

log = logging.getLogger("focus")
MAX_SILENCE = 25.0  # seconds; 30 are promised, and a busy machine may be late


class PlainLines(logging.Filter):
    """Shows an expected failure as its message alone, and keeps secrets out of every line."""

    def __init__(self) -> None:
        super().__init__()
        self.secrets = Secrets()

    def filter(self, record: logging.LogRecord) -> bool:
        error = record.exc_info and record.exc_info[1]
        if isinstance(error, FocusError):
            log.error("%s", describe(error))
            return False
        text = record.getMessage()
        if record.exc_info:
            text, record.exc_info = f"{text}\n{logging.Formatter().formatException(record.exc_info)}", None
        record.msg, record.args = self.secrets.scrub(text), ()
        return True


class _ToStandardError(logging.Handler):
    last_line_at = 0.0

    def emit(self, record: logging.LogRecord) -> None:
        self.last_line_at = time.monotonic()
        with suppress(OSError):  # a closed terminal must not keep a run from saving its work
            print(record.getMessage(), file=sys.stderr, flush=True)  # a progress bar swaps the stream while it shows


plain_lines = PlainLines()
_handler = _ToStandardError()


@contextmanager
def never_silent(line: Callable[[], str]) -> Iterator[None]:
    """Log `line` whenever nothing else was logged for a while, so that a long step does not look like a hang."""
    ended = threading.Event()

    def watch() -> None:
        wait = MAX_SILENCE
        while not ended.wait(wait):
            if time.monotonic() - _handler.last_line_at >= MAX_SILENCE:
                log.info("%s", line())
            wait = _handler.last_line_at + MAX_SILENCE - time.monotonic()

    if not sys.stderr.isatty():  # a terminal has the bar
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def describe(error: FocusError) -> str:
    tail = error.log.strip().splitlines()[-15:] if isinstance(error, ProgramError) else []
    return "\n".join([str(error), *(f"  | {line[:300]}" for line in tail)])


log.addFilter(plain_lines)
log.addHandler(_handler)
log.setLevel(logging.INFO)
log.propagate = False
