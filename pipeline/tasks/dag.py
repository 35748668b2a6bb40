"""`DraftPR`, the root task: it yields each stage that `decide` asks for, until the run has no next step."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import luigi

from pipeline.controller.run import Run
from pipeline.core.errors import FocusError, LuigidDown
from pipeline.tasks import luigid, wiring
from pipeline.tasks.stages import StageTask, task_for
from pipeline.tasks.visualizer import PlainTask

_NEW_RUN: Any = None


class _RunParameter(luigi.Parameter):
    """Its value is the run itself, and luigid sees the run's name."""

    def serialize(self, x: Any) -> str:
        return x.name if isinstance(x, Run) else ""

    def parse(self, x: str) -> str:
        raise SystemExit("DraftPR takes no options. Name the settings with FOCUS_CONFIG.")


class DraftPR(PlainTask):
    """The scheduled run."""

    controller: Any = _RunParameter(default=_NEW_RUN, description="not for the command line")

    @classmethod
    def get_param_values(cls, params: Any, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
        values = dict(super().get_param_values(params, args, kwargs))  # type: ignore[no-untyped-call]
        return [("controller", values["controller"] or Run())]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)  # type: ignore[no-untyped-call]
        wiring.keep_one_process()
        self._asked: dict[str, StageTask] = {}  # by task id
        self._scheduled = False

    def complete(self) -> bool:
        run: Run = self.controller
        with suppress(FocusError), run.ending_on_error():  # `run` raises it again, where Luigi can report it plainly
            if not run.ended and run.is_idle():
                run.end()
        done = run.ended and not run.failure
        if not (done or self._scheduled):
            self._scheduled = True
            luigid.make_runnable(self)
        return done

    def run(self) -> Iterator[luigi.Task]:
        """Luigi starts this again from the top after each task that it yields."""
        run: Run = self.controller
        with run.ending_on_error():
            if not run.ended:
                run.begin()
            while not run.ended and not (step := run.next_step()).is_rest:
                self.show(step.says)
                if step.stage:
                    yield self._ready(task_for(run, step))
                else:
                    run.take(step)
        run.end()
        for task in self._asked.values():
            if not task.complete():
                luigid.mark_unfinished(task)
        self.show(run.next_step().says, 100)

    def _ready(self, task: StageTask) -> StageTask:
        assert not task.complete(), f"`decide` asked for {task.task_family} again"
        self._asked[task.task_id] = task
        luigid.make_runnable(task)
        return task


def execute(run: Run, *, alone: bool = False) -> bool:
    """Take `run` through Luigi, as `luigi --module pipeline DraftPR` would. If it fails, the log says why.
    A run that is `alone` leaves luigid out, even where one is configured."""
    try:
        with wiring.scheduling_locally(alone):
            return bool(luigi.build([DraftPR(controller=run)], workers=1)) and not run.failure
    except luigi.rpc.RPCError:
        with suppress(FocusError):
            run.end(LuigidDown())
        raise run.failure or LuigidDown() from None
    finally:
        luigi.task_register.Register.clear_instance_cache()
