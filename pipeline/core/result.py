"""What an evaluator says about one case."""

from typing import Literal, NamedTuple

from pipeline.core.case_evidence import CaseEvidence
from pipeline.core.scores import Scores

MAX_FEEDBACK = 2000  # characters
Void = Literal["control_passed", "control_missing", "foreign_line", "disagreement", "rewritten"]


class Result(NamedTuple):
    """One rollout. Without `scores` it is an error: missing data, never a zero, and `feedback` says what went wrong."""

    case: str
    scores: Scores | None
    feedback: str = ""
    cost: float | None = None  # US dollars; None when unknown
    skipped: bool = False  # the test runner did not run it, and it scores 0
    tokens: int | None = None  # read and written by models; None when unknown
    void: Void | None = None  # this is no rollout, but word that none of the launch's results count, and why
    evidence: CaseEvidence = {}  # noqa: RUF012 (it is never changed); a full score has none
    whole_feedback: str = ""  # only where `feedback` was cut

    @property
    def text_length(self) -> int:
        """By which a batch of results is bounded."""
        return sum(map(len, (self.feedback, self.whole_feedback, *self.evidence.values())))
