"""Hold what a checkpoint states against the stored rollouts and commits. Facts are compared, and never sentences."""

from pipeline.core import figures, gate5
from pipeline.core.artifacts import Baseline, Candidate, Challenger, Confirmation, Control, Draft, Gate, RunError
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.confirmation import verifier as confirmation_verifier
from pipeline.core.confirmation.result import ConfirmationResult
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.errors import RecordError
from pipeline.core.gate import verifier
from pipeline.core.gate.verdict import RolloutsUsed, Verdict
from pipeline.core.revision import keeps_partial_gain, may_update_pr
from pipeline.core.round_data import RoundData, fingerprint
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.record import layout
from pipeline.record.archive import Archive


class Claims:
    """`state` holds the checkpoints before the one that is checked."""

    def __init__(self, archive: Archive, state: IssueState) -> None:
        self.verdicts = 0
        self._archive, self._state, self._graph = archive, state, state.graph
        self._round: RoundData | None = None
        self._gate5_round: RoundData | None = None

    def check(self, checkpoint: Checkpoint) -> None:
        match artifact := checkpoint.artifact:
            case Baseline():
                self._baseline(checkpoint, artifact)
            case Candidate():
                self._candidate(checkpoint, artifact)
            case Challenger():
                self._challenger(checkpoint, artifact)
            case Gate() if checkpoint.attempt:
                self._gate(checkpoint, artifact)
            case Gate():
                self._base_verdict(checkpoint, artifact)
            case Confirmation():
                self._confirmation(checkpoint, artifact.result)
            case Draft():
                self._draft(checkpoint, artifact)
            case RunError() if artifact.saved_sha:
                self._tree(artifact.saved_sha)
            case Control() if not self._state.requests.is_repeated_by(checkpoint):
                self._control(artifact)

    def _control(self, control: Control) -> None:
        revision, prs = self._graph.revision, self._state.prs
        _require(all(control.action in (each.word, "decline") for each in control.requests), "answer")
        if control.action == "revise":
            is_open = control.revises in prs.offered and control.revises not in prs.ended
            _require(is_open and bool(control.requests) and not revision, "revision")
        elif control.action == "not_revised":
            _require(revision is not None and revision.pr == control.revises, "revision")

    def _baseline(self, checkpoint: Checkpoint, baseline: Baseline) -> None:
        round_data = self._round_data(checkpoint)
        _require(round_data.focus.digest == checkpoint.focus_digest, "contract")
        self._verdict(checkpoint, baseline.verdict, round_data, None)
        _require(checkpoint.outcome == baseline.verdict.finding, "outcome")
        if _means_can_be_checked(checkpoint, round_data):
            _require(_same_mean(baseline.score, figures.base_score(round_data)), "score")

    def _candidate(self, checkpoint: Checkpoint, candidate: Candidate) -> None:
        _require(not checkpoint.candidate_sha or self._tree(checkpoint.candidate_sha) == candidate.tree, "tree")
        _require(candidate.parent_sha == self._graph.parent_sha, "parent")
        turn, revision = candidate.turn, self._graph.revision
        _require((turn.revises if turn else None) == (revision.pr if revision else None), "revision")
        if turn and revision:
            is_only_turn = checkpoint.attempt == revision.attempt and revision.attempt not in self._graph.attempts
            _require(is_only_turn and turn.charged and turn.start_sha == revision.parent.sha, "revision")

    def _challenger(self, checkpoint: Checkpoint, claimed: Challenger) -> None:
        attempt = self._graph.attempts[checkpoint.attempt]
        round_data = self._round_data(attempt.baseline)
        found = figures.challenger(round_data.subject(attempt), claimed.finding, claimed.estimate)
        _require(claimed.measured == found.measured, "count of cases")
        if _means_can_be_checked(checkpoint, round_data):
            _require(_same_mean(claimed.before, found.before) and _same_mean(claimed.after, found.after), "score")

    def _gate(self, checkpoint: Checkpoint, gate: Gate) -> None:
        attempt, verdict = self._graph.attempts[checkpoint.attempt], gate.verdict
        round_data = self._round_data(attempt.baseline)
        self._verdict(checkpoint, verdict, round_data, attempt)
        _require(gate.promoted == verdict.promoted, "promotion")
        goes_on = figures.needs_confirmation(round_data.subject(attempt), verdict) or keeps_partial_gain(
            attempt, verdict
        )
        outcome = None if checkpoint.stored_version > 2 else "candidate_accepted"
        _require(checkpoint.outcome == (outcome if goes_on else "candidate_rejected"), "outcome")
        _require(bool(gate.offer_sha) == (goes_on or (verdict.promoted and not attempt.revises)), "offer")
        _require(not gate.offer_sha or self._tree(gate.offer_sha) == attempt.candidate.tree, "offered tree")

    def _base_verdict(self, checkpoint: Checkpoint, gate: Gate) -> None:
        baseline = self._graph.baselines[-1]
        confirmations = self._graph.confirmations_of(len(self._graph.baselines), 0)
        confirmed = checkpoint.stored_version <= 2 or any(c.of(Confirmation).result.confirmed for c in confirmations)
        _require(confirmed and gate.verdict == baseline.of(Baseline).verdict, "verdict")

    def _confirmation(self, checkpoint: Checkpoint, claimed: ConfirmationResult) -> None:
        if claimed.verifier != confirmation_verifier.VERSION:
            raise RecordError(f"its result is from a verifier that this release does not know, {claimed.verifier!r}.")
        number, design, history = checkpoint.attempt, claimed.design, self._state.confirmations
        attempt = self._graph.attempts.get(number)
        round_data = self._round_data(attempt.baseline if attempt else self._graph.baselines[-1])
        _require(history.terms(round_data.manifest, number, design.claim) == design.terms, "design")
        may_grow = attempt is not None and not claimed.rules_out and checkpoint.outcome != "candidate_accepted"
        fresh = FreshSamples(round_data.subject(attempt), claimed.rollouts.count if may_grow else None)
        _require_rollouts(claimed.rollouts, fingerprint(fresh.rollouts))
        _require(confirmation_verifier.verify(fresh, design, claimed.reason == "out_of_budget") == claimed, "verdict")
        _require(not attempt or checkpoint.outcome == claimed.outcome, "outcome")
        self.verdicts += 1

    def _draft(self, checkpoint: Checkpoint, draft: Draft) -> None:
        attempt = self._graph.attempts[checkpoint.attempt]
        round_data, accepted = self._round_data(attempt.baseline), attempt.outcome == "candidate_accepted"
        _require(attempt.offer_sha == draft.head_sha and accepted != draft.partial, "PR")
        _require(not attempt.revises or (draft.number == attempt.revises and may_update_pr(attempt)), "revision")
        if attempt.confirmation:
            _require(draft.holdout == figures.confirmed_holdout(round_data, attempt.confirmation), "holdout")
        else:
            self._holdout_before_version_3(checkpoint, draft, round_data, attempt)

    def _holdout_before_version_3(
        self, checkpoint: Checkpoint, draft: Draft, round_data: RoundData, attempt: Attempt
    ) -> None:
        _require(bool(draft.holdout) == bool(round_data.manifest.holdout), "holdout")
        if not draft.holdout:
            return
        found = figures.holdout(round_data, attempt.sha)
        _require(draft.holdout.measured == found.measured, "holdout")
        if _means_can_be_checked(checkpoint, round_data):
            same = _same_mean(draft.holdout.before, found.before) and _same_mean(draft.holdout.after, found.after)
            _require(same, "holdout")
        if checkpoint.stored_version > 1:
            _require(draft.holdout_rollouts == fingerprint(round_data.holdout_rollouts(attempt.sha)), "holdout")

    def _verdict(
        self, checkpoint: Checkpoint, claimed: Verdict, round_data: RoundData, attempt: Attempt | None
    ) -> None:
        if (checkpoint.stored_version, claimed.gate) == (1, gate5.VERSION):
            _require(gate5.holds(claimed, self._as_gate5_read(round_data).subject(attempt)), "verdict")
        elif claimed.gate == verifier.VERSION and claimed.method:
            subject = round_data.subject(attempt)
            experiment, used = subject.measured(), subject.rollouts_used()
            _require_rollouts(claimed.rollouts, used)
            due = verifier.method_for(experiment)
            _require(
                (claimed.method.promotion, claimed.method.deterministic) == (due.promotion, due.deterministic), "test"
            )
            estimate = attempt.challenger.estimate if attempt and attempt.challenger else None
            _require(verifier.judge(experiment, claimed.method, estimate, used) == claimed, "verdict")
        else:
            raise RecordError(f"its verdict is from a gate that this release does not know, {claimed.gate!r}.")
        self.verdicts += 1

    def _round_data(self, baseline: Checkpoint) -> RoundData:
        name, read = baseline.of(Baseline).round, self._archive.read
        if not self._round or self._round.name != name:
            manifest = layout.read_manifest(read, baseline)
            self._round = RoundData(name, baseline.base_sha, manifest, layout.read_rollouts(read, name))
        return self._round

    def _as_gate5_read(self, round_data: RoundData) -> RoundData:
        if not self._gate5_round or self._gate5_round.name != round_data.name:
            self._gate5_round = gate5.Gate5RoundData(
                round_data.name, round_data.base_sha, round_data.manifest, round_data.in_order
            )
        return self._gate5_round

    def _tree(self, sha: str) -> str:
        if sha not in self._archive.trees:
            raise RecordError(f"commit {sha[:12]} is missing from the record.")
        return self._archive.trees[sha]


def _means_can_be_checked(checkpoint: Checkpoint, round_data: RoundData) -> bool:
    """Version 1 averaged in another way where only some rollouts of a case had a blocking criterion."""
    return checkpoint.stored_version > 1 or not round_data.has_uneven_criteria


def _same_mean(claimed: float | None, found: float | None) -> bool:
    if claimed is None or found is None:
        return claimed is found
    return abs(claimed - found) < 1.5e-6  # both are rounded to six places


def _require_rollouts(claimed: RolloutsUsed | None, found: RolloutsUsed) -> None:
    if claimed != found:
        raise RecordError("its verdict is not what the evidence gives: a rollout was altered, added or removed.")


def _require(holds: bool, what: str) -> None:
    if not holds:
        raise RecordError(f"its {what} is not what the evidence gives.")
