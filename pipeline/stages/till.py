"""Paying for one launch of the evaluator: the budget first, then each rollout saved as it arrives."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.core.errors import FocusError
from pipeline.core.evidence import Evidence, Purpose, Rollout
from pipeline.core.lease import InProgress
from pipeline.core.result import Result, Scores
from pipeline.core.spend import BudgetSpent, Need, Spend, require_prices, shortfall
from pipeline.core.trouble import Trouble
from pipeline.programs.evaluator import SKIPPED
from pipeline.stages.context import Context
from pipeline.stages.launch import OnResults, Order, Receipt, launch_here


class Place(NamedTuple):
    """What a rollout is filed under, within its attempt."""

    purpose: Purpose
    batch: int
    sha: str


def rollout_of(attempt: int, place: Place, result: Result, held_out: bool, differs: bool = False) -> Rollout:
    passed = result.scores and min(result.scores.values()) >= 1
    return Rollout(
        attempt=attempt,
        **place._asdict(),
        case=result.case,
        scores=dict(result.scores) if result.scores else None,
        cost=result.cost,
        feedback="" if passed or held_out else result.feedback,
        mark="skipped" if result.feedback == SKIPPED else None,
        differs=differs,
    )


class Till:
    def __init__(self, ctx: Context, at: InProgress, evidence: Evidence, kept_back: int) -> None:
        """`kept_back` rollouts of the budget are not for this step to spend."""
        self.paid = False
        self.receipts: list[Receipt] = []
        self._ctx, self._at, self._evidence, self._kept_back = ctx, at, evidence, kept_back
        self._holdout = set(evidence.roster.holdout)
        self._metered = ctx.settings.evaluator_is_metered
        self._unscored: set[tuple[str, str]] = set()  # commits and cases

    def afford(self, count: int) -> None:
        """Rollouts are needed all or not at all; dollars are checked as they go."""
        ctx = self._ctx
        count = max(count, self._least)
        require_prices(ctx.focus.budget, ctx.journal.spend, ctx.history.excused)
        need = Need(rollouts=count + self._kept_back, cases=len(self._evidence.roster.cases))
        if shortfall(ctx.focus.budget, ctx.journal.spend, need) == "rollouts":
            raise BudgetSpent("rollouts", need)
        self._afford_dollars()

    @property
    def _least(self) -> int:
        """What one launch pays for at least."""
        evaluator = self._ctx.workshop.evaluator
        return len(self._evidence.roster.cases) if evaluator.runs_whole and not evaluator.free else 1

    def _afford_dollars(self) -> None:
        need = Need(rollouts=self._least, cases=len(self._evidence.roster.cases))
        if shortfall(self._ctx.focus.budget, self._ctx.journal.spend, need) == "usd":
            raise BudgetSpent("usd", need)

    def portion(self, wanted: int) -> int:
        """Under a dollar cap: one case to learn the price, then at most half of what is left, in case prices vary."""
        left, spend = self._ctx.usd_left, self._ctx.journal.spend
        if left is None or spend.dearest_rollout == 0 or self._ctx.workshop.evaluator.free or self._least > 1:
            return wanted
        return max(1, int(left / spend.dearest_rollout / 2)) if spend.dearest_rollout else 1

    def launch(self, place: Place, cases: Sequence[str], *, twinned: bool = False) -> tuple[list[str], list[str]]:
        """The cases that were scored, and those that gave an error. If `twinned`, each is run twice; see `Repeats`."""
        evidence, asked = self._evidence, [*cases, *cases] if twinned else cases
        self.afford(len(asked))
        scored: list[str] = []
        failed: list[str] = []
        firsts: dict[str, Scores | None] = {}
        left, what = len(asked), f"Measuring {self._name(place.sha)}"

        def on_results(results: list[Result]) -> None:
            nonlocal left
            left -= len(results)
            rollouts = []
            for result in results:
                if twinned and result.case in firsts:
                    first = firsts.pop(result.case)
                    differs = bool(first and result.scores and first != result.scores)
                    rollouts.append(self._rollout(place._replace(purpose="twin"), result, differs))
                else:
                    firsts[result.case] = result.scores
                    rollouts.append(self._rollout(place, result))
                    (failed if evidence.usable(rollouts[-1]) is None else scored).append(result.case)
            self._keep(rollouts, left)
            self._ctx.progress.doing(what, len(asked) - left, len(asked))
            if left and not self._metered:
                self._afford_dollars()

        self._ctx.progress.doing(what, 0, len(asked))
        evaluator = self._ctx.workshop.evaluator
        before = evaluator.unasked
        receipts = self._run(place, asked, on_results, twinned or evaluator.runs_whole)
        unasked = 0 if evaluator.free else evaluator.unasked - before
        for _ in firsts if twinned else ():  # it answers once for each id
            evidence.repeats.see_twin(False)
        self._unscored.update((place.sha, case) for case in {*failed, *set(cases).difference(scored)})
        self._settle(receipts, len(asked) - left + unasked, unasked)
        return scored, failed

    def _name(self, sha: str) -> str:
        if sha == self._evidence.base_sha:
            return "the base"
        return f"attempt {self._at.attempt}" if sha == self._at.candidate_sha else "the best so far"

    def _run(self, place: Place, cases: Sequence[str], on_results: OnResults, together: bool) -> list[Receipt]:
        ctx = self._ctx
        order = Order(place.sha, self._evidence.base_sha, self._evidence.roster.scorer, cases, ctx.usd_left)
        # Second tries and the parent's checks stay here, so that a worker's own fault is never a candidate's.
        first_try = place.purpose != "check" and self._unscored.isdisjoint((place.sha, case) for case in cases)
        try:
            ctx.journal.begin(self._at.model_copy(update={"rollouts": len(cases)}))
            if ctx.share and first_try and not together:
                return ctx.share(order, on_results)
            return launch_here(ctx.workshop, order, 1 if together else ctx.settings.evaluator.workers, on_results)
        except FocusError as error:
            if not isinstance(error, Trouble):  # nothing is in flight: the program never began, or the budget ended it
                ctx.journal.note(None)
            raise

    def _settle(self, receipts: list[Receipt], count: int, unasked: int) -> None:
        """A metered launch's price is known only at its end; until then its rollouts were of unknown cost."""
        self.receipts += receipts
        spend = Spend.of_rollouts([None] * unasked)
        if self._metered and all(receipt.usd is not None for receipt in receipts):
            usd = sum(receipt.usd or 0 for receipt in receipts)
            spend += Spend(usd=usd, unpriced_rollouts=-count, dearest_rollout=usd / count if count else None)
            self.paid |= usd > 0
        self._ctx.journal.note(None, spend)
        if any(receipt.over_budget for receipt in receipts):
            raise BudgetSpent("usd", Need(usd_over=self._ctx.focus.budget.usd))

    def _rollout(self, place: Place, result: Result, differs: bool = False) -> Rollout:
        return rollout_of(self._at.attempt, place, result, result.case in self._holdout, differs)

    def _keep(self, rollouts: list[Rollout], left: int) -> None:
        self.paid |= any(rollout.scores or rollout.cost != 0 for rollout in rollouts)
        if self._metered:
            spend = Spend.of_rollouts([None] * len(rollouts))
        else:
            silent = sum(bool(rollout.scores) and rollout.cost is None for rollout in rollouts)
            spend = Spend.of_rollouts([rollout.cost for rollout in rollouts]) + Spend(unpriced_scores=silent)
        self.store(rollouts, spend, self._at.model_copy(update={"rollouts": left}) if left else None)

    def store(self, rollouts: list[Rollout], spend: Spend, step: InProgress | None) -> None:
        self._ctx.journal.add_rollouts(self._evidence.name, rollouts, spend, step)
        self._evidence.add(rollouts)
