"""The test that a promotion in `auto` rests on.

Round r pairs the r-th rollout of the candidate with the r-th of the parent, on every case. With d a pair's difference
and g the case's true gain, staking the share s of one's wealth on d multiplies it by 1 + s*d, whose mean is 1 + s*g, at
most exp(s*g). Cases are independent and carry the same stake, so a round multiplies wealth by at most exp(s * sum of g)
on average: by at most 1, unless the net gain is positive.
"""

import numpy as np
from numpy.typing import NDArray

from pipeline.core.gate.tape import settled

Array = NDArray[np.float64]
BAR = float(np.log(40))
STAKES = np.array([0.2, 0.4, 0.8])


def evidence(differences: Array) -> float:
    """The log of the wealth after these rounds (rows) of these cases (columns)."""
    wealth = np.log1p(STAKES[:, None, None] * differences).sum(axis=(1, 2))
    return settled(float(np.logaddexp.reduce(wealth) - np.log(len(STAKES))))
