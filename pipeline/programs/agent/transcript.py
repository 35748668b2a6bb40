"""All that an agent's program said in a turn, for the operator. It stays on this disk."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pipeline.core.settings import AgentSettings
from pipeline.core.text import Secrets, clip

MAX_PART = 2 << 20  # bytes from the start, and as many from the end
MAX_LINE = 256 << 10  # characters
MAX_KEPT = 50  # transcripts in one folder


class Transcript:
    """Its start is written line by line, so that a controller that is killed leaves that much."""

    def __init__(self, file: BinaryIO, passed: Iterable[str]) -> None:
        """`passed` are the values that the agent is given. One of several lines, such as a key, would pass line by line."""
        self._file, self._room = file, MAX_PART
        self._secret_lines = Secrets(line for value in passed if "\n" in value for line in value.split("\n"))
        self._end: deque[bytes] = deque()
        self._end_size = self._left_out = 0

    def add(self, line: str) -> None:
        """`line` holds no whole secret."""
        data = clip(self._secret_lines.scrub(line), MAX_LINE).encode(errors="replace") + b"\n"
        if len(data) <= self._room and not self._end:
            self._room -= self._file.write(data)
            return
        self._end.append(data)
        self._end_size += len(data)
        while self._end_size > MAX_PART:
            self._end_size -= len(self._end.popleft())
            self._left_out += 1

    def write_end(self) -> None:
        note = [f"[{self._left_out:,} lines were left out here]\n".encode()] if self._left_out else []
        self._file.write(b"".join([*note, *self._end]))


@contextmanager
def transcript_at(path: Path, agent: AgentSettings) -> Iterator[Transcript]:
    """The oldest in its folder make room for it."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    newest_first = sorted(path.parent.iterdir(), key=lambda other: -other.stat().st_mtime_ns)
    for stale in newest_first[MAX_KEPT - 1 :]:
        stale.unlink()
    with path.open("wb", buffering=0) as file:
        transcript = Transcript(file, (os.environ.get(name, "") for name in agent.pass_env))
        try:
            yield transcript
        finally:
            transcript.write_end()
