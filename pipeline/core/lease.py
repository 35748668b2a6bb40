"""The part of the record that changes in place: who may write, what is being paid for, and the total spend."""

from typing import Literal

from pydantic import Field

from pipeline.core.artifacts import Stage, Turn
from pipeline.core.checkpoint import Scope
from pipeline.core.shape import Shape
from pipeline.core.spend import Spend


class InProgress(Shape):
    """A step, described well enough for another controller to record it as interrupted."""

    scope: Scope
    stage: Stage
    attempt: int
    inputs: tuple[str, ...]
    candidate_sha: str | None = None
    turn: Turn | None = None
    saved_sha: str | None = None  # the agent's allowed edits so far
    usd: float | None = None  # what the turn has cost so far, where gateways meter it
    rollouts: int = 0  # asked for, and not yet saved


class Lease(Shape):
    holder: str
    expires: float
    saved: int = 0  # how many entries of the holder's spool the record has
    step: InProgress | None = None


class RecordState(Shape):
    format: Literal[1] = 1
    lease: Lease | None = None
    spend: Spend = Field(default_factory=Spend)
