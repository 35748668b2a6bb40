"""The issue's pull requests, as far as the record knows them."""

from dataclasses import dataclass, field
from typing import Literal

from pipeline.core.artifacts import Control, Draft
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.state.attempt import Attempt
from pipeline.core.state.graph import CandidateGraph


@dataclass
class PullRequests:
    offered: dict[int, Attempt] = field(default_factory=dict)  # PR number -> the attempt that it holds
    ended: dict[int, Literal["merged", "closed"]] = field(default_factory=dict)

    def add(self, checkpoint: Checkpoint, graph: CandidateGraph) -> None:
        match checkpoint.artifact:
            case Draft(number=number):
                self.offered[number] = graph.attempts[checkpoint.attempt]
            case Control(pr=int(number), action="reopened"):
                self.ended.pop(number, None)
            case Control(pr=int(number), action=action):
                self.ended[number] = "merged" if action == "merged" else "closed"

    def state_of(self, number: int) -> Literal["open", "merged", "closed"]:
        return self.ended.get(number, "open")

    @property
    def drafts(self) -> list[Draft]:
        """The latest of each PR, oldest PR first."""
        return [attempt.draft for attempt in self.offered.values() if attempt.draft]

    @property
    def closed(self) -> list[int]:
        return [number for number, state in self.ended.items() if state == "closed"]

    def was_declined(self, patch_id: str) -> bool:
        return any(self.offered[number].candidate.patch_id == patch_id for number in self.closed)
