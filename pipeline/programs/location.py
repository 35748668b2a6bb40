"""Where a work tree can lie without its programs tripping over the operator's own checkout."""

import os
from contextlib import suppress
from pathlib import Path

from pipeline.core.shape import digest
from pipeline.git import scan
from pipeline.programs.launcher import Launcher

_SOUGHT = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", "package.json", "node_modules", ".git")


def usable_folder(launcher: Launcher, folder: Path) -> Path:
    """`folder`, unless Landlock would show a project's files above it: it cannot hide a closed file, so a tool that
    searches upwards for its settings would stop at "Permission denied". Then a folder in the user's cache stands in."""
    folder.mkdir(parents=True, exist_ok=True)
    if not any(os.access(above / name, os.F_OK) for above in folder.parents for name in _SOUGHT):
        return folder
    if launcher.backend != "landlock":
        return folder
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "focus-optimizer"
    for origin in (other / "origin" for other in cache.glob("*")):
        if origin.is_symlink() and not origin.exists():  # its state folder was deleted
            scan.remove(origin.parent)
    stand_in = cache / digest(str(folder))[:16]
    stand_in.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        (stand_in / "origin").symlink_to(folder)
    return stand_in
