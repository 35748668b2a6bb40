"""What the issue's confirmations have used up, and what they found out about the suite."""

from dataclasses import dataclass, field

from pipeline.core.artifacts import Baseline, Confirmation
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.confirmation.result import MAX_HOLDOUT_LOOKS, Claim, Terms
from pipeline.core.manifest import CaseManifest
from pipeline.core.state.events import is_resume


@dataclass
class Confirmations:
    flaky: bool = False  # the suite counted as deterministic and contradicted itself, so it is noisy from now on
    stale_baseline: bool = False  # the latest one has drifted, or took the suite for deterministic
    failed: set[tuple[int, bool]] = field(default_factory=set)  # attempts, and whether they claimed a met Focus
    holdout_looks: set[int] = field(default_factory=set)  # attempts
    holdout_objects: bool = False  # its last look turned the patch down, and no person has resumed the work since

    def add(self, checkpoint: Checkpoint) -> None:
        if isinstance(checkpoint.artifact, Baseline):
            self.stale_baseline = False
        elif is_resume(checkpoint) and self.holdout_used_up:
            self.holdout_objects = False
        elif isinstance(checkpoint.artifact, Confirmation):
            result = checkpoint.artifact.result
            self.flaky |= bool(result.flaky)
            self.stale_baseline |= bool(result.flaky) or result.drifted
            if checkpoint.attempt and not result.confirmed:
                self.failed.add((checkpoint.attempt, result.design.claim == "met"))
            if result.looked_at_holdout:
                self.holdout_looks.add(checkpoint.attempt)
                self.holdout_objects = result.reason == "holdout_drop"

    @property
    def holdout_used_up(self) -> bool:
        return len(self.holdout_looks) >= MAX_HOLDOUT_LOOKS

    def terms(self, manifest: CaseManifest, attempt: int, claim: Claim) -> Terms:
        """The same claim of the same attempt reads the same rollouts again, so it is no new chance for luck, or look."""
        look_left = attempt in self.holdout_looks or not self.holdout_used_up
        return Terms(
            number=1 + len(self.failed - {(attempt, claim == "met")}),
            deterministic=manifest.deterministic and not self.flaky,
            holdout=bool(manifest.holdout and attempt) and claim != "estimate" and look_left,
        )
