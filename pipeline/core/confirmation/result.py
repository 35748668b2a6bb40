"""A confirmation's design and result, as they are stored."""

from typing import Literal

from pydantic import Field, PositiveInt

from pipeline.core.gate.verdict import Label, Regression, RolloutsUsed
from pipeline.core.shape import Shape

# met: the Focus is met. gain: the patch is better than the base. estimate: as `gain`, but no PR is due, so the holdout
# stays unseen.
Claim = Literal["met", "gain", "estimate"]
Group = Literal["targets", "others", "visible", "holdout"]
Reason = Literal[
    "confirmed", "no_gain", "not_met", "blocking_regression", "no_regression", "holdout_drop", "out_of_budget"
]
MAX_HOLDOUT_LOOKS = 3


class Terms(Shape):
    """What the issue's history leaves a confirmation."""

    number: PositiveInt  # 1, plus the confirmations that have failed; each gets less room for luck
    deterministic: bool  # until a rollout contradicts that
    holdout: bool  # the holdout is measured, if all else holds


class Design(Shape):
    """Fixed before the first rollout. A depth is a count of rollouts for each case, on each side."""

    claim: Claim
    terms: Terms
    target_depth: PositiveInt
    other_depth: PositiveInt
    holdout_depth: PositiveInt
    changed_depth: PositiveInt  # in the test of the gain, for the cases on which the search saw it


class Interval(Shape):
    value: float
    margin: float | None = Field(description="Half the width of its 95% interval; 0 if exact, null if unknown.")


class Comparison(Shape):
    before: Interval
    after: Interval
    change: Interval


class Figure(Comparison):
    """A mean over one group of cases."""

    criterion: Label | None  # None: the blocking score
    group: Group
    cases: int


class Drop(Figure):
    """A criterion whose mean is confirmed to have fallen."""

    blocking: bool


class ConfirmationResult(Shape):
    verifier: str
    design: Design
    rollouts: RolloutsUsed
    reason: Reason
    bought: int  # rollouts that were paid for
    scores: tuple[Figure, ...] = ()  # the blocking score of each group
    drops: tuple[Drop, ...] = ()  # blocking ones first
    drop_count: int = 0
    regressions: tuple[Regression, ...] = ()  # of single cases, blocking ones first
    regression_count: int = 0
    cost: Comparison | None = None  # US dollars a rollout
    tokens: Comparison | None = None
    changed: int = 0  # cases of a deterministic suite that the patch changed,
    rechecked: int = 0  # and how many of them were run again
    flaky: tuple[Label, ...] = ()  # a few cases that contradict the suite's determinism
    drifted: bool = False  # the base no longer scores as it did
    never_varied: bool = False  # the suite counts as noisy, yet no case ever gave two different answers
    looked_at_holdout: bool = False

    @property
    def confirmed(self) -> bool:
        return self.reason == "confirmed"

    @property
    def exact(self) -> bool:
        return self.design.terms.deterministic and not self.flaky

    @property
    def rules_out(self) -> bool:
        """The patch is neither to be offered nor built on."""
        met_by_luck = self.reason == "no_gain" and self.design.claim == "met"
        return met_by_luck or self.reason in ("no_regression", "holdout_drop")

    @property
    def outcome(self) -> Literal["candidate_accepted", "candidate_rejected"] | None:
        """Of a patch. One that claims only a gain has had its outcome from the gate."""
        if self.design.claim == "met":
            return "candidate_accepted" if self.confirmed else "candidate_rejected"
        return "candidate_rejected" if self.rules_out else None

    def score(self, group: Group) -> Figure | None:
        return next((figure for figure in self.scores if figure.group == group), None)
