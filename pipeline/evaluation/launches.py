"""One paid launch of the evaluator: the budget is checked first, and each rollout is saved as it arrives."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from pipeline.core.errors import FocusError
from pipeline.core.result import Result, Void
from pipeline.core.rollouts import Rollout, RolloutKey, Rollouts
from pipeline.core.scores import Scores
from pipeline.core.spend import NO_SPEND, OutOfBudget, Spend, usd_left
from pipeline.core.stage_errors import StageError
from pipeline.evaluation.limits import LaunchStopped, Limits
from pipeline.evaluation.runner import OnResults, Order, Receipt, RemoteLaunch, Runner
from pipeline.evaluation.store import RolloutStore
from pipeline.progress import Progress

N = TypeVar("N", int, float)


@dataclass
class Launched:
    """The cases that one launch scored, and those that gave an error. Others got no result."""

    scored: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    void: Void | None = None  # why none of them count
    void_case: str = ""  # the case that showed it, if one did
    here: bool = True  # no worker can have had a part in it


class Launches:
    def __init__(
        self,
        runner: Runner,
        rollouts: Rollouts,
        store: RolloutStore,
        limits: Limits,
        progress: Progress,
        scorer: tuple[str, ...],
        holdout: Collection[str],
    ) -> None:
        self.paid = False  # some launch has cost something
        self.stay_here = False  # use no workers
        self.receipts: list[Receipt] = []
        self._runner, self._rollouts, self._store, self._limits = runner, rollouts, store, limits
        self._progress, self._scorer, self._holdout = progress, scorer, frozenset(holdout)
        self._metered = runner.settings.evaluator_is_metered
        self._unscored: set[tuple[str, str]] = set()  # commits and cases

    @property
    def _smallest(self) -> int:
        """The rollouts that one launch pays for at least."""
        evaluator = self._runner.evaluator
        return self._limits.cases if evaluator.runs_whole and not evaluator.free else 1

    def require_budget(self, count: int) -> None:
        self._limits.require_rollouts(self._store.spend, max(count, self._smallest))
        self._limits.require_dollars(self._store.spend, self._smallest)

    def affordable(self, cases: Sequence[str]) -> Sequence[str]:
        if self._runner.evaluator.free or self._smallest > 1:
            return cases
        return cases[: self._limits.launch_size(self._store.spend, len(cases))]

    def launch(self, key: RolloutKey, cases: Sequence[str], *, twinned: bool = False) -> Launched:
        """If `twinned`, each case is run twice; see `Repeats`."""
        asked, launched = [*cases, *cases] if twinned else cases, Launched()
        self.require_budget(len(asked))
        first_answers: dict[str, Scores | None] = {}
        in_flight, what = len(asked), f"Measuring {self.name(key)}"

        def to_rollout(result: Result) -> Rollout:
            held_out = result.case in self._holdout
            if twinned and result.case in first_answers:
                first = first_answers.pop(result.case)
                differs = bool(first and result.scores and first != result.scores)
                return Rollout.of(key._replace(purpose="twin"), result, held_out=held_out, differs=differs)
            first_answers[result.case] = result.scores
            rollout = Rollout.of(key, result, held_out=held_out)
            usable = self._rollouts.usable_scores(rollout) is not None
            (launched.scored if usable else launched.failed).append(result.case)
            return rollout

        def on_results(results: list[Result]) -> None:
            nonlocal in_flight
            for notice in (result for result in results if result.void):
                self._cancel(key, notice, launched, in_flight)
            given = [result for result in results if not result.void]
            rollouts = list(map(to_rollout, given))
            if not launched.void:
                self._store.keep_evidence(rollouts, given)
            in_flight -= len(rollouts)
            self._save(rollouts, in_flight, keep=not launched.void)
            self._progress.doing(what, len(asked) - in_flight, len(asked))
            if in_flight and not self._metered:
                self._limits.require_dollars(self._store.spend, self._smallest)

        self._progress.doing(what, 0, len(asked))
        evaluator = self._runner.evaluator
        unasked_before = evaluator.unasked
        one_process = twinned or evaluator.runs_whole
        remote = None if one_process else self._remote_for(key, asked)
        launched.here = not remote
        receipts = self._run(
            key, asked, on_results, remote or partial(self._runner.launch_here, one_process=one_process)
        )
        if launched.void:
            launched.scored.clear()
        for _ in first_answers if twinned else ():  # it answers once for each id
            self._rollouts.repeats.see_twin(False)
        self._unscored.update((key.sha, case) for case in {*launched.failed, *set(cases).difference(launched.scored)})
        unasked = 0 if evaluator.free else evaluator.unasked - unasked_before
        if key.confirming and not launched.void:
            self._save_usage(key, receipts)
        self._end(receipts, len(asked) - in_flight + unasked, unasked)
        return launched

    def name(self, key: RolloutKey) -> str:
        if key.sha == self._rollouts.base_sha:
            return "the base"
        first = next(iter(self._rollouts.on(key.sha)), key)
        return f"attempt {first.attempt}" if first.purpose == "gate" else "the best so far"

    def _remote_for(self, key: RolloutKey, cases: Sequence[str]) -> RemoteLaunch | None:
        """Second tries and the parent's checks stay here, so that a worker's own fault is never a candidate's."""
        first_try = key.purpose != "check" and self._unscored.isdisjoint((key.sha, case) for case in cases)
        return self._runner.remote if first_try and not self.stay_here else None

    def _run(self, key: RolloutKey, cases: Sequence[str], on_results: OnResults, start: RemoteLaunch) -> list[Receipt]:
        limit = usd_left(self._limits.budget, self._store.spend)
        order = Order(key.sha, self._rollouts.base_sha, self._scorer, cases, limit)
        try:
            self._store.begin_launch(len(cases))
            return start(order, on_results)
        except StageError:  # a signal: what was in flight stays on the books
            raise
        except FocusError:  # nothing is in flight: the program never began, or the budget ended it
            self._store.end_launch()
            raise

    def _cancel(self, key: RolloutKey, notice: Result, launched: Launched, in_flight: int) -> None:
        """Store the row that takes back what a void launch has given so far."""
        rows = [] if launched.void else [Rollout(**key._asdict(), case="", mark="void")]
        launched.void, launched.void_case = notice.void, "" if notice.case in self._holdout else notice.case
        self._store.add(rows, Spend(usd=0.0 if self._metered else notice.cost or 0.0), in_flight)
        self._rollouts.add(rows)

    def _save(self, rollouts: list[Rollout], in_flight: int, keep: bool) -> None:
        """What they cost counts, even if they are not kept."""
        self.paid |= any(rollout.scores or rollout.cost != 0 for rollout in rollouts)
        if self._metered:
            spend = Spend.of_rollouts([None] * len(rollouts))
        else:
            silent = sum(bool(rollout.scores) and rollout.cost is None for rollout in rollouts)
            spend = Spend.of_rollouts([rollout.cost for rollout in rollouts]) + Spend(unpriced_scores=silent)
        kept = rollouts if keep else []
        self._store.add(kept, spend, in_flight)
        self._rollouts.add(kept)

    def _save_usage(self, key: RolloutKey, receipts: list[Receipt]) -> None:
        """Gateways meter a launch as a whole, so their figures get a row of their own."""
        usd = _total([receipt.usd for receipt in receipts]) if self._metered else None
        tokens = _total([receipt.tokens for receipt in receipts])
        if usd is not None or tokens is not None:
            usage = [Rollout(**key._asdict(), case="", mark="usage", cost=usd, tokens=tokens)]
            self._store.add(usage, NO_SPEND)
            self._rollouts.add(usage)

    def _end(self, receipts: list[Receipt], count: int, unasked: int) -> None:
        """A metered launch's price is known only at its end; until then its rollouts were of unknown cost."""
        self.receipts += receipts
        spend = Spend.of_rollouts([None] * unasked)
        if self._metered and (usd := _total([receipt.usd for receipt in receipts])) is not None:
            spend += Spend(usd=usd, unpriced_rollouts=-count, max_rollout_cost=usd / count if count else None)
            self.paid |= usd > 0
        self._store.end_launch(spend)
        if any(receipt.over_budget for receipt in receipts):
            raise LaunchStopped(OutOfBudget.at_gateway(self._limits.budget))


def _total(parts: Sequence[N | None]) -> N | None:
    """A part of a cost is not the cost."""
    return None if None in parts else sum(part for part in parts if part is not None)
