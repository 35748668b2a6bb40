"""Returns stored rollouts, and runs the missing ones within the budget. An error is never taken for a zero."""

import time
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from pipeline.core.contract import matching
from pipeline.core.rollouts import Answers, Rollout, RolloutKey, Rollouts
from pipeline.core.spend import Need, OutOfBudget, Spend, shortfall, usd_left
from pipeline.core.stage_errors import StageError
from pipeline.evaluation import void
from pipeline.evaluation.launches import Launched, Launches
from pipeline.evaluation.limits import UNLIMITED, LaunchStopped, Limits
from pipeline.evaluation.retries import SPREAD, ParentCheck, Retries
from pipeline.evaluation.runner import Receipt, Runner
from pipeline.evaluation.store import RolloutStore
from pipeline.programs.evaluator import Listing, UnreadableResults
from pipeline.progress import Progress
from pipeline.retry import RetryPolicy

T = TypeVar("T")
CHECKED_CASES = 20  # that the parent is run on after a void launch


@dataclass(frozen=True)
class Measured:
    answers: Answers
    missing: list[str]  # a case for each rollout that could not be had
    blamed: Collection[str] = ()  # of those, the cases whose errors are the candidate's own


@dataclass(eq=False)
class _VoidLaunch(Exception):
    key: RolloutKey
    asked: Sequence[str]
    launched: Launched


