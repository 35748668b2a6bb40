"""What holds the work back: a pause, triage, a failing probe, a spent budget, or a base that meets the Focus."""

from dataclasses import dataclass, field

from pipeline.core.artifacts import Baseline, Cause, Confirmation, Control, Draft, Gate, RunError
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.core.state.events import completes_stage, gives_up_revision, restarts_search


@dataclass
class Controls:
    paused: bool = False
    triage: Control | None = None
    wait: Checkpoint | None = None
    stop: Checkpoint | None = None
    offer_asked: bool = False  # a person wants the best so far as a PR
    paused_since_offer: bool = False
    measured_for_offer: set[int] = field(default_factory=set)  # attempts, since the last stop or `focus offer`
    base_met: Checkpoint | None = None  # the latest baseline's verdict, if it is confirmed to meet the Focus
    remeasure: bool = False  # a person resumed the work after that
    excused: Spend = NO_SPEND  # the spend at the last `focus resume`; its unpriced work no longer voids `budget.usd`

    @property
    def triage_cause(self) -> Cause | None:
        return self.triage.cause if self.triage else None

    def add(self, checkpoint: Checkpoint) -> None:
        artifact = checkpoint.artifact
        ends_search = isinstance(artifact, Confirmation) and artifact.result.design.claim != "met"
        if completes_stage(checkpoint):
            self.wait = None
        if (
            (completes_stage(checkpoint) and not ends_search)
            or restarts_search(checkpoint)
            or gives_up_revision(checkpoint)
        ):
            self.stop = None
        if isinstance(artifact, Baseline | Draft) or restarts_search(checkpoint):
            self.offer_asked = False
        match artifact:
            case Baseline():
                self.base_met = None
                self.remeasure = False
            case Gate() if not checkpoint.attempt:
                self.base_met = checkpoint
            case Confirmation(result=result):
                self.offer_asked &= not result.rules_out
                if ends_search:
                    self.measured_for_offer.add(checkpoint.attempt)
            case RunError():
                self.wait = None
            case Control():
                self._add_control(checkpoint, artifact)

    def _add_control(self, checkpoint: Checkpoint, control: Control) -> None:
        match control.action:
            case "wait":
                self.wait = checkpoint
            case "pause":
                self.paused = self.paused_since_offer = True
            case "triage":
                self.triage = control
            case "stop":
                self.stop = checkpoint
                self.wait = None
                self.measured_for_offer = set()
            case "offer":
                self.offer_asked = True
                self.paused_since_offer = False
                self.measured_for_offer = set()
            case "resume":
                self.paused = self.paused_since_offer = False
                self.remeasure = self.remeasure or self.base_met is not None
                self.triage = self.base_met = None
                self.excused = control.spend
