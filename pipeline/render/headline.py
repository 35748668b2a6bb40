"""One sentence for each checkpoint. Comments, chat, the terminal and the report all lead with it."""

from typing import NamedTuple

from pipeline.core.artifacts import (
    Baseline,
    Candidate,
    CaseRefresh,
    Challenger,
    Confirmation,
    Control,
    Draft,
    Gate,
    Notification,
    RunError,
    Tests,
)
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.core.text import plural
from pipeline.render import confirmation
from pipeline.render import verdict as words
from pipeline.render.summary import standing_without_verdict

_CONTROLS = {
    "wait": "Waiting",
    "pause": "Paused",
    "resume": "Resumed",
    "triage": "Needs a person",
    "hand-off": "Handed off",
    "stop": "Budget spent",
    "merged": "Merged",
    "reopened": "Reopened",
    "offer": "A PR was asked for",
    "decline": "Nothing was done",
    "revise": "A revision was asked for",
    "not_revised": "The PR was not revised",
}


class Headline(NamedTuple):
    title: str
    sentence: str

    def __str__(self) -> str:
        return f"{self.title}. {self.sentence}"


def headline(checkpoint: Checkpoint) -> Headline:
    attempt = f"Attempt {checkpoint.attempt}"
    match artifact := checkpoint.artifact:
        case Baseline():
            return _baseline(artifact)
        case CaseRefresh(passing=passing, failing=failing, unmeasured=unmeasured):
            return Headline("Cases", f"{passing:,} passing, {failing:,} failing, {unmeasured:,} unmeasured.")
        case Candidate():
            return _candidate(attempt, artifact, checkpoint.outcome)
        case Tests():
            return _tests(attempt, artifact)
        case Challenger():
            return _challenger(attempt, artifact)
        case Gate() if not checkpoint.attempt:
            return Headline(
                "The base already meets the Focus", "No patch is needed. Consider `status: ready_to_close`."
            )
        case Gate():
            return _gate(attempt, artifact, checkpoint.outcome)
        case Confirmation():
            return _confirmation(checkpoint.attempt, artifact)
        case Draft():
            return _draft(attempt, artifact)
        case RunError():
            return error_headline(checkpoint.attempt, artifact)
        case Control():
            return _control(artifact)
        case Notification(replied_on=int(pr)):
            return Headline("Replied", f"The reply is on PR {pr}.")
        case Notification():
            return Headline("Sent to chat", f"The message's key is {artifact.key[:12]}.")


def error_headline(attempt: int, error: RunError) -> Headline:
    title = ERROR_RULES[error.error].title
    return Headline(f"Attempt {attempt}: {title[0].lower()}{title[1:]}" if attempt else title, error.message)


def _control(control: Control) -> Headline:
    title = _CONTROLS[control.action]
    if not (authors := dict.fromkeys(f"`{request.author}`" for request in control.requests)):
        return Headline(title, control.message)
    return Headline(title, f"{control.message} This answers {', '.join(authors)}.")


def _gate(attempt: str, gate: Gate, outcome: str | None) -> Headline:
    standing = words.standing(gate.verdict, outcome)
    if gate.promoted and outcome == "candidate_rejected":
        standing = "is the new best" if gate.offer_sha else "was rejected"  # a revision that gains, but falls short
    return Headline(f"{attempt} {standing}", words.candidate_reason(gate.verdict))


def _baseline(baseline: Baseline) -> Headline:
    finding = "every measured case passes" if baseline.verdict.finding == "criteria_met" else "gaps found"
    return Headline(
        f"Baseline: {finding}", f"The base scores {baseline.score:.2f} over {plural(baseline.cases, 'case')}."
    )


def _candidate(attempt: str, candidate: Candidate, outcome: str | None) -> Headline:
    if outcome:
        return Headline(f"{attempt} {standing_without_verdict(outcome)}", candidate.reason)
    files = plural(candidate.path_count, "file")
    if candidate.turn and not candidate.path_count:
        return Headline(f"{attempt} has a candidate", "It is the best so far again, which is measured once more.")
    if candidate.turn and candidate.turn.revises:
        return Headline(
            f"{attempt} has a revision of PR {candidate.turn.revises}",
            f"The agent `{candidate.turn.agent}` changed {files}.",
        )
    if candidate.turn:
        return Headline(f"{attempt} has a candidate", f"The agent `{candidate.turn.agent}` changed {files}.")
    return Headline(f"{attempt} has a candidate", f"Earlier work, rebased onto this base, changes {files}.")


def _tests(attempt: str, tests: Tests) -> Headline:
    if tests.status == "failed":
        return Headline(
            f"{attempt} was rejected", f"{plural(tests.failing_count, 'new test failure')}, seen on every try."
        )
    if tests.status == "not_configured":
        return Headline(f"{attempt} is ready to measure", "No `[tests]` command is set.")
    return Headline(
        f"{attempt} passes the tests", "A failure did not repeat, so it does not count." if tests.flaky else ""
    )


def _challenger(attempt: str, challenger: Challenger) -> Headline:
    """Under noise the cases were picked for what they could tell, so their raw means are no score."""
    cases = plural(challenger.measured, "case")
    sentence = f"It was run on {cases}, and the attempt has bought {plural(challenger.rollouts, 'rollout')}."
    if challenger.exact:
        sentence = f"Its parent scores {challenger.before:.2f} and it scores {challenger.after:.2f}, over {cases}."
    return Headline(f"{attempt} was measured", sentence)


def _confirmation(attempt: int, artifact: Confirmation) -> Headline:
    result = artifact.result
    if not attempt:
        return Headline(
            f"The base is {'confirmed' if result.confirmed else 'not confirmed'}", confirmation.base_reason(result)
        )
    sentences = [confirmation.reason(result)]
    if artifact.cap and not (result.confirmed and result.design.claim == "gain"):
        go_on = f"Raise `budget.{artifact.cap}` to go on"
        best = f"It is the best so far, on the branch `{artifact.branch}`. {go_on}, or run `focus offer` to open it as a PR."
        sentences += ["The budget is spent, and the goal is not met.", f"{go_on}." if result.rules_out else best]
    return Headline(f"Attempt {attempt} {confirmation.standing(result)}", " ".join(sentences))


def _draft(attempt: str, draft: Draft) -> Headline:
    what = "the best so far, which is not shown to meet the Focus" if draft.partial else "which meets the Focus"
    return Headline(f"Draft PR {'updated' if draft.updated else 'opened'}", f"It holds {attempt.lower()}, {what}.")
