"""Which cases did the candidate really break?

Under noise, a drop is confirmed by Smirnov's exact one-sided test on the first 8, 16 or 24 rollouts of each side. It
holds for scores of any distribution. `false_alarm` is split evenly over those looks and over every case and criterion,
so it bounds the chance that a patch which makes nothing worse is charged with any regression.
"""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from math import comb
from typing import NamedTuple

from pipeline.core.gate.samples import Experiment, Samples
from pipeline.core.gate.verdict import Method, Regression
from pipeline.core.scores import TOLERANCE, mean, rounded


class Cell(NamedTuple):
    case: str
    criterion: str


class RegressionTest:
    """Of the candidate against the base."""

    def __init__(self, experiment: Experiment, method: Method) -> None:
        self._experiment, self._method = experiment, method
        self._targets = frozenset(experiment.targets)
        base, candidate = experiment.base.rollouts, experiment.candidate.rollouts
        self.cells = [
            Cell(case, criterion)
            for case in experiment.cases
            if candidate[case]
            for criterion in sorted(set().union(*base[case]) & set().union(*candidate[case]))
        ]
        untried = sum(len(set().union(*base[case])) for case in experiment.candidate.untried())
        self._tests = (len(self.cells) + untried) * len(method.looks)

    def confirmed(self) -> list[Regression]:
        if self._experiment.deterministic:
            return self.described(cell for cell in self.cells if self.drop(cell) > 0)
        return self.described(cell for cell in self.cells if self.is_significant(cell) and self.is_large(cell))

    def described(self, cells: Iterable[Cell]) -> list[Regression]:
        """Blocking ones first, then the largest."""
        regressions = []
        for cell in sorted(cells, key=self.rank):
            before, after = (rounded(mean(scores)) for scores in self.scores(cell))
            regressions.append(Regression(**cell._asdict(), before=before, after=after, blocking=self._blocks(cell)))
        return regressions

    def is_large(self, cell: Cell) -> bool:
        before, after = (mean(scores) for scores in self.scores(cell))
        crossed = before >= self._experiment.rules.pass_score - TOLERANCE > after
        return crossed or self.drop(cell) >= self._method.min_drop

    def is_significant(self, cell: Cell) -> bool:
        looks = (depth for depth in self._method.looks if self._has_depth(cell.case, depth))
        return any(self._p_value(cell, depth) * self._tests <= self._method.false_alarm for depth in looks)

    def _has_depth(self, case: str, depth: int) -> bool:
        """A case that was dropped is tested on what it gave."""
        sides = self._experiment.base, self._experiment.candidate
        return all(len(samples.rollouts[case]) >= depth or case in samples.dropped for samples in sides)

    def _p_value(self, cell: Cell, depth: int) -> float:
        """The chance of a separation this wide, were the candidate no worse. Ties only make the true chance smaller."""
        before, after = self.scores(cell)
        depth = min(depth, len(before), len(after))  # a criterion may be missing from some rollouts
        steps = round(separation(before[:depth], after[:depth]) * depth)
        return comb(2 * depth, depth - steps) / comb(2 * depth, depth)

    def scores(self, cell: Cell) -> tuple[list[float], list[float]]:
        """On the base, and on the candidate."""
        return _scores(self._experiment.base, cell), _scores(self._experiment.candidate, cell)

    def drop(self, cell: Cell) -> float:
        before, after = self.scores(cell)
        return rounded(mean(before) - mean(after))

    def rank(self, cell: Cell) -> tuple[bool, float]:
        return not self._blocks(cell), -self.drop(cell)

    def _blocks(self, cell: Cell) -> bool:
        return cell.criterion in self._experiment.blocking and cell.case not in self._targets


def _scores(samples: Samples, cell: Cell) -> list[float]:
    return [scores[cell.criterion] for scores in samples.rollouts[cell.case] if cell.criterion in scores]


def separation(before: Sequence[float], after: Sequence[float]) -> float:
    """The most by which the share of `after` at or under some score exceeds the share of `before`."""
    old, new = sorted(before), sorted(after)
    return rounded(max(bisect_right(new, cut) / len(new) - bisect_right(old, cut) / len(old) for cut in new))
