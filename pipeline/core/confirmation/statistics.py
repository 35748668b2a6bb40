"""Means over cases, with their intervals, and the test of a paired difference. Each case counts once, whatever its depth."""

from collections import defaultdict
from collections.abc import Sequence
from math import fsum, sqrt
from statistics import NormalDist
from typing import NamedTuple

from pipeline.core.confirmation.result import Comparison, Interval
from pipeline.core.scores import Z95, mean, rounded, standard_error


class Pair(NamedTuple):
    """One case on the base and on the candidate, in launches that followed each other."""

    before: float
    after: float
    block: int = 0  # names those two launches


Pairs = Sequence[Sequence[Pair]]  # by case; none is empty


def compare(pairs: Pairs, *, exact: bool = False, scores: bool = True) -> Comparison:
    """`scores` lie from 0 to 1; other values, such as costs, have no bound."""

    def interval(by_case: Sequence[Sequence[float]]) -> Interval:
        value = mean(map(mean, by_case))
        margin = 0.0 if exact else _margin(by_case, value, scores)
        return Interval(value=rounded(value), margin=margin)

    return Comparison(
        before=interval([[pair.before for pair in case] for case in pairs]),
        after=interval([[pair.after for pair in case] for case in pairs]),
        change=interval([[pair.after - pair.before for pair in case] for case in pairs]),
    )


def _margin(by_case: Sequence[Sequence[float]], centre: float, scores: bool) -> float | None:
    """A case with one value cannot show its noise, so its whole distance from the mean is taken for that."""
    count = sum(map(len, by_case))
    if count == 1:
        return None
    variance = fsum(standard_error(values) ** 2 if values[1:] else (values[0] - centre) ** 2 for values in by_case)
    if scores:  # a rare outcome may not have shown yet, so allow for one more as large as the largest seen
        largest = max(abs(value) for values in by_case for value in values) or 1.0
        variance += (largest / min(map(len, by_case))) ** 2
    degrees = min(count - 1, sum(max(1, len(values) - 1) for values in by_case))
    return rounded(_student_95(degrees) * sqrt(variance) / len(by_case))


def _student_95(degrees: int) -> float:
    """Student's t, by its series in 1/degrees; within 1% from three degrees on."""
    return {1: 12.71, 2: 4.3}.get(degrees, Z95 + 2.372 / degrees + 2.823 / degrees**2 + 2.556 / degrees**3)


def z_score(pairs: Pairs, sign: int = 1) -> float:
    """How clearly the mean rose or, with a `sign` of -1, fell.

    If the two sides are alike, each difference is as likely to have the opposite sign, and this is about standard normal
    whatever the scores' distribution. A provider that changes between the two launches of a block spoils that block alone,
    so the most favourable block counts for no more than the next. One that varies from launch to launch shows in how far
    the blocks disagree.
    """
    steps: dict[int, list[float]] = defaultdict(list)
    weights: dict[int, float] = defaultdict(float)
    for case in pairs:
        for pair in case:
            steps[pair.block].append(sign * (pair.after - pair.before) / len(case))
            weights[pair.block] += 1 / len(case)
    totals = {block: fsum(its_steps) for block, its_steps in steps.items()}
    total, variance = fsum(totals.values()), fsum(step * step for its_steps in steps.values() for step in its_steps)
    if len(totals) > 1:
        residuals = [totals[block] - weight * total / len(pairs) for block, weight in weights.items()]
        variance = max(variance, fsum(each * each for each in residuals) * len(totals) / (len(totals) - 1))
        second, first = sorted(totals.values())[-2:]
        total -= first - second
    return rounded(total / sqrt(variance)) if rounded(sqrt(variance)) else 0.0


def critical_z(chance: float) -> float:
    """What a standard normal value exceeds with this chance."""
    return round(-NormalDist().inv_cdf(chance), 6)
