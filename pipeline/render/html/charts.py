"""The geometry of the two charts, in the units of their SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from pipeline.render.html.timeline import Column

LABELS = 14  # along the bottom; more would run into each other


@dataclass(frozen=True)
class Chart:
    columns: Sequence[Column]
    width: int
    most: float  # the value at the top
    ticks: Sequence[tuple[float, str]]
    values: Sequence[float] = ()
    unit: str = ""
    height = 230
    left, top, bottom = 52, 22, 204

    @property
    def step(self) -> float:
        return round((self.width - self.left - 8) / max(1, len(self.columns)), 3)

    @property
    def labelled(self) -> Sequence[Column]:
        return self.columns[:: ceil(len(self.columns) / (LABELS * self.width / 640))]

    def x(self, column: Column) -> float:
        return round(self.left + (column.index + 0.5) * self.step, 1)

    def y(self, value: float) -> float:
        return round(self.bottom - min(1, max(0, value / self.most)) * (self.bottom - self.top), 1)


def score_chart(columns: Sequence[Column]) -> Chart:
    return Chart(columns, 640, 1, [(tick / 4, f"{tick / 4:.2f}") for tick in range(5)])


def spend_chart(columns: Sequence[Column]) -> Chart:
    """In dollars where all work has a price, since unknown cost is not zero; otherwise in rollouts."""
    spends = [column.spend for column in columns]
    priced = any(s.usd for s in spends) and not any(s.unpriced_turns or s.unpriced_rollouts for s in spends)
    values = [spend.usd if priced else spend.rollouts for spend in spends]
    most = max(values, default=0) or 1
    top = f"${most:,.{0 if most >= 100 else 2 if most >= 0.1 else 4}f}" if priced else f"{most:,}"
    return Chart(columns, 400, most, [(0, "0"), (most, top)], values, "Dollars" if priced else "Rollouts")
