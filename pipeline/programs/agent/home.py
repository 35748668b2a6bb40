"""Files in an agent's home. The agent could write there, so no link in it is ever followed."""

import shutil
from pathlib import Path


def _clear(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def put(home: Path, name: str, text: str) -> None:
    """Make `name` a plain file that holds `text`, whatever was there. No program may be running in `home`."""
    folder = home
    for part in Path(name).parent.parts:
        folder /= part
        if folder.is_symlink() or not folder.is_dir():
            _clear(folder)
            folder.mkdir()
    _clear(home / name)
    with (home / name).open("x", encoding="utf-8") as file:
        file.write(text)
