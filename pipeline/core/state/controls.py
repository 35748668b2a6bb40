"""What holds the work back: a pause, triage, a failing probe, a spent budget, or a base that meets the Focus."""

from dataclasses import dataclass

from pipeline.core.checkpoint import Baseline, Cause, Checkpoint, Control, RunError
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.core.state.events import completes_stage, restarts_search


@dataclass
class Controls:
    paused: bool = False
    triage: Control | None = None
    wait: Checkpoint | None = None
    stop: Checkpoint | None = None
    base_met: Checkpoint | None = None  # the latest baseline, if it meets the Focus
    remeasure: bool = False  # a person resumed the work after that
    excused: Spend = NO_SPEND  # the spend at the last `focus resume`; its unpriced work no longer voids `budget.usd`

    @property
    def triage_cause(self) -> Cause | None:
        return self.triage.cause if self.triage else None

    def add(self, checkpoint: Checkpoint) -> None:
        if completes_stage(checkpoint):
            self.wait = self.stop = None
        if restarts_search(checkpoint):
            self.stop = None
        match artifact := checkpoint.artifact:
            case Baseline():
                self.base_met = checkpoint if artifact.verdict.met else None
                self.remeasure = False
            case RunError():
                self.wait = None
            case Control():
                self._add_control(checkpoint, artifact)

    def _add_control(self, checkpoint: Checkpoint, control: Control) -> None:
        match control.action:
            case "wait":
                self.wait = checkpoint
            case "pause":
                self.paused = True
            case "triage":
                self.triage = control
            case "stop":
                self.stop = checkpoint
                self.wait = None
            case "resume":
                self.paused = False
                self.remeasure = self.remeasure or self.base_met is not None
                self.triage = self.base_met = None
                self.excused = control.spend
