"""The thread that an agent's home holds. The agent can write there, so no link in it is ever followed."""

import re
from contextlib import suppress
from pathlib import Path

from pipeline.core.errors import ProgramError
from pipeline.programs.launcher import read_output
from pipeline.programs.sandbox.files import remove

MARKER = ".focus-thread"
_THREAD = re.compile(r"\w[\w-]{0,99}", re.ASCII)  # it becomes an argument, and part of a pattern


def clear(home: Path, name: str) -> None:
    try:
        (home / name).unlink(missing_ok=True)
    except IsADirectoryError:
        remove(home / name)


def remember(home: Path, thread: str) -> None:
    """Safe while the agent runs. If it gets in the way, all that it loses is its own thread."""
    with suppress(OSError):
        clear(home, MARKER)
        with (home / MARKER).open("xb") as file:
            file.write(thread.encode(errors="replace")[:200])


def recall(home: Path) -> str | None:
    with suppress(ProgramError):
        thread = (read_output(home.resolve() / MARKER, 200) or b"").decode(errors="replace")
        if _THREAD.fullmatch(thread):
            return thread
    return None


def holds(home: Path, pattern: str) -> bool:
    """Whether a plain file in `home` matches the pattern."""
    found = [home]
    with suppress(OSError):
        for part in pattern.split("/"):
            found = [path for folder in found for path in folder.glob(part) if not path.is_symlink()]
        return any(path.is_file() for path in found)
    return False
