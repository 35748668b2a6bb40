"""The steps of a revision, from the request for changes to the updated PR."""

from pipeline.core.artifacts import Baseline, Control, Request
from pipeline.core.contract import Focus
from pipeline.core.decide.shared import new_turn, next_agent, no_budget_for_a_turn, stage_step, still_binds, stop_step
from pipeline.core.revision import claim_to_confirm, why_failed
from pipeline.core.settings import Settings
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt, Revision
from pipeline.core.steering import decline
from pipeline.core.step import Observed, ObservedPR, Step, record_control, rest

MAX_REQUESTS = 20  # that one checkpoint answers; it must fit in a comment


def revision_rule(state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> Step | None:
    """All requests that are waiting share one revision. The repair of a conflict goes first."""
    if revision := state.graph.revision:
        return _revision_step(revision, state, focus, settings, observed)
    pr, requests = observed.open_pr, revision_requests(state, observed)[:MAX_REQUESTS]
    if not (pr and requests and pr.number in state.prs.offered) or is_ours_to_repair(pr, state):
        return None
    if why := _bars_revision(state.prs.offered[pr.number], state, focus, settings, observed):
        return decline_revisions(state, observed, why)
    if spent := no_budget_for_a_turn(state, focus, observed, charged=True, may_stall=False):
        why = f"A revision does not fit the budget. Raise `budget.{spent.cap}`, then write `/focus revise`"
        return decline_revisions(state, observed, why)
    message = f"Attempt {state.graph.next_number} is to make the changes asked for on PR {pr.number}."
    return answer_step(Control(action="revise", revises=pr.number, message=message), *requests)


def revision_requests(state: IssueState, observed: Observed) -> list[Request]:
    if not observed.open_pr:
        return []
    return [each for each in observed.requests if each.word == "revise" and state.requests.is_open(each)]


def decline_revisions(state: IssueState, observed: Observed, why: str) -> Step | None:
    requests = revision_requests(state, observed)[:MAX_REQUESTS]
    return answer_step(decline(f"{why}. The PR stays as it is."), *requests) if requests else None


def answer_step(control: Control, *requests: Request) -> Step:
    first = requests[0]
    says = f"`{first.author}` asks for `{first.word}`, in {first.source}."
    if first.word == "unknown":
        says = f"`{first.author}` wrote an unknown command, in {first.source}."
    elif control.action == "decline":
        says += f" {control.message}"
    return Step(says, control=control.model_copy(update={"requests": requests}))


def is_ours_to_repair(pr: ObservedPR, state: IssueState) -> bool:
    return pr.conflicts and pr.draft and state.graph.offering(pr.head_sha) is not None


def _bars_revision(
    held: Attempt, state: IssueState, focus: Focus, settings: Settings, observed: Observed
) -> str | None:
    """`held` is the attempt in the PR. Its revision is made and measured on the same base, wherever that branch now is."""
    pr, latest = observed.open_pr, state.graph.baselines[-1]
    if not (pr and state.graph.offering(pr.head_sha)):
        return "A person has pushed to the PR, and the controller never overwrites their commit"
    measured = latest.scope, latest.focus_digest, latest.of(Baseline).programs
    if measured != (held.baseline.scope, focus.digest, settings.programs_digest()):
        return (
            "The contract, the evaluation or the baseline has changed since the PR was measured. To have the changes "
            "made in a new PR, close this one and write `/focus resume`"
        )
    return None if settings.agents else "There is no agent. Add [[agents]]"


def _revision_step(revision: Revision, state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> Step:
    attempt, stop = state.graph.attempts.get(revision.attempt), state.controls.stop
    why = _bars_revision(revision.parent, state, focus, settings, observed)
    if not why and attempt and (failure := why_failed(attempt, state)):
        why = f"{failure}. Write `/focus revise` to try again"
    if why:
        message = f"{why}. PR {revision.pr} stays as it is."
        return record_control("working", Control(action="not_revised", revises=revision.pr, message=message))
    if stop and still_binds(stop.of(Control), state, focus, observed):
        return rest("budget_spent", stop.of(Control).message)
    if not attempt:
        return _revision_turn(revision, state, focus, settings, observed)
    if not attempt.gate:
        return stage_step(attempt.next_stage, attempt)
    claim = claim_to_confirm(attempt)
    return stage_step("confirmation", attempt, claim) if claim else stage_step("draft_pr", attempt)


def _revision_turn(revision: Revision, state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> Step:
    if spent := no_budget_for_a_turn(state, focus, observed, charged=True, may_stall=False):
        return stop_step(spent)
    agent = next_agent(state, settings)
    if isinstance(agent, Step):  # a person has asked for this turn, so it needs no triage
        agent = settings.agents[0]
    turn = new_turn(state, agent, charged=True).model_copy(update={"revises": revision.pr})
    says = f"Ask {agent.name} to revise PR {revision.pr}, in attempt {revision.attempt}."
    return Step(says, stage="candidate", attempt=revision.attempt, turn=turn)
