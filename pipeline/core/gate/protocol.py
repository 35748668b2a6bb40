"""What a gate is told, what it asks for, and what it answers.

A gate is a generator: it yields requests for rollouts, is sent the replies, and returns a verdict. It is a pure function of
its plan and those replies, so a restart or `replay` drives it again from stored rollouts and meets the same requests.
"""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator

from pipeline.core.contract import GateRules
from pipeline.core.result import Scores
from pipeline.core.shape import Shape
from pipeline.core.text import clip

Side = Literal["base", "parent", "candidate"]
Finding = Literal["criteria_met", "gaps_found", "inconclusive"]
Request = Mapping[Side, Sequence[str]]  # case ids; one rollout for each time that an id appears
Reply = Mapping[Side, Sequence[Scores | None]]  # in the request's order; None could not be measured
Label = Annotated[str, AfterValidator(lambda name: clip(name, 160))]  # an id, cut to fit in a comment
MAX_LISTED = 20  # regressions that a verdict names; it must fit in a comment


class Sample(NamedTuple):
    """A rollout bought before this decision."""

    case: str
    scores: Scores
    contending: bool  # bought while its commit was itself the candidate, so it may owe the promotion to luck


@dataclass(frozen=True)
class Plan:
    rules: GateRules
    blocking: Sequence[str]
    cases: Sequence[str]  # every case that is not held out
    targets: Sequence[str]
    deterministic: bool
    seed: int
    base: Sequence[Sample] = ()  # oldest first
    parent: Sequence[Sample] | None = None  # None: the parent is the base, and requests name only "base"


class Regression(Shape):
    case: Label
    criterion: Label
    before: float
    after: float
    blocking: bool


class Verdict(Shape):
    gate: str  # the version of the gate that gave it
    promoted: bool  # better than its parent
    met: bool  # the Focus is met
    finding: Finding  # over all criteria and cases
    gain: float  # in the mean blocking score, against the parent
    margin: float  # half the width of the gain's 95% interval
    regressions: tuple[Regression, ...]  # confirmed against the base, blocking ones first
    regression_count: int
    reason: str  # one sentence for a reviewer, with no case id or other outside text


Judging = Generator[Request, Reply, Verdict]
