"""`focus worker`: measure shards from the central luigid. It opens no record and knows no stage, so it can write neither."""

import signal
import threading
import time
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from pipeline.controller.connection import state_folder
from pipeline.core.errors import ForgeError, LuigidDown, SettingsError
from pipeline.core.settings import Settings, load_settings
from pipeline.core.text import Secrets
from pipeline.evaluation.runner import OnResults, Receipt, Runner
from pipeline.evaluation.workers.messages import Grant, Seal, terms
from pipeline.evaluation.workers.queue import ShardQueue
from pipeline.evaluation.workers.shard import ShardRunner
from pipeline.forge import open_forge
from pipeline.git.remote import Remote
from pipeline.git.repo import Repo, clear_locks
from pipeline.lock import take_lock
from pipeline.log import log, plain_lines
from pipeline.programs.checkouts import Checkouts
from pipeline.programs.launcher import Launcher
from pipeline.tasks import wiring

POLL_SECONDS = 0.25
POLLS_AN_ENROLMENT = 8  # a luigid that has restarted knows no worker
NAME_SECONDS = 600  # luigid keeps a task for as long as its worker's name is in use


def serve() -> None:
    settings, url = load_settings(), wiring.luigid_url()
    if not settings.workers:
        raise SettingsError(f"{settings.file} has no [workers] table. Add that line, here and on the controller.")
    if not url:
        raise SettingsError("A worker needs a luigid. Set `scheduler_url` under [core] in luigi.cfg.")
    seal, leaving = Seal(settings.workers), threading.Event()

    def leave(number: int, frame: object) -> None:
        """The first signal hands the shard back; a second one ends the worker at once."""
        leaving.set()
        signal.signal(number, signal.SIG_DFL)

    with ExitStack() as held:
        worker = _Worker(settings, _own_folder(settings, held), settings.workers.silence_seconds, leaving)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, leave)
        queue = ShardQueue(url, seal, "worker")
        queue.enrol()
        log.info("Waiting for shards, in the %s sandbox.", worker.backend)
        worker.work(queue)
        while not leaving.is_set():
            worker.work(queue := ShardQueue(url, seal, "worker"))
        with suppress(LuigidDown):
            queue.leave()


def _own_folder(settings: Settings, held: ExitStack) -> Path:
    """The first one that no other worker on this machine is using."""
    for number in count(1):
        folder = state_folder(settings) / f"worker-{number}"
        folder.mkdir(exist_ok=True)
        with suppress(BlockingIOError):
            held.enter_context(take_lock(folder / "lock", wait=False))
            break
    clear_locks(folder / "cache.git")
    return folder


def _remote(settings: Settings, secrets: Secrets, repo: Repo) -> Remote:
    forge = open_forge(settings, secrets)
    try:
        forge.git_token()
    except SettingsError as error:
        if not settings.forge.git_url:
            raise SettingsError(f"{error} For a public repository, set `git_url` under [forge] instead.") from None
        return Remote(repo, settings.forge.git_url, lambda: None)
    return Remote(repo, forge.repository().git_url, forge.git_token)


class _Worker:
    def __init__(self, settings: Settings, folder: Path, silence: float, leaving: threading.Event) -> None:
        secrets = plain_lines.secrets = settings.secrets()
        self._settings, self._silence, self._leaving = settings, silence, leaving
        self._repo = Repo(folder / "cache.git")
        self._remote = _remote(settings, secrets, self._repo)
        launcher = Launcher(settings, secrets)
        self._runner = Runner(Checkouts(launcher, self._repo, folder / "work", lambda: self._shard.tick()))
        self.backend = launcher.backend

    def work(self, queue: ShardQueue) -> None:
        """Take shards under this queue's name, until it is time to leave or to take a new name."""
        until, down = time.monotonic() + NAME_SECONDS, False
        for poll in count():
            if self._leaving.is_set() or time.monotonic() > until:
                break
            try:
                if down or poll % POLLS_AN_ENROLMENT == 0:
                    queue.enrol()
                shard, down = queue.take(), False
                if shard:
                    self._shard = ShardRunner(queue, shard, self._silence, self._leaving)
                    self._shard.run(self._measure)
                    continue
            except LuigidDown as error:
                if not down:
                    log.warning("%s This worker keeps trying.", error)
                down = True
            time.sleep(POLL_SECONDS)

    def _measure(self, grant: Grant, on_results: OnResults) -> list[Receipt]:
        if grant.terms != terms(self._settings):
            raise SettingsError(
                "Its [evaluator], [tests], [setup] or protected paths differ from the controller's. "
                "Give both the same focus.toml, and restart the worker."
            )
        commits = grant.order.sha, grant.order.base_sha
        if not all(map(self._repo.has, commits)):
            self._remote.fetch(grant.refs)
        if not all(map(self._repo.has, commits)):
            raise ForgeError("Its git server lacks the commit. Give the worker the controller's [forge] table.")
        return self._runner.launch_here(grant.order, on_results)
