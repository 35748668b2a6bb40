"""Follow a file of JSON lines while a program appends to it."""

import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path

from pipeline.core.result import Result
from pipeline.programs.evaluator.lines import MAX_CASES, Malformed
from pipeline.programs.launcher import open_output

MAX_LINE = 64 << 20
MAX_BYTES = 32 << 30  # 20,000 cases, each with all the evidence that is kept
CHUNK = 1 << 20
MAX_LINES = 5 * MAX_CASES


class Tail:
    def __init__(self, path: Path, parse: Callable[[bytes, int], Result | None]) -> None:
        """`parse` gets each line with its number."""
        self._path, self._parse = path, parse
        self._last_line, self._digest = b"", hashlib.sha256()  # of what has been read
        self._offset = self._number = 0
        self._overlong = False  # inside a line that is being passed over
        self.problem: str | None = None  # about the first line that gave no result
        self.torn = False  # that line was the last and had no end, as when a program is killed while writing

    def results(self, finished: bool = False) -> Iterator[Result]:
        """The results that have arrived since the last call. Once `finished`, the last line needs no line end."""
        for line in self._lines(finished):
            try:
                if result := self._parse(line, self._number):
                    yield result
            except Malformed as problem:
                self.torn = not self.problem and not line.endswith(b"\n")
                self._note(str(problem))

    def was_rewritten(self) -> bool:
        """Whether the file no longer starts with what has been read."""
        file = open_output(self._path)
        if file is None:
            return self._offset > 0
        digest = hashlib.sha256()
        with file:
            while chunk := file.read(min(CHUNK, self._offset - file.tell())):
                digest.update(chunk)
        return digest.digest() != self._digest.digest()

    def _lines(self, finished: bool) -> Iterator[bytes]:
        file = open_output(self._path)
        if file is None:
            return
        with file:
            file.seek(self._offset - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:  # it is being rewritten
                return
            while line := file.readline(MAX_LINE):
                whole = line.endswith(b"\n")
                if self._offset > MAX_BYTES or self._number >= MAX_LINES:
                    return self._note(f"is at the limit of {MAX_LINES:,} lines or {MAX_BYTES >> 30} GiB. Write less")
                if not (whole or finished or len(line) == MAX_LINE):
                    return
                self._offset += len(line)
                self._last_line = line[-CHUNK:]
                self._digest.update(line)
                rest_of_overlong, self._overlong = self._overlong, not whole and len(line) == MAX_LINE
                if rest_of_overlong:
                    continue
                self._number += 1
                if self._overlong:
                    self._note(f"is over {MAX_LINE >> 20} MiB. Shorten its `evidence`, of which 1 MiB is kept")
                elif line.removeprefix(b"\xef\xbb\xbf").strip():
                    yield line

    def _note(self, problem: str) -> None:
        self.problem = self.problem or f"Line {self._number:,} of the evaluator's results {problem}."
