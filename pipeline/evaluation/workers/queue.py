"""luigid, as shards use it: its scheduler gives each one to one worker, and its task mailboxes carry the messages.

`luigi.worker.Worker` is not used, since it imports whatever module the scheduler names, and anyone can name one.
"""

import html
import secrets
import socket
import time
from typing import Any, NamedTuple

from luigi.rpc import RemoteScheduler, RPCError
from luigi.task_status import DISABLED, DONE, FAILED

from pipeline.core.errors import LuigidDown
from pipeline.core.shape import Shape
from pipeline.evaluation.workers.messages import Badge, M, Seal

FAMILY = "EvaluationShard"
PRESENT_SECONDS = 5  # a worker calls luigid at least once a second


class Workers(NamedTuple):
    present: list[str]
    running: dict[str, str]  # shard -> worker


def new_shard_id() -> str:
    return f"{FAMILY}_{secrets.token_hex(12)}"


class ShardQueue:
    """One party's view. For one thread."""

    def __init__(self, url: str, seal: Seal, role: str) -> None:
        self.name = f"focus-{role}-{socket.gethostname()}-{secrets.token_hex(4)}"
        self._luigid, self._seal = RemoteScheduler(url, connect_timeout=3), seal

    def _call(self, method: str, **arguments: Any) -> Any:
        try:
            return getattr(self._luigid, method)(**arguments)
        except (RPCError, ValueError, KeyError):  # the last two: something else answers there
            raise LuigidDown from None

    def send(self, shard: str, message: Shape) -> None:
        """Replaces the last message of its kind, if that is still unread."""
        sealed = self._seal.close(message, shard)
        self._call("add_scheduler_message_response", task_id=shard, message_id=type(message).__name__, response=sealed)

    def receive(self, shard: str, kind: type[M]) -> M | None:
        sealed = self._call("get_scheduler_message_response", task_id=shard, message_id=kind.__name__)["response"]
        return self._seal.open(kind, sealed, shard) if sealed else None

    def show(self, shard: str, status: str, percent: int) -> None:
        """For the visualizer, which puts a status line into its page as HTML."""
        self._call("set_task_status_message", task_id=shard, status_message=html.escape(status))
        self._call("set_task_progress_percentage", task_id=shard, progress_percentage=percent)

    def ping(self) -> None:
        self._call("ping", worker=self.name)

    # The controller's side

    def crew(self) -> Workers:
        self.ping()
        workers = {worker["name"]: worker for worker in self._call("worker_list")}
        now = workers.get(self.name, {}).get("last_active", 0)  # by luigid's clock, like the others
        ours = [worker for name, worker in workers.items() if self._seal.open(Badge, worker.get("badge"), name)]
        return Workers(
            [w["name"] for w in ours if w["state"] == "active" and now - w["last_active"] < PRESENT_SECONDS],
            {shard: worker["name"] for worker in ours for shard in worker["running"]},
        )

    def offer(self, shard: str, params: dict[str, str], worker: str) -> None:
        """Let `worker` take it. Newer shards go first, ahead of any that a dead controller left."""
        self._call("add_task", task_id=shard, family=FAMILY, params=params, worker=worker, priority=int(time.time()))

    def withdraw(self, shard: str) -> None:
        self._call("add_task", task_id=shard, status=DISABLED, runnable=False, worker=self.name)

    # The worker's side

    def enrol(self) -> None:
        info = {"badge": self._seal.close(Badge(), self.name), "host": socket.gethostname(), "workers": 1}
        self._call("add_worker", worker=self.name, info=info)

    def take(self) -> str | None:
        """Only the id is used: whatever task it names, nothing runs without a controller's sealed grant."""
        shard: str | None = self._call("get_work", worker=self.name, current_tasks=[])["task_id"]
        return shard

    def finish(self, shard: str, done: bool) -> None:
        self._call("add_task", task_id=shard, status=DONE if done else FAILED, runnable=False, worker=self.name)

    def leave(self) -> None:
        self._call("disable_worker", worker=self.name)
