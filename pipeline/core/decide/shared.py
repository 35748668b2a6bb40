"""What the search and a revision both need: the step for a stage, the next turn, and the budget for it."""

from pipeline.core.artifacts import Baseline, Control, Stage, Turn
from pipeline.core.confirmation.result import Claim
from pipeline.core.contract import Focus
from pipeline.core.settings import AgentSettings, Settings
from pipeline.core.spend import Need, OutOfBudget, shortfall
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.core.step import Observed, Step, record_control, stop_control, triage

_STAGE_SAYS: dict[Stage, str] = {
    "tests": "Test attempt {}.",
    "challenger": "Measure attempt {}.",
    "candidate_gate": "Judge attempt {}.",
    "confirmation": "Measure attempt {} afresh, beside the base.",
    "draft_pr": "Offer attempt {} as a Draft PR.",
}


def stage_step(stage: Stage, attempt: Attempt, claim: Claim = "met") -> Step:
    return Step(_STAGE_SAYS[stage].format(attempt.number), stage=stage, attempt=attempt.number, claim=claim)


def stop_step(spent: OutOfBudget) -> Step:
    return record_control("budget_spent", stop_control(spent))


def still_binds(stop: Control, state: IssueState, focus: Focus, observed: Observed) -> bool:
    if stop.need:
        return shortfall(focus.budget, observed.spend, stop.need) is not None
    if stop.cap == "stall":
        return state.graph.stall >= focus.budget.stall
    return state.graph.attempts_used >= focus.budget.attempts


def new_turn(state: IssueState, agent: AgentSettings, charged: bool) -> Turn:
    repair = state.repair
    return Turn(
        repair=repair.last_turn.repair if repair.last_turn else f"repair-{repair.begun + 1}",
        agent=agent.name,
        model=agent.model,
        resume=repair.resumes + 1 if repair.error else 0,
        thread="new",
        charged=charged,
        start_sha=repair.saved.sha if repair.saved else state.graph.parent_sha,
    )


def no_budget_for_a_turn(
    state: IssueState, focus: Focus, observed: Observed, charged: bool, may_stall: bool = True
) -> OutOfBudget | None:
    """No turn is bought whose patch could not be measured and confirmed."""
    if charged and state.graph.attempts_used >= focus.budget.attempts:
        return OutOfBudget("attempts")
    if charged and may_stall and state.graph.stall >= focus.budget.stall:
        return OutOfBudget("stall")
    baseline = state.graph.baselines[-1].of(Baseline)
    need = Need(turns=1, rollouts=baseline.cases + baseline.reserved, cases=baseline.cases + baseline.held_out)
    return shortfall(focus.budget, observed.spend, need)


def next_agent(state: IssueState, settings: Settings) -> AgentSettings | Step:
    """The repair's own, or for a new repair the first that has not given up. Where there is none, triage."""
    last_turn = state.repair.last_turn
    if not last_turn:
        left = (agent for agent in settings.agents if agent.name not in state.repair.given_up)
        why = "Every agent has given up. Read their notes" if settings.agents else "There is no agent. Add [[agents]]"
        return next(left, None) or triage("no_agent_left", why)
    agent = next((agent for agent in settings.agents if agent.name == last_turn.agent), None)
    if not agent or (state.repair.error and agent.model != last_turn.model):
        why = f"The settings no longer have this repair's agent, {last_turn.agent}, with its model. Check them"
        return triage("agent_gone", why)
    return agent
