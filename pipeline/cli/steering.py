"""`focus pause`, `focus resume` and `focus offer`."""

from pipeline.controller import controls
from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.connection import Connection
from pipeline.controller.run import BUSY, Run
from pipeline.core.errors import FocusError
from pipeline.core.settings import load_settings


def pause_work() -> None:
    print(controls.pause(ActiveFocus.require(Connection(load_settings()))))


def resume_work() -> None:
    active = ActiveFocus.require(Connection(load_settings()))
    print(controls.resume(active), "Next:", active.next_step().says)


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
