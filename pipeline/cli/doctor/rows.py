"""The rows of `focus doctor`, printed as they are found."""

import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from pipeline.core.errors import FocusError
from pipeline.log import describe, plain_lines

Mark = Literal["ok", "warn", "FAIL", "skip"]
Finding = tuple[Mark, str]
_INDENT = 34


class Rows:
    def __init__(self) -> None:
        self.marks: Counter[Mark] = Counter()

    def add(self, name: str, mark: Mark, detail: str) -> None:
        self.marks[mark] += 1
        width = shutil.get_terminal_size((10_000, 0)).columns - _INDENT
        lines = [
            part
            for line in plain_lines.secrets.scrub(detail).splitlines()
            for part in textwrap.wrap(line, max(width, 40), break_long_words=False, break_on_hyphens=False)
        ]
        print(f"{mark:<5} {name} ".ljust(_INDENT) + f"\n{' ' * _INDENT}".join(lines), flush=True)

    @contextmanager
    def trying(self, name: str) -> Iterator[None]:
        """A failure becomes this row, and the rows after it still follow."""
        try:
            yield
        except FocusError as error:
            self.add(name, "FAIL", describe(error))
        except OSError as error:
            self.add(name, "FAIL", f"{error}. Check the path and its rights.")
