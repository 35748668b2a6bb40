"""One issue's record, as the stages use it: record first, then comment."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.core.checkpoint import Checkpoint, Stored, carried_by
from pipeline.core.errors import RecordError
from pipeline.core.evidence import Rollout
from pipeline.core.history import History
from pipeline.core.lease import InProgress
from pipeline.core.spend import Spend
from pipeline.forge.base import Forge
from pipeline.record import layout
from pipeline.record.comments import render
from pipeline.record.ref import Change, RecordRef
from pipeline.record.writer import Entry, LeaseLost, Writer

MAX_COMMENTS = 2450  # GitHub refuses the 2,501st; the margin lets a step that has begun be recorded
NOTHING = Spend.model_construct()


class Journal:
    def __init__(self, forge: Forge, ref: RecordRef, issue: int, folder: Path, publish: bool) -> None:
        """Without `publish`, text that a program wrote stays in `folder`."""
        self.ref, self.publish = ref, publish
        self.history = History()
        self.writer: Writer | None = None
        self._forge, self._issue, self._folder = forge, issue, folder
        self._batches = 0
        self._unposted: list[dict[str, Checkpoint]] = []  # each batch's lines that no comment carries
        self._shown: dict[str, str] = {}  # checkpoint line -> the URL of a comment that carries it
        self._comments = 0
        self._objects: list[str] = []
        self._read_comments()

    @property
    def spend(self) -> Spend:
        return self.writer.spend if self.writer else self.ref.state.spend

    @property
    def step(self) -> InProgress | None:
        """The paid step that the lease names."""
        return self._writer.step

    @property
    def inherited_disk(self) -> bool:
        """Whether `state_dir` is as the lease's last holder left it."""
        return self._writer.inherited_disk

    @property
    def _writer(self) -> Writer:
        if not self.writer:
            raise LeaseLost
        return self.writer

    def _read_comments(self) -> None:
        comments = self._forge.comments(self._issue)
        self._comments = len(comments)
        self._shown |= {line: comment.url for comment in comments for line in carried_by(comment.body)}
        self._load()
        ours = (comment for comment in comments if self._is_checkpoint(comment.body))
        if not self._batches and (first := next((c for c in ours if c.author == self._forge.login()), None)):
            self.ref.fetch()  # a run elsewhere may have begun since the ref was read
            self._load()
            if not self._batches:
                raise RecordError(
                    f"{self.ref.name} is gone, although this account has posted checkpoints ({first.url}). "
                    "Push the ref back from a clone or a `state_dir` that has it, or open a new Focus issue."
                )

    def _is_checkpoint(self, body: str) -> bool:
        with suppress(RecordError):
            return any(Checkpoint.parse(line).issue == self._issue for line in carried_by(body))
        return False

    def _load(self) -> None:
        for lines in layout.series(self.ref.read, "log", self._batches):
            try:
                batch = {line: Checkpoint.parse(line) for line in lines}
            except RecordError as error:
                raise RecordError(
                    f"A checkpoint in {self.ref.name} is unreadable: {error}. Run `focus replay`."
                ) from None
            for checkpoint in batch.values():
                self.history.add(checkpoint)
            self._batches += 1
            self._unposted.append(batch)
        if self._batches != self.ref.length("log"):
            raise RecordError(
                f"The log in {self.ref.name} has a gap. Restore the ref; `focus replay` names what is missing."
            )
        missing = (
            {k: v for k, v in batch.items() if v.needs_comment and k not in self._shown} for batch in self._unposted
        )
        self._unposted = [batch for batch in missing if batch]

    def refresh(self) -> None:
        """Learn of controls that people added since the last read."""
        self._writer.reading(self.ref.fetch)
        self._load()

    def take(self, seconds: float, desk: str) -> bool:
        writer = Writer(self.ref, self._folder / "spool", seconds, desk)
        if writer.take():
            self.writer = writer
            self._read_comments()
        return self.writer is not None

    def release(self) -> None:
        if self.writer:
            try:
                self.writer.release()
            finally:
                self.writer = None

    def fence(self) -> None:
        if self.writer:
            self.writer.check()

    # Comments

    @property
    def has_unposted(self) -> bool:
        return bool(self._unposted)

    def is_posted(self, checkpoint: Checkpoint) -> bool:
        return not any(checkpoint in batch.values() for batch in self._unposted)

    def url_of(self, checkpoint: Checkpoint) -> str | None:
        return self._shown.get(checkpoint.text())

    def require_room(self) -> None:
        if self._comments >= MAX_COMMENTS:
            raise RecordError(
                f"The issue has {self._comments:,} comments, and GitHub allows 2,500. Close it and open a new Focus issue."
            )

    def post(self, only: Checkpoint | None = None) -> None:
        """Post each checkpoint that no comment carries intact."""
        for batch in [batch for batch in self._unposted if not only or only in batch.values()]:
            comment = self._forge.comment(self._issue, render(list(batch.values()), self._forge.commit_url))
            self._comments += 1
            self._shown |= dict.fromkeys(batch, comment.url)
            self._unposted.remove(batch)

    # Writing

    def begin(self, step: InProgress) -> None:
        """Name a step in the lease before paying for it."""
        self.note(step)
        self.save()

    def save(self) -> None:
        self._writer.save()

    def note(self, step: InProgress | None, spend: Spend = NOTHING, commits: Sequence[str] = ()) -> None:
        self._writer.add(Entry(step=step, spend=spend, commits=tuple(commits)))

    def append(
        self, checkpoints: Sequence[Checkpoint], spend: Spend = NOTHING, commits: Iterable[str | None] = ()
    ) -> None:
        """End the step in progress with these checkpoints, and keep `commits` reachable."""
        lines = tuple(checkpoint.text() for checkpoint in checkpoints)
        kept = tuple(filter(None, commits))
        self._writer.add(Entry(step=None, spend=spend, checkpoints=lines, objects=tuple(self._objects), commits=kept))
        self._objects = []
        self._writer.save()
        self._load()
        if any(checkpoint.needs_comment for checkpoint in checkpoints):
            self.post(checkpoints[0])

    def append_unleased(self, checkpoint: Checkpoint) -> None:
        """For `pause` and `resume`, which must work while a run holds the lease."""

        def change() -> Change | None:
            self._load()
            there = checkpoint.id in self.history.checkpoints
            return None if there else Change(self.ref.state, [("log", [checkpoint.text()])])

        self.ref.update(change)
        self._load()
        self.post(checkpoint)

    # Texts and rollouts

    def put(self, text: str, *, ours: bool = False) -> Stored:
        """Keep a text with the next `append`. Unless it is `ours`, it is a program's, and may have to stay local."""
        stored = Stored(id=layout.object_id(text.encode()), published=ours or self.publish)
        if stored.published:
            self._objects.append(text)
        else:
            (self._folder / "texts").mkdir(parents=True, exist_ok=True)
            (self._folder / "texts" / stored.id).write_bytes(text.encode())
        return stored

    def get(self, stored: Stored | None) -> str | None:
        """None for a text that stayed on another disk."""
        if stored and stored.published:
            return layout.read_object(self.ref.read, stored).decode()
        local = stored and self._folder / "texts" / stored.id
        return local.read_bytes().decode() if local and local.exists() else None

    def add_rollouts(self, round_name: str, rollouts: Sequence[Rollout], spend: Spend, step: InProgress | None) -> None:
        private = [] if self.publish else [rollout for rollout in rollouts if rollout.feedback]
        if private:
            with (self._folder / f"feedback-{round_name}.jsonl").open("a") as file:
                file.writelines(f"\n{json.dumps([r.sha, r.case, r.feedback])}" for r in private)
            rollouts = [r.model_copy(update={"feedback": "", "withheld": True}) if r.feedback else r for r in rollouts]
        lines = tuple(rollout.model_dump_json(exclude_defaults=True) for rollout in rollouts)
        self._writer.add(Entry(step=step, spend=spend, round=round_name, rollouts=lines))

    def rollouts(self, round_name: str) -> list[Rollout]:
        """Those in the record, with any feedback that stayed on this disk."""
        local, file = {}, self._folder / f"feedback-{round_name}.jsonl"
        for line in file.read_text().split("\n") if file.exists() else ():
            with suppress(ValueError):  # torn by a kill
                sha, case, text = json.loads(line)
                local[sha, case] = text
        return [
            r.model_copy(update={"feedback": local[r.sha, r.case]}) if r.withheld and (r.sha, r.case) in local else r
            for r in layout.read_rollouts(self.ref.read, round_name)
        ]
