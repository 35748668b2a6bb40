"""Take turns with other runs on this machine."""

import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.core.errors import SettingsError

WAITING = "Waiting for another report run to finish."


@contextmanager
def file_lock(path: Path) -> Iterator[None]:
    """The lock dies with its process, so a crash leaves none behind."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("a")
    except OSError as error:
        raise SettingsError(
            f"Cannot write {path}: {error.strerror}. Make its folder writable, or name another."
        ) from None
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logging.getLogger("focus").info(WAITING)
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
