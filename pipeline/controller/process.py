"""What a run holds on this machine: the lock on its state folder, and the signals that stop it."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import FrameType

from pipeline.core.shape import digest
from pipeline.git.repo import clear_locks
from pipeline.lock import take_lock


def lock_state_folder(state: Path, held: ExitStack) -> str | None:
    """One run at a time in a state folder. The lock dies with its holder, which the lease alone cannot tell.

    Returns an id of this folder on this boot of this machine, or None if another run has the lock.
    """
    try:
        file = held.enter_context(take_lock(state / "lock", wait=False))
    except BlockingIOError:
        return None
    clear_locks(state / "cache.git")
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    status = os.fstat(file.fileno())  # a copy of the folder, or a new one in its place, gets another id
    return digest([socket.gethostname(), boot, status.st_dev, status.st_ino, status.st_ctime_ns])[:16]


@contextmanager
def stopping_on_signals(interrupted: threading.Event) -> Iterator[None]:
    """The first signal lets the run kill its programs and save their work; a second one ends it at once."""

    def stop(number: int, frame: FrameType | None) -> None:
        interrupted.set()
        signal.signal(number, signal.SIG_DFL)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP) if in_main_thread else ()
    before = {number: signal.signal(number, stop) for number in numbers if signal.getsignal(number) != signal.SIG_IGN}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)
