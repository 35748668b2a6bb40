"""Take turns with other report runs on this machine."""

import logging
from pathlib import Path
from typing import BinaryIO

from pipeline.core.errors import SettingsError
from pipeline.lock import take_lock

WAITING = "Waiting for another report run to finish."


def file_lock(path: Path) -> BinaryIO:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            return take_lock(path, wait=False)
        except BlockingIOError:
            logging.getLogger("focus").info(WAITING)
            return take_lock(path)
    except OSError as error:
        raise SettingsError(
            f"Cannot write {path}: {error.strerror}. Make its folder writable, or name another."
        ) from None
