"""What an evaluator says about one case."""

from collections.abc import Mapping
from typing import NamedTuple

Scores = Mapping[str, float]  # criterion id -> 0 to 1
MAX_FEEDBACK = 2000  # characters


class Result(NamedTuple):
    """One rollout. Without `scores` it is an error: missing data, never a zero, and `feedback` says what went wrong."""

    case: str
    scores: Scores | None
    feedback: str = ""
    cost: float | None = None  # US dollars; None when unknown
