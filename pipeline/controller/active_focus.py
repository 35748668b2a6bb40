"""What is observed of the active Focus: its contract, its record, its PRs, and a base that a run keeps to its end."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pipeline.controller.connection import Connection
from pipeline.controller.requests import open_requests
from pipeline.core.artifacts import Draft
from pipeline.core.checkpoint import Scope
from pipeline.core.contract import Focus
from pipeline.core.decide import answer_to_command, decide
from pipeline.core.errors import ContractError
from pipeline.core.issue import parse_contract
from pipeline.core.shape import digest
from pipeline.core.state import IssueState
from pipeline.core.step import Observed, ObservedPR, Step
from pipeline.forge.base import Comment, Issue, PullRequest
from pipeline.record.comments import CheckpointComments
from pipeline.record.layout import pr_branch
from pipeline.record.ref import RecordRef
from pipeline.record.store import RecordStore
from pipeline.render.comments import comment_text
from pipeline.render.summary import IssueSummary, summarize


class ActiveFocus:
    """It writes nothing."""

    def __init__(self, connection: Connection, issue: Issue, focus: Focus) -> None:
        self.connection, self.issue, self.focus = connection, issue, focus
        self.folder = (
            connection.settings.state / "issues" / f"{issue.number}-{digest(connection.repository.git_url)[:8]}"
        )
        base, head = connection.heads(issue.number)
        forge = connection.forge
        comments = CheckpointComments(forge, issue.number, partial(comment_text, commit_url=forge.commit_url))
        self.record = RecordStore(RecordRef(connection.repo, connection.remote, issue.number, head), comments)
        self.observed = Observed(base, time.time(), self.record.spend, self.state.graph.next_number)
        self.observed = replace(self.observed, prs=self._read_prs())
        if any(self.state.prs.state_of(number) != "merged" for number in _merged(self.observed.prs)):
            self.observed = replace(self.observed, base_sha=connection.heads(issue.number)[0])  # it may be newer
        self._read_requests(comments.latest)

    @classmethod
    def require(cls, connection: Connection) -> "ActiveFocus":
        return cls(connection, *connection.require_active())

    @property
    def state(self) -> IssueState:
        return self.record.state

    @property
    def summary(self) -> IssueSummary:
        return summarize(self.state, self.record.spend)

    @property
    def scope(self) -> Scope:
        """This run's digests and base; the evaluation's digest only where the latest baseline is of them."""
        scope = Scope(self.issue.number, self.focus.digest, self.observed.base_sha, None)
        baseline = self.state.graph.baseline
        return baseline.scope if baseline and baseline.scope.unlisted() == scope else scope

    def next_step(self) -> Step:
        return decide(self.state, self.focus, self.connection.settings, self.observed_now)

    def next_answer(self) -> Step | None:
        """The next step, if it is taken for a command in a comment."""
        return answer_to_command(self.state, self.focus, self.connection.settings, self.observed_now)

    @property
    def observed_now(self) -> Observed:
        return replace(self.observed, spend=self.record.spend, lost_commits=self._lost_commits())

    def _lost_commits(self) -> set[str]:
        state, best = self.state, self.state.graph.best
        saved = (state.repair.saved, state.to_rebase.unfinished, state.to_rebase.best, best.work if best else None)
        return {work.sha for work in saved if work and not self.connection.repo.has(work.sha)}

    def note_probe(self, passed: bool) -> None:
        self.observed = replace(self.observed, probe_passed=passed)

    def still_calls_for(self, step: Step) -> bool:
        """Read the contract and the controls again, and say whether `step` is still the one to take, on the same budget."""
        budget = self.focus.budget
        self.record.refresh()
        self._read_contract_again()
        if step.stage == "draft_pr" or self.observed.open_pr:
            self.read_prs_again()
        self._read_requests(self.connection.forge.comments(self.issue.number))
        return self.next_step() == step and self.focus.budget == budget

    def people_still_want(self, step: Step) -> bool:
        """As `still_calls_for`, but only the PRs and the comments are read again."""
        if self.observed.open_pr:
            self.read_prs_again()
        self._read_requests(self.connection.forge.comments(self.issue.number))
        return self.next_step() == step

    def _read_requests(self, comments: Sequence[Comment]) -> None:
        requests = open_requests(self.connection.forge, self.state, self.issue.number, comments, self.observed.prs)
        self.observed = replace(self.observed, requests=requests)

    def _read_contract_again(self) -> None:
        issue = self.connection.forge.issue(self.issue.number)
        try:
            focus = parse_contract(issue.body) if issue else None
        except ContractError as error:
            raise ContractError(f"Issue {self.issue.number} is no longer a valid Focus: {error}") from None
        if not focus or focus.status != "active":
            self.observed = replace(self.observed, change="deactivated")
        elif focus.digest != self.focus.digest:
            self.observed = replace(self.observed, change="edited")
        else:
            self.focus = focus

    # Pull requests

    def read_prs_again(self) -> None:
        prs = self._read_prs()
        newly_merged = _merged(prs) - _merged(self.observed.prs)
        self.observed = replace(self.observed, prs=prs, change="merged" if newly_merged else self.observed.change)

    def note_draft(self, draft: Draft) -> None:
        """A forge may go on showing a PR's old head for a while, so one that this run has just offered is not read back."""
        others = [pr for pr in self.observed.prs if pr.number != draft.number]
        if all(pr.state == "open" for pr in self.observed.prs if pr.number == draft.number):
            is_draft = all(pr.draft for pr in self.observed.prs if pr.number == draft.number)
            offered = ObservedPR(draft.number, draft.branch, draft.head_sha, "open", is_draft, draft.url)
            self.observed = replace(self.observed, prs=[*others, offered])

    def _read_prs(self) -> list[ObservedPR]:
        """One branch past the last known is asked for too: a PR may have been opened just before a crash."""
        forge, branch = self.connection.forge, partial(pr_branch, self.issue.number)
        last = max((int(draft.branch.rpartition("-")[2]) for draft in self.state.prs.drafts), default=0)
        found = forge.pull_requests([branch(k) for k in range(1, last + 1)]) if last else []
        while not any(pr.state == "open" for pr in found):
            last += 1
            if not (more := forge.pull_requests([branch(last)])):
                break
            found += more
        return [
            ObservedPR(pr.number, pr.head, pr.head_sha, pr.state, pr.draft, pr.url, self._conflicts(pr)) for pr in found
        ]

    def _conflicts(self, pr: PullRequest) -> bool:
        attempt = self.state.graph.offering(pr.head_sha) if pr.state == "open" else None
        if not attempt or attempt.baseline.base_sha == self.observed.base_sha:
            return False
        return bool(
            self.connection.repo.rebase(pr.head_sha, attempt.baseline.base_sha, self.observed.base_sha).conflicts
        )


def _merged(prs: Sequence[ObservedPR]) -> set[int]:
    return {pr.number for pr in prs if pr.state == "merged"}
