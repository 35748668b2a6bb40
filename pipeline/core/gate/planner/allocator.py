"""A Bayesian guess at the net gain, which says what to buy next and when to give up.

It can be wrong without harm to the error bound: it never promotes. Arrays are indexed by s (suite), h (patch), k (a
likely pair of the two), u (a group of cases with the same rollouts), p and q (a case's level on the parent and on the
candidate). `einsum` is called without `optimize`, so it uses no BLAS.
"""

from collections.abc import Sequence
from math import erf, fsum, pi, sqrt
from typing import NamedTuple

import numpy as np

from pipeline.core.gate.planner import prior
from pipeline.core.gate.planner.prior import LEVELS, Array
from pipeline.core.gate.samples import Samples
from pipeline.core.scores import mean, rounded

MAX_WEIGHT = 6  # a fractional score counts as up to this many passes or failures
GUESSED_REPEATS = [0.07] * 5  # stand in for the variance of a fractional score until cases have been repeated
LIKELY = 120  # pairs of suite and patch that are kept

_STEP = LEVELS[None, :] - LEVELS[:, None]
_P, _Q = np.meshgrid(LEVELS, LEVELS, indexing="ij")
_MOMENTS = np.array([_P, _Q, _STEP * _STEP, _STEP * _P, _STEP * _Q, _P * (1 - _P) + _Q * (1 - _Q)])


class Outlook(NamedTuple):
    p_gain: float  # the chance that the gain is over the size asked about
    worth: Array  # [side, case]: roughly the log odds by which one more rollout would move that chance


class Posterior:
    """What the rollouts so far suggest. Sides are indexed parent, candidate."""

    def __init__(self, allocator: "Allocator", cases: Sequence[str]) -> None:
        self._weight = allocator.weight(cases)
        self.too_coarse = self._weight == MAX_WEIGHT  # scores are so steady that a real gain could hide between LEVELS
        groups: dict[tuple[float, ...], int] = {}
        self._group = np.array([groups.setdefault(allocator.counts(case, self._weight), len(groups)) for case in cases])
        share = np.bincount(self._group) / len(cases)
        counts = np.array(list(groups))
        parent, candidate = _likelihood(counts[:, 0], counts[:, 1]), _likelihood(counts[:, 2], counts[:, 3])

        # How well each suite and patch explains the rollouts.
        joint = np.einsum("hpq,uq->hup", allocator.patches, candidate) * parent
        fit = np.einsum("sp,hup->shu", allocator.suites, joint)
        score = np.einsum("shu,u->sh", np.log(fit), share) * len(cases) + np.log(allocator.chances)
        kept = np.argsort(-score.round(6), axis=None, kind="stable")[:LIKELY]
        suite, patch = np.unravel_index(kept, score.shape)
        chance = np.exp(score[suite, patch] - score.max())
        self._chance = chance / chance.sum()

        # Under each likely pair, what is known of each case, and so of the net gain, which is taken to be normal.
        weighted = np.einsum("mhpq,uq->mhup", allocator.moments, candidate) * parent
        moments = np.einsum("kp,mkup->mku", allocator.suites[suite], weighted[:, patch]) / fit[suite, patch]
        self._means, step = moments[:2], moments[1] - moments[0]
        self._gains = (step * share).sum(axis=1)
        self._spreads = np.sqrt(np.maximum(((moments[2] - step * step) * share).sum(axis=1) / len(cases), 1e-10))
        self._links = (moments[3:5] - step * self._means) / len(cases)  # covariance of a case's score with the gain

        self.gain = rounded(float((self._chance * self._gains).sum()))
        self.error = rounded(sqrt((self._chance * (self._spreads**2 + (self._gains - self.gain) ** 2)).sum()))
        # The variance of the difference between one rollout of each side.
        self.noise = rounded(float(np.einsum("k,ku,u->", self._chance, moments[5], share)) / self._weight)
        self._expected = np.einsum("k,mku->mu", self._chance, self._means)
        self.expected = self._expected[:, self._group].round(9)  # [side, case]: the next rollout's score

    def outlook(self, size: float) -> Outlook:
        """How a gain of this size looks, and how each rollout's score is linked to that."""
        z = (self._gains - size) / self._spreads
        over = np.array([(1 + erf(each / sqrt(2))) / 2 for each in z])
        p_gain = float((self._chance * over).sum())
        density = np.exp(-np.minimum(z * z, 200) / 2) / sqrt(2 * pi) / self._spreads
        link = np.einsum("k,mku->mu", self._chance * (over - p_gain), self._means)
        link += np.einsum("k,mku->mu", self._chance * density, self._links)
        # The next score if the gain is over that size, and if it is not.
        high = np.clip(self._expected + link / (p_gain + 1e-6), 0.002, 0.998)
        low = np.clip(self._expected - link / (1 - p_gain + 1e-6), 0.002, 0.998)
        divergence = low * np.log(low / high) + (1 - low) * np.log((1 - low) / (1 - high))
        return Outlook(rounded(p_gain), (self._weight * divergence).round(7)[:, self._group])


class Allocator:
    """The prior for one decision, centred on the parent's mean score, and the rollouts as the model reads them."""

    def __init__(self, parent: Samples, candidate: Samples, cases: Sequence[str]) -> None:
        self._parent, self._candidate = parent, candidate
        seen = mean((parent.values[case] or parent.selection_values[case])[0] for case in cases)
        self.suites = prior.suites(seen, len(cases))
        self.patches, self.chances = prior.patches(self.suites.mean(axis=0))
        self.moments = _MOMENTS[:, None] * self.patches

    def counts(self, case: str, weight: float) -> tuple[float, ...]:
        """Passes and failures on each side, coarsely, so that many cases share their counts."""
        before = self._parent.values[case] + self._parent.selection_values.get(case, [])
        after = self._candidate.values[case]
        old, new = (round(2 * weight * fsum(values)) / 2 for values in (before, after))
        return old, weight * len(before), new, weight * len(after)

    def weight(self, cases: Sequence[str]) -> float:
        """How many times less a score varies than a pass or failure with the same mean would."""
        rows = [self._parent.values[case] + self._candidate.values[case] for case in cases]
        inside = mean(value * (1 - value) for row in rows for value in row)
        if not inside:
            return 1.0
        repeats = [(row[i] - row[i - 1]) ** 2 / 2 for row in rows for i in range(1, len(row))]
        return round(min(1 + inside / mean(GUESSED_REPEATS + repeats), MAX_WEIGHT), 1)


def _likelihood(passes: Array, runs: Array) -> Array:
    logs = passes[:, None] * np.log(LEVELS) + (runs - passes)[:, None] * np.log(1 - LEVELS)
    scaled: Array = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), -200))
    return scaled
