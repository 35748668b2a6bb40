"""Measure a day's cases once each. Rollouts are stored as they arrive, so no later try pays for them again."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from pipeline.core.errors import ProgramError
from pipeline.core.result import Result
from pipeline.core.rollouts import Rollout, RolloutKey, Rollouts
from pipeline.core.scores import too_much_unmeasured
from pipeline.core.shape import digest
from pipeline.core.spend import Spend
from pipeline.core.text import plural
from pipeline.evaluation.runner import Runner
from pipeline.evaluation.service import EvaluationService, within_no_budget
from pipeline.evaluation.store import RolloutStore
from pipeline.log import log
from pipeline.programs.checkouts import Checkouts
from pipeline.signals.store import Store, StoredRollout
from pipeline.signals.summary import Fact
from pipeline.signals.window import Window

TRIES = 2


class _DayStore(RolloutStore):
    """A rollout outlives a move of HEAD, and keeps its own commit. It does not outlive a change of `terms`."""

    def __init__(self, store: Store, day: Window, terms: str, commit: str) -> None:
        super().__init__()
        self.versions: Mapping[str, str] = {}
        self.last_error = ""
        self._store, self._day, self._terms, self._commit = store, day, terms, commit
        self._by_case: dict[tuple[str, str], list[StoredRollout]] = defaultdict(list)
        self._index(store.bought(day, terms))

    def add(self, rollouts: Sequence[Rollout], spend: Spend, in_flight: int = 0) -> None:
        if any(rollout.mark == "void" for rollout in rollouts):
            self._store.discard(self._day, self._terms)
            self._by_case.clear()
            return
        rows = [
            StoredRollout(r.case, self.versions.get(r.case, ""), r.scores, r.mark == "skipped", r.cost, self._commit)
            for r in rollouts
        ]
        self._store.keep(self._day, self._terms, rows)
        self._index(rows)
        for error in (rollout for rollout in rollouts if not rollout.scores):
            self.last_error = f"{error.case}: {error.feedback}"

    def _index(self, rows: Iterable[StoredRollout]) -> None:
        for row in rows:
            self._by_case[row.case_id, row.version].append(row)

    def of_this_commit(self) -> list[StoredRollout]:
        return [row for rows in self._by_case.values() for row in rows if row.commit_sha == self._commit]

    def of_listed_cases(self) -> list[StoredRollout]:
        return [row for case in self.versions.items() for row in self._by_case.get(case, ())]

    def fact(self, case: str, version: str) -> Fact | None:
        """None for a skipped test, which is not a case."""
        rows = self._by_case.get((case, version), ())
        costs = [row.cost for row in rows if row.cost is not None]
        answer = next((row for row in rows if row.scores or row.skipped), None)
        if not answer:
            return Fact.of_day(case, version, None, sum(costs) if costs else None, self._commit)
        cost = None if answer.cost is None else sum(costs)
        return None if answer.skipped else Fact.of_day(case, version, answer.scores, cost, answer.commit_sha)


def measure_day(day: Window, commit: str, tree: str, checkouts: Checkouts, database: Store) -> list[Fact]:
    settings, key = checkouts.launcher.settings, RolloutKey(0, "gate", tree)
    env = {"FOCUS_WINDOW_START": day.start.isoformat(), "FOCUS_WINDOW_END": day.end.isoformat()}
    runner = Runner(checkouts, env=env, processes=1 if settings.evaluator.format == "junit" else None, protect=False)
    store = _DayStore(database, day, digest([settings.programs_digest(), env]), commit)

    def service_with(rows: Iterable[StoredRollout]) -> EvaluationService:
        rollouts = Rollouts(tree)
        rollouts.add(Rollout.of(key, Result(row.case_id, row.scores)) for row in rows)
        return EvaluationService(runner, rollouts, store, tries=TRIES)

    store.versions = within_no_budget(service_with(store.of_this_commit()).list_cases()).cases
    service = service_with(store.of_listed_cases())
    if missing := service.missing(key, list(store.versions)):
        log.info("Measuring %s for %s.", plural(len(missing), "case"), day)
        service.measure(key, missing)
    facts = [fact for case, version in store.versions.items() if (fact := store.fact(case, version))]
    if too_much_unmeasured(unmeasured := sum(not fact.measured for fact in facts), len(facts)):
        cause, output = _cause(service, store.last_error)
        raise ProgramError(
            f"No report for {day}: {unmeasured:,} of {plural(len(facts), 'case')} could not be measured in "
            f"{TRIES} tries. {cause} Repair that and run again with this date; measured cases are kept.",
            output,
        )
    return facts


def _cause(service: EvaluationService, last_error: str) -> tuple[str, str]:
    """In our words, and in the evaluator's."""
    if failed := [receipt for receipt in service.receipts if receipt.problem]:
        return failed[-1].problem, failed[-1].log or last_error
    return ("The evaluator reported errors." if last_error else "The evaluator gave no result for them."), last_error
