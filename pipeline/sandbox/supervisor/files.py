"""The broker for files: a tree with read-only parts, a private /dev/shm, and modes, which Landlock does not guard."""

# This runs for every file that a program writes, and strings are several times quicker.
# ruff: noqa: PTH101, PTH115, PTH118

import ctypes
import errno
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sandlock import NotifAction

from .calls import Call, Declined, checked, failure, libc, signed

CWD, NOFOLLOW, REMOVEDIR, FOLLOW = -100, 0x100, 0x200, 0x400  # the kernel's AT_ constants
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_OWN = re.compile(r"/proc/(?:self|thread-self)/|/dev/(?=fd/)")
_STREAMS = {"/dev/stdout": "/dev/fd/1", "/dev/stderr": "/dev/fd/2"}


class Place(NamedTuple):
    """A name in a folder that is held open, so that no later change of a symlink can redirect it."""

    folder: int
    name: bytes
    path: str


def _within(path: str, folders: frozenset[str]) -> bool:
    while path and path not in folders:
        path = path.rpartition("/")[0]
    return bool(path)


class Files:
    def __init__(
        self,
        brokered: Sequence[str],
        writable: Sequence[str],
        read_only: Sequence[str],
        pinned: Sequence[str],
        listable: Sequence[str],
        shm: str,
    ) -> None:
        self._brokered, self._writable = frozenset(brokered), frozenset([*writable, *brokered])
        self._read_only, self._fixed = frozenset(read_only), frozenset([*pinned, *self._writable])
        self._listable, self._shm = frozenset(listable), shm

    def brokers(self) -> dict[str, Callable[..., Any]]:
        def no_attributes(*_: Any) -> None:  # an access control list would change a mode
            raise failure(errno.ENOTSUP)

        def at_cwd(broker: Callable[..., Any]) -> Callable[..., Any]:
            return lambda call, *args: broker(call, CWD, *args)

        return {
            "openat": self._open,
            "open": at_cwd(self._open),
            "creat": lambda call, path, mode, *_: self._open(
                call, CWD, path, os.O_CREAT | os.O_WRONLY | os.O_TRUNC, mode
            ),
            "mkdirat": self._mkdir,
            "mkdir": at_cwd(self._mkdir),
            "mknodat": self._mknod,
            "mknod": at_cwd(self._mknod),
            "unlinkat": self._unlink,
            "unlink": lambda call, path, *_: self._unlink(call, CWD, path, 0),
            "rmdir": lambda call, path, *_: self._unlink(call, CWD, path, REMOVEDIR),
            "renameat2": self._rename,
            "renameat": lambda call, *args: self._rename(call, args[0], args[1], args[2], args[3], 0),
            "rename": lambda call, old, new, *_: self._rename(call, CWD, old, CWD, new, 0),
            "linkat": self._link,
            "link": lambda call, old, new, *_: self._link(call, CWD, old, CWD, new, 0),
            "symlinkat": self._symlink,
            "symlink": lambda call, target, path, *_: self._symlink(call, target, CWD, path),
            "truncate": self._truncate,
            "fchmodat2": self._chmod,
            "fchmodat": lambda call, at, path, mode, *_: self._chmod(call, at, path, mode, 0),
            "chmod": lambda call, path, mode, *_: self._chmod(call, CWD, path, mode, 0),
            "fchmod": lambda call, fd, mode, *_: self._set_mode(call, f"/proc/{call.pid}/fd/{signed(fd)}", mode, 0),
            **dict.fromkeys(("setxattr", "lsetxattr", "fsetxattr", "setxattrat"), no_attributes),
        }

    def _open(self, call: Call, at: int, address: int, flags: int, mode: int, *_: int) -> Any:
        flags = signed(flags)
        if flags & os.O_PATH or not (flags & _WRITES or (flags & os.O_DIRECTORY and self._listable)):
            raise Declined
        place = self._place(call, at, address, follow=not flags & (os.O_NOFOLLOW | os.O_EXCL))
        if flags & _WRITES:
            self._require_brokered(place)
        elif place.path not in self._listable:
            raise Declined
        # Without O_NONBLOCK, a FIFO would stall every process of the program.
        fd = os.open(place.name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, self._mode(call, mode), dir_fd=place.folder)
        os.set_blocking(fd, not flags & os.O_NONBLOCK)
        return NotifAction.inject_fd_send(fd, flags & os.O_CLOEXEC)

    def _mkdir(self, call: Call, at: int, address: int, mode: int, *_: int) -> None:
        [place] = self._require_brokered(self._place(call, at, address))
        os.mkdir(place.name, self._mode(call, mode), dir_fd=place.folder)

    def _mknod(self, call: Call, at: int, address: int, mode: int, *_: int) -> None:
        [place] = self._require_brokered(self._place(call, at, address))
        os.mknod(place.name, mode & 0o170000 | self._mode(call, mode), dir_fd=place.folder)

    def _unlink(self, call: Call, at: int, address: int, flags: int, *_: int) -> None:
        [place] = self._require_brokered(self._place(call, at, address))
        (os.rmdir if flags & REMOVEDIR else os.unlink)(place.name, dir_fd=place.folder)

    def _rename(self, call: Call, old_at: int, old: int, new_at: int, new: int, flags: int, *_: int) -> None:
        source, target = self._require_brokered(self._place(call, old_at, old), self._place(call, new_at, new))
        checked(libc.renameat2(source.folder, source.name, target.folder, target.name, signed(flags)))

    def _link(self, call: Call, old_at: int, old: int, new_at: int, new: int, flags: int, *_: int) -> None:
        source = self._place(call, old_at, old, follow=bool(flags & FOLLOW))
        source, target = self._require_brokered(source, self._place(call, new_at, new))
        checked(libc.linkat(source.folder, source.name, target.folder, target.name, 0))

    def _symlink(self, call: Call, target: int, at: int, address: int, *_: int) -> None:
        [place] = self._require_brokered(self._place(call, at, address))
        os.symlink(call.string(target), place.name, dir_fd=place.folder)

    def _truncate(self, call: Call, address: int, size: int, *_: int) -> None:
        [place] = self._require_brokered(self._place(call, CWD, address, follow=True))
        fd = call.hold(os.open(place.name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=place.folder))
        os.ftruncate(fd, ctypes.c_int64(size).value)

    def _chmod(self, call: Call, at: int, address: int, mode: int, flags: int, *_: int) -> None:
        self._set_mode(call, self._path_of(call, at, address), mode, os.O_NOFOLLOW if flags & NOFOLLOW else 0)

    def _set_mode(self, call: Call, path: str, mode: int, flags: int) -> None:
        """Never declines, since the kernel would then change any file of the operator's."""
        held = f"/proc/self/fd/{call.hold(os.open(path, os.O_PATH | flags))}"
        real = os.readlink(held)
        if not _within(real, self._writable) or _within(real, self._read_only):
            raise failure(errno.EPERM)
        os.chmod(held, mode & 0o1777)

    def _path_of(self, call: Call, at: int, address: int) -> str:
        """The program's path, as this process must write it to mean the same file."""
        path = call.string(address)
        path = _STREAMS.get(path, path)
        if own := _OWN.match(path):
            return f"/proc/{call.pid}/{path[own.end() :]}"
        if path.startswith("/dev/shm/"):
            return self._shm + path.removeprefix("/dev/shm")
        if path.startswith("/"):
            return path
        start = f"/proc/{call.pid}/{'cwd' if signed(at) == CWD else f'fd/{signed(at)}'}"
        return f"{start}/{path}" if path else start

    def _place(self, call: Call, at: int, address: int, follow: bool = False) -> Place:
        try:
            path = self._path_of(call, at, address)
            folder, name = os.path.split(os.path.realpath(path) if follow else path.rstrip("/"))
            if name in ("", ".", ".."):
                raise Declined
            fd = call.hold(os.open(folder, os.O_PATH | os.O_DIRECTORY))
            return Place(fd, os.fsencode(name), os.path.join(os.readlink(f"/proc/self/fd/{fd}"), name))
        except (OSError, RecursionError):
            raise Declined from None

    def _require_brokered(self, *places: Place) -> tuple[Place, ...]:
        """Go on only if the program may change all of `places`, and Landlock alone would not let it."""
        paths = [place.path for place in places]
        if not any(_within(path, self._brokered) for path in paths) or any(
            path in self._fixed or _within(path, self._read_only) or not _within(path, self._writable) for path in paths
        ):
            raise Declined
        return places

    def _mode(self, call: Call, mode: int) -> int:
        return mode & 0o1777 & ~int(call.status("Umask"), 8)
