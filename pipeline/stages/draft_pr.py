"""The `draft_pr` stage: open or update the one PR. It pays for nothing."""

from collections.abc import Callable, Sequence

from pipeline.core import figures
from pipeline.core.artifacts import Draft
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.core.step import ObservedPR
from pipeline.forge.base import Forge, Issue
from pipeline.git.remote import Remote
from pipeline.record.layout import pr_branch
from pipeline.record.ledger import Ledger
from pipeline.render.pull_request import pr_body, pr_title
from pipeline.render.summary import summarize
from pipeline.stages.results import Completed, Output, StageResult, Superseded


def offer(
    attempt: Attempt,
    state: IssueState,
    ledger: Ledger,
    issue: Issue,
    forge: Forge,
    remote: Remote,
    look_again: Callable[[], Sequence[ObservedPR] | None],
) -> StageResult:
    """`look_again` gives the issue's PRs, or None if this is no longer the step to take."""
    assert attempt.confirmation and attempt.offer_sha
    if (prs := look_again()) is None:
        return Superseded()
    round_data, sha = ledger.round_data(attempt.baseline), attempt.offer_sha
    partial = attempt.outcome != "candidate_accepted"
    title = pr_title(round_data.focus, partial)
    body = pr_body(summarize(state, ledger.spend), round_data.subject(attempt), issue, forge.commit_url)
    existing = _existing_pr(prs, sha, state)
    branch = existing.branch if existing else pr_branch(issue.number, len({pr.branch for pr in prs}) + 1)
    updated = existing is not None and existing.number in state.prs.offered
    if updated or not existing:
        remote.put(f"refs/heads/{branch}", sha, lambda old: bool(state.graph.offering(old)), ledger.check_lease)
    if existing and updated and existing.state == "open":
        forge.update(existing.number, title, body)
    pr = existing or forge.open_draft(branch, title, body)
    draft = Draft(
        number=pr.number,
        url=pr.url,
        branch=branch,
        head_sha=sha,
        partial=partial,
        updated=updated,
        holdout=figures.confirmed_holdout(round_data, attempt.confirmation),
    )
    return Completed([Output(draft)])


def _existing_pr(prs: Sequence[ObservedPR], sha: str, state: IssueState) -> ObservedPR | None:
    """One that a run opened just before it died, or else the open one that this attempt repairs."""
    open_prs = [pr for pr in prs if pr.state == "open"]
    unrecorded = (pr for pr in prs if pr.head_sha == sha or (pr in open_prs and pr.number not in state.prs.offered))
    return next(unrecorded, None) or next(iter(open_prs), None)
