"""`decide`: the next step, from the history, the contract, the settings and what this run has seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pipeline.core.checkpoint import Baseline, Cause, Control, RunError, Turn
from pipeline.core.contract import Focus
from pipeline.core.history import Attempt, History, Work
from pipeline.core.settings import AgentSettings, Settings
from pipeline.core.spend import Cap, Need, Spend, shortfall
from pipeline.core.text import plural
from pipeline.core.trouble import MAX_PAID_FAILURES, RULES

State = Literal[
    "no_active_focus", "working", "waiting", "paused", "triage", "budget_spent", "awaiting_review", "criteria_met"
]
Do = Literal[
    "rest", "control", "probe", "baseline", "turn", "carry", "tests", "challenger", "candidate_gate", "draft_pr"
]


@dataclass(frozen=True)
class SeenPR:
    number: int
    branch: str
    head_sha: str
    state: Literal["open", "merged", "closed"]
    draft: bool
    url: str
    conflicts: bool = False


@dataclass(frozen=True)
class Observed:
    base_sha: str
    now: float  # when the run began
    spend: Spend
    prs: Sequence[SeenPR] = ()
    probed: bool = False  # the probe has passed in this run


@dataclass(frozen=True)
class Step:
    do: Do
    says: str  # what the step does or, at rest, why there is none and what a person can do
    state: State = "working"
    attempt: int = 0
    control: Control | None = None
    turn: Turn | None = None
    work: Work | None = None


def decide(history: History, focus: Focus, settings: Settings, observed: Observed) -> Step:
    step = _held(history) or _review(history, observed) or _failing(history)
    step = step or _stopped(history, focus, observed) or _search(history, focus, settings, observed)
    error = history.error and history.error.of(RunError)
    costly = step.do not in ("rest", "control")
    if costly and settings.probe and error and RULES[error.error].probe and not observed.probed:
        says = f"Run the probe. If it passes: {step.says[0].lower()}{step.says[1:]}"
        return Step("probe", says, "waiting" if history.wait else "working")
    return step


def _rest(state: State, why: str) -> Step:
    return Step("rest", why, state)


def _note(state: State, control: Control) -> Step:
    return Step("control", control.message, state, control=control)


def triage(cause: Cause, why: str, pr: int | None = None) -> Step:
    return _note("triage", Control(action="triage", cause=cause, pr=pr, message=f"{why}, then run `focus resume`."))


def stop(cap: Cap, need: Need | None = None) -> Step:
    why = {
        "attempts": "Every attempt in the budget is used",
        "stall": "Too many attempts in a row brought no gain",
        "rollouts": "The next measurement does not fit the budget for rollouts",
        "usd": "The next step could pass the dollar budget",
    }[cap]
    return _note(
        "budget_spent", Control(action="stop", cap=cap, need=need, message=f"{why}. Raise `budget.{cap}` to go on.")
    )


def _held(history: History) -> Step | None:
    if history.paused:
        return _rest("paused", "Paused by a person. Run `focus resume` to go on.")
    return _rest("triage", history.triage.of(Control).message) if history.triage else None


def _offer(attempt: Attempt) -> Step:
    return Step("draft_pr", f"Offer attempt {attempt.number} as a Draft PR.", attempt=attempt.number)


def _review(history: History, observed: Observed) -> Step | None:
    """What the issue's pull requests call for, if anything."""
    for pr in observed.prs:
        offered = history.offers.get(pr.head_sha)
        due = history.current is history.last_best or history.stop
        if not offered and due and pr.state == "open" and pr.number not in history.drafts:
            offered = history.last_best  # opened just before a crash, and a person has pushed to it since
        if offered and not offered.draft:
            return _offer(offered)
        if pr.number not in history.drafts or history.settled.get(pr.number, "open") == pr.state:
            continue
        if pr.state == "open":
            return _note(
                "awaiting_review", Control(action="reopened", pr=pr.number, message=f"PR {pr.number} is open again.")
            )
        if pr.state == "merged":
            return _note("working", Control(action="merged", pr=pr.number, message=f"PR {pr.number} was merged."))
        return triage(
            "pr_closed", f"PR {pr.number} was closed without a merge. Say on it what should change", pr.number
        )
    for pr in observed.prs:
        untouched = pr.draft and pr.head_sha in history.offers
        if pr.state == "open" and not (pr.conflicts and untouched):
            note = " It conflicts with the base, but a person has taken it over." if pr.conflicts else ""
            return _rest("awaiting_review", f"The PR is waiting for review: {pr.url}{note}")
    return None


def _failing(history: History) -> Step | None:
    if history.failures >= MAX_PAID_FAILURES or (history.error and history.wasted + 1 >= MAX_PAID_FAILURES):
        return triage(
            "failures", f"The same candidate or baseline failed {MAX_PAID_FAILURES} times, at a cost. Mend the cause"
        )
    return None


