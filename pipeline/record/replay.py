"""Check every checkpoint: its id, its comment, its chain of inputs, and its claims. Runs no program and writes nothing."""

import re
from dataclasses import dataclass, field

from pipeline.core.artifacts import Stage, StoredObject
from pipeline.core.checkpoint import STAGE_ORDER, Checkpoint, checkpoint_lines, stage_before
from pipeline.core.errors import RecordError
from pipeline.core.state import IssueState
from pipeline.record import layout
from pipeline.record.archive import Archive
from pipeline.record.claims import Claims


@dataclass
class Replayed:
    state: IssueState = field(default_factory=IssueState)
    verdicts: int = 0
    problems: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # comments that claim a checkpoint and do not count


def replay(archive: Archive) -> Replayed:
    return _Replay(archive).run()


class _Replay:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._result = Replayed()
        self._claims = Claims(archive, self._result.state)
        self._posted = [(line, comment) for comment in archive.comments for line in checkpoint_lines(comment.body)]
        self._intact = {line: comment.url for line, comment in reversed(self._posted)}
        self._by_id = {_claimed_id(line): comment.url for line, comment in reversed(self._posted)}

    def run(self) -> Replayed:
        result = self._result
        lines = [line for batch in layout.series(self._archive.read, "log") for line in batch]
        for line in lines:
            url = self._intact.get(line) or self._by_id.get(_claimed_id(line))
            where = url or f"checkpoint {_claimed_id(line)[:12]}"
            try:
                checkpoint = Checkpoint.parse(line)
                if checkpoint.needs_comment and line not in self._intact:
                    what = "was altered" if url else "has no comment"
                    result.problems.append(
                        f"{where}: its {checkpoint.stage} checkpoint {what}. The next run posts it again."
                    )
                try:
                    self._check(checkpoint)
                finally:
                    result.state.add(checkpoint)
            except RecordError as error:
                result.problems.append(f"{where}: {error}")
        result.verdicts = self._claims.verdicts
        self._strays(set(lines))
        if len(list(layout.series(self._archive.read, "log"))) != sum(
            path.startswith("log/") for path in self._archive.files
        ):
            result.problems.append("The record's log has a gap. Restore the record ref.")
        return result

    def _strays(self, recorded: set[str]) -> None:
        known = set(map(_claimed_id, recorded))
        for line, comment in self._posted:
            if line in recorded:
                continue
            if comment.author == self._archive.login and _claimed_id(line) not in known:
                self._result.problems.append(
                    f"{comment.url}: it carries a checkpoint that the record lacks. Restore the record ref or, if the "
                    "comment was altered, delete it."
                )
            else:
                self._result.ignored.append(f"{comment.url}: its checkpoint is not the record's, so it does not count.")

    def _check(self, checkpoint: Checkpoint) -> None:
        self._chain(checkpoint)
        for _, value in checkpoint.artifact:
            if isinstance(value, StoredObject) and value.published:
                layout.read_object(self._archive.read, value)
        self._claims.check(checkpoint)

    def _chain(self, checkpoint: Checkpoint) -> None:
        known = self._result.state.checkpoints
        if checkpoint.id in known or checkpoint.issue != self._archive.issue:
            raise RecordError("it stands twice in the record, or belongs to another issue.")
        if absent := [name for name in checkpoint.inputs if name not in known]:
            raise RecordError(
                f"the chain is broken: it rests on {absent[0][:12]}, which is not in the record before it."
            )
        if stages := _may_rest_on(checkpoint):
            before = known[checkpoint.inputs[0]] if checkpoint.inputs else None
            subject = checkpoint.attempt, checkpoint.candidate_sha
            if not before or before.stage not in stages or before.scope != checkpoint.scope:
                raise RecordError(
                    f"the chain is broken: it does not rest on a {stages[0]} of the same digests and base."
                )
            if checkpoint.stage != "candidate" and (before.attempt, before.candidate_sha) != subject:
                raise RecordError("the chain is broken: it rests on another attempt or candidate.")


def _may_rest_on(checkpoint: Checkpoint) -> tuple[Stage, ...]:
    if checkpoint.stage == "case_refresh":
        return "baseline", "challenger"
    if checkpoint.stage == "candidate_gate" and not checkpoint.attempt:  # the base's own verdict
        return ("confirmation" if checkpoint.stored_version > 2 else "baseline",)
    if checkpoint.stage == "draft_pr" and checkpoint.stored_version <= 2:
        return ("candidate_gate",)
    return (stage_before(checkpoint.stage, checkpoint.attempt),) if checkpoint.stage in STAGE_ORDER[1:] else ()


def _claimed_id(line: str) -> str:
    found = re.search(r'"id": ?"([0-9a-f]{64})", ?"inputs"', line)
    return found[1] if found else ""
