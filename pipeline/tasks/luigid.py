"""Keep luigid's view of our tasks true. The record says what is done; luigid only remembers what it was last told."""

from contextlib import suppress
from typing import Any

import luigi
from luigi.task_status import DISABLED, DONE, SUSPENDED

from pipeline.tasks import wiring

WORKER = "focus-controller"


def make_runnable(task: luigi.Task) -> None:
    """luigid would hold back a task that a killed run left running, that failed too often, or that was done seconds ago.

    The caller holds the lock or the lease that covers the task, so no other run can be at work on it.
    """
    if url := wiring.luigid_url():
        with suppress(luigi.rpc.RPCError):  # Luigi's own next call reports it
            scheduler: Any = luigi.rpc.RemoteScheduler(url)
            if scheduler.mark_as_done(task_id=task.task_id)["status"]:
                _set_status(scheduler, task, SUSPENDED)


def mark_unfinished(task: luigi.Task) -> None:
    """Luigi calls a task done once it returns. One that a spent budget or a person stopped is shown as disabled instead."""
    if url := wiring.luigid_url():
        with suppress(luigi.rpc.RPCError):
            _set_status(luigi.rpc.RemoteScheduler(url), task, DISABLED)


def restore_link(task: luigi.Task, link: str | None) -> None:
    """luigid forgets a finished task's link when a later task requires it."""
    if url := wiring.luigid_url():
        with suppress(luigi.rpc.RPCError):
            _set_status(luigi.rpc.RemoteScheduler(url), task, DONE, link)


def _set_status(scheduler: Any, task: luigi.Task, status: str, link: str | None = None) -> None:
    scheduler.add_task(worker=WORKER, task_id=task.task_id, status=status, runnable=False, tracking_url=link)
