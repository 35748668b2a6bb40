"""The signal reports as Luigi tasks. Every scheduled run imports this file, so the work is imported on use."""

import datetime
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar

import luigi

from pipeline.core.errors import FocusError
from pipeline.core.settings import load_settings
from pipeline.log import plain_lines
from pipeline.signals.window import DAYS, Period, Window
from pipeline.tasks.visualizer import PlainTask

_UNSET: Any = None
_A_MONDAY = datetime.date(2001, 1, 1)


class _Date(luigi.DateParameter):
    def parse(self, s: str) -> datetime.date:
        with suppress(ValueError):
            date: datetime.date = super().parse(s)  # type: ignore[no-untyped-call]
            if 1970 <= date.year < 9999:  # arithmetic on the calendar's first and last days overflows
                return date
        raise SystemExit(
            f"--date {s!r} is not a date since 1970. Write it as YYYY-MM-DD."
        )  # else Luigi prints a traceback


def _zone() -> str:
    try:
        return load_settings().reports.timezone
    except FocusError:  # `run` raises it again
        return "UTC"


def _finished(period: Period) -> set[datetime.date]:
    from pipeline.signals.produce import finished

    try:
        return finished(load_settings(), period)
    except FocusError:  # `run` raises it again
        return set()


class _ReportTask(PlainTask):
    """Only `run` raises a FocusError, since Luigi would print a traceback for one from anywhere else."""

    period: ClassVar[Period]
    date: Any
    # One at a time and in date order, so that each has the window before it to compare with.
    resources = {"focus_reports": 1}  # noqa: RUF012

    @property
    def priority(self) -> int:  # type: ignore[override]
        """Above zero, since a task is raised to the priority of the range that requires it."""
        return datetime.date.max.toordinal() - int(self.date.toordinal()) - DAYS[self.period]

    @classmethod
    def get_param_values(cls, params: Any, args: Any, kwargs: Any) -> list[tuple[str, Any]]:
        """Fill in the default date here, so that it is part of the task's identity."""
        values = dict(super().get_param_values(params, args, kwargs))  # type: ignore[no-untyped-call]
        values["date"] = values["date"] or Window.last_whole(cls.period, _zone()).first
        return list(values.items())

    @classmethod
    def bulk_complete(cls, dates: Iterable[datetime.date]) -> list[datetime.date]:
        """The dates that a range skips: done, not yet ended, or inside a week that starts on another date."""
        tasks = {date: cls(date=date) for date in dates}  # a range passes a partial for `cls`, which can only be called
        period = next(iter(tasks.values())).period
        last, done = Window.last_whole(period, _zone()).first, _finished(period)
        return [date for date, task in tasks.items() if task.date != date or date > last or date in done]

    def complete(self) -> bool:
        return self.date in _finished(self.period)

    def run(self) -> None:
        from pipeline.signals.produce import produce

        settings = load_settings()
        plain_lines.secrets = settings.secrets()
        produce(settings, Window(self.period, self.date, settings.reports.timezone))


class DailyReport(_ReportTask):
    """Evaluate one day's cases, store the report and send it."""

    period = "day"
    date = _Date(default=_UNSET, description="YYYY-MM-DD; default: the last whole day")


class WeeklyReport(_ReportTask):
    """Build the report of one week, Monday to Sunday, from its daily reports."""

    period = "week"
    date = _Date(
        default=_UNSET, interval=7, start=_A_MONDAY, description="any day of the week; default: the last whole week"
    )

    def requires(self) -> list[DailyReport]:
        try:
            week = Window("week", self.date, load_settings().reports.timezone)
            week.check()
        except FocusError:
            return []
        return [DailyReport(date=day.first) for day in week.days]
