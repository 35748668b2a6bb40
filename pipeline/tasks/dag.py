"""The stages as Luigi tasks: baseline, case refresh, candidate, tests, challenger, gate, Draft PR."""

import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import luigi

from pipeline.core.checkpoint import Checkpoint, Scope, Stage
from pipeline.core.decide import Step
from pipeline.core.errors import FocusError
from pipeline.core.headline import headline
from pipeline.core.shape import digest
from pipeline.stages.context import Context
from pipeline.tasks import wiring
from pipeline.tasks.run import Run
from pipeline.tasks.target import CheckpointTarget
from pipeline.tasks.visualizer import PlainTask, as_html

HIDDEN = luigi.parameter.ParameterVisibility.HIDDEN  # digests would crowd everything else out of luigid's page
RUNS: dict[str, Run] = {}  # Luigi rebuilds tasks from their parameters, so they find their run by name


class _InRun(PlainTask):
    # A name of its own keeps luigid from taking this run for one that has just ended, or died.
    run_id = luigi.Parameter(default=secrets.token_hex(4))
    _unheard = False

    @property
    def session(self) -> Run:
        if self.run_id not in RUNS:
            RUNS[self.run_id] = Run()
        return RUNS[self.run_id]

    def tell(self, status: str, percent: int | None = None, url: str | None = None) -> None:
        """For luigid's visualizer."""
        reporter: Any = self  # Luigi lends a task these three only while it runs
        if self._unheard:
            return
        try:
            reporter.set_status_message(as_html(status))
            if percent is not None:
                reporter.set_progress_percentage(percent)
            if url:
                reporter.set_tracking_url(url)
        except luigi.rpc.RPCError:  # paid work is not thrown away for a status line
            self._unheard = True


