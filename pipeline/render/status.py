"""`focus status`, as JSON and as lines."""

from collections.abc import Iterator
from typing import Any

from pipeline.core.contract import Focus
from pipeline.core.lease import Lease
from pipeline.core.step import Observed, Step
from pipeline.core.text import one_line, plural
from pipeline.forge.base import Issue
from pipeline.render.headline import headline
from pipeline.render.summary import AttemptSummary, IssueSummary

SHOWN = 15


def status_json(
    summary: IssueSummary, step: Step, issue: Issue, focus: Focus, observed: Observed, live_lease: Lease | None
) -> dict[str, Any]:
    baseline, spend = summary.baseline, summary.spend
    cap = focus.budget.rollout_cap(baseline.cases + baseline.held_out) if baseline else focus.budget.rollouts
    return {
        "state": step.status,
        "why": step.says if step.is_rest else _latest_news(summary, live_lease),
        "next": "Does nothing, and pays for nothing." if step.is_rest else step.says,
        "next_step": _step_word(step),
        "issue": issue.number,
        "url": issue.url,
        "goal": focus.goal,
        "base_sha": observed.base_sha,
        "baseline_score": baseline.score if baseline else None,
        "error": summary.error.error if summary.error else None,
        "pr": next((pr.url for pr in observed.prs if pr.state == "open"), None),
        "attempts": [_attempt(attempt) for attempt in summary.attempts.values()],
        "attempts_used": summary.attempts_used,
        "stall": summary.stall,
        "spend": {**spend.model_dump(exclude={"max_turn_cost", "max_rollout_cost"}), "text": str(spend)},
        "budget": {**focus.budget.model_dump(), "rollouts": cap},
    }


def _latest_news(summary: IssueSummary, live_lease: Lease | None) -> str:
    if live_lease:
        return (
            f"A run holds the lease, in the {live_lease.step.stage} stage."
            if live_lease.step
            else "A run holds the lease."
        )
    return str(headline(summary.news)) if summary.news else "Nothing is measured yet."


def _step_word(step: Step) -> str | None:
    if step.stage == "candidate":
        return "turn" if step.turn else "carry"
    if step.control:
        return "control"
    return "probe" if step.probe else step.stage


def _attempt(attempt: AttemptSummary) -> dict[str, Any]:
    return {
        "attempt": attempt.number,
        "outcome": attempt.outcome,
        "promoted": attempt.promoted,
        "gain": attempt.verdict.gain if attempt.verdict else None,
        "candidate_sha": attempt.candidate_sha,
        "standing": attempt.standing,
        "reason": attempt.reason,
    }


def status_lines(status: dict[str, Any]) -> Iterator[str]:
    if "issue" in status:
        yield f"Focus:    {one_line(status['goal'])}"
        yield f"Issue:    {status['url']}"
    yield f"State:    {status['state']}"
    yield f"Why:      {status['why']}"
    if "issue" not in status:
        return
    yield f"Next run: {status['next']}"
    yield f"Spent:    {status['spend']['text']}"
    yield f"Budget:   {'; '.join(_caps(status))}"
    if status["stall"]:
        yield f"Stall:    {status['stall']} in a row with no gain; it stops at {status['budget']['stall']}"
    if attempts := status["attempts"]:
        yield ""
    if len(attempts) > SHOWN:
        yield f"`focus report` has {plural(len(attempts) - SHOWN, 'earlier attempt')}."
    for attempt in attempts[-SHOWN:]:
        yield f"Attempt {attempt['attempt']} {attempt['standing']}. {attempt['reason']}"


def _caps(status: dict[str, Any]) -> Iterator[str]:
    budget = status["budget"]
    yield f"{status['attempts_used']} of {plural(budget['attempts'], 'attempt')} used"
    if budget["rollouts"] is not None:
        yield f"at most {plural(budget['rollouts'], 'rollout')}"
    if budget["usd"] is not None:
        yield f"at most ${budget['usd']:,.2f}"
