"""Calendar days and ISO weeks in the operator's time zone."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, Self
from zoneinfo import ZoneInfo

from pipeline.core.errors import FocusError

Period = Literal["day", "week"]
DAYS: dict[Period, int] = {"day": 1, "week": 7}


@dataclass(frozen=True)
class Window:
    period: Period
    first: date  # a week's is a Monday
    zone: str

    @classmethod
    def last_whole(cls, period: Period, zone: str, now: datetime | None = None) -> Self:
        today = (now or datetime.now(UTC)).astimezone(ZoneInfo(zone)).date()
        return cls(period, today - timedelta(today.weekday() if period == "week" else 0), zone).before

    def __str__(self) -> str:
        return f"the week of {self.first}" if self.period == "week" else str(self.first)

    @property
    def before(self) -> Self:
        return replace(self, first=self.first - timedelta(DAYS[self.period]))

    @property
    def days(self) -> list["Window"]:
        return [Window("day", self.first + timedelta(count), self.zone) for count in range(DAYS[self.period])]

    @property
    def start(self) -> datetime:
        return self._midnight(self.first)

    @property
    def end(self) -> datetime:
        """The first instant that is no longer in the window."""
        return self._midnight(self.first + timedelta(DAYS[self.period]))

    def check(self) -> None:
        last = self.last_whole(self.period, self.zone).first
        if self.first > last:
            raise FocusError(f"No report yet: {self} has not ended in {self.zone}. Give --date {last} or earlier.")

    def _midnight(self, day: date) -> datetime:
        zone = ZoneInfo(self.zone)
        # By way of UTC, so that a midnight that the clocks skip becomes the time that they skip to.
        return datetime.combine(day, time(), zone).astimezone(UTC).astimezone(zone)
