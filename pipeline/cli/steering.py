"""`focus pause`, `focus resume` and `focus offer`."""

from collections.abc import Callable

from pipeline.controller import controls
from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.connection import Connection
from pipeline.controller.housekeeping import Housekeeping
from pipeline.controller.run import BUSY, Run
from pipeline.core.errors import FocusError
from pipeline.core.settings import load_settings


def pause_work() -> None:
    print(_steer(controls.pause)[1])


def resume_work() -> None:
    active, answer = _steer(controls.resume)
    print(answer, "Next:", active.next_step().says)


def _steer(command: Callable[[ActiveFocus], str]) -> tuple[ActiveFocus, str]:
    active = ActiveFocus.require(Connection(load_settings()))
    before = len(active.state.checkpoints)
    answer = command(active)
    if len(active.state.checkpoints) > before:
        Housekeeping(active).show_status()
    return active, answer


def offer_best() -> None:
    """Takes only the steps that lead to the PR."""
    controls.ask_for_offer(ActiveFocus.require(Connection(load_settings())))
    run = Run()
    with run.ending_on_error():
        busy = run.is_idle() and run.next_step() is BUSY
    if busy:
        print("Another run is at work. It opens the PR before its next attempt.")
        return
    with run.leased() as active:
        while active.state.controls.offer_asked and not (step := run.next_step()).is_rest and not step.turn:
            run.take(step)
    if not (opened := [pr.url for pr in active.observed.prs if pr.state == "open"]):
        raise FocusError("No PR was opened, for the reason above. `focus status` shows what is now the best so far.")
    print(opened[0])
