"""`focus pause` and `focus resume`. They take no lease, so they work while a run holds it."""

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.checkpoints import CheckpointWriter
from pipeline.core.checkpoint import Control


def pause(active: ActiveFocus) -> str:
    if not active.state.controls.paused:
        control = Control(action="pause", message="No run pays for anything until `focus resume`.")
        CheckpointWriter(active.record).note_without_lease(active.scope, control)
    return "Paused. A run in progress stops before its next step."


def resume(active: ActiveFocus) -> str:
    writer, state = CheckpointWriter(active.record), active.state
    if (due := active.next_step().control) and due.action == "triage":  # no run has recorded it yet
        writer.note_without_lease(active.scope, due, about=state.news.latest)
    held = state.controls.paused or state.controls.triage or state.controls.base_met
    failing = state.failures.last or state.repair.resumes
    unexcused = active.focus.budget.usd is not None and active.record.spend != state.controls.excused
    if not (held or failing or unexcused):
        return "There is nothing to resume."
    writer.note_without_lease(
        active.scope, Control(action="resume", message="The failure counts start again from zero.")
    )
    return "Resumed."
