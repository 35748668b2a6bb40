"""How a stage can end. It raises only when something is broken, and that ends as `Failed` too."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.core.artifacts import Artifact, StoredObject, Turn
from pipeline.core.checkpoint import Outcome
from pipeline.core.gate.verdict import Finding
from pipeline.core.spend import NO_SPEND, OutOfBudget, Spend
from pipeline.core.stage_errors import StageError


class Output(NamedTuple):
    """The content of one checkpoint."""

    artifact: Artifact
    outcome: Outcome | Finding | None = None


@dataclass(frozen=True)
class Completed:
    outputs: Sequence[Output]  # the stage's own first; the others rest on it, and share its comment
    spend: Spend = NO_SPEND  # what the ledger does not have yet
    keep: str | None = None  # a commit for the record to keep
    candidate_sha: str | None = None  # from the stage that makes it
    evaluation_digest: str | None = None  # from the stage that lists the cases


@dataclass(frozen=True)
class Failed:
    """Becomes a `run_error`."""

    error: StageError
    after: Output | None = None  # the stage's own checkpoint, if it has one all the same
    saved_sha: str | None = None  # the work that a resume starts from
    rebased_from: str | None = None
    turn: Turn | None = None
    turn_usd: float | None = None
    notes: StoredObject | None = None
    out_of_budget: OutOfBudget | None = None  # the cause; the run then stops as at any spent budget


@dataclass(frozen=True)
class Superseded:
    """The contract, a control or a PR has changed since the step was chosen."""


StageResult = Completed | Failed | OutOfBudget | Superseded
