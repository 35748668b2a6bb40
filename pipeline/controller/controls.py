"""`focus pause`, `focus resume` and `focus offer`. They take no lease, so they work while a run holds it."""

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.checkpoints import CheckpointWriter
from pipeline.core.artifacts import Control
from pipeline.core.commands import Word
from pipeline.core.errors import FocusError
from pipeline.core.steering import control_for


def pause(active: ActiveFocus) -> str:
    _answer_comments(active)
    controls = active.state.controls
    if not controls.paused or (controls.offer_asked and not controls.paused_since_offer):
        _record(active, _control(active, "pause"))
    return "Paused. A run in progress stops before its next step."


def resume(active: ActiveFocus) -> str:
    _answer_comments(active)
    if (due := active.next_step().control) and due.action == "triage":  # no run has recorded it yet
        CheckpointWriter(active.record).note_without_lease(active.scope, due, about=active.state.news.latest)
    if (control := _control(active, "resume")).action == "decline":
        return control.message
    _record(active, control)
    return "Resumed."


def ask_for_offer(active: ActiveFocus) -> None:
    """Refuses where there is nothing to offer."""
    _answer_comments(active)
    if (control := _control(active, "offer")).action == "decline":
        open_pr = active.observed.open_pr
        raise FocusError(f"{control.message} {open_pr.url}" if open_pr else control.message)
    if not active.state.controls.offer_asked or active.state.controls.paused_since_offer:
        _record(active, control)


def _answer_comments(active: ActiveFocus) -> None:
    """Commands in comments were written before this one, so they go first."""
    while (step := active.next_answer()) and step.control:
        _record(active, step.control)


def _control(active: ActiveFocus, word: Word) -> Control:
    return control_for(word, active.state, active.focus, active.observed_now)


def _record(active: ActiveFocus, control: Control) -> None:
    CheckpointWriter(active.record).note_without_lease(active.scope, control)
