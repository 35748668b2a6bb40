"""Hand each stage what it needs."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from pipeline.controller.active_focus import ActiveFocus
from pipeline.core.artifacts import Stage
from pipeline.core.checkpoint import stage_before
from pipeline.core.lease import InProgress
from pipeline.core.rollouts import Measurement
from pipeline.core.spend import Spend
from pipeline.core.stage_errors import ERROR_RULES, StageError
from pipeline.core.state.attempt import Attempt
from pipeline.core.step import ObservedPR, Step
from pipeline.core.text import without_paths
from pipeline.evaluation.runner import Runner
from pipeline.evaluation.step import StepEvaluation
from pipeline.evaluation.workers.pool import WorkerPool
from pipeline.programs.checkouts import Checkouts
from pipeline.programs.launcher import Launcher
from pipeline.progress import Progress
from pipeline.stages import baseline, candidate_gate, challenger, confirmation, draft_pr, probe, tests
from pipeline.stages.candidate.brief import BriefBuilder
from pipeline.stages.candidate.brief_cases import Schedule
from pipeline.stages.candidate.patch import PatchChecker
from pipeline.stages.candidate.rebase import rebase
from pipeline.stages.candidate.turn import AgentTurn
from pipeline.stages.results import Failed, StageResult, Superseded
from pipeline.stages.suite import SuiteRunner


class Stages:
    """One method a stage. Each takes the step that `decide` gave and its `place` in the record."""

    def __init__(self, active: ActiveFocus, progress: Progress, on_tick: Callable[[], None]) -> None:
        self._active, self._progress, self._on_tick = active, progress, on_tick
        self._connection, self._settings = active.connection, active.connection.settings
        self._state, self._record = active.state, active.record
        self._schedule = Schedule()
        self._work_trees: list[Path] = []  # known once a program has needed one

    def place_of(self, stage: Stage, number: int = 0) -> InProgress:
        """The scope of a stage, and the checkpoint that it rests on."""
        latest = self._state.graph.baseline
        if stage == "candidate" and latest and self._state.graph.revision:  # it stays on the base of its PR
            return InProgress(scope=latest.scope, stage=stage, attempt=number, inputs=(latest.id,))
        if stage == "candidate" or not number:
            scope = self._active.scope.unlisted() if stage == "baseline" else self._active.scope
            return InProgress(scope=scope, stage=stage, attempt=number, inputs=(latest.id,) if latest else ())
        attempt = self._state.graph.attempts[number]
        before = attempt.stages[stage_before(stage, number)]
        return InProgress(
            scope=before.scope, stage=stage, attempt=number, inputs=(before.id,), candidate_sha=attempt.sha
        )

    def run(self, step: Step, place: InProgress) -> StageResult:
        if self._may_pay_unchecked(step) and not self._active.people_still_want(step):
            return Superseded()
        if step.stage == "baseline":
            return self.measure_base(place)
        stages = {
            "candidate": self._candidate,
            "tests": self._tests,
            "challenger": self._challenger,
            "candidate_gate": self._candidate_gate,
            "confirmation": self._confirmation,
            "draft_pr": self._draft_pr,
        }
        try:
            return stages[place.stage](step, place)
        except StageError as error:
            if error.kind != "policy_violation":
                raise
            return Failed(error, saved_sha=place.candidate_sha)  # a void launch; the repair goes on from that commit

    def _may_pay_unchecked(self, step: Step) -> bool:
        """A confirmation and a PR read everything again themselves. So does a turn, but only after its brief."""
        if step.stage == "tests":
            return self._settings.tests is not None
        return step.stage in ("baseline", "challenger") or step.turn is not None

    def measure_base(
        self, place: InProgress, imported: Measurement | None = None, *, with_tests: bool = True
    ) -> StageResult:
        test_base = None
        if with_tests and self._settings.tests:
            test_base = partial(tests.test_base, self._settings.tests, self._suite, self._active.folder)
        return baseline.measure_base(self._state, self._active.focus, self.evaluation(place), test_base, imported)

    def _candidate(self, step: Step, place: InProgress) -> StageResult:
        round_data, checkouts = self._record.ledger.round_data(self._state.graph.baselines[-1]), self._checkouts
        if step.rebase:
            checker = PatchChecker(checkouts, checkouts.policy(round_data.manifest), round_data.base_sha)
            return rebase(step.rebase, place, self._state, checkouts.repo, checker)
        assert step.turn
        test_again = None
        if self._settings.tests:
            test_again = partial(
                tests.describe_failure,
                self._settings.tests,
                self._suite,
                base=round_data.base_sha,
                manifest=round_data.manifest,
            )
        forge, evaluation = self._connection.forge, self.evaluation(place)
        brief = BriefBuilder(self._state, round_data, evaluation, checkouts, forge, self._schedule, test_again)
        still_wanted = partial(self._active.still_calls_for, step)
        return self._turn(place).take(step.turn, self._active.focus.budget, brief.build, still_wanted, self._progress)

    def _tests(self, step: Step, place: InProgress) -> StageResult:
        def push(branch: str, sha: str) -> None:
            self._connection.remote.put(f"refs/heads/{branch}", sha, lambda _: False, self._record.check_lease)

        attempt = self._attempt(step)
        manifest = self._record.ledger.round_data(attempt.baseline).manifest
        return tests.test_candidate(attempt, manifest, self._settings.tests, self._suite, push)

    def _challenger(self, step: Step, place: InProgress) -> StageResult:
        return challenger.measure_candidate(self._attempt(step), self.evaluation(place))

    def _candidate_gate(self, step: Step, place: InProgress) -> StageResult:
        attempt = self._attempt(step)
        round_data = self._record.ledger.round_data(attempt.baseline)
        return candidate_gate.judge_candidate(attempt, round_data, self._connection.repo)

    def _confirmation(self, step: Step, place: InProgress) -> StageResult:
        if not self._active.still_calls_for(step):
            return Superseded()
        return confirmation.confirm(self._state, step.claim, self.evaluation(place))

    def _draft_pr(self, step: Step, place: InProgress) -> StageResult:
        def look_again() -> Sequence[ObservedPR] | None:
            return self._active.observed.prs if self._active.still_calls_for(step) else None

        issue, forge, remote = self._active.issue, self._connection.forge, self._connection.remote
        return draft_pr.offer(self._attempt(step), self._state, self._record.ledger, issue, forge, remote, look_again)

    # Work that is no stage

    def probe(self) -> bool:
        assert self._settings.probe
        return probe.probe_passes(self._settings.probe, self._active.observed.base_sha, self._suite)

    def recover_turn(self, place: InProgress) -> Failed:
        return self._turn(place).recover()

    def cost_of_lost_rollouts(self, place: InProgress) -> Spend:
        """Those that were in flight when the step ended."""
        return Spend.of_rollouts([0.0 if place.rollouts and self._runner.evaluator.free else None] * place.rollouts)

    def without_local_details(self, text: str) -> str:
        scrubbed = self._connection.secrets.scrub(text)
        return without_paths(scrubbed, self._work_trees, {self._settings.state: "state_dir"})

    def use_workers(self, luigid_url: str | None) -> None:
        if self._settings.workers and not self._runner.remote:
            refs = (f"refs/heads/{self._connection.repository.base}", self._record.ref.name)
            secrets, issue = self._connection.secrets, self._active.issue.number
            self._runner.remote = WorkerPool(
                luigid_url, self._runner, self._record.ledger, secrets, issue, refs, self._on_tick
            )

    # What the stages work with

    def evaluation(self, place: InProgress) -> StepEvaluation:
        error = self._state.failures.error
        return StepEvaluation(
            place,
            self._runner,
            self._record.ledger,
            self._active.focus.budget,
            self._state.controls.excused,
            self._progress,
            one_case_first=bool(error and ERROR_RULES[error.error].one_case_first),
        )

    def _attempt(self, step: Step) -> Attempt:
        return self._state.graph.attempts[step.attempt]

    def _turn(self, place: InProgress) -> AgentTurn:
        return AgentTurn(place, self._state, self._checkouts, self._runner, self._record.ledger)

    @property
    def _suite(self) -> SuiteRunner:
        return SuiteRunner(self._checkouts, self._active.focus.budget, self._record, self._progress)

    @cached_property
    def _checkouts(self) -> Checkouts:
        launcher = Launcher(self._settings, self._connection.secrets)
        checkouts = Checkouts(launcher, self._connection.repo, self._settings.state / "work", self._on_tick)
        self._work_trees.append(checkouts.workspace.tree)
        return checkouts

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self._checkouts)
