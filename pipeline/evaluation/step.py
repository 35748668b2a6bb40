"""The evaluation service as a run's stages use it: on the record, within the issue's budget, and never short of data."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from pipeline.core.confirmation.planner import Confirming, rollouts_needed
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.contract import Budget
from pipeline.core.gate import planner, verifier
from pipeline.core.gate.samples import Answer, Side
from pipeline.core.gate.verdict import Estimate
from pipeline.core.lease import InProgress
from pipeline.core.result import Result
from pipeline.core.rollouts import Answers, Purpose, Rollout, RolloutKey, Rollouts
from pipeline.core.round_data import RoundData, Subject
from pipeline.core.spend import NO_SPEND, OutOfBudget, Spend
from pipeline.evaluation.gaps import Gaps
from pipeline.evaluation.limits import Limits
from pipeline.evaluation.runner import Runner
from pipeline.evaluation.service import EvaluationService
from pipeline.evaluation.store import RolloutStore
from pipeline.programs.evaluator import Listing
from pipeline.progress import Progress
from pipeline.record.ledger import Ledger

TRIES = 3


class _RecordedRound(RolloutStore):
    """The lease names the rollouts in flight, so that a run that dies is charged for them."""

    def __init__(self, ledger: Ledger, step: InProgress, name: str) -> None:
        self._ledger, self._step, self._name = ledger, step, name

    @property
    def spend(self) -> Spend:
        return self._ledger.spend

    def begin_launch(self, rollouts: int) -> None:
        self._ledger.begin(self._step.model_copy(update={"rollouts": rollouts}))

    def add(self, rollouts: Sequence[Rollout], spend: Spend, in_flight: int = 0) -> None:
        step = self._step.model_copy(update={"rollouts": in_flight}) if in_flight else None
        self._ledger.add_rollouts(self._name, rollouts, spend, step)

    def keep_evidence(self, rollouts: Sequence[Rollout], results: Sequence[Result]) -> None:
        for rollout, result in zip(rollouts, results, strict=True):
            if rollout.has_evidence:
                self._ledger.case_evidence(self._name).put(rollout, result)

    def end_launch(self, spend: Spend = NO_SPEND) -> None:
        self._ledger.end(spend)

    def flush(self) -> None:
        self._ledger.save()


@dataclass(frozen=True)
class StepEvaluation:
    step: InProgress
    runner: Runner
    ledger: Ledger
    budget: Budget
    excused: Spend
    progress: Progress
    one_case_first: bool  # the last evaluation was inconclusive

    def list_cases(
        self, round_name: str, stored: Sequence[Rollout], holdout_patterns: Sequence[str], expected_cases: int
    ) -> Listing | OutOfBudget:
        rollouts = Rollouts(self.step.scope.base_sha)
        rollouts.add(stored)
        store = _RecordedRound(self.ledger, self.step, round_name)
        service = EvaluationService(self.runner, rollouts, store, tries=1, limits=Limits(self.budget, expected_cases))
        return service.list_cases(holdout_patterns)

    def measure(self, round_data: RoundData, purpose: Purpose, sha: str, cases: Sequence[str]) -> OutOfBudget | None:
        """Make sure that this attempt has a rollout of `sha` for this purpose for each time that an id appears."""
        answers = self._purchase(round_data).answers(RolloutKey(self.step.attempt, purpose, sha), cases, len(cases))
        return answers if isinstance(answers, OutOfBudget) else None

    def measure_again(self, round_data: RoundData, sha: str, cases: Sequence[str]) -> OutOfBudget | None:
        """New rollouts, whatever is stored. No verdict of this attempt has been paid for yet, so they serve as a brief's."""
        return self._purchase(round_data).more(RolloutKey(self.step.attempt, "brief", sha), cases)

    def follow_planner(self, subject: Subject) -> Estimate | OutOfBudget | None:
        """Answer the planner's requests until it has enough. After a restart it asks again, and what is stored is free."""
        experiment, purchase = subject.before_measuring(), self._purchase(subject.round_data)
        planning = planner.plan(experiment, verifier.method_for(experiment), subject.seed)
        asked: dict[Side, list[str]] = defaultdict(list)
        batches = count()
        while True:
            try:
                request, batch = next(planning), next(batches)
            except StopIteration as done:
                estimate: Estimate | None = done.value
                return estimate
            for side, cases in request.items():
                given = Counter(asked[side])
                asked[side] += cases
                key = RolloutKey(subject.attempt, "gate", subject.shas[side], batch)
                parent_sha = subject.shas.get("parent", subject.shas["base"]) if side == "candidate" else None
                answers = purchase.answers(key, asked[side], len(cases), parent_sha)
                if isinstance(answers, OutOfBudget):
                    return answers
                experiment.add({side: _next_answers(answers, cases, given)})

    def follow_confirmation(self, fresh: FreshSamples, planning: Confirming) -> OutOfBudget | None:
        """That planner sees every stored rollout from the start, so each request is for new ones."""
        purchase = self._purchase(fresh.subject.round_data)
        purchase.gaps.expect(rollouts_needed(fresh.subject.round_data.manifest))
        first_batch = max((rollout.batch + 1 for rollout in fresh.rollouts), default=0)
        for batch, (purpose, request) in enumerate(planning, first_batch):
            for side, cases in request.items():
                key = RolloutKey(self.step.attempt, purpose, fresh.shas[side], batch, confirming=True)
                spent = purchase.more(key, cases, fresh.shas["base"] if side == "candidate" else None)
                fresh.read_new()
                if spent:
                    return spent
        return None

    def _purchase(self, round_data: RoundData) -> "_Purchase":
        manifest, store = round_data.manifest, _RecordedRound(self.ledger, self.step, round_data.name)
        searching = self.step.stage in ("candidate", "challenger")
        service = EvaluationService(
            self.runner,
            round_data,
            store,
            tries=TRIES,
            limits=Limits(
                self.budget, len(manifest.cases), self.excused, rollouts_needed(manifest) if searching else 0
            ),
            progress=self.progress,
            scorer=manifest.scorer,
            holdout=manifest.holdout,
            one_case_first=self.one_case_first,
        )
        gaps = Gaps(round_data, store, service, log_may_name_holdout=self.runner.evaluator.may_run_whole)
        return _Purchase(round_data, service, gaps)


@dataclass(frozen=True)
class _Purchase:
    round_data: RoundData
    service: EvaluationService
    gaps: Gaps

    def answers(
        self, key: RolloutKey, cases: Sequence[str], newly_asked: int, parent_sha: str | None = None
    ) -> Answers | OutOfBudget:
        """An answer for every one of `cases`, if only that it could not be measured."""
        measured = self.service.measure(key, cases, parent_sha)
        if isinstance(measured, OutOfBudget):
            return measured
        self.gaps.close(key, measured, newly_asked)
        return self.round_data.answers(key) if measured.missing else measured.answers

    def more(self, key: RolloutKey, cases: Sequence[str], parent_sha: str | None = None) -> OutOfBudget | None:
        """Besides those that are stored."""
        stored = self.round_data.answers(key)
        had = [case for case in dict.fromkeys(cases) for _ in stored.get(case, ())]
        answers = self.answers(key, [*had, *cases], len(cases), parent_sha)
        return answers if isinstance(answers, OutOfBudget) else None


def _next_answers(answers: Answers, cases: Sequence[str], given: Counter[str]) -> list[Answer]:
    found = []
    for case in cases:
        found.append((case, answers[case][given[case]]))
        given[case] += 1
    return found