class EvaluationService:
    def __init__(
        self,
        runner: Runner,
        rollouts: Rollouts,
        store: RolloutStore,
        *,
        tries: int,
        limits: Limits = UNLIMITED,
        progress: Progress | None = None,
        scorer: tuple[str, ...] = (),
        holdout: Collection[str] = (),
        one_case_first: bool = False,
    ) -> None:
        """`rollouts` holds what `store` has, and gets all that is bought. With `one_case_first`, as after an outage, no
        more is paid for until one case has a score."""
        self._runner, self._rollouts, self._store, self._limits = runner, rollouts, store, limits
        self._launches = Launches(runner, rollouts, store, limits, progress or Progress(), scorer, holdout)
        self._retry = RetryPolicy(tries, first_wait=0.1, factor=1.6)
        self._one_case_first = one_case_first

    @property
    def paid(self) -> bool:
        return self._launches.paid

    @property
    def receipts(self) -> Sequence[Receipt]:
        return self._launches.receipts

    def list_cases(self, holdout_patterns: Sequence[str] = ()) -> Listing | OutOfBudget:
        """The base's cases. A runner that lists them only by running them pays for that, so its results are kept."""
        base, budget = self._rollouts.base_sha, self._limits.budget
        if not self._runner.evaluator.lists_by_running:
            return self._runner.list_cases(base, usd_limit=0.0)
        if stored := self._rollouts.on(base):
            return Listing({rollout.case: "" for rollout in stored}, self._runner.named_by_commands(base), [])
        size = self._limits.cases
        if spent := shortfall(budget, self._store.spend, Need(rollouts=size, cases=size)):
            return spent
        self._store.begin_launch(0)
        try:
            listing = self._runner.list_cases(base, usd_left(budget, self._store.spend))
        except UnreadableResults as error:
            self._store.end_launch(Spend(usd=error.exit.usd or 0.0))
            if error.exit.over_budget:
                return OutOfBudget.at_gateway(budget)
            raise
        self._keep_listed(listing, holdout_patterns)
        return listing

    def _keep_listed(self, listing: Listing, holdout_patterns: Sequence[str]) -> None:
        held = {case for pattern in holdout_patterns for case in matching(pattern, listing.cases)}
        rollouts = []
        for result in listing.results:
            key = RolloutKey(0, "holdout" if result.case in held else "gate", self._rollouts.base_sha)
            rollouts.append(Rollout.of(key, result, held_out=result.case in held))
        self._store.keep_evidence(rollouts, listing.results)
        self._store.add(rollouts, Spend.of_rollouts([rollout.cost for rollout in rollouts]))
        self._store.flush()
        self._rollouts.add(rollouts)

    def missing(self, key: RolloutKey, cases: Sequence[str]) -> list[str]:
        return _missing(cases, self._rollouts.answers(key))

    def measure(self, key: RolloutKey, cases: Sequence[str], parent_sha: str | None = None) -> Measured | OutOfBudget:
        """A rollout under `key` for each time that an id appears in `cases`. With `parent_sha`, `key` is a candidate's."""
        answers = self._rollouts.answers(key)
        if not (missing := _missing(cases, answers)):
            return Measured(answers, [])
        tried = Counter(rollout.case for rollout in self._rollouts.on(key.sha))
        if not key.attempt and all(tried[case] for case in missing):
            self._rollouts.require_criteria()
        if self._one_case_first:
            missing.sort(key=tried.__getitem__)
        try:
            self._launches.require_budget(len(missing))
            blamed = self._run_unless_void(key, cases, missing, parent_sha)
        except LaunchStopped as stopped:
            return stopped.reason
        answers = self._rollouts.answers(key)
        return Measured(answers, _missing(cases, answers), blamed)

    def _run_unless_void(
        self, key: RolloutKey, cases: Sequence[str], missing: Sequence[str], parent_sha: str | None
    ) -> set[str]:
        """As `_run_missing`. Raises a `StageError` for a launch that is void on this machine."""
        try:
            return self._run_missing(key, missing, ParentCheck(parent_sha) if parent_sha else None)
        except _VoidLaunch as void_launch:
            if void_launch.launched.here:
                raise self._error_for(void_launch, parent_sha) from None
        self._launches.stay_here = True
        return self._run_unless_void(key, cases, self.missing(key, cases), parent_sha)

    def _error_for(self, void_launch: _VoidLaunch, parent_sha: str | None) -> StageError:
        """The patch is to blame only if its parent, run in turn, is fine."""
        key, asked, launched = void_launch.key, void_launch.asked, void_launch.launched
        assert launched.void
        names = [launched.void_case] if launched.void_case else []
        parent_sha = parent_sha or (self._rollouts.base_sha if key.confirming else key.sha)
        if key.sha != parent_sha:
            cases = list(dict.fromkeys([*names, *asked]))[:CHECKED_CASES]
            if self._launches.launch(key._replace(purpose="check", sha=parent_sha), cases).scored:
                return void.violation(launched.void, names)
            return void.inconclusive(launched.void, names, "the candidate, whose parent does no better,")
        return void.inconclusive(launched.void, names, self._launches.name(key))

    def _launch(self, key: RolloutKey, cases: Sequence[str], *, twinned: bool = False) -> Launched:
        launched = self._launches.launch(key, cases, twinned=twinned)
        if launched.void:
            raise _VoidLaunch(key, cases, launched)
        return launched

    def _run_missing(self, key: RolloutKey, cases: Sequence[str], parent: ParentCheck | None) -> set[str]:
        """Launch until each case has its scores or has failed too often. Returns the failures to blame on `key.sha`."""
        retries = Retries(cases, self._retry.tries, max_empty_launches=1 + len(SPREAD) if parent else self._retry.tries)
        while pending := retries.pending():
            asked, twinned = self._next_launch(retries, pending)
            if parent and not self._parent_works(key, asked, retries, parent):
                break
            if setbacks := retries.setbacks(asked[0]):
                time.sleep(self._retry.back_off(setbacks))  # for a rate limit to lift
            launched = self._launch(key, asked, twinned=twinned)
            retries.note(asked, launched)
            if not key.attempt and launched.failed and len(asked) > 1:
                self._rollouts.require_criteria()
            if launched.scored:
                self._one_case_first = False
            elif self._one_case_first and not parent:
                break
        return set(filter(self._rollouts.scored_on_base, parent.candidates_own(retries))) if parent else set()

    def _next_launch(self, retries: Retries, pending: Sequence[str]) -> tuple[Sequence[str], bool]:
        """The cases, and whether each gets a twin."""
        if retries.empty_launches:
            return [retries.single_case(pending)], False
        if self._one_case_first:
            return pending[:1], False
        cases, twinned = self._rollouts.repeats.next_launch(pending)
        return self._launches.affordable(cases), twinned

    def _parent_works(self, key: RolloutKey, asked: Sequence[str], retries: Retries, parent: ParentCheck) -> bool:
        """Run the parent on the cases that are being tried again. False once it fails as wholly as the candidate."""
        doubted = [
            case for case in dict.fromkeys(asked) if retries.setbacks(case) and self._rollouts.scored_on_base(case)
        ]
        if not doubted:
            return True
        launched = self._launch(key._replace(purpose="check", sha=parent.sha), doubted)
        parent.note(doubted, launched)
        return bool(launched.scored) or not retries.empty_launches


def within_no_budget(result: T | OutOfBudget) -> T:
    """For a caller that set no limits."""
    assert not isinstance(result, OutOfBudget)
    return result


def _missing(cases: Sequence[str], answers: Answers) -> list[str]:
    seen: Counter[str] = Counter()
    missing = []
    for case in cases:
        seen[case] += 1
        if seen[case] > len(answers.get(case, ())):
            missing.append(case)
    return missing
