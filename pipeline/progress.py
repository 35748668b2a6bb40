"""How a stage tells whoever is watching what it does."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from datetime import timedelta

View = Callable[[str, int, int], None]  # what, done, total
_on_show: ContextVar["Progress"] = ContextVar("progress")


class Progress:
    """The work in hand: for luigid, as a bar in a terminal, and as a line for a log."""

    def __init__(self) -> None:
        self.spent: Callable[[], str] = lambda: ""  # the dollars so far, once they are known
        self._views: list[View] = []
        self._lock = threading.RLock()
        self.begin("Reading the Focus and its record")

    def begin(self, step: str) -> None:
        """The clock and the count of rollouts start again with each step of a run, and not before."""
        with self._lock:
            self._began = time.monotonic()
            self._what = step.removesuffix(".")
            self._earlier = self._done = self._total = 0  # rollouts: of earlier launches, and of this one

    def doing(self, what: str, done: int = 0, total: int = 0) -> None:
        """`done` of `total` rollouts of one launch, which begins at 0. Any thread may call, many times a second."""
        with self._lock:
            if not done:
                self._earlier += self._done
            self._what, self._done, self._total = what, done, total
            for view in self._views:
                view(what, *self._count)

    @property
    def _count(self) -> tuple[int, int]:
        return (self._earlier + self._done, self._earlier + self._total) if self._total else (0, 0)

    def line(self) -> str:
        done, total = self._count
        elapsed = timedelta(seconds=int(time.monotonic() - self._began))
        facts = [f"{done:,} of {total:,} rollouts" if total else "", f"{elapsed} in this step", self.spent()]
        return f"{self._what}: {', '.join(filter(None, facts))}"

    @contextmanager
    def shown(self, *views: View) -> Iterator[None]:
        with _bar(self.line) if sys.stderr.isatty() else nullcontext() as bar:
            self._views = [*views, *filter(None, [bar])]
            token = _on_show.set(self)
            try:
                yield
            finally:
                _on_show.reset(token)
                self._views = []

    @contextmanager
    def interrupted_by(self, what: str) -> Iterator[None]:
        before = self._what, self._total
        self.doing(what)
        yield
        self.doing(before[0], 0, before[1])


@contextmanager
def preparing(what: str) -> Iterator[None]:
    """Names work that any stage may find it must do before its own, in the progress that is on show, if there is one."""
    with _on_show.get(Progress()).interrupted_by(what):
        yield


@contextmanager
def _bar(line: Callable[[], str]) -> Iterator[View]:
    from rich import console, progress, table, text

    class Line(progress.ProgressColumn):
        def render(self, task: progress.Task) -> text.Text:
            return text.Text(line())

    columns = progress.BarColumn(20, table_column=table.Column(no_wrap=True)), Line()
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bars:
        task = bars.add_task("", total=None)

        def view(what: str, done: int, total: int) -> None:
            bars.tasks[0].total = total or None  # `update` cannot take a total away
            bars.update(task, completed=done)

        yield view
