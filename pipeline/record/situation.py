"""What the record alone cannot say about an issue: its contract and PRs as they are now, and what `decide` makes of them."""

import sys
from collections.abc import Sequence

from pipeline.core.contract import Focus
from pipeline.core.decide import decide
from pipeline.core.lease import Lease
from pipeline.core.settings import Settings
from pipeline.core.shape import Shape
from pipeline.core.spend import Spend
from pipeline.core.state import IssueState
from pipeline.core.step import Observed, ObservedPR, Status, Step
from pipeline.record.writer import is_live

# Settings that hold nothing back which the record does not show as held back.
_UNKNOWN_SETTINGS = {
    "forge": {"kind": "local", "repo": "unknown"},
    "policy": {"allow": ["unknown"]},
    "evaluator": {"command": ["unknown"], "list_command": ["unknown"]},
    "probe": {"command": ["unknown"]},
    "repair": {"resume_limit": sys.maxsize},
}


class Situation(Shape):
    state: Status
    says: str = ""  # the next step, or why there is none; empty where that is not known
    at_rest: bool = False
    unrecorded: bool = False  # `says` tells of something that has happened, and the next step is to record it
    focus: Focus | None = None  # None where it can no longer be read
    prs: tuple[ObservedPR, ...] = ()
    lease: Lease | None = None
    lease_is_live: bool = False

    @classmethod
    def of(cls, step: Step, focus: Focus | None, prs: Sequence[ObservedPR], lease: Lease | None) -> "Situation":
        return cls(
            state=step.status,
            says=step.says,
            at_rest=step.is_rest,
            unrecorded=step.control is not None,
            focus=focus,
            prs=tuple(prs),
            lease=lease,
            lease_is_live=lease is not None and is_live(lease, None),
        )

    @classmethod
    def as_recorded(cls, state: IssueState, focus: Focus | None, spend: Spend) -> "Situation":
        """For an archive that holds none. `focus` is the latest baseline's, and the PRs are as the last run saw them.

        `decide` can tell from these what holds the work back. Which step comes next depends on the real settings.
        """
        if not focus:
            return cls(state="working")
        prs = [
            ObservedPR(each.number, each.branch, each.head_sha, state.prs.state_of(each.number), True, each.url)
            for each in state.prs.drafts
        ]
        baseline = state.graph.baselines[-1]
        observed = Observed(baseline.base_sha, baseline.artifact.at, spend, state.graph.next_number, prs)
        step = decide(state, focus, Settings.model_validate(_UNKNOWN_SETTINGS), observed)
        return cls.of(step, focus, prs, None) if step.is_rest else cls(state=step.status, focus=focus, prs=tuple(prs))
