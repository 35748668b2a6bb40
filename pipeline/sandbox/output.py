"""A program's output, in bounded memory and without secrets."""

from collections.abc import Callable

from pipeline.core.hidden_text import HiddenText
from pipeline.core.text import Secrets

LOG_BYTES = 16 << 10
MAX_LINE = 4 << 20
_KEPT = 256 << 10
_MARGIN = 8 << 10  # longer than any secret, a PEM key included


class Tail:
    """The end of one stream."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._cut = False

    def feed(self, chunk: bytes) -> None:
        self._data += chunk
        if len(self._data) > _KEPT:
            del self._data[:-_KEPT]
            self._cut = True

    def interrupt(self) -> None:
        """The writer was killed, perhaps halfway through a secret, so its last word goes."""
        ending = self._data[-_MARGIN:]
        if ending[-1:].strip():
            del self._data[-len(ending.split()[-1]) :]

    def text(self, secrets: Secrets, hidden: HiddenText) -> bytes:
        text = secrets.scrub(self._data.decode(errors="replace"))
        # The cut may have left the second half of a secret, which scrubbing cannot know.
        return hidden.remove(text[_MARGIN:] if self._cut else text).encode()


def log(stdout: Tail, stderr: Tail, secrets: Secrets, hidden: HiddenText) -> str:
    """Output, then errors. They are kept apart so that neither can split a secret in the other, or crowd it out."""
    out, err = stdout.text(secrets, hidden), stderr.text(secrets, hidden)
    err = err[-max(LOG_BYTES // 2, LOG_BYTES - len(out)) :]
    out = out[-(LOG_BYTES - len(err)) :]
    between = b"\n" if out and err and not out.endswith(b"\n") else b""
    return (out + between + err).decode(errors="ignore")


class Lines:
    """Hands over each line, scrubbed and without its ending. One over `MAX_LINE` bytes is dropped."""

    def __init__(self, on_line: Callable[[str], None], secrets: Secrets) -> None:
        self._on_line, self._secrets = on_line, secrets
        self._line = bytearray()

    def feed(self, chunk: bytes) -> None:
        *ended, rest = chunk.split(b"\n")
        for part in ended:
            self._line += part
            self._emit()
        if len(self._line) <= MAX_LINE:
            self._line += rest

    def close(self) -> None:
        if self._line:
            self._emit()

    def _emit(self) -> None:
        line, self._line = self._line, bytearray()
        if len(line) <= MAX_LINE:
            self._on_line(self._secrets.scrub(line.decode(errors="replace")))
