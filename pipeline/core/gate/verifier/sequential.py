"""The test that a promotion in `auto` rests on. It assumes only that rollouts are independent and score from 0 to 1.

Round r pairs the r-th rollout of the candidate with the r-th of the parent, on every case. Starting with a wealth of 1,
bet the share s of it on each pair's difference d. That multiplies wealth by 1 + s*d, which for a case whose true gain
is g averages 1 + s*g, at most exp(s*g). Every case carries the same stake, so a round multiplies wealth by at most
exp(s * the sum of all g) on average. That is at most 1 unless the net gain is positive, however gains and losses are
spread over the cases. By Ville's inequality, wealth then ever reaches `odds` with chance at most 1/`odds`.

Wealth is split between a few stakes in advance. A rollout that was not bought counts as the worst that it could be for
the candidate, so the wealth computed here is never above what all the rollouts would give.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import exp, fsum, log, log1p, sqrt

from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import Estimate, Method
from pipeline.core.scores import Z95, mean, rounded, standard_error

Row = tuple[Sequence[float], Sequence[float]]  # one case: the parent's scores, and the candidate's


def rows_of(experiment: Experiment) -> list[Row]:
    parent, candidate = experiment.parent.values, experiment.candidate.values
    return [(parent[case], candidate[case]) for case in experiment.comparable_cases()]


def log_wealths(rows: Sequence[Row], method: Method, rounds: int) -> Iterator[float]:
    """The log of the wealth after each round."""
    logs = [log(share) for share in method.stake_shares]
    for r in range(rounds):
        differences = Counter(
            (after[r] if r < len(after) else 0.0) - (before[r] if r < len(before) else 1.0) for before, after in rows
        )
        for at, stake in enumerate(method.stakes):
            logs[at] += fsum(count * log1p(stake * difference) for difference, count in differences.items())
        top = max(logs)
        yield rounded(top + log(fsum(exp(each - top) for each in logs)))


def proving_rounds(rows: Sequence[Row], method: Method) -> list[int]:
    """The rounds after which the gain stands proved."""
    rounds = min(method.max_rounds, max((max(map(len, row)) for row in rows), default=0))
    return [r for r, wealth in enumerate(log_wealths(rows, method, rounds), 1) if wealth >= log(method.odds)]


def measured_gain(rows: Sequence[Row], rounds: int) -> Estimate:
    """Over that many rounds. Without repeats, a case's whole difference has to be taken for noise."""
    rows = [(before[:rounds], after[:rounds]) for before, after in rows if before and after]
    variance = fsum(
        standard_error(before) ** 2 + standard_error(after) ** 2
        if before[1:] or after[1:]
        else (after[0] - before[0]) ** 2
        for before, after in rows
    )
    gain = mean(mean(after) - mean(before) for before, after in rows)
    return Estimate(gain=gain, margin=Z95 * sqrt(variance) / len(rows))
