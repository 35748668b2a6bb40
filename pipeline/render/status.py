"""`focus status`, as JSON and as lines."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pipeline.core.step import Step
from pipeline.core.text import one_line, plural
from pipeline.forge.base import Issue
from pipeline.render.overview import Overview
from pipeline.render.summary import AttemptSummary, IssueSummary

SHOWN = 15


def status_json(overview: Overview, summary: IssueSummary, step: Step, issue: Issue, base_sha: str) -> dict[str, Any]:
    focus, budget, spend = overview.situation.focus, overview.budget, summary.spend
    assert focus and budget
    return {
        "state": step.status,
        "why": overview.why,
        "next": overview.next_run,
        "next_step": _step_word(step),
        "to_do": overview.to_do,
        "dead_run": overview.has_dead_run,
        "issue": issue.number,
        "url": issue.url,
        "goal": focus.goal,
        "goal_met": overview.goal_met,
        "result": str(overview.goal),
        "gain": {"patches": [asdict(gain) for gain in overview.gains], "text": overview.gain_text},
        "base_sha": base_sha,
        "baseline_score": summary.baseline.score if summary.baseline else None,
        "error": summary.error.error if summary.error else None,
        "pr": overview.open_pr.url if overview.open_pr else None,
        "attempts": [_attempt(attempt) for attempt in summary.attempts.values()],
        "attempts_used": summary.attempts_used,
        "stall": summary.stall,
        "spend": {**spend.model_dump(exclude={"max_turn_cost", "max_rollout_cost"}), "text": str(spend)},
        "budget": {**budget.model_dump(), "text": overview.cost_text},
    }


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
    if "issue" not in status:
        yield f"State:    {status['state']}"
        yield f"Why:      {status['why']}"
        return
    yield f"Focus:    {one_line(status['goal'])}"
    yield f"Issue:    {status['url']}"
    yield f"Result:   {status['result']}"
    yield f"Gain:     {status['gain']['text']}"
    yield f"Spent:    {status['budget']['text']}"
    yield f"State:    {status['state']}"
    if status["why"] not in status["to_do"]:
        yield f"Why:      {status['why']}"
    yield f"To do:    {status['to_do']}"
    yield f"Next run: {status['next']}"
    if status["stall"]:
        yield f"Stall:    {status['stall']} in a row with no gain; it stops at {status['budget']['stall']}"
    if attempts := status["attempts"]:
        yield ""
    if len(attempts) > SHOWN:
        yield f"`focus report` has {plural(len(attempts) - SHOWN, 'earlier attempt')}."
    for attempt in attempts[-SHOWN:]:
        yield f"Attempt {attempt['attempt']} {attempt['standing']}. {attempt['reason']}"
