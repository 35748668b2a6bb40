"""Measure a day's cases once each. Rollouts are stored as they arrive, so no later try pays for them again."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from pipeline.core.errors import ProgramError
from pipeline.core.result import Result
from pipeline.core.settings import Settings
from pipeline.core.shape import digest
from pipeline.core.text import plural
from pipeline.programs.evaluator import SKIPPED, Evaluator
from pipeline.programs.evaluator.rounds import launch_round
from pipeline.sandbox.job import Checkout
from pipeline.signals.store import Rollout, Store
from pipeline.signals.summary import Fact
from pipeline.signals.window import Window

TRIES = 2
_log = logging.getLogger("focus")


class Measurement:
    def __init__(
        self, settings: Settings, evaluator: Evaluator, store: Store, day: Window, commit: str, checkout: Checkout
    ) -> None:
        self._settings, self._evaluator, self._store = settings.evaluator, evaluator, store
        self._day, self._commit, self._checkout = day, commit, checkout
        self._env = {"FOCUS_WINDOW_START": day.start.isoformat(), "FOCUS_WINDOW_END": day.end.isoformat()}
        # A rollout outlives a move of HEAD, and keeps its own commit; it does not outlive a change of these.
        self._terms = digest([settings.programs_digest(), self._env])
        self._bought: dict[tuple[str, str], list[Rollout]] = defaultdict(list)
        self._remember(store.bought(day, self._terms))
        self._cause, self._output = "", ""  # of the latest failure

    def facts(self) -> list[Fact]:
        cases = self._list()
        for _ in range(TRIES):
            if missing := [case for case, version in cases.items() if not self._answer(case, version)]:
                _log.info("Measuring %s for %s.", plural(len(missing), "case"), self._day)
                self._buy(missing, cases)
        facts = [fact for case, version in cases.items() if (fact := self._fact(case, version))]
        unmeasured = sum(not fact.measured for fact in facts)
        if unmeasured * 10 > len(facts):
            raise ProgramError(
                f"No report for {self._day}: {unmeasured:,} of {plural(len(facts), 'case')} could not be measured in "
                f"{TRIES} tries. {self._cause} Repair that and run again with this date; measured cases are kept.",
                self._output,
            )
        return facts

    def _list(self) -> Mapping[str, str]:
        if not (self._settings.list_command or self._settings.preset):  # listing would run every case again
            known = {case: "" for (case, _), had in self._bought.items() if self._commit in (r.commit_sha for r in had)}
            if known:
                return known
        listing = self._evaluator.list_cases(self._checkout, self._env)
        self._keep(listing.results, listing.cases)
        return listing.cases

    def _answer(self, case: str, version: str) -> Rollout | None:
        return next((had for had in self._bought.get((case, version), ()) if had.scores or had.skipped), None)

    def _fact(self, case: str, version: str) -> Fact | None:
        """None for a skipped test, which is not a case."""
        answer = self._answer(case, version)
        costs = [had.cost for had in self._bought.get((case, version), ()) if had.cost is not None]
        if not answer:
            return Fact.of_day(case, version, None, sum(costs) if costs else None, self._commit)
        cost = None if answer.cost is None else sum(costs)
        return None if answer.skipped else Fact.of_day(case, version, answer.scores, cost, answer.commit_sha)

    def _buy(self, missing: Sequence[str], versions: Mapping[str, str]) -> None:
        workers = 1 if self._settings.format == "junit" else self._settings.workers
        self._cause, self._output = "The evaluator gave no result for them.", ""
        keep = partial(self._keep, versions=versions)
        for receipt in launch_round(self._evaluator, self._checkout, missing, workers, keep, self._env):
            if receipt.problem:
                self._cause, self._output = receipt.problem, receipt.log or self._output

    def _keep(self, results: Sequence[Result], versions: Mapping[str, str]) -> None:
        rollouts = [
            Rollout(case, versions[case], scores, feedback == SKIPPED, cost, self._commit)
            for case, scores, feedback, cost in results
        ]
        self._store.keep(self._day, self._terms, rollouts)
        self._remember(rollouts)
        for result in results:
            if not result.scores:
                self._cause, self._output = "The evaluator reported errors.", f"{result.case}: {result.feedback}"

    def _remember(self, rollouts: Sequence[Rollout]) -> None:
        for rollout in rollouts:
            self._bought[rollout.case_id, rollout.version].append(rollout)
