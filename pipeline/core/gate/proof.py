"""The test that a promotion in `auto` rests on. It assumes only that rollouts are independent and score from 0 to 1.

Round r pairs the r-th rollout of the candidate with the r-th of the parent, on every case. Starting with a wealth of 1,
bet the share s of it on each pair's difference d. That multiplies wealth by 1 + s*d, which for a case whose true gain
is g averages 1 + s*g, at most exp(s*g). Every case carries the same stake, so a round multiplies wealth by at most
exp(s * the sum of all g) on average. That is at most 1 unless the net gain is positive, however gains and losses are
spread over the cases. By Ville's inequality, wealth then ever reaches ODDS with chance at most 1/ODDS.

Wealth is split between a few stakes in advance. A rollout that was not bought counts as the worst that it could be for
the candidate, so the wealth computed here is never above that of the whole tapes.
"""

from collections.abc import Sequence
from math import log, sqrt

import numpy as np

from pipeline.core.gate.tape import settled

Row = tuple[Sequence[float], Sequence[float]]  # one case: the parent's tape, and the candidate's

ODDS = 40
BAR = log(ODDS)
STAKES = np.array([0.1, 0.28, 0.55, 0.88])  # low ones suit noisy cases, high ones steady cases
SPLIT = np.array([0.07, 0.35, 0.36, 0.22])


def evidence(rows: Sequence[Row], rounds: int) -> float:
    """The log of the wealth after this many rounds."""
    differences = [
        (after[r] if r < len(after) else 0.0) - (before[r] if r < len(before) else 1.0)
        for before, after in rows
        for r in range(rounds)
    ]
    wealth = np.log1p(STAKES[:, None] * np.array(differences)).sum(axis=1)
    return settled(float(np.logaddexp.reduce(wealth + np.log(SPLIT))))


def growth(gain: float, noise: float) -> float:
    """About how much evidence one pair adds, given its mean and its variance."""
    stake = min(gain / (noise + gain), 0.9)
    return stake * gain - stake * stake * (noise + gain / 2) / 2


def provable(evidence: float, pairs: int, noise: float) -> float:
    """About the smallest gain for which this many pairs add this much evidence."""
    rate = evidence / pairs
    return 0.6 * rate + sqrt(0.36 * rate * rate + 2 * rate * noise)
