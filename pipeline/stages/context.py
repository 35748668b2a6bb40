"""What one run knows: a Focus, a base that it keeps to its end, the record, and the pull requests."""

import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from pipeline.core.checkpoint import Artifact, Baseline, Checkpoint, Draft, Outcome, Scope
from pipeline.core.contract import Focus
from pipeline.core.decide import Observed, SeenPR, Step, decide
from pipeline.core.errors import ContractError
from pipeline.core.evidence import Evidence
from pipeline.core.gate.protocol import Finding
from pipeline.core.history import History
from pipeline.core.issue import parse_contract
from pipeline.core.lease import InProgress
from pipeline.core.shape import digest
from pipeline.core.spend import Spend
from pipeline.core.trouble import Trouble
from pipeline.forge.base import Issue, PullRequest
from pipeline.record import layout
from pipeline.record.journal import NOTHING, Journal
from pipeline.record.ref import RecordRef
from pipeline.stages.connection import Connection
from pipeline.stages.progress import Progress

if TYPE_CHECKING:
    from pipeline.stages.launch import Launch
    from pipeline.stages.workshop import Workshop


class Context:
    def __init__(self, connection: Connection, issue: Issue, focus: Focus) -> None:
        self.settings, self.secrets = connection.settings, connection.secrets
        self.forge, self.repo, self.remote = connection.forge, connection.repo, connection.remote
        self.issue, self.focus, self.progress = issue, focus, Progress()
        self.folder = self.settings.state / "issues" / f"{issue.number}-{digest(connection.repository.git_url)[:8]}"
        publish = self.settings.evaluator.publish_feedback
        publish = connection.repository.private if publish is None else publish
        base, record = connection.heads(issue.number)
        ref = RecordRef(self.repo, self.remote, issue.number, record)
        self.journal = Journal(self.forge, ref, issue.number, self.folder, publish)
        self.observed = Observed(base, time.time(), self.journal.spend)
        self.interrupted = threading.Event()
        self.halt: Step | None = None  # ends this run, whatever `decide` would say
        self.ranking: list[str] = []  # for `hardest-first`: the order in which this run shows cases
        self.share: Launch | None = None  # launches on other machines, where there are any
        self.overdue = False  # a repair had already waited through a run when this one carried its work forward
        self._evidence: Evidence | None = None
        self._merged: set[int] | None = None
        self.look_at_prs()
        self._merged = {pr.number for pr in self.observed.prs if pr.state == "merged"}
        if any(self.history.settled.get(pr) != "merged" for pr in self._merged):  # it may be newer than our base
            self.observed = replace(self.observed, base_sha=connection.heads(issue.number)[0])

    @cached_property
    def workshop(self) -> "Workshop":
        from pipeline.stages.workshop import Workshop  # an idle run needs no sandbox

        return Workshop(self.settings, self.secrets, self.repo, self.settings.state / "work", self.tick)

    @property
    def history(self) -> History:
        return self.journal.history

    @property
    def scope(self) -> Scope:
        """This run's digests and base; the evaluation's digest only where the latest baseline is of them."""
        scope = Scope(self.issue.number, self.focus.digest, self.observed.base_sha, None)
        baseline = self.history.baseline
        same = baseline and baseline.scope[:3] == scope[:3]
        return baseline.scope if baseline and same else scope

    def next_step(self) -> Step:
        observed = replace(self.observed, spend=self.journal.spend)
        return self.halt or decide(self.history, self.focus, self.settings, observed)

    def tick(self) -> None:
        """Raises when running programs must die."""
        self.journal.fence()
        if self.interrupted.is_set():
            raise Trouble(
                "interrupted", "A signal stopped the run. Its work is saved, and the next run goes on from it."
            )

    @property
    def usd_left(self) -> float | None:
        return None if (cap := self.focus.budget.usd) is None else cap - self.journal.spend.reckoned()

    def pr_branch(self, k: int) -> str:
        return f"focus/{self.issue.number}/pr-{k}"

    def look_at_prs(self) -> None:
        """One branch past the last known is asked for too: a PR may have been opened just before a crash."""
        known = (attempt.draft.of(Draft).branch for attempt in self.history.drafts.values() if attempt.draft)
        k = max((int(branch.rpartition("-")[2]) for branch in known), default=0)
        found = self.forge.pull_requests([self.pr_branch(n) for n in range(1, k + 1)]) if k else []
        while not any(pr.state == "open" for pr in found) and (
            more := self.forge.pull_requests([self.pr_branch(k := k + 1)])
        ):
            found += more
        self.observed = replace(self.observed, prs=[self._seen(pr) for pr in found])
        if self._merged is not None and any(pr.state == "merged" and pr.number not in self._merged for pr in found):
            self.halt = Step(
                "rest", "The PR was merged during this run. The next run measures the new base.", "waiting"
            )

    def _seen(self, pr: PullRequest) -> SeenPR:
        attempt = self.history.offers.get(pr.head_sha) if pr.state == "open" else None
        old, new = attempt and attempt.baseline.base_sha, self.observed.base_sha
        conflicts = bool(old and old != new and self.repo.carry(pr.head_sha, old, new).conflicts)
        return SeenPR(pr.number, pr.head, pr.head_sha, pr.state, pr.draft, pr.url, conflicts)

    def unchanged(self, step: Step) -> bool:
        """Read the contract and the controls again, and say whether `step` is still the one to take."""
        self.journal.refresh()
        issue = self.forge.issue(self.issue.number)
        try:
            focus = issue and parse_contract(issue.body)
        except ContractError as error:
            raise ContractError(f"Issue {self.issue.number} is no longer a valid Focus: {error}") from None
        if not focus or focus.status != "active":
            self.halt = Step("rest", "The Focus is no longer active. All work so far is saved.", "no_active_focus")
        elif focus.digest != self.focus.digest:
            self.halt = Step(
                "rest", "The contract was edited. All work so far is saved; the next run takes up the new one."
            )
        else:
            self.focus = focus
        if step.do == "draft_pr" or any(pr.state == "open" for pr in self.observed.prs):
            self.look_at_prs()
        return self.next_step() == step

    def evidence(self, baseline: Checkpoint) -> Evidence:
        name = baseline.of(Baseline).round
        if not self._evidence or self._evidence.name != name:
            roster = layout.read_roster(self.journal.ref.read, baseline)
            self._evidence = Evidence(name, baseline.base_sha, roster, self.journal.rollouts(name))
        return self._evidence

    def keep(self, evidence: Evidence) -> None:
        self._evidence = evidence

    def checkpoint(
        self,
        at: InProgress,
        artifact: Artifact,
        outcome: Outcome | Finding | None = None,
        *,
        after: Checkpoint | None = None,
        spend: Spend = NOTHING,
    ) -> Checkpoint:
        """A checkpoint for the step `at`, stamped with the time and with the spend once `spend` is added."""
        stamped = artifact.model_copy(update={"at": time.time(), "spend": self.journal.spend + spend})
        inputs = [after.id] if after else at.inputs
        return Checkpoint.make(at.scope, stamped, at.attempt, inputs, at.candidate_sha, outcome)

    def record(
        self, checkpoints: Sequence[Checkpoint], spend: Spend = NOTHING, commits: Iterable[str | None] = ()
    ) -> None:
        self.journal.append(checkpoints, spend, commits)
        self.progress.recorded(checkpoints)
