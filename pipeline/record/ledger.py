"""What a step saves while it works: its place in the lease, its spend, rollouts and texts. Checkpoints are not among them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.core.artifacts import Baseline, StoredObject
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.lease import InProgress
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import Rollout
from pipeline.core.round_data import RoundData
from pipeline.core.shape import canonical
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.record import layout
from pipeline.record.case_evidence_store import CaseEvidenceStore
from pipeline.record.ref import RecordRef
from pipeline.record.writer import Entry, Writer


class Ledger:
    """It exists while the run holds the lease. Without `publish`, text that a program wrote stays in `folder`."""

    def __init__(self, writer: Writer, ref: RecordRef, folder: Path, publish: bool) -> None:
        self.folder, self.publish = folder, publish
        self._writer, self._ref = writer, ref
        self._new_objects: list[str] = []
        self._round_data: RoundData | None = None
        self._case_evidence: dict[str, CaseEvidenceStore] = {}  # by round

    @property
    def spend(self) -> Spend:
        return self._writer.spend

    @property
    def step(self) -> InProgress | None:
        """The paid step that the lease names."""
        return self._writer.step

    @property
    def inherited_disk(self) -> bool:
        """Whether `state_dir` is as the lease's last holder left it."""
        return self._writer.inherited_disk

    def check_lease(self) -> None:
        self._writer.check()

    def begin(self, step: InProgress) -> None:
        """Name a step in the lease before paying for it."""
        self.update(step)
        self.save()

    def update(self, step: InProgress | None, spend: Spend = NO_SPEND, commits: Sequence[str] = ()) -> None:
        """Add `spend`, and say what is being paid for from now on."""
        self._writer.add(Entry(step=step, spend=spend, commits=tuple(commits)))

    def end(self, spend: Spend = NO_SPEND) -> None:
        """Nothing is being paid for any more."""
        self.update(None, spend)

    def save(self) -> None:
        self._writer.save()

    # Texts

    def put_text(self, text: str, *, ours: bool = False) -> StoredObject:
        """Keep a text with the next checkpoint. Unless it is `ours`, it is a program's, and may have to stay local."""
        stored = StoredObject(id=layout.object_id(text.encode()), published=ours or self.publish)
        if stored.published:
            self._new_objects.append(text)
        else:
            (self.folder / "texts").mkdir(parents=True, exist_ok=True)
            (self.folder / "texts" / stored.id).write_bytes(text.encode())
        return stored

    def take_new_objects(self) -> tuple[str, ...]:
        objects = tuple(self._new_objects)
        self._new_objects.clear()
        return objects

    def text(self, stored: StoredObject | None) -> str | None:
        """None for a text that stayed on another disk."""
        if not stored:
            return None
        if stored.published:
            return layout.read_object(self._ref.read, stored).decode()
        local = self.folder / "texts" / stored.id
        return local.read_bytes().decode() if local.exists() else None

    # Rollouts

    def add_rollouts(self, round_name: str, rollouts: Sequence[Rollout], spend: Spend, step: InProgress | None) -> None:
        if private := [rollout for rollout in rollouts if rollout.feedback and not self.publish]:
            with self._feedback_file(round_name).open("a") as file:
                file.writelines(f"\n{json.dumps([_feedback_key(each), each.feedback])}" for each in private)
            rollouts = [r.model_copy(update={"feedback": "", "withheld": True}) if r.feedback else r for r in rollouts]
        lines = tuple(rollout.model_dump_json(exclude_defaults=True) for rollout in rollouts)
        self._writer.add(Entry(step=step, spend=spend, round=round_name, rollouts=lines))

    def rollouts(self, round_name: str) -> list[Rollout]:
        """Those in the record, with any feedback that stayed on this disk."""
        local, file = {}, self._feedback_file(round_name)
        for line in file.read_text().split("\n") if file.exists() else ():
            with suppress(ValueError):  # torn by a kill
                key, text = json.loads(line)
                local[key] = text
        rollouts = layout.read_rollouts(self._ref.read, round_name)
        for at, rollout in enumerate(rollouts):
            if rollout.withheld and (text := local.get(_feedback_key(rollout))):
                rollouts[at] = rollout.model_copy(update={"feedback": text})
        return rollouts

    def case_evidence(self, round_name: str) -> CaseEvidenceStore:
        """It stays on this disk, whatever `publish` says."""
        store = CaseEvidenceStore(self.folder / "evidence" / "measured", round_name)
        return self._case_evidence.setdefault(round_name, store)

    def _feedback_file(self, round_name: str) -> Path:
        return self.folder / f"feedback-{round_name}.jsonl"

    def manifest(self, baseline: Checkpoint) -> CaseManifest:
        return layout.read_manifest(self._ref.read, baseline)

    def round_data(self, baseline: Checkpoint) -> RoundData:
        """The latest one that was asked for stays in memory, and whoever buys rollouts adds them to it."""
        name = baseline.of(Baseline).round
        if not self._round_data or self._round_data.name != name:
            self._round_data = RoundData(name, baseline.base_sha, self.manifest(baseline), self.rollouts(name))
        return self._round_data


def _feedback_key(rollout: Rollout) -> str:
    """With the scores, so that a pass never gets a failure's feedback, or the reverse."""
    return canonical([rollout.sha, rollout.case, rollout.scores])
