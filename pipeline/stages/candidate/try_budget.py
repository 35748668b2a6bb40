"""What one turn and its tries may spend, and the account of what the tries have spent."""

from pipeline.core.confirmation.planner import rollouts_needed, whole_launches_needed
from pipeline.core.contract import Budget
from pipeline.core.manifest import CaseManifest
from pipeline.core.spend import NO_SPEND, Spend, usd_left
from pipeline.core.text import plural
from pipeline.evaluation.limits import Limits
from pipeline.evaluation.runner import Runner
from pipeline.gateway.spend_limiter import SpendLimiter
from pipeline.stages.candidate.edits import Snapshots

MAX_TRIES = 20  # in a turn
PASSES, LEAST_ROLLOUTS = 2, 50  # a turn's tries may run the suite this often, or a small one up to this many rollouts
USD_SHARE = 0.5  # of the turn's dollars; the agent needs the rest to finish


def reserved_rollouts(manifest: CaseManifest) -> int:
    """Kept back from a turn: one pass to judge its patch, and the confirmation."""
    return len(manifest.visible_cases) + rollouts_needed(manifest)


class TryBudget:
    def __init__(
        self, budget: Budget, before: Spend, manifest: CaseManifest, runner: Runner, snapshots: Snapshots
    ) -> None:
        """`before` is what the issue had spent when the turn began."""
        self._budget, self._before, self._manifest, self._snapshots = budget, before, manifest, snapshots
        self._evaluator, self._cases = runner.evaluator, len(manifest.cases)
        program = runner.settings.evaluator
        self._may_cost_dollars = bool(before.max_rollout_cost or program.gateways or program.network)
        self._spend, self._metered_usd = Spend(max_rollout_cost=before.max_rollout_cost), 0.0
        self.tries_left = MAX_TRIES
        self._turn_usd = usd_left(budget, before, reserved_rollouts(manifest))
        self.turn_limiter = SpendLimiter(self._turn_usd)  # for the gateways of the agent and of its tries
        self.tries_limiter: SpendLimiter | None = None  # for those of the tries, where they meter the evaluator
        if runner.settings.evaluator_is_metered:
            self.tries_limiter = SpendLimiter(on_spend=self._on_metered, shared=self.turn_limiter)

    @property
    def spend(self) -> Spend:
        """Of this turn's tries."""
        return self._spend + Spend(usd=self._metered_usd)

    # What is left

    @property
    def agent_usd(self) -> float | None:
        """An agent that gateways do not meter is told its limit once, at the start, so the tries' part comes off it."""
        if self._turn_usd is None or self._snapshots.step.usd is not None or self.objection(1):
            return self._turn_usd
        return self._turn_usd - (self._usd_cap or 0)

    @property
    def pays_for_whole_suite(self) -> bool:
        return self._evaluator.runs_whole and not self._evaluator.free

    @property
    def rollouts_left(self) -> int:
        return max(0, min(self._spare_rollouts, self._turn_rollouts) - self.spend.rollouts)

    @property
    def _reserved(self) -> int:
        if self.pays_for_whole_suite:
            return (1 + whole_launches_needed(self._manifest)) * self._cases
        return reserved_rollouts(self._manifest)

    @property
    def _spare_rollouts(self) -> int:
        return self._budget.rollout_cap(self._cases) - self._before.rollouts - self._reserved

    @property
    def _turn_rollouts(self) -> int:
        return max(LEAST_ROLLOUTS, PASSES * self._most_rollouts(len(self._manifest.visible_cases)))

    def _most_rollouts(self, cases: int) -> int:
        """A JUnit runner may run every case, whatever it is asked for."""
        return self._cases if self._evaluator.may_run_whole and not self._evaluator.free else cases

    @property
    def _usd_cap(self) -> float | None:
        """For all the tries of this turn."""
        spare = usd_left(self._budget, self._before, self._reserved)
        if spare is None or not self._may_cost_dollars:
            return None
        for_agent = max(self._before.max_turn_cost or 0, self._snapshots.step.usd or 0)
        return max(0.0, min(USD_SHARE * spare, spare - for_agent))

    def limits(self) -> Limits:
        return Limits(Budget(rollouts=self.spend.rollouts + self.rollouts_left, usd=self._usd_cap), self._cases)

    def objection(self, cases: int) -> str | None:
        """Why a try of this many cases does not fit."""
        rollouts, cap, spent = self._most_rollouts(cases), self._usd_cap, self.spend.estimated_usd()
        kept_back = "The rest of the budget is kept back to finish, judge and confirm this turn."
        if not self.tries_left:
            return f"This turn has had its {MAX_TRIES} tries."
        if rollouts > self.rollouts_left:
            whole = ", since the runner may run every case" if rollouts > cases else ""
            why = kept_back if self._spare_rollouts < self._turn_rollouts else "That is the cap for one turn."
            return f"It needs {plural(rollouts, 'rollout')}{whole}, and tries have {self.rollouts_left:,} left. {why}"
        after = self.spend.estimated_usd(rollouts=rollouts)
        if cap is not None and (after > cap or spent >= cap):
            return (
                f"It would cost about ${after - spent:.4f}, and tries have ${max(cap - spent, 0):.4f} left. {kept_back}"
            )
        return None

    # The account

    def begin_launch(self, cases: int) -> None:
        """The lease names what is in flight, so that a controller that dies is charged for it."""
        self.charge(NO_SPEND, self._most_rollouts(cases))
        if not self._evaluator.free:
            self._snapshots.save()

    def charge(self, spend: Spend, in_flight: int = 0) -> None:
        """An experiment's price says nothing about the suite's, so the issue's estimates do not learn it."""
        if self.tries_limiter:  # the dollars were charged request by request
            spend = Spend(rollouts=spend.rollouts, max_rollout_cost=spend.max_rollout_cost)
        self._spend += spend
        self._snapshots.on_try(spend.model_copy(update={"max_rollout_cost": None}), rollouts=in_flight)
        if not self.tries_limiter:
            self.turn_limiter.set_aside(self._spend.estimated_usd(rollouts=in_flight))

    def _on_metered(self, total: float) -> None:
        self._snapshots.on_try(Spend(usd=total - self._metered_usd))
        self._metered_usd = total

    def charge_unfinished(self) -> None:
        """For the rollouts that were in flight when a try was stopped."""
        if lost := self._snapshots.step.rollouts:
            self.charge(Spend.of_rollouts([0.0 if self._evaluator.free else None] * lost))

    def close(self) -> None:
        """A request that is still open has been charged at its worst, and nothing is written after the turn."""
        if self.tries_limiter:
            self.tries_limiter.close()
