"""What an evaluator says about one case."""

from typing import NamedTuple

from pipeline.core.scores import Scores

MAX_FEEDBACK = 2000  # characters


class Result(NamedTuple):
    """One rollout. Without `scores` it is an error: missing data, never a zero, and `feedback` says what went wrong."""

    case: str
    scores: Scores | None
    feedback: str = ""
    cost: float | None = None  # US dollars; None when unknown
    skipped: bool = False  # the test runner did not run it, and it scores 0
    tokens: int | None = None  # read and written by models; None when unknown
