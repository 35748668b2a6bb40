"""The geometry of the two charts. Across is in percent and down is in pixels, so that text keeps its size at any width."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from pipeline.render.html.timeline import Column

LABELS = 6  # along the bottom of a narrow chart; a wide one has twice as many


@dataclass(frozen=True)
class Chart:
    columns: Sequence[Column]
    most: float  # the value at the top
    ticks: Sequence[tuple[float, str]]
    values: Sequence[float] = ()
    unit: str = ""
    height = 220
    top, bottom = 22, 194

    @property
    def step(self) -> float:
        return round(100 / max(1, len(self.columns)), 3)

    @property
    def labelled(self) -> Sequence[Column]:
        return self.columns[:: ceil(len(self.columns) / (2 * LABELS))]

    @property
    def crowded(self) -> bool:
        """Whether a narrow chart has room for only every other label."""
        return len(self.labelled) > LABELS + 2

    def x(self, column: Column, offset: float = 0) -> str:
        """The middle of `column`, or a point `offset` columns to the right of it."""
        return f"{(column.index + 0.5 + offset) * self.step:.2f}%"

    def y(self, value: float) -> float:
        return round(self.bottom - min(1, max(0, value / self.most)) * (self.bottom - self.top), 1)


def score_chart(columns: Sequence[Column]) -> Chart:
    return Chart(columns, 1, [(tick / 4, f"{tick / 4:.2f}") for tick in range(5)])


def spend_chart(columns: Sequence[Column]) -> Chart:
    """In dollars where all work has a price, since unknown cost is not zero; otherwise in rollouts."""
    spends = [column.spend for column in columns]
    priced = any(s.usd for s in spends) and not any(s.unpriced_turns or s.unpriced_rollouts for s in spends)
    values = [spend.usd if priced else spend.rollouts for spend in spends]
    most = max(values, default=0) or 1
    top = f"${most:,.{0 if most >= 100 else 2 if most >= 0.1 else 4}f}" if priced else f"{most:,}"
    return Chart(columns, most, [(0, "0"), (most, top)], values, "Dollars" if priced else "Rollouts")
