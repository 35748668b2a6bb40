"""What an issue has cost, and whether its budget allows more."""

from typing import Literal

from pipeline.core.contract import Budget
from pipeline.core.errors import ContractError, FocusError
from pipeline.core.shape import Shape
from pipeline.core.text import plural

Cap = Literal["attempts", "stall", "rollouts", "usd"]


class Spend(Shape):
    """Totals that add up. Work of unknown cost is counted apart, and reckoned at the highest price seen for its kind."""

    turns: int = 0
    rollouts: int = 0
    usd: float = 0.0
    unpriced_turns: int = 0
    unpriced_rollouts: int = 0
    unpriced_scores: int = 0  # of those, the scored ones: they show that the evaluator reports no cost
    dearest_turn: float | None = None
    dearest_rollout: float | None = None

    @classmethod
    def of_turn(cls, usd: float | None) -> "Spend":
        return cls(turns=1, usd=usd or 0.0, unpriced_turns=int(usd is None), dearest_turn=usd)

    @classmethod
    def of_rollouts(cls, costs: list[float | None]) -> "Spend":
        known = [cost for cost in costs if cost is not None]
        unpriced = len(costs) - len(known)
        dearest = max(known, default=None)
        return cls(rollouts=len(costs), usd=sum(known), unpriced_rollouts=unpriced, dearest_rollout=dearest)

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(
            turns=self.turns + other.turns,
            rollouts=self.rollouts + other.rollouts,
            usd=round(self.usd + other.usd, 9),
            unpriced_turns=self.unpriced_turns + other.unpriced_turns,
            unpriced_rollouts=self.unpriced_rollouts + other.unpriced_rollouts,
            unpriced_scores=self.unpriced_scores + other.unpriced_scores,
            dearest_turn=_higher(self.dearest_turn, other.dearest_turn),
            dearest_rollout=_higher(self.dearest_rollout, other.dearest_rollout),
        )

    def reckoned(self, turns: int = 0, rollouts: int = 0) -> float:
        """Dollars spent, with this much more work."""
        for_turns = (self.unpriced_turns + turns) * (self.dearest_turn or 0)
        return round(self.usd + for_turns + (self.unpriced_rollouts + rollouts) * (self.dearest_rollout or 0), 9)

    def __str__(self) -> str:
        work = f"{plural(self.turns, 'agent turn')}, {plural(self.rollouts, 'rollout')}"
        dollars = f"${self.usd:,.{4 if 0 < self.usd < 0.01 else 2}f}"
        if self.unpriced_turns or self.unpriced_rollouts:
            return f"{work}, {f'{dollars} plus work of unknown cost' if self.usd else 'cost unknown'}"
        return f"{work}, {dollars}"


def _higher(one: float | None, other: float | None) -> float | None:
    return max((price for price in (one, other) if price is not None), default=None)


class Need(Shape):
    """The next purchase, as far as the budget cares."""

    turns: int = 0
    rollouts: int = 0
    cases: int = 0  # sets the default cap on rollouts
    usd_over: float | None = None  # a gateway found this dollar cap too low for one request


class BudgetSpent(FocusError):
    def __init__(self, cap: Cap, need: Need) -> None:
        super().__init__(f"`budget.{cap}` is spent.")
        self.cap, self.need = cap, need


def shortfall(budget: Budget, spend: Spend, need: Need) -> Cap | None:
    """The cap that `need` would pass."""
    if need.usd_over is not None:
        return "usd" if budget.usd is not None and budget.usd <= need.usd_over else None
    if spend.rollouts + need.rollouts > budget.rollout_cap(need.cases):
        return "rollouts"
    if budget.usd is not None and (
        spend.reckoned() >= budget.usd or spend.reckoned(need.turns, need.rollouts) > budget.usd
    ):
        return "usd"
    return None


def require_prices(budget: Budget, spend: Spend, excused: Spend) -> None:
    """Refuse a dollar budget once work came back with no price to reckon by. `focus resume` excuses what went before."""
    turns = spend.dearest_turn is None and spend.unpriced_turns > excused.unpriced_turns
    rollouts = spend.dearest_rollout is None and spend.unpriced_scores > excused.unpriced_scores
    if budget.usd is not None and (turns or rollouts):
        raise ContractError(
            f"`budget.usd` cannot be kept: the {'agent' if turns else 'evaluator'}'s cost is unknown. Remove `usd`; or have "
            "the program report `cost`, or give its gateways `prices`, and then run `focus resume`."
        )
