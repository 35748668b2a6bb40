"""How a stage tells whoever is watching what it does."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.headline import headline
from pipeline.log import log

View = Callable[[str, int, int], None]  # what, done, total


@contextmanager
def _bar() -> Iterator[View]:
    from rich import console, progress

    text = progress.TextColumn("{task.description}", markup=False)
    columns = progress.SpinnerColumn(), text, progress.BarColumn(), progress.TimeElapsedColumn()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bars:
        task = bars.add_task("", total=None)

        def view(what: str, done: int, total: int) -> None:
            bars.tasks[0].total = total or None
            bars.update(task, description=f"{what} ({done:,}/{total:,})" if total else what, completed=done)
            bars.tasks[0].finished_time = None  # a stage may measure again, so a full bar must not stop the clock

        yield view


class Progress:
    """One plain line for each verdict and, in a terminal, a bar for the work in hand."""

    def __init__(self) -> None:
        self.last_line = ""
        self._views: list[View] = []

    def doing(self, what: str, done: int = 0, total: int = 0) -> None:
        """May be called from any thread, many times a second."""
        for view in self._views:
            view(what, done, total)

    @contextmanager
    def shown(self, *views: View) -> Iterator[None]:
        with _bar() if sys.stderr.isatty() else nullcontext() as bar:
            self._views = [*views, *filter(None, [bar])]
            try:
                yield
            finally:
                self._views = []

    def recorded(self, checkpoints: Sequence[Checkpoint]) -> None:
        for checkpoint in checkpoints:
            telling = checkpoint.stage in ("baseline", "candidate_gate", "draft_pr", "control")
            if telling or (checkpoint.stage == "candidate" and checkpoint.outcome):
                self.last_line = "{}. {}".format(*headline(checkpoint))
                log.info("%s", self.last_line)
