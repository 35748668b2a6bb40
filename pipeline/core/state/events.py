"""Questions about a checkpoint that several folds ask."""

from pipeline.core.artifacts import Candidate, Control, Gate, RunError, Turn
from pipeline.core.checkpoint import STAGE_ORDER, Checkpoint


def completes_stage(checkpoint: Checkpoint) -> bool:
    """The base's own verdict is no stage: it comes with its confirmation."""
    base_verdict = isinstance(checkpoint.artifact, Gate) and not checkpoint.attempt
    return checkpoint.stage in STAGE_ORDER and not base_verdict


def turn_in(checkpoint: Checkpoint) -> Turn | None:
    return checkpoint.artifact.turn if isinstance(checkpoint.artifact, Candidate | RunError) else None


def restarts_search(checkpoint: Checkpoint) -> bool:
    """A PR was merged, closed or reopened, so the line of work that led to it is over."""
    return isinstance(checkpoint.artifact, Control) and checkpoint.artifact.pr is not None


def gives_up_revision(checkpoint: Checkpoint) -> bool:
    return isinstance(checkpoint.artifact, Control) and checkpoint.artifact.action == "not_revised"


def is_resume(checkpoint: Checkpoint) -> bool:
    return isinstance(checkpoint.artifact, Control) and checkpoint.artifact.action == "resume"
