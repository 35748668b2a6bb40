"""What a revision must show before it replaces the commit of its PR. It need not score higher."""

from pipeline.core.confirmation.result import Claim
from pipeline.core.gate.verdict import Verdict
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt


def _revises_partial_pr(attempt: Attempt) -> bool:
    return bool(attempt.revises and attempt.parent and attempt.parent.draft and attempt.parent.draft.partial)


def keeps_partial_gain(attempt: Attempt, verdict: Verdict) -> bool:
    """A partial PR does not meet the Focus, so its revision passes the gate unless it is shown to be worse."""
    if not _revises_partial_pr(attempt) or verdict.reason in ("unmeasured", "no_regression"):
        return False
    assert attempt.parent and attempt.parent.gate
    return verdict.gain + verdict.margin >= 0 and verdict.blocking_count <= attempt.parent.gate.verdict.blocking_count


def claim_to_confirm(attempt: Attempt) -> Claim | None:
    """Of a revision that has passed its gate. None once its confirmations have settled it, one way or the other."""
    assert attempt.gate
    is_partial, result = _revises_partial_pr(attempt), attempt.confirmation
    if not result:
        return "gain" if is_partial and not attempt.gate.verdict.met else "met"
    missed_the_goal = result.design.claim == "met" and not (result.confirmed or result.rules_out)
    return "gain" if is_partial and missed_the_goal else None


def may_update_pr(attempt: Attempt) -> bool:
    """Whether it is confirmed as far as the PR that it revises was."""
    result = attempt.confirmation
    if not result or attempt.is_ruled_out:
        return False
    before = attempt.parent.confirmation if attempt.parent else None
    unconfirmed_before = before is not None and not before.confirmed
    return result.confirmed or (unconfirmed_before and result.reason == "no_gain")


def why_failed(attempt: Attempt, state: IssueState) -> str | None:
    """A revision has one turn, so an error that would resume a repair ends it."""
    if error := state.repair.error:
        return f"{ERROR_RULES[error.error].title}, and a revision is not resumed"
    if state.failures.too_costly:
        return "The revision could not be measured"
    if not attempt.candidate_sha:
        return "The agent gave up" if attempt.candidate.gave_up else "The agent brought no change to offer"
    if not attempt.offer_sha:
        lost = "does not keep what the PR gains" if _revises_partial_pr(attempt) else "is not shown to meet the Focus"
        return f"The revision {lost}" if attempt.outcome else None
    return None if claim_to_confirm(attempt) or may_update_pr(attempt) else "The revision was not confirmed"
