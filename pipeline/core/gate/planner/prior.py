"""What the allocator thinks possible before it has seen a rollout: kinds of suite, and kinds of patch.

A case's true mean score is one of LEVELS. A suite is a distribution over them. A patch is a matrix whose row says, for
a case at one level on the parent, the chance of each level on the candidate.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

LEVELS = np.array([0.003, 0.08, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.997])
_WIDTHS = np.gradient(LEVELS)
_STEADY = np.isin(np.arange(len(LEVELS)), (0, len(LEVELS) - 1))
# The share of cases that are flaky, and how tightly these gather in the middle.
_SHAPES = [
    (0.01, 1),
    (0.06, 1),
    (0.15, 2),
    (0.3, 2),
    (0.3, 0.7),
    (0.5, 2),
    (0.7, 0.7),
    (0.75, 2),
    (1, 1),
    (1, 2.5),
    (1, 6),
]
SIZES = {0.012: 0.08, 0.025: 0.14, 0.05: 0.36, 0.1: 0.28, 0.2: 0.1, 0.4: 0.04}  # of a gain, with its chance
LOSSES = {0.03: 0.3, 0.1: 0.5, 0.3: 0.2}
TRADES = [(0.025, 0.025), (0.05, 0.1), (0.1, 0.1), (0.1, 0.2), (0.15, 0.05)]  # gained, lost


@cache
def _tilted() -> Array:
    """Each shape, leaning from all cases failing to all passing: [shape, lean, level]."""
    shapes = []
    for flaky, tightness in _SHAPES:
        middle = _WIDTHS * (LEVELS * (1 - LEVELS)) ** (tightness - 1) * ~_STEADY
        shapes.append(flaky * middle / middle.sum() + (1.001 - flaky) * _STEADY / 2)
    weights: Array = np.array(shapes)[:, None, :] * np.exp(np.sinh(np.linspace(-4, 4, 400))[:, None] * LEVELS)
    weights /= weights.sum(axis=2, keepdims=True)
    return weights


def suites(mean: float, cases: int) -> Array:
    """Equally likely suites whose mean score is near the one seen on this many cases: [suite, level]."""
    tilted = _tilted()
    means = (tilted * LEVELS).sum(axis=2)
    error = np.sqrt((mean * (1 - mean) + 1 / cases) / cases)
    nearest = [np.abs(means - mean - step * error).round(9).argmin(axis=1) for step in (-1.2, 0, 1.2)]
    return np.concatenate([tilted[np.arange(len(tilted)), lean] for lean in nearest])


def patches(suite: Array) -> tuple[Array, Array]:
    """Patches of each kind and size for this suite, [patch, parent's level, candidate's level], and their chances."""
    same = np.eye(len(LEVELS))

    def move(exposure: Array, to: float | Array, size: float) -> Array:
        """Send cases to a new score, each level in proportion to its exposure, until the mean has moved by `size`."""
        goal = np.broadcast_to(to, LEVELS.shape)
        rate = np.minimum(exposure * size / abs((suite * exposure * (goal - LEVELS)).sum()), 0.95)
        landing = np.array([np.interp(goal, LEVELS, row) for row in same]).T
        change: Array = rate[:, None] * (landing - same)
        return change

    def fix(size: float) -> Array:
        return move(np.interp(LEVELS, (0.35, 0.65, 0.97), (1, 0.3, 0)), 0.97, size)

    def harm(size: float) -> Array:
        return move(np.interp(LEVELS, (0.35, 0.8), (0, 1)), 0.0, size)

    def diffuse(size: float) -> Array:
        share = min(size / (suite * (1 - LEVELS)).sum() / 0.95, 1)
        return move(np.ones_like(LEVELS), LEVELS + share * (1 - LEVELS), size)

    options = [(0.45, np.zeros_like(same))]  # no change
    options += [(0.13 * chance, harm(size)) for size, chance in LOSSES.items()]
    options += [(0.14 / len(TRADES), fix(gained) + harm(lost)) for gained, lost in TRADES]
    for size, chance in SIZES.items():
        options += [(0.1 * chance, fix(size)), (0.13 * chance, diffuse(size))]
    for size in (0.05, 0.12):
        options.append((0.015, move(np.where(_STEADY, 0.0, 1.0), 0.997, size)))  # flaky cases become steady
        options.append((0.01, move(np.where(LEVELS < 0.3, 1.0, 0.0), 0.55, size)))  # failing cases become flaky
    matrices = np.maximum(same + np.array([change for _, change in options]), 0)
    return matrices / matrices.sum(axis=2, keepdims=True), np.array([chance for chance, _ in options])
