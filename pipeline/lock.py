"""Take turns with other processes on this machine."""

import fcntl
from pathlib import Path
from typing import BinaryIO


def take_lock(path: Path, *, wait: bool = True) -> BinaryIO:
    """The locked file. The lock lasts until it is closed or its process dies, so a crash leaves none behind.

    Without `wait`, a lock that another holds is a BlockingIOError.
    """
    file = path.open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException:
        file.close()
        raise
    return file
