"""Which cases did the candidate really break?

Under noise, a drop is confirmed by Smirnov's exact one-sided test on the first 8, 16 or 24 rollouts of each side. It
holds for scores of any distribution. FALSE_ALARM is split evenly over those three looks and over every case and
criterion, so it bounds the chance that a patch which makes nothing worse is charged with any regression. The screen
only saves money.
"""

from bisect import bisect_right
from collections.abc import Sequence
from math import comb
from typing import NamedTuple

from pipeline.core.gate.protocol import MAX_LISTED, Plan, Regression
from pipeline.core.gate.tape import Buying, Tape, mean, settled, uncover

FALSE_ALARM = 0.05
SCREEN = ((1, 3), (3, 4))  # rollouts of the base and of the candidate
LOOKS = (8, 16, 24)
MIN_DROP = 0.15  # a smaller drop is followed up only if it crosses `pass_score`


class Cell(NamedTuple):
    case: str
    criterion: str


class Regressions:
    def __init__(self, plan: Plan, base: Tape, candidate: Tape) -> None:
        self._plan, self._base, self._candidate = plan, base, candidate
        self._targets = frozenset(plan.targets)

    def find(self, *, decisive: bool) -> Buying[list[Regression]]:
        """Blocking ones first, then the largest. When a verdict hangs on them, less clear drops are followed up too."""
        everything = dict.fromkeys(self._plan.cases, 1)
        yield from uncover((self._base, everything), (self._candidate, everything))
        cells = [Cell(case, criterion) for case in self._plan.cases for criterion in self._criteria(case)]
        if self._plan.deterministic:
            found = [cell for cell in cells if self._drop(cell) > 0]
        else:
            found = yield from self._search(cells, separation=0.5 if decisive else 0.9)
        return [
            Regression(
                case=cell.case,
                criterion=cell.criterion,
                before=settled(mean(_scores(self._base, cell))),
                after=settled(mean(_scores(self._candidate, cell))),
                blocking=self._blocks(cell),
            )
            for cell in sorted(found, key=self._rank)
        ]

    def _search(self, cells: Sequence[Cell], separation: float) -> Buying[list[Cell]]:
        suspects = [cell for cell in cells if self._suspect(cell, separation)]
        for base_depth, candidate_depth in SCREEN:
            yield from self._buy(suspects, base_depth, candidate_depth)
            suspects = [cell for cell in suspects if self._suspect(cell, separation)]
        suspects.sort(key=self._rank)
        found: list[Cell] = []
        while suspects and len(found) < MAX_LISTED:  # more would change no verdict, and could not be shown
            batch, suspects = suspects[:MAX_LISTED], suspects[MAX_LISTED:]
            for depth in LOOKS:
                yield from self._buy(batch, depth, depth)
                found += [cell for cell in batch if self._chance(cell, depth) * len(cells) * len(LOOKS) <= FALSE_ALARM]
                batch = [cell for cell in batch if cell not in found and self._suspect(cell, separation)]
        return found

    def _buy(self, cells: Sequence[Cell], base_depth: int, candidate_depth: int) -> Buying[None]:
        cases = [cell.case for cell in cells]
        return uncover(
            (self._base, dict.fromkeys(cases, base_depth)), (self._candidate, dict.fromkeys(cases, candidate_depth))
        )

    def _suspect(self, cell: Cell, separation: float) -> bool:
        before, after = _scores(self._base, cell), _scores(self._candidate, cell)
        if min(after) >= max(before):
            return False
        crossed = settled(mean(before)) >= self._plan.rules.pass_score > settled(mean(after))
        return (crossed or self._drop(cell) >= MIN_DROP) and _separation(before, after) > separation

    def _chance(self, cell: Cell, depth: int) -> float:
        """Of a separation this wide, were the candidate no worse. Ties only make the true chance smaller."""
        before, after = _scores(self._base, cell)[:depth], _scores(self._candidate, cell)[:depth]
        depth = min(len(before), len(after))  # a criterion may be missing from some rollouts
        steps = round(_separation(before[:depth], after[:depth]) * depth)
        return comb(2 * depth, depth - steps) / comb(2 * depth, depth)

    def _criteria(self, case: str) -> list[str]:
        before, after = (set().union(*tape.rollouts[case]) for tape in (self._base, self._candidate))
        return sorted(before & after)

    def _drop(self, cell: Cell) -> float:
        return settled(mean(_scores(self._base, cell)) - mean(_scores(self._candidate, cell)))

    def _blocks(self, cell: Cell) -> bool:
        return cell.criterion in self._plan.blocking and cell.case not in self._targets

    def _rank(self, cell: Cell) -> tuple[bool, float]:
        return not self._blocks(cell), -self._drop(cell)


def _scores(tape: Tape, cell: Cell) -> list[float]:
    return [scores[cell.criterion] for scores in tape.rollouts[cell.case] if cell.criterion in scores]


def _separation(before: Sequence[float], after: Sequence[float]) -> float:
    """The most by which the share of `after` at or under some score exceeds the share of `before`."""
    old, new = sorted(before), sorted(after)
    return settled(max(bisect_right(new, cut) / len(new) - bisect_right(old, cut) / len(old) for cut in new))
