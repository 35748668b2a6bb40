"""One Luigi task for each stage. It is complete exactly when its checkpoint exists."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import luigi

from pipeline.controller.run import Run
from pipeline.core.artifacts import Stage
from pipeline.core.checkpoint import Checkpoint, Scope, stage_before
from pipeline.core.errors import FocusError
from pipeline.core.shape import digest
from pipeline.core.step import Step
from pipeline.render.headline import headline
from pipeline.tasks import luigid, wiring
from pipeline.tasks.target import CheckpointTarget
from pipeline.tasks.visualizer import PlainTask

HIDDEN = luigi.parameter.ParameterVisibility.HIDDEN  # digests would crowd everything else out of luigid's page


class StageTask(PlainTask):
    repository = luigi.Parameter(visibility=HIDDEN, description="a digest, since several may share one luigid")
    issue = luigi.IntParameter()
    focus_digest = luigi.Parameter(visibility=HIDDEN)
    base_sha = luigi.Parameter(visibility=HIDDEN)
    evaluation_digest = luigi.Parameter(visibility=HIDDEN)
    round = luigi.IntParameter(description="counts the issue's baselines")
    attempt = luigi.IntParameter()

    stage: ClassVar[Stage]
    _run: Run | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        self.task_id += f"_{digest(self.to_str_params())[:10]}"  # Luigi's own id leaves hidden parameters out

    def within(self, run: Run) -> Self:
        """Hand the task its run. Luigi keeps one instance for equal parameters, so the task that it runs is this one."""
        self._run = run
        return self

    @property
    def controller(self) -> Run:
        if not self._run:
            raise SystemExit(f"{self.task_family} is one stage of a run. Run `luigi --module pipeline DraftPR`.")
        return self._run

    @property
    def scope(self) -> Scope:
        return Scope(self.issue, self.focus_digest, self.base_sha, self.evaluation_digest or None)

    def requires(self) -> list["StageTask"]:
        if self.stage == "baseline":
            return []
        return [
            stage_task(self.controller, stage_before(self.stage, self.attempt), self.scope, self.round, self.attempt)
        ]

    def output(self) -> CheckpointTarget:
        return CheckpointTarget(self.controller.active.record, self.scope, self.round, self.attempt, self.stage)

    def complete(self) -> bool:
        return self.output().exists()

    def run(self) -> None:
        """A candidate may take more than one step: a rebase that conflicts, and then the turn that repairs it."""
        run = self.controller
        for before in self.requires():
            before.restore_link()
        with run.ending_on_error(), run.progress.shown(self.show_progress):
            run.stages.use_workers(wiring.luigid_url())
            while (step := run.next_step()).stage == self.stage and task_for(run, step).task_id == self.task_id:
                self.show(step.says, 0, run.active.issue.url)
                try:
                    run.take(step)
                except FocusError as error:
                    self._show_ending(str(error), run.active.state.failures.last, None)
                    raise
        if found := self.output().find():
            self._link_stages_that_share(self._link(found))
            self._show_ending(str(headline(found)), found, 100)
        else:
            self._show_ending(f"Not finished. {run.next_step().says}", None, None)

    def restore_link(self) -> None:
        luigid.restore_link(self, self._link(self.output().find()))

    def _link_stages_that_share(self, comment_url: str) -> None:
        """They had no comment yet when they ended."""
        for before in self.requires():
            if self._link(before.output().find()) == comment_url:
                before.restore_link()
                before._link_stages_that_share(comment_url)

    def _show_ending(self, status: str, checkpoint: Checkpoint | None, percent: int | None) -> None:
        link = self._link(checkpoint)
        self.show(f"{status}\n{link}", percent, link)

    def _link(self, checkpoint: Checkpoint | None) -> str:
        active = self.controller.active
        return (checkpoint and active.record.comments.url_of(checkpoint)) or active.issue.url


class Baseline(StageTask):
    stage = "baseline"


class Candidate(StageTask):
    stage = "candidate"


class Tests(StageTask):
    stage = "tests"


class Challenger(StageTask):
    stage = "challenger"


class CandidateGate(StageTask):
    stage = "candidate_gate"


class Confirmation(StageTask):
    """An attempt that is still the best when the search ends is confirmed again, from its stored rollouts."""

    stage = "confirmation"
    number = luigi.IntParameter(description="counts the attempt's confirmations")

    def output(self) -> CheckpointTarget:
        return replace(super().output(), number=self.number)


class OpenDraft(StageTask):
    stage = "draft_pr"


TASKS = {task.stage: task for task in StageTask.__subclasses__()}


def stage_task(run: Run, stage: Stage, scope: Scope, round: int, attempt: int, *, new: bool = False) -> StageTask:
    """Of a stage that an attempt can have more than once: the latest, or a `new` one."""
    is_baseline, graph, number = stage == "baseline", run.active.state.graph, {}
    if stage == "confirmation":
        number["number"] = len(graph.confirmations_of(round, attempt)) + new or 1
    task = TASKS[stage](
        repository=digest(run.active.connection.repository.git_url)[:12],
        issue=scope.issue,
        focus_digest=scope.focus_digest,
        base_sha=scope.base_sha,
        evaluation_digest="" if is_baseline else scope.evaluation_digest,
        round=round,
        attempt=0 if is_baseline else attempt,
        **number,
    )
    return task.within(run)


def task_for(run: Run, step: Step) -> StageTask:
    """The task of the stage that `decide` asks for."""
    assert step.stage
    graph = run.active.state.graph
    if step.stage == "baseline":
        return stage_task(run, step.stage, run.active.scope, len(graph.baselines) + 1, 0)
    baseline = graph.attempts[step.attempt].baseline if step.attempt in graph.attempts else graph.baselines[-1]
    round = [each.id for each in graph.baselines].index(baseline.id) + 1
    return stage_task(run, step.stage, baseline.scope, round, step.attempt, new=True)
