"""Files and folders that a program could write to, handled without trusting what it left there."""

import errno
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pipeline.core.errors import ProgramError
from pipeline.core.text import one_line
from pipeline.git.scan import remove


def open_output(path: Path) -> BinaryIO | None:
    """Open a regular file, or give None if it is absent. No part of `path` may be a symlink."""
    name = one_line(path.name)
    irregular = ProgramError(f"The program's {name} is not a regular file. It must write a plain file, not a link.")
    with ExitStack() as opened:
        found = None
        try:
            for part in path.absolute().parts:
                found = os.open(part, os.O_PATH | os.O_NOFOLLOW, dir_fd=found)  # O_PATH wakes no FIFO or device
                opened.callback(os.close, found)
            if found is None or not stat.S_ISREG(os.fstat(found).st_mode):
                raise irregular
            return Path(f"/proc/self/fd/{found}").open("rb")
        except FileNotFoundError:
            return None
        except OSError as error:
            if error.errno == errno.ENOTDIR:
                raise irregular from None
            raise ProgramError(f"The program's {name} cannot be read: {error.strerror}.") from None


def read_output(path: Path, limit: int) -> bytes | None:
    """The content of a file of at most `limit` bytes, or None if it is absent."""
    file = open_output(path)
    if file is None:
        return None
    with file:
        size = os.fstat(file.fileno()).st_size
        if size > limit:
            raise ProgramError(
                f"The program's {one_line(path.name)} is too large: {size:,} bytes, and the limit is {limit:,}. "
                "Make it write less there."
            )
        return file.read(size)


@contextmanager
def temporary() -> Iterator[Path]:
    """An empty folder that other users cannot enter, whatever mode a program gives it."""
    outer = Path(tempfile.mkdtemp(prefix="focus-")).resolve()
    try:
        (outer / "s").mkdir()
        yield outer / "s"
    finally:
        with suppress(OSError):  # litter must not cost the result of a paid launch
            remove(outer)
