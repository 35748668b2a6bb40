"""The latest result, and what chat has been told."""

from dataclasses import dataclass, field

from pipeline.core.artifacts import Control, Notification, RunError
from pipeline.core.checkpoint import STAGE_ORDER, Checkpoint

REMIND_AFTER = 86_400  # seconds of waiting


@dataclass
class News:
    latest: Checkpoint | None = None  # the last one that is worth a message
    sent: set[str] = field(default_factory=set)  # checkpoint ids

    def add(self, checkpoint: Checkpoint) -> None:
        match checkpoint.artifact:
            case Notification(key=key, replied_on=None):
                self.sent.add(key)
            case RunError() | Control(action="triage" | "stop" | "merged" | "not_revised"):
                self.latest = checkpoint
            case _ if checkpoint.stage in STAGE_ORDER:
                self.latest = checkpoint

    def unsent(self, wait: Checkpoint | None, now: float) -> Checkpoint | None:
        """The latest result, or a wait of over a day, that chat has not heard of."""
        long_wait = wait if wait and now - wait.artifact.at > REMIND_AFTER else None
        return next((each for each in (self.latest, long_wait) if each and each.id not in self.sent), None)
