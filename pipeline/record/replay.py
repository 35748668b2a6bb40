"""Check every checkpoint, and give every verdict again from the stored rollouts. Runs no program and writes nothing."""

import re
from dataclasses import dataclass, field

from pipeline.core import gate
from pipeline.core.checkpoint import Baseline, Candidate, Checkpoint, Draft, Gate, RunError, Stored, carried_by
from pipeline.core.errors import RecordError
from pipeline.core.evidence import Evidence, drive, sides
from pipeline.core.gate.protocol import Reply, Request, Verdict
from pipeline.core.history import History
from pipeline.record import layout
from pipeline.record.archive import Archive

_FOLLOWS = {
    "case_refresh": ("baseline", "challenger"),
    "candidate": ("baseline",),
    "tests": ("candidate",),
    "challenger": ("tests",),
    "candidate_gate": ("challenger", "baseline"),
    "draft_pr": ("candidate_gate",),
}


@dataclass
class Replayed:
    history: History = field(default_factory=History)
    verdicts: int = 0
    problems: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)  # comments that claim a checkpoint and do not count


def replay(archive: Archive) -> Replayed:
    return _Replay(archive).run()


class _Replay:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._result = Replayed()
        self._evidence: Evidence | None = None
        self._claims = [(line, comment) for comment in archive.comments for line in carried_by(comment.body)]
        self._intact = {line: comment.url for line, comment in reversed(self._claims)}
        self._by_id = {_claimed_id(line): comment.url for line, comment in reversed(self._claims)}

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
                    result.history.add(checkpoint)
            except RecordError as error:
                result.problems.append(f"{where}: {error}")
        self._strays(set(lines))
        if len(list(layout.series(self._archive.read, "log"))) != sum(
            path.startswith("log/") for path in self._archive.files
        ):
            result.problems.append("The record's log has a gap. Restore the record ref.")
        return result

    def _strays(self, recorded: set[str]) -> None:
        known = set(map(_claimed_id, recorded))
        for line, comment in self._claims:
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
            if isinstance(value, Stored) and value.published:
                layout.read_object(self._archive.read, value)
        history = self._result.history
        match it := checkpoint.artifact:
            case Baseline():
                self._evidence = layout.read_evidence(self._archive.read, checkpoint)
                self._same(self._evidence.roster.focus.digest == checkpoint.focus_digest, "contract")
                self._verdict(it.verdict, checkpoint, None)
                self._same(checkpoint.outcome == it.verdict.finding, "outcome")
            case Candidate() if checkpoint.candidate_sha:
                self._same(self._tree(checkpoint.candidate_sha) == it.tree, "tree")
            case Gate() if checkpoint.attempt:
                attempt = history.attempts[checkpoint.attempt]
                self._verdict(it.verdict, checkpoint, attempt.made.parent_sha)
                self._same(it.promoted == it.verdict.promoted, "promotion")
                self._same((checkpoint.outcome == "candidate_accepted") == it.verdict.met, "outcome")
                self._same(bool(it.offer_sha) == (it.promoted or it.verdict.met), "offer")
                self._same(not it.offer_sha or self._tree(it.offer_sha) == attempt.made.tree, "offered tree")
            case Draft():
                judged = history.attempts[checkpoint.attempt].judged
                self._same(bool(judged and judged.offer_sha == it.head_sha and judged.verdict.met != it.partial), "PR")
            case RunError() if it.saved_sha:
                self._tree(it.saved_sha)

    def _chain(self, checkpoint: Checkpoint) -> None:
        known = self._result.history.checkpoints
        if checkpoint.id in known or checkpoint.issue != self._archive.issue:
            raise RecordError("it stands twice in the record, or belongs to another issue.")
        if absent := [name for name in checkpoint.inputs if name not in known]:
            raise RecordError(
                f"the chain is broken: it rests on {absent[0][:12]}, which is not in the record before it."
            )
        if stages := _FOLLOWS.get(checkpoint.stage):
            before = known[checkpoint.inputs[0]] if checkpoint.inputs else None
            subject = checkpoint.attempt, checkpoint.candidate_sha
            if not before or before.stage not in stages or before.scope != checkpoint.scope:
                raise RecordError(
                    f"the chain is broken: it does not rest on a {stages[0]} of the same digests and base."
                )
            if checkpoint.stage != "candidate" and (before.attempt, before.candidate_sha) != subject:
                raise RecordError("the chain is broken: it rests on another attempt or candidate.")

    def _tree(self, sha: str) -> str:
        if sha not in self._archive.trees:
            raise RecordError(f"commit {sha[:12]} is missing from the record.")
        return self._archive.trees[sha]

    def _same(self, holds: bool, what: str) -> None:
        if not holds:
            raise RecordError(f"its {what} is not what the evidence gives.")

    def _verdict(self, claimed: Verdict, checkpoint: Checkpoint, parent_sha: str | None) -> None:
        evidence, attempt = self._evidence, checkpoint.attempt
        if not evidence:
            raise RecordError("its baseline's evidence is missing.")
        if claimed.gate != gate.VERSION:
            raise RecordError(f"its verdict is from a gate that this release does not have, {claimed.gate!r}.")
        shas = sides(checkpoint.base_sha, parent_sha, checkpoint.candidate_sha)

        def stored(batch: int, request: Request) -> Reply:
            found = {
                side: evidence.answers(attempt, "gate", batch, shas[side], cases) for side, cases in request.items()
            }
            if any(missing for _, missing in found.values()):
                raise RecordError(
                    "its verdict is not what the evidence gives: rollouts that the gate asks for are missing."
                )
            return {side: answers for side, (answers, _) in found.items()}

        judge = gate.judge_candidate if attempt else gate.judge_base
        self._same(drive(judge(evidence.plan(attempt, parent_sha)), stored) == claimed, "verdict")
        self._result.verdicts += 1


def _claimed_id(line: str) -> str:
    found = re.search(r'"id": ?"([0-9a-f]{64})", ?"inputs"', line)
    return found[1] if found else ""
