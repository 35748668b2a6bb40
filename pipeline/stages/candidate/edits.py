"""What an agent has changed so far, kept safe while it works."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pipeline.core.artifacts import Turn
from pipeline.core.lease import InProgress
from pipeline.core.manifest import CaseManifest
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.programs import agent as agents
from pipeline.programs.checkouts import Checkouts
from pipeline.record.ledger import Ledger
from pipeline.stages.candidate.commits import commit_unfinished
from pipeline.stages.candidate.patch import Patch, PatchChecker

SNAPSHOT_SECONDS = 10


class TurnEdits:
    def __init__(
        self, step: InProgress, turn: Turn, parent_sha: str, checkouts: Checkouts, manifest: CaseManifest
    ) -> None:
        self._step, self._start, self._parent, self._repo = step, turn.start_sha, parent_sha, checkouts.repo
        self._checker = PatchChecker(checkouts, checkouts.policy(manifest), step.scope.base_sha)
        self.copies = self._checker.copies
        agent = next((agent for agent in checkouts.launcher.settings.agents if agent.name == turn.agent), None)
        self._generated = agents.generated_files(agent) if agent else ()
        self._reading = threading.Lock()  # snapshots and tries ask from different threads

    def patch(self) -> Patch:
        with self._reading:
            return self._checker.from_workspace(self._start, self._generated)

    def save(self, tree: str) -> str | None:
        """A commit for unfinished work; None while there is none."""
        if tree == self._repo.tree_id(self._parent):
            return None
        if tree == self._repo.tree_id(self._start):
            return self._start
        return commit_unfinished(self._repo, self._step, tree, self._start)


class Snapshots:
    """Keeps the lease's account of a turn current, so that losing the machine loses only its last seconds."""

    def __init__(
        self, step: InProgress, edits: TurnEdits, ledger: Ledger, lease_seconds: float, on_tick: Callable[[], None]
    ) -> None:
        self.step = step
        self._edits, self._ledger, self._on_tick = edits, ledger, on_tick
        self._tree, self._lock = "", threading.Lock()
        self._every = min(SNAPSHOT_SECONDS, lease_seconds / 4)
        self._due = time.monotonic() + self._every

    def on_spend(self, usd: float) -> None:
        if self.step.usd is not None:
            self._update(usd=usd)

    def on_try(self, spend: Spend, **in_flight: int) -> None:
        """With `rollouts`, that many are being paid for from now on."""
        self._update(None, spend, **in_flight)

    def save(self) -> None:
        self._ledger.save()

    def on_tick(self) -> None:
        self._on_tick()
        if (began := time.monotonic()) < self._due:
            return
        with suppress(OSError):  # a file went away while it was being read
            if (tree := self._edits.patch().tree) != self._tree:
                self._tree = tree
                saved = self._edits.save(tree)
                self._update(saved, saved_sha=saved)
        self._due = time.monotonic() + max(self._every, 10 * (time.monotonic() - began))

    def _update(self, commit: str | None = None, spend: Spend = NO_SPEND, **changes: object) -> None:
        with self._lock:
            self.step = self.step.model_copy(update=changes)
            self._ledger.update(self.step, spend, [commit] if commit else [])
