"""`focus pause` and `focus resume`."""

from pipeline.controller import controls
from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.connection import Connection
from pipeline.core.settings import load_settings


def pause_work() -> None:
    print(controls.pause(ActiveFocus.require(Connection(load_settings()))))


def resume_work() -> None:
    active = ActiveFocus.require(Connection(load_settings()))
    print(controls.resume(active), "Next:", active.next_step().says)
