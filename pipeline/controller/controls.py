"""`focus pause`, `focus resume` and `focus offer`. They take no lease, so they work while a run holds it."""

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.checkpoints import CheckpointWriter
from pipeline.core.checkpoint import Control
from pipeline.core.decide import best_on_offer
from pipeline.core.errors import FocusError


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


def ask_for_offer(active: ActiveFocus) -> None:
    """Refuses where there is nothing to offer."""
    if open_pr := next((pr for pr in active.observed.prs if pr.state == "open"), None):
        raise FocusError(f"A PR is already open: {open_pr.url} Merge or close it first.")
    if not (best := best_on_offer(active.state, active.focus)):
        raise FocusError(
            "There is nothing to offer: no new patch has beaten the base on this contract. Run `focus run`."
        )
    if not active.state.controls.offer_asked:
        control = Control(action="offer", message=f"Attempt {best.number} is to be measured afresh and opened as a PR.")
        CheckpointWriter(active.record).note_without_lease(active.scope, control)
