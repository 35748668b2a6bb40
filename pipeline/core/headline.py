"""One sentence for each checkpoint. Comments, chat, the terminal and the report all lead with it."""

from pipeline.core.checkpoint import (
    Baseline,
    Candidate,
    CaseRefresh,
    Challenger,
    Checkpoint,
    Control,
    Draft,
    Gate,
    Notification,
    RunError,
    Tests,
)
from pipeline.core.history import Attempt
from pipeline.core.text import plural
from pipeline.core.trouble import RULES

_CONTROLS = {
    "wait": "Waiting",
    "pause": "Paused",
    "resume": "Resumed",
    "triage": "Needs a person",
    "hand-off": "Handed off",
    "stop": "Budget spent",
    "merged": "Merged",
    "reopened": "Reopened",
}


def _standing(gate: Gate) -> str:
    if gate.verdict.met:
        return "meets the Focus"
    return "is the new best" if gate.promoted else "was rejected"


def ending(attempt: Attempt) -> str:
    """How an attempt ended, in words that stay true once others have followed it."""
    if judged := attempt.judged:
        return "was promoted" if judged.promoted and not judged.verdict.met else _standing(judged)
    if not attempt.outcome:
        return "is unfinished"
    return "brought no candidate" if attempt.outcome == "no_candidate" else "was rejected"


def why(reason: str) -> str:
    """A verdict's reason, for use after a title that has already said whether it was promoted."""
    for verdict in ("Promoted: the ", "Not promoted: the "):
        if reason.startswith(verdict):
            return f"The {reason.removeprefix(verdict)}"
    return reason


def headline(checkpoint: Checkpoint) -> tuple[str, str]:
    """A short title, and the sentence behind it."""
    attempt = f"Attempt {checkpoint.attempt}"
    match it := checkpoint.artifact:
        case Baseline():
            finding = "every case passes" if it.verdict.finding == "criteria_met" else "gaps found"
            return f"Baseline: {finding}", f"The base scores {it.score:.2f} over {plural(it.cases, 'case')}."
        case CaseRefresh():
            return "Cases", f"{it.passing:,} passing, {it.failing:,} failing, {it.unmeasured:,} unmeasured."
        case Candidate():
            return _candidate(attempt, it, checkpoint.outcome)
        case Tests():
            return _tests(attempt, it)
        case Challenger():
            cases = plural(it.measured, "case")
            return (
                f"{attempt} was measured",
                f"Its parent scores {it.before:.2f} and it scores {it.after:.2f}, over {cases}.",
            )
        case Gate() if not checkpoint.attempt:
            return "The base already meets the Focus", "No patch is needed. Consider `status: ready_to_close`."
        case Gate():
            return f"{attempt} {_standing(it)}", why(it.verdict.reason)
        case Draft():
            what = "the best so far, which meets the Focus only in part" if it.partial else "which meets the Focus"
            return f"Draft PR {'updated' if it.updated else 'opened'}", f"It holds {attempt.lower()}, {what}."
        case RunError():
            title = RULES[it.error].title
            return f"{attempt}: {title[0].lower()}{title[1:]}" if checkpoint.attempt else title, it.message
        case Control():
            return _CONTROLS[it.action], it.message
        case Notification():
            return "Sent to chat", f"The message's key is {it.key[:12]}."


def _candidate(attempt: str, it: Candidate, outcome: str | None) -> tuple[str, str]:
    if outcome:
        return f"{attempt} {'brought no candidate' if outcome == 'no_candidate' else 'was rejected'}", it.reason
    source = (
        f"The agent `{it.turn.agent}` changed" if it.turn else "Earlier work, carried forward to this base, changes"
    )
    return f"{attempt} has a candidate", f"{source} {plural(it.path_count, 'file')}."


def _tests(attempt: str, it: Tests) -> tuple[str, str]:
    if it.status == "failed":
        return f"{attempt} was rejected", f"{plural(it.failing_count, 'new test failure')}, seen on every try."
    if it.status == "not_configured":
        return f"{attempt} is ready to measure", "No `[tests]` command is set."
    return f"{attempt} passes the tests", "A failure did not repeat, so it does not count." if it.flaky else ""
