"""What one step may spend on rollouts."""

from dataclasses import dataclass

from pipeline.core.contract import Budget
from pipeline.core.errors import FocusError
from pipeline.core.spend import NO_SPEND, Need, OutOfBudget, Spend, require_prices, shortfall, usd_left


class LaunchStopped(FocusError):
    """Kills the launches in flight when the budget runs out. The service's callers get `reason` as a result."""

    def __init__(self, reason: OutOfBudget) -> None:
        super().__init__(f"`budget.{reason.cap}` is spent.")
        self.reason = reason


@dataclass(frozen=True)
class Limits:
    budget: Budget
    cases: int  # in the whole list; it sets the default cap on rollouts
    excused: Spend = NO_SPEND
    reserved: int = 0  # rollouts of the budget that are kept back for a confirmation

    def require_rollouts(self, spend: Spend, count: int) -> None:
        """Rollouts are needed all or not at all."""
        require_prices(self.budget, spend, self.excused)
        spent = shortfall(self.budget, spend, Need(rollouts=count + self.reserved, cases=self.cases))
        if spent and spent.cap == "rollouts":
            raise LaunchStopped(spent)

    def require_dollars(self, spend: Spend, rollouts: int) -> None:
        spent = shortfall(self.budget, spend, Need(rollouts=rollouts + self.reserved, cases=self.cases))
        if spent and spent.cap == "usd":
            raise LaunchStopped(spent)

    def launch_size(self, spend: Spend, wanted: int) -> int:
        """Under a dollar cap: one case to learn the price, then at most half of what is left, in case prices vary."""
        left, price = usd_left(self.budget, spend, self.reserved), spend.max_rollout_cost
        if left is None or price == 0:
            return wanted
        return max(1, int(left / price / 2)) if price else 1


UNLIMITED = Limits(Budget(rollouts=10**15), cases=0)
