"""A verdict as it is stored: facts and a code, from which `render` makes the sentences."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from pipeline.core.shape import Shape
from pipeline.core.text import clip

Finding = Literal["criteria_met", "gaps_found", "inconclusive"]
# exact: `auto` with a deterministic evaluator. sequential: `auto` with a noisy one. The rest are the fixed modes.
PromotionTest = Literal["exact", "sequential", "paired", "significant", "strict", "threshold"]
Reason = Literal["met", "not_met", "unmeasured", "blocking_regression", "no_regression"]
Share = Annotated[float, Field(gt=0, lt=1)]
MAX_LISTED = 20  # regressions that a verdict names; it must fit in a comment


def label(name: str) -> str:
    """An id, cut to fit in a comment."""
    return clip(name, 160)


Label = Annotated[str, AfterValidator(label)]


class Method(Shape):
    """The tests behind a verdict, and their parameters. No value is accepted that would weaken a stated bound."""

    promotion: PromotionTest
    deterministic: bool
    max_rounds: int  # of the sequential test
    odds: float = Field(default=40, ge=40)  # against promoting a patch that gains nothing
    stakes: tuple[Share, ...] = (0.1, 0.28, 0.55, 0.88)  # low ones suit noisy cases, high ones steady cases
    stake_shares: tuple[Share, ...] = (0.07, 0.35, 0.36, 0.22)
    target_odds: float = Field(default=4000, ge=4000)  # against passing a target that passes half the time
    false_alarm: float = Field(default=0.05, gt=0, le=0.05)  # the chance of any regression that is not real
    # Rollouts a side at which a drop is tested.
    looks: tuple[Annotated[int, Field(gt=0, le=24)], ...] = Field(default=(8, 16, 24), min_length=1)
    min_drop: float = Field(default=0.15, le=0.15)  # a smaller drop counts only if it crosses `pass_score`

    @model_validator(mode="after")
    def _one_share_a_stake(self) -> Self:
        if len(self.stakes) != len(self.stake_shares) or sum(self.stake_shares) > 1 + 1e-9:
            raise ValueError("needs one share for each stake, and at most 1 in all")
        return self


class RolloutsUsed(Shape):
    """Names a set of stored rollouts, so that `replay` notices one that was altered, added or removed."""

    count: int
    digest: str


class Estimate(Shape):
    gain: float
    margin: float  # half the width of its 95% interval


class Regression(Shape):
    case: Label
    criterion: Label
    before: float
    after: float
    blocking: bool


class Verdict(Shape):
    gate: str  # the version of the verifier that gave it
    promoted: bool  # it replaces its parent as the best
    met: bool  # the Focus is met
    finding: Finding  # over all criteria and cases
    gain: float  # in the mean blocking score, against the parent
    margin: float  # half the width of the gain's 95% interval
    regressions: tuple[Regression, ...]  # confirmed against the base, blocking ones first
    regression_count: int
    reason: Reason  # why the Focus is met, or what stands in its way
    better: bool = False  # the promotion test passed; a regression or missing data may still refuse the promotion
    bar: float | None = None  # what the gain had to exceed, in a fixed mode
    blocking_count: int = 0
    method: Method | None = None
    rollouts: RolloutsUsed | None = None
    sentence: SkipJsonSchema[str] = Field(default="", exclude=True)  # gate 5 stored words in place of the last five
