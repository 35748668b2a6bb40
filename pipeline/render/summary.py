"""One summary of the issue, from which `status`, chat, the brief, the PR and the report all speak."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pipeline.core.checkpoint import Baseline, Candidate, Checkpoint, Draft, RunError, Scope, Tests
from pipeline.core.gate.verdict import Regression, Verdict
from pipeline.core.spend import Spend
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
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
    draft: Draft | None
    errors: Sequence[Checkpoint]

    @property
    def promoted(self) -> bool:
        return bool(self.verdict and self.verdict.promoted)

    @property
    def regressions(self) -> Sequence[Regression]:
        return self.verdict.regressions if self.verdict else ()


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
    )


def _summarize_attempt(attempt: Attempt) -> AttemptSummary:
    challenger = attempt.challenger
    return AttemptSummary(
        number=attempt.number,
        scope=attempt.baseline.scope,
        outcome=attempt.outcome,
        standing=words.standing(attempt.gate.verdict) if attempt.gate else standing_without_verdict(attempt.outcome),
        reason=_reason(attempt),
        candidate=attempt.candidate if attempt.has_candidate else None,
        candidate_sha=attempt.candidate_sha,
        tests=attempt.tests,
        fixed=challenger.fixed if challenger else (),
        broken=challenger.broken if challenger else (),
        verdict=attempt.gate.verdict if attempt.gate else None,
        draft=attempt.draft,
        errors=attempt.errors,
    )


def standing_without_verdict(outcome: str | None) -> str:
    if not outcome:
        return "is unfinished"
    return "brought no candidate" if outcome == "no_candidate" else "was rejected"


def _reason(attempt: Attempt) -> str:
    if attempt.gate:
        return words.candidate_reason(attempt.gate.verdict)
    if attempt.has_candidate and attempt.candidate.reason:
        return attempt.candidate.reason
    if attempt.errors and (attempt.outcome or not attempt.has_candidate):
        return attempt.errors[-1].of(RunError).message
    return "Not measured yet."
