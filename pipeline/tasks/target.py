"""Done means that a checkpoint says so."""

from dataclasses import dataclass

import luigi

from pipeline.core.artifacts import Stage
from pipeline.core.checkpoint import Checkpoint, Scope
from pipeline.record.store import RecordStore


@dataclass
class CheckpointTarget(luigi.Target):
    """Exists when the record has, and a comment holds, the checkpoint of this scope, round, attempt and stage."""

    record: RecordStore
    scope: Scope  # a baseline's has no `evaluation_digest`, since it is the baseline that lists the cases
    round: int  # 1 for the first baseline and the attempts that rest on it
    attempt: int
    stage: Stage
    number: int = 1  # of a confirmation, among its attempt's

    def find(self) -> Checkpoint | None:
        graph = self.record.state.graph
        if not 1 <= self.round <= len(graph.baselines):
            return None
        baseline = graph.baselines[self.round - 1]
        if self.stage == "baseline":
            return baseline if baseline.scope.unlisted() == self.scope else None
        if self.stage == "confirmation":
            confirmations = graph.confirmations_of(self.round, self.attempt)[self.number - 1 :]
            return confirmations[0] if confirmations and confirmations[0].scope == self.scope else None
        attempt = graph.attempts.get(self.attempt)
        found = attempt.stages.get(self.stage) if attempt and attempt.baseline is baseline else None
        return found if found and found.scope == self.scope else None

    def exists(self) -> bool:
        found = self.find()
        return found is not None and self.record.comments.is_posted(found)