class _Stage(_InRun):
    issue = luigi.IntParameter()
    attempt = luigi.IntParameter()
    base_sha = luigi.Parameter(visibility=HIDDEN)
    focus_digest = luigi.Parameter(visibility=HIDDEN)
    evaluation_digest = luigi.Parameter(visibility=HIDDEN)
    after = luigi.Parameter(visibility=HIDDEN, description="the baseline before the one that this task rests on")

    stage: ClassVar[Stage]
    steps: ClassVar[tuple[str, ...]] = ()  # which of `decide`'s steps this task takes
    previous: ClassVar["type[_Stage] | None"] = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        self.task_id += f"_{digest(self.to_str_params())[:10]}"  # Luigi's own id leaves hidden parameters out

    @property
    def ctx(self) -> Context:
        assert self.session.ctx
        return self.session.ctx

    def requires(self) -> "_Stage | None":
        return self.clone(self.previous) if self.previous else None

    def rests_on(self) -> "tuple[str, ...] | CheckpointTarget":
        before = self.requires()
        assert before
        return before.output()

    def output(self) -> CheckpointTarget:
        scope = Scope(self.issue, self.focus_digest, self.base_sha, self.evaluation_digest or None)
        return CheckpointTarget(self.ctx.journal, scope, self.stage, self.attempt, self.rests_on())

    def complete(self) -> bool:
        """Also true once the attempt has ended before this stage, or the run has: then nothing is left for it to do."""
        step = self.session.next_step()
        wanted = step.attempt == self.attempt and step.do not in ("rest", "control", "probe")
        return self.output().exists() or not wanted

    def run(self) -> None:
        session = self.session
        with session.guarded(), self.ctx.progress.shown(self._show):
            if self.ctx.settings.workers and not self.ctx.share:
                from pipeline.tasks.shards.sharing import (
                    Sharing,
                )  # an idle run, or one with no workers, needs none of it

                self.ctx.share = Sharing(self.ctx, wiring.luigid_url())
            while (step := session.next_step()).do in self.steps and step.attempt == self.attempt:
                self.tell(step.says, 0, self.ctx.issue.url)
                try:
                    session.advance()
                except FocusError as error:
                    self._conclude(str(error), self.ctx.history.error, None)
                    raise
        found = self.output().find()
        self._conclude("{}. {}".format(*headline(found)) if found else "Not needed.", found, 100)

    def _show(self, what: str, done: int = 0, total: int = 0) -> None:
        if done in (0, total) or time.monotonic() > getattr(self, "_quiet_until", 0):
            self._quiet_until = time.monotonic() + 0.5
            self.tell(f"{what}: {done:,} of {total:,}" if total else what, 100 * done // total if total else 0)

    def _conclude(self, status: str, checkpoint: Checkpoint | None, percent: int | None) -> None:
        """The link is in the text too, since luigid drops a task's own when a later task requires it."""
        url = (checkpoint and self.ctx.journal.url_of(checkpoint)) or self.ctx.issue.url
        self.tell(f"{status}\n{url}", percent, url)


class Baseline(_Stage):
    stage, steps = "baseline", ("baseline",)

    def rests_on(self) -> tuple[str, ...]:
        return (self.after,) if self.after else ()


class CaseRefresh(_Stage):
    """Made with the baseline, and posted in the same comment."""

    stage, previous = "case_refresh", Baseline


class Candidate(_Stage):
    stage, steps = "candidate", ("turn", "carry")

    def requires(self) -> _Stage:
        refresh: _Stage = self.clone(CaseRefresh, attempt=0, evaluation_digest="")
        return refresh

    def rests_on(self) -> CheckpointTarget:
        baseline: _Stage = self.clone(Baseline, attempt=0)
        return baseline.output()


class Tests(_Stage):
    stage, steps, previous = "tests", ("tests",), Candidate


class Challenger(_Stage):
    stage, steps, previous = "challenger", ("challenger",), Tests


class CandidateGate(_Stage):
    stage, steps, previous = "candidate_gate", ("candidate_gate",), Challenger


class OpenDraft(_Stage):
    stage, steps, previous = "draft_pr", ("draft_pr",), CandidateGate


class DraftPR(_InRun):
    """The root: yields the next attempt until this run has no next step."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        wiring.keep_one_process()

    def complete(self) -> bool:
        session = self.session
        with suppress(FocusError), session.guarded():  # `run` raises it again, where Luigi can report it plainly
            if not session.ended and session.is_idle():
                session.end()
        return session.ended and not session.failure

    def run(self) -> Iterator[luigi.Task]:
        session = self.session
        with session.guarded():
            if not session.ended:
                session.begin()
            while not session.ended and (step := session.next_step()).do != "rest":
                self.tell(step.says)
                if step.do in ("control", "probe"):
                    session.advance()
                else:
                    yield self._task_for(step)
        session.end()
        self.tell(session.next_step().says, 100)

    def _task_for(self, step: Step) -> _Stage:
        ctx = self.session.ctx
        assert ctx
        attempt = ctx.history.attempts.get(step.attempt)
        baseline = attempt.baseline if attempt else ctx.history.baseline
        kind: type[_Stage] = OpenDraft if step.do == "draft_pr" else CandidateGate
        if step.do == "baseline" or not baseline:
            kind, scope, after = CaseRefresh, ctx.scope._replace(evaluation_digest=""), baseline.id if baseline else ""
        else:
            scope, after = baseline.scope, "".join(baseline.inputs)
        return kind(run_id=self.run_id, attempt=step.attempt, after=after, **scope._asdict())


def execute(run: Run, *, alone: bool = False) -> bool:
    """Take `run` through Luigi, as `luigi --module pipeline DraftPR` would. If it fails, the log says why.
    A run that is `alone` leaves luigid out, even where one is configured."""
    name = secrets.token_hex(4)
    RUNS[name] = run
    try:
        return (
            bool(luigi.build([DraftPR(run_id=name)], workers=1, **({"local_scheduler": True} if alone else {})))
            and not run.failure
        )
    except luigi.rpc.RPCError:
        with suppress(FocusError):
            run.end(FocusError(wiring.UNREACHABLE))
        raise run.failure or FocusError(wiring.UNREACHABLE) from None
    finally:
        del RUNS[name]
