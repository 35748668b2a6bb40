"""An agent's home, and the thread in it. The agent can write there, so no link in it is ever followed."""

import re
from contextlib import suppress
from pathlib import Path

from pipeline.core.errors import ProgramError
from pipeline.git.scan import remove
from pipeline.programs.launcher import open_output, read_output

MARKER = ".focus-thread"
USD, TOKENS = ".focus-usd", ".focus-tokens"
_AMOUNT = re.compile(r"[0-9]{1,15}\.[0-9]+")
_THREAD = re.compile(r"\w[\w-]{0,99}", re.ASCII)  # it becomes an argument, and part of a pattern


def clear(home: Path, name: str) -> None:
    remove(home / name)


def put(home: Path, name: str, text: str) -> None:
    """Make `name` a plain file, whatever was there. While the agent runs, that is safe only at the top of `home`."""
    folder = home
    for part in Path(name).parent.parts:
        if (folder / part).is_symlink() or not (folder / part).is_dir():
            clear(folder, part)
            (folder / part).mkdir()
        folder /= part
        folder.chmod(0o700)
    clear(home, name)
    with (home / name).open("x", encoding="utf-8", errors="replace") as file:
        file.write(text)


def remember(home: Path, thread: str) -> None:
    with suppress(OSError):  # an agent that gets in the way loses only its own thread
        put(home, MARKER, thread)


def _read(home: Path, name: str, shape: re.Pattern[str]) -> str | None:
    with suppress(ProgramError):
        text = (read_output(home.resolve() / name, 200) or b"").decode(errors="replace")
        if shape.fullmatch(text):
            return text
    return None


def recall(home: Path) -> str | None:
    return _read(home, MARKER, _THREAD)


def increase(home: Path, name: str, total: float) -> float:
    """This turn's part of a total for the whole thread. The file `name` keeps the total so far."""
    before = float(_read(home, name, _AMOUNT) or 0)
    with suppress(OSError):
        put(home, name, f"{total:.12f}")
    return round(total - before, 9) if total >= before - 1e-9 else total


def holds(home: Path, pattern: str, text: str) -> bool:
    """Whether a plain file in `home` matches the pattern, and has `text` near its start."""
    found = [home.resolve()]
    with suppress(OSError, ProgramError):
        for part in pattern.split("/"):
            found = [path for folder in found for path in folder.glob(part) if not path.is_symlink()]
        for file in filter(None, map(open_output, found)):
            with file:
                if text.encode() in file.read(4 << 20):
                    return True
    return False
