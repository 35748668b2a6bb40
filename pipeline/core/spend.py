"""What an issue has cost, and whether its budget allows more."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from pipeline.core.contract import Budget
from pipeline.core.errors import ContractError
from pipeline.core.shape import Shape
from pipeline.core.text import plural

Cap = Literal["attempts", "stall", "rollouts", "usd"]


class Spend(Shape):
    """Totals that add up. Work of unknown cost is counted apart, and estimated at the highest price seen for its kind."""

    turns: int = 0
    rollouts: int = 0
    usd: float = 0.0
    unpriced_turns: int = 0
    unpriced_rollouts: int = 0
    unpriced_scores: int = 0  # of those, the scored ones: they show that the evaluator reports no cost
    max_turn_cost: float | None = Field(default=None, alias="dearest_turn")
    max_rollout_cost: float | None = Field(default=None, alias="dearest_rollout")

    @classmethod
    def of_turn(cls, usd: float | None) -> "Spend":
        return cls(turns=1, usd=usd or 0.0, unpriced_turns=int(usd is None), max_turn_cost=usd)

    @classmethod
    def of_rollouts(cls, costs: list[float | None]) -> "Spend":
        known = [cost for cost in costs if cost is not None]
        unpriced = len(costs) - len(known)
        highest = max(known, default=None)
        return cls(rollouts=len(costs), usd=sum(known), unpriced_rollouts=unpriced, max_rollout_cost=highest)

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            turns=self.turns + other.turns,
            rollouts=self.rollouts + other.rollouts,
            usd=round(self.usd + other.usd, 9),
            unpriced_turns=self.unpriced_turns + other.unpriced_turns,
            unpriced_rollouts=self.unpriced_rollouts + other.unpriced_rollouts,
            unpriced_scores=self.unpriced_scores + other.unpriced_scores,
            max_turn_cost=_higher(self.max_turn_cost, other.max_turn_cost),
            max_rollout_cost=_higher(self.max_rollout_cost, other.max_rollout_cost),
        )

    def estimated_usd(self, turns: int = 0, rollouts: int = 0) -> float:
        """Dollars spent, with this much more work."""
        for_turns = (self.unpriced_turns + turns) * (self.max_turn_cost or 0)
        return round(self.usd + for_turns + (self.unpriced_rollouts + rollouts) * (self.max_rollout_cost or 0), 9)

    def __str__(self) -> str:
        work = f"{plural(self.turns, 'agent turn')}, {plural(self.rollouts, 'rollout')}"
        dollars = f"${self.usd:,.{4 if 0 < self.usd < 0.01 else 2}f}"
        if self.unpriced_turns or self.unpriced_rollouts:
            return f"{work}, {f'{dollars} plus work of unknown cost' if self.usd else 'cost unknown'}"
        return f"{work}, {dollars}"


NO_SPEND = Spend()


def _higher(one: float | None, other: float | None) -> float | None:
    return max((price for price in (one, other) if price is not None), default=None)


class Need(Shape):
    """The next purchase, as far as the budget cares."""

    turns: int = 0
    rollouts: int = 0
    cases: int = 0  # sets the default cap on rollouts
    usd_over: float | None = None  # a gateway found this dollar cap too low for one request


@dataclass(frozen=True)
class OutOfBudget:
    """The next purchase does not fit. It is a finding, and no failure."""

    cap: Cap
    need: Need | None = None  # None for `attempts` and `stall`

    @classmethod
    def at_gateway(cls, budget: Budget) -> "OutOfBudget":
        """A gateway refused a request whose worst case could have passed the dollar cap."""
        return cls("usd", Need(usd_over=budget.usd))


def shortfall(budget: Budget, spend: Spend, need: Need) -> OutOfBudget | None:
    """The cap that `need` would pass."""
    if need.usd_over is not None:
        not_raised = budget.usd is not None and budget.usd <= need.usd_over
        return OutOfBudget("usd", need) if not_raised else None
    if spend.rollouts + need.rollouts > budget.rollout_cap(need.cases):
        return OutOfBudget("rollouts", need)
    if budget.usd is None:
        return None
    if spend.estimated_usd() >= budget.usd or spend.estimated_usd(need.turns, need.rollouts) > budget.usd:
        return OutOfBudget("usd", need)
    return None


def usd_left(budget: Budget, spend: Spend, reserved_rollouts: int = 0) -> float | None:
    return None if budget.usd is None else budget.usd - spend.estimated_usd(rollouts=reserved_rollouts)


def require_prices(budget: Budget, spend: Spend, excused: Spend) -> None:
    """Refuse a dollar budget once work came back with no price to estimate by. `focus resume` excuses what went before."""
    turns = spend.max_turn_cost is None and spend.unpriced_turns > excused.unpriced_turns
    rollouts = spend.max_rollout_cost is None and spend.unpriced_scores > excused.unpriced_scores
    if budget.usd is not None and (turns or rollouts):
        raise ContractError(
            f"`budget.usd` cannot be kept: the {'agent' if turns else 'evaluator'}'s cost is unknown. Remove `usd`; or have "
            "the program report `cost`, or give its gateways `prices`, and then run `focus resume`."
        )
