"""How a stage tells whoever is watching what it does."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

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
    """The work in hand, for luigid and, in a terminal, as a bar."""

    def __init__(self) -> None:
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
