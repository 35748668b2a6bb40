"""The one writer. All that it records goes to a local spool first, and from there to the ref, under a renewed lease."""

import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pydantic import Field, ValidationError

from pipeline.core.errors import FocusError, ForgeError
from pipeline.core.lease import InProgress, Lease, RecordState
from pipeline.core.shape import Shape
from pipeline.core.spend import Spend
from pipeline.record import layout
from pipeline.record.ref import Change, RecordRef

MAX_UNSAVED_SECONDS = 20


class LeaseLost(FocusError):
    def __init__(self) -> None:
        super().__init__(
            "This run could not keep its lease, so it stops writing. The next run goes on from the record."
        )


class Entry(Shape):
    step: InProgress | None  # what is being paid for from now on
    spend: Spend = Field(default_factory=Spend)
    checkpoints: tuple[str, ...] = ()  # one comment's worth
    round: str = ""
    rollouts: tuple[str, ...] = ()
    objects: tuple[str, ...] = ()  # the texts themselves
    commits: tuple[str, ...] = ()


class Writer:
    def __init__(self, ref: RecordRef, folder: Path, seconds: float, instance_id: str) -> None:
        """`instance_id` names this state folder on this boot of this machine. The caller holds that folder's lock."""
        self.holder = f"{instance_id}-{secrets.token_hex(8)}"
        self.step: InProgress | None = None
        self.inherited_disk = False
        self._ref, self._folder, self._seconds, self._instance_id = ref, folder, seconds, instance_id
        self._unsaved: list[Entry] = []
        self._saved = 0
        self._spend = Spend()
        self._expires = 0.0
        self._memory = threading.RLock()
        self._pushing = threading.RLock()
        self._done = threading.Event()

    @property
    def spend(self) -> Spend:
        return self._spend

    def take(self) -> bool:
        """Take the lease unless a live run has it. What a dead holder left in this state folder is recorded too."""

        def change() -> Change | None:
            state = self._ref.state
            if state.lease and (state.lease.holder == self.holder or is_live(state.lease, self._instance_id)):
                return None
            self._inherit(state)
            return self._change(state.spend, self._unsaved, time.time() + self._seconds)

        self._folder.mkdir(parents=True, exist_ok=True)
        self._ref.update(change)
        lease = self._ref.state.lease
        if not lease or lease.holder != self.holder:
            return False
        self._mark_saved(lease)
        for old in set(self._folder.iterdir()) - {self._spool(self.holder)}:
            old.unlink()
        threading.Thread(target=self._renew, daemon=True).start()
        return True

    def _inherit(self, state: RecordState) -> None:
        self._unsaved, self._spend, self.step = [], state.spend, state.lease.step if state.lease else None
        self._spool(self.holder).write_bytes(b"")
        spool = state.lease and self._spool(state.lease.holder)
        lines = spool.read_bytes().splitlines() if spool and spool.exists() else []
        saved = state.lease.saved if state.lease else 0
        self.inherited_disk = len(lines) >= max(saved, 1)  # and not an older copy of it
        with suppress(ValidationError):  # the last line may be torn
            for line in lines[saved:]:
                self.add(Entry.model_validate_json(line))

    def _spool(self, holder: str) -> Path:
        return self._folder / layout.object_id(holder.encode())[:24]

    def add(self, entry: Entry) -> None:
        """Keep `entry` on this disk at once; it reaches the ref with the next `save` or renewal."""
        with self._memory:
            with self._spool(self.holder).open("ab") as spool:
                spool.write(entry.model_dump_json().encode() + b"\n")
            self._unsaved.append(entry)
            self._spend += entry.spend
            self.step = entry.step

    def check(self) -> None:
        """The fence: called before every outside write, and several times a second while a program runs."""
        if time.time() >= self._expires:
            raise LeaseLost

    def save(self, *, release: bool = False) -> None:
        """Push what is unsaved, and renew the lease or give it up."""
        with self._pushing:
            self.check()
            expires = time.time() + self._seconds
            sent = False

            def change() -> Change | None:
                nonlocal sent
                lease = self._ref.state.lease
                if not lease or lease.holder != self.holder:
                    self._expires = 0
                    if release and sent:
                        return None
                    raise LeaseLost
                self._mark_saved(lease)
                if lease.expires == expires:
                    return None
                sent = True
                with self._memory:
                    return self._change(self._ref.state.spend, list(self._unsaved), None if release else expires)

            self._ref.update(change, self.check)
            if lease := self._ref.state.lease:
                self._mark_saved(lease)

    def _mark_saved(self, lease: Lease) -> None:
        if lease.holder == self.holder:
            with self._memory:
                del self._unsaved[: lease.saved - self._saved]
                self._saved, self._expires = lease.saved, lease.expires

    def _change(self, spend: Spend, entries: list[Entry], expires: float | None) -> Change:
        rollouts: dict[str, list[str]] = defaultdict(list)
        for entry in entries:
            spend += entry.spend
            if entry.rollouts:
                rollouts[layout.rollouts_folder(entry.round)] += entry.rollouts
        saved = self._saved + len(entries)
        lease = Lease(holder=self.holder, expires=expires, saved=saved, step=self.step) if expires else None
        objects = (text.encode() for entry in entries for text in entry.objects)
        return Change(
            RecordState(lease=lease, spend=spend),
            [*rollouts.items(), *(("log", entry.checkpoints) for entry in entries if entry.checkpoints)],
            {layout.object_path(layout.object_id(data)): data for data in objects},
            [commit for entry in entries for commit in entry.commits],
        )

    def _renew(self) -> None:
        interval = min(self._seconds / 4, MAX_UNSAVED_SECONDS)
        with suppress(FocusError):  # without renewals the lease runs out, and `check` stops the run
            while not self._done.wait(interval / 4):
                with self._pushing, suppress(ForgeError):
                    if not self._done.is_set() and time.time() - (self._expires - self._seconds) >= interval:
                        self.save()

    def reading(self, read: Callable[[], None]) -> None:
        """Run `read` while no renewal moves the ref."""
        with self._pushing:
            read()

    def release(self) -> None:
        """Give up the lease. A step that is still open keeps it, so that the next run records that step as interrupted."""
        self._done.set()
        try:
            self.save(release=self.step is None)
        finally:
            self._expires = 0
        if self.step is None:
            self._spool(self.holder).unlink(missing_ok=True)


def is_live(lease: Lease, instance_id: str | None) -> bool:
    """If the lease's holder used this state folder, it has exited: we now hold that folder's lock."""
    return lease.expires > time.time() and lease.holder.partition("-")[0] != instance_id
