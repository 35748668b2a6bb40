"""One summary of the issue, from which `status`, chat, the brief, the PR and the report all speak."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.core.artifacts import Baseline, Candidate, Draft, RunError, Tests
from pipeline.core.checkpoint import Checkpoint, Scope
from pipeline.core.confirmation.result import ConfirmationResult
from pipeline.core.gate.verdict import Regression, Verdict
from pipeline.core.spend import Spend
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.render import confirmation
from pipeline.render import verdict as words


@dataclass(frozen=True, eq=False)
class AttemptSummary:
    number: int
    scope: Scope
    outcome: str | None
    standing: str  # completes "Attempt 3 ..."
    reason: str  # why it ended as it did, or what last held it up
    candidate: Candidate | None
    candidate_sha: str | None
    tests: Tests | None
    fixed: Sequence[str]  # against its parent
    broken: Sequence[str]
    verdict: Verdict | None
    confirmation: ConfirmationResult | None  # the latest
    regressions: Sequence[Regression]  # against the base
    kept: bool  # it became the best, and no confirmation has taken that back
    draft: Draft | None
    errors: Sequence[Checkpoint]

    @property
    def promoted(self) -> bool:
        return bool(self.verdict and self.verdict.promoted)

    @property
    def accepted(self) -> bool:
        return self.outcome == "candidate_accepted"


@dataclass(frozen=True)
class IssueSummary:
    baseline: Baseline | None  # the latest
    attempts: Mapping[int, AttemptSummary]
    best: AttemptSummary | None  # on the latest baseline's base and digests
    attempts_used: int
    stall: int
    spend: Spend
    error: RunError | None  # the last, if no stage has finished since
    news: Checkpoint | None  # the wait in progress, or else the latest result
    draft: Draft | None  # the latest PR
    holdout_hidden: bool  # from every turn so far


def summarize(state: IssueState, spend: Spend) -> IssueSummary:
    graph, drafts = state.graph, state.prs.drafts
    attempts = {number: _summarize_attempt(attempt) for number, attempt in graph.attempts.items()}
    return IssueSummary(
        baseline=graph.baseline.of(Baseline) if graph.baseline else None,
        attempts=attempts,
        best=attempts[best.number] if (best := graph.best) else None,
        attempts_used=graph.attempts_used,
        stall=graph.stall,
        spend=spend,
        error=state.failures.error,
        news=state.controls.wait or state.news.latest,
        draft=drafts[-1] if drafts else None,
        holdout_hidden=all(turn.holdout_hidden for attempt in graph.attempts.values() for turn in attempt.turns),
    )


def _summarize_attempt(attempt: Attempt) -> AttemptSummary:
    challenger = attempt.challenger
    return AttemptSummary(
        number=attempt.number,
        scope=attempt.baseline.scope,
        outcome=attempt.outcome,
        standing=_standing(attempt),
        reason=_reason(attempt),
        candidate=attempt.candidate if attempt.has_candidate else None,
        candidate_sha=attempt.candidate_sha,
        tests=attempt.tests,
        fixed=challenger.fixed if challenger else (),
        broken=challenger.broken if challenger else (),
        verdict=attempt.gate.verdict if attempt.gate else None,
        confirmation=attempt.confirmation,
        regressions=attempt.regressions,
        kept=attempt.is_kept,
        draft=attempt.draft,
        errors=attempt.errors,
    )


def standing_without_verdict(outcome: str | None) -> str:
    if not outcome:
        return "is unfinished"
    return "brought no candidate" if outcome == "no_candidate" else "was rejected"


def _standing(attempt: Attempt) -> str:
    if attempt.is_failed_revision:
        return f"left PR {attempt.revises} as it was"
    if attempt.revises and attempt.draft:
        return f"revised PR {attempt.revises}"
    if attempt.tampered or not attempt.gate:
        return standing_without_verdict(attempt.outcome)
    if attempt.confirmation:
        return confirmation.standing(attempt.confirmation)
    return words.standing(attempt.gate.verdict, attempt.outcome)


def _reason(attempt: Attempt) -> str:
    if attempt.confirmation and not attempt.tampered:
        return confirmation.reason(attempt.confirmation)
    if attempt.gate and not attempt.tampered:
        return words.candidate_reason(attempt.gate.verdict)
    if attempt.has_candidate and attempt.candidate.reason:
        return attempt.candidate.reason
    if attempt.errors and (attempt.outcome or not attempt.has_candidate):
        return attempt.errors[-1].of(RunError).message
    return "It ended before it was measured." if attempt.is_failed_revision else "Not measured yet."
