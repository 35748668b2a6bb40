"""What `decide` is told about a run, and what it answers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.core.artifacts import Cause, Control, Request, Stage, Turn
from pipeline.core.confirmation.result import Claim
from pipeline.core.spend import OutOfBudget, Spend
from pipeline.core.state.attempt import Work

Status = Literal[
    "no_active_focus", "working", "waiting", "paused", "triage", "budget_spent", "awaiting_review", "criteria_met"
]
Change = Literal["deactivated", "edited", "merged"]


@dataclass(frozen=True)
class ObservedPR:
    number: int
    branch: str
    head_sha: str
    state: Literal["open", "merged", "closed"]
    draft: bool
    url: str
    conflicts: bool = False


@dataclass(frozen=True)
class Observed:
    """What a run knows beyond the checkpoints."""

    base_sha: str
    now: float  # when the run began
    spend: Spend
    first_attempt: int  # the number of the first attempt that this run could begin
    prs: Sequence[ObservedPR] = ()
    probe_passed: bool | None = None  # None until this run has probed
    change: Change | None = None  # what happened to the Focus or its PR while the run was at work
    lost_commits: Collection[str] = ()  # saved work that the record no longer has
    requests: Sequence[Request] = ()  # by writers, in the order written; some may have been answered since

    @property
    def open_pr(self) -> ObservedPR | None:
        return next((pr for pr in self.prs if pr.state == "open"), None)


@dataclass(frozen=True)
class Step:
    """One of four kinds: run a stage, record a control, run the probe, or rest."""

    says: str  # what the step does or, at rest, why there is none and what a person can do
    status: Status = "working"
    stage: Stage | None = None
    attempt: int = 0
    turn: Turn | None = None  # a candidate comes from a turn,
    rebase: Work | None = None  # or from earlier work
    claim: Claim = "met"  # of a confirmation
    control: Control | None = None
    probe: bool = False

    @property
    def is_rest(self) -> bool:
        return not (self.stage or self.control or self.probe)


def rest(status: Status, why: str) -> Step:
    return Step(why, status)


def record_control(status: Status, control: Control) -> Step:
    return Step(control.message, status, control=control)


def triage(cause: Cause, why: str, pr: int | None = None) -> Step:
    control = Control(action="triage", cause=cause, pr=pr, message=f"{why}, then run `focus resume`.")
    return record_control("triage", control)


def stop_control(spent: OutOfBudget) -> Control:
    why = {
        "attempts": "Every attempt in the budget is used",
        "stall": "Too many attempts in a row brought no gain",
        "rollouts": "The next measurement, and the confirmation that a PR needs, do not fit the budget for rollouts",
        "usd": "The next step could pass the dollar budget",
    }[spent.cap]
    return Control(
        action="stop", cap=spent.cap, need=spent.need, message=f"{why}. Raise `budget.{spent.cap}` to go on."
    )
