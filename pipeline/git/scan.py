"""Reading and clearing a folder that an untrusted program wrote, or is still writing. No symlink is ever followed."""

import os
import shutil
import stat
import subprocess
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

from pipeline.core.text import one_line

Stamp = tuple[int, int]  # inode and ctime: a program can forge a size and an mtime, but not these
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_ctime_ns


def walk(
    root: Path, known: Mapping[str, Stamp], seen: list[str], enter: Callable[[str, os.stat_result], bool]
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield all but the files that still have their `known` stamp, which go to `seen`, and the folders to `enter`."""

    def inside(folder: int, at: str) -> Iterator[tuple[str, os.stat_result]]:
        try:
            for name in os.listdir(folder):
                path = at + name
                status = os.lstat(name, dir_fd=folder)
                if known.get(path) == (status.st_ino, status.st_ctime_ns):
                    seen.append(path)
                elif stat.S_ISDIR(status.st_mode) and enter(path, status):
                    yield from inside(os.open(name, _FOLDER, dir_fd=folder), path + "/")
                else:
                    yield path, status
        finally:
            os.close(folder)

    return inside(os.open(root, _FOLDER), "")


def read(root: Path, path: str, limit: int) -> bytes:
    """Up to `limit` bytes of a regular file, or a symlink's target."""
    *folders, name = path.split("/")
    with ExitStack() as opened:
        at = None
        for part in (str(root), *folders):
            at = os.open(part, _FOLDER, dir_fd=at)
            opened.callback(os.close, at)
        if stat.S_ISLNK(os.lstat(name, dir_fd=at).st_mode):
            return os.fsencode(os.readlink(name, dir_fd=at))
        with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=at), "rb") as file:
            return file.read(min(limit, os.fstat(file.fileno()).st_size)) or b""


def remove(path: Path) -> None:
    """Delete whatever is there, however deep and whatever its permissions, or raise an OSError."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except (OSError, RecursionError):  # mode 000, or nested without end; these two tools cope, and follow no links
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            ended = subprocess.run([*command, "--", path], capture_output=True, env={"PATH": os.defpath}, check=False)
        if ended.returncode:
            raise OSError(f"Cannot delete a folder ({one_line(ended.stderr.decode(errors='replace'), 400)})") from None


def ancestors(path: str, unless: Container[str] = ()) -> Iterator[str]:
    """The folders above `path`, nearest first, up to the first one in `unless`."""
    while (path := path.rpartition("/")[0]) and path not in unless:
        yield path