def _binds(control: Control, history: History, focus: Focus, spend: Spend) -> bool:
    if control.need:
        return shortfall(focus.budget, spend, control.need) is not None
    return history.stall >= focus.budget.stall if control.cap == "stall" else history.charged >= focus.budget.attempts


def _stopped(history: History, focus: Focus, observed: Observed) -> Step | None:
    if history.met and history.met.focus_digest == focus.digest:
        return _rest(
            "criteria_met", "The base already meets the Focus. Set `status: ready_to_close`, or edit the goal."
        )
    if not history.stop or not _binds(control := history.stop.of(Control), history, focus, observed.spend):
        return None
    best = history.last_best
    if best and history.stop.focus_digest != focus.digest:  # the best may meet the edited goal
        return None
    if best and not best.draft and focus.gate.draft_on_improvement and best.baseline.focus_digest == focus.digest:
        return _offer(best)
    return _rest("budget_spent", control.message)


def _search(history: History, focus: Focus, settings: Settings, observed: Observed) -> Step:
    if history.trouble and history.resumes >= max(
        settings.repair.resume_limit, history.trouble.of(RunError).turn is None
    ):
        return triage(
            "resume_limit", f"{plural(history.resumes, 'resume')} in a row led to nothing measured. Mend the cause"
        )
    if not _baseline_holds(history, focus, settings, observed):
        return Step("baseline", f"Measure the base, {observed.base_sha[:12]}.")
    current = history.current
    if current and current.candidate:
        return _measure(current)
    if work := history.unfinished or (None if current else history.former_best):
        return Step(
            "carry", f"Carry {work.sha[:12]} forward to the current base.", attempt=history.next_number, work=work
        )
    return _turn(history, focus, settings, observed)


def _baseline_holds(history: History, focus: Focus, settings: Settings, observed: Observed) -> bool:
    if not history.baseline or history.remeasure:
        return False
    baseline = history.baseline.of(Baseline)
    was = history.baseline.focus_digest, history.baseline.base_sha, baseline.programs
    young = observed.now - baseline.at < settings.evaluator.baseline_max_age_hours * 3600
    imported = baseline.imported and not any(a.baseline is history.baseline for a in history.attempts.values())
    usable = young or bool(history.current) or imported
    return usable and was == (focus.digest, observed.base_sha, settings.programs_digest())


def _measure(attempt: Attempt) -> Step:
    number = attempt.number
    if not attempt.tests:
        return Step("tests", f"Test attempt {number}.", attempt=number)
    if not attempt.challenger:
        return Step("challenger", f"Measure attempt {number}.", attempt=number)
    return _offer(attempt) if attempt.gate else Step("candidate_gate", f"Judge attempt {number}.", attempt=number)


def _agent(history: History, settings: Settings) -> AgentSettings | Step:
    if not (repair := history.repair):
        left = (agent for agent in settings.agents if agent.name not in history.given_up)
        why = "Every agent has given up. Read their notes" if settings.agents else "There is no agent. Add [[agents]]"
        return next(left, None) or triage("no_agent_left", why)
    agent = next((agent for agent in settings.agents if agent.name == repair.agent), None)
    if not agent or (history.trouble and agent.model != repair.model):
        return triage(
            "agent_gone", f"The settings no longer have this repair's agent, {repair.agent}, with its model. Check them"
        )
    return agent


def _turn(history: History, focus: Focus, settings: Settings, observed: Observed) -> Step:
    assert history.baseline
    trouble = history.trouble.of(RunError) if history.trouble else None
    charged = not trouble or RULES[trouble.error].new_attempt
    baseline = history.baseline.of(Baseline)
    need = Need(turns=1, rollouts=baseline.cases + 2 * baseline.held_out, cases=baseline.cases + baseline.held_out)
    if charged and history.charged >= focus.budget.attempts:
        return stop("attempts")
    if charged and history.stall >= focus.budget.stall:
        return stop("stall")
    if cap := shortfall(focus.budget, observed.spend, need):  # no turn is bought whose patch could not be measured
        return stop(cap, need)
    if isinstance(agent := _agent(history, settings), Step):
        return agent
    turn = Turn(
        repair=history.repair.repair if history.repair else f"repair-{history.repairs + 1}",
        agent=agent.name,
        model=agent.model,
        resume=history.resumes + 1 if trouble else 0,
        thread="new",
        charged=charged,
        start_sha=history.saved.sha if history.saved else parent_sha(history),
    )
    number = history.current.number if history.current else history.next_number
    step = Step("turn", f"Ask {agent.name} for attempt {number}.", attempt=number, turn=turn)
    limit = settings.repair.resume_limit
    return (
        replace(step, says=f"Resume {agent.name} in attempt {number} ({turn.resume} of {limit}).") if trouble else step
    )


def parent_sha(history: History) -> str:
    """What the next candidate must beat: the best so far, else the base."""
    assert history.baseline
    return history.best.sha if history.best else history.baseline.base_sha
