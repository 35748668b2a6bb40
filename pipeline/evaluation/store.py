"""Where the evaluation service saves what it pays for."""

from collections.abc import Sequence

from pipeline.core.result import Result
from pipeline.core.rollouts import Rollout
from pipeline.core.spend import NO_SPEND, Spend


class RolloutStore:
    """Keeps nothing but the total spend. A run's store writes to the record, and a signal report's to its database."""

    def __init__(self) -> None:
        self._spend = NO_SPEND

    @property
    def spend(self) -> Spend:
        return self._spend

    def begin_launch(self, rollouts: int) -> None:
        """This many are about to be paid for."""

    def add(self, rollouts: Sequence[Rollout], spend: Spend, in_flight: int = 0) -> None:
        self._spend += spend

    def keep_evidence(self, rollouts: Sequence[Rollout], results: Sequence[Result]) -> None:
        """Before `add`. Each rollout was made from the result at its place."""

    def end_launch(self, spend: Spend = NO_SPEND) -> None:
        self._spend += spend

    def flush(self) -> None:
        """Make what was added safe from the loss of this machine."""
