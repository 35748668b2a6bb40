"""The controller's log: plain lines on standard error, with no secret and no traceback for an expected failure."""

import logging
import sys
from contextlib import suppress

from pipeline.core.errors import FocusError, ProgramError
from pipeline.core.text import Secrets

log = logging.getLogger("focus")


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
    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a closed terminal must not keep a run from saving its work
            print(record.getMessage(), file=sys.stderr, flush=True)  # a progress bar swaps the stream while it shows


plain_lines = PlainLines()


def describe(error: FocusError) -> str:
    tail = error.log.strip().splitlines()[-15:] if isinstance(error, ProgramError) else []
    return "\n".join([str(error), *(f"  | {line[:300]}" for line in tail)])


log.addFilter(plain_lines)
log.addHandler(_ToStandardError())
log.setLevel(logging.INFO)
log.propagate = False
