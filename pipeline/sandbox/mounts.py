"""Make many paths read-only in a mount namespace of their own, then become bubblewrap, which carries the mounts in.

bubblewrap rereads the mount table for each path that it is given, takes at most 3,000, and cannot mount on a symlink.
This runs as a script.
"""

# Importing pathlib would double the start-up time.
# ruff: noqa: PTH123

import ctypes
import marshal
import os
import sys

_NEW_USER_AND_MOUNTS = 0x10000000 | 0x20000
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442  # the same on every architecture
_CWD, _CLONE, _NOFOLLOW, _EMPTY_PATH, _FROM_FD = -100, 1, 0x100, 0x1000, 4
_READ_ONLY = (ctypes.c_uint64 * 4)(1 | 2 | 4)  # with nosuid and nodev, which bubblewrap would else add one by one
libc = ctypes.CDLL(None, use_errno=True)


def checked(result: int) -> int:
    if result < 0:
        sys.exit(f"Cannot make the protected files read-only: {os.strerror(ctypes.get_errno())}")
    return result


def bind(source: str, target: str) -> None:
    mount = checked(libc.syscall(_OPEN_TREE, _CWD, os.fsencode(source), _CLONE | _NOFOLLOW))
    checked(libc.syscall(_MOUNT_SETATTR, mount, b"", _EMPTY_PATH, _READ_ONLY, ctypes.c_size_t(32)))
    checked(libc.syscall(_MOVE_MOUNT, mount, b"", _CWD, os.fsencode(target), _FROM_FD))
    os.close(mount)


def main(arguments_fd: int, argv: list[str]) -> None:
    with os.fdopen(arguments_fd, "rb") as file:
        binds = marshal.load(file)
    user, group = os.geteuid(), os.getegid()
    checked(libc.unshare(_NEW_USER_AND_MOUNTS))
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as setting:
            setting.write(text)
    for source, target in binds:
        bind(source, target)
    signals = __import__("_signal")
    for number in (signals.SIGPIPE, signals.SIGXFSZ):  # Python ignores these, and programs would inherit that
        signals.signal(number, signals.SIG_DFL)
    os.execv(argv[0], argv)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
