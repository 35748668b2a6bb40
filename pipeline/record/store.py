"""One issue's checkpoints: read them into a state, and append to them. The record is written first, then the comment."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.errors import RecordError
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.core.state import IssueState
from pipeline.record import layout
from pipeline.record.comments import CheckpointComments
from pipeline.record.ledger import Ledger
from pipeline.record.ref import Change, RecordRef
from pipeline.record.writer import Entry, LeaseLost, Writer


class RecordStore:
    def __init__(self, ref: RecordRef, comments: CheckpointComments) -> None:
        self.ref, self.comments = ref, comments
        self.state = IssueState()
        self._leased: tuple[Writer, Ledger] | None = None
        self._batches = 0
        self._read()

    @property
    def spend(self) -> Spend:
        return self.ledger.spend if self._leased else self.ref.state.spend

    def add_spend(self, spend: Spend) -> None:
        """For work that the lease does not name, such as the tests."""
        self.ledger.end(spend)

    # Reading

    def _read(self) -> None:
        comments = self.comments.read()
        self._load()
        if not self._batches and (first := self.comments.first_of_ours(comments)):
            self.ref.fetch()  # a run elsewhere may have begun since the ref was read
            self._load()
            if not self._batches:
                raise RecordError(
                    f"{self.ref.name} is gone, although this account has posted checkpoints ({first.url}). "
                    "Push the ref back from a clone or a `state_dir` that has it, or open a new Focus issue."
                )

    def _load(self) -> None:
        """Add the log's new batches to the state."""
        for lines in layout.series(self.ref.read, "log", self._batches):
            try:
                batch = {line: Checkpoint.parse(line) for line in lines}
            except RecordError as error:
                raise RecordError(
                    f"A checkpoint in {self.ref.name} is unreadable: {error}. Run `focus replay`."
                ) from None
            for checkpoint in batch.values():
                self.state.add(checkpoint)
            self._batches += 1
            self.comments.expect(batch)
        if self._batches != self.ref.length("log"):
            raise RecordError(
                f"The log in {self.ref.name} has a gap. Restore the ref; `focus replay` names what is missing."
            )

    def refresh(self) -> None:
        """Learn of controls that people added since the last read."""
        self._lease[0].reading(self.ref.fetch)
        self._load()

    # The lease

    @property
    def holds_lease(self) -> bool:
        return self._leased is not None

    @property
    def _lease(self) -> tuple[Writer, Ledger]:
        if not self._leased:
            raise LeaseLost
        return self._leased

    @property
    def ledger(self) -> Ledger:
        return self._lease[1]

    def take_lease(self, folder: Path, seconds: float, instance_id: str, publish: bool) -> bool:
        writer = Writer(self.ref, folder / "spool", seconds, instance_id)
        if writer.take():
            self._leased = writer, Ledger(writer, self.ref, folder, publish)
            self._read()
        return self.holds_lease

    def release_lease(self) -> None:
        writer = self._lease[0]
        try:
            writer.release()
        finally:
            self._leased = None

    def check_lease(self) -> None:
        """Called before every outside write. A command that took no lease has none to lose."""
        if self._leased:
            self.ledger.check_lease()

    # Writing

    def append(
        self,
        checkpoints: Sequence[Checkpoint],
        spend: Spend = NO_SPEND,
        commits: Iterable[str] = (),
        *,
        hold: bool = False,
    ) -> None:
        """End the step in progress with these checkpoints, and keep `commits` reachable. See `hold` of the comments."""
        writer, ledger = self._lease
        lines = tuple(checkpoint.text() for checkpoint in checkpoints)
        objects = ledger.take_new_objects()
        writer.add(Entry(step=None, spend=spend, checkpoints=lines, objects=objects, commits=tuple(commits)))
        writer.save()
        self._load()
        (self.comments.hold if hold else self.comments.post)(checkpoints[0])

    def append_without_lease(self, checkpoint: Checkpoint) -> None:
        """For `pause` and `resume`, which must work while a run holds the lease."""

        def change() -> Change | None:
            self._load()
            there = checkpoint.id in self.state.checkpoints
            return None if there else Change(self.ref.state, [("log", [checkpoint.text()])])

        self.ref.update(change)
        self._load()
        self.comments.post(checkpoint)
