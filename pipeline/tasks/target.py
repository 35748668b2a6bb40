"""Done means that a checkpoint says so."""

from dataclasses import dataclass

import luigi

from pipeline.core.checkpoint import Checkpoint, Scope, Stage
from pipeline.record.journal import Journal


@dataclass
class CheckpointTarget(luigi.Target):
    """Exists when the record has, and a comment carries, a checkpoint of this scope, stage, attempt and inputs."""

    journal: Journal
    scope: Scope  # a baseline's has no `evaluation_digest` until the baseline lists the cases
    stage: Stage
    attempt: int
    inputs: "tuple[str, ...] | CheckpointTarget"

    def find(self) -> Checkpoint | None:
        inputs = self.inputs
        if isinstance(inputs, CheckpointTarget):
            if not (before := inputs.find()):
                return None
            inputs = (before.id,)
        width = 4 if self.scope.evaluation_digest else 3
        found = self.journal.history.by_place.get((self.stage, self.attempt, inputs))
        return found if found and found.scope[:width] == self.scope[:width] else None

    def exists(self) -> bool:
        found = self.find()
        return bool(found and self.journal.is_posted(found))
