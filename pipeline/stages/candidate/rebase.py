"""A candidate from earlier work, moved onto today's base. It takes no agent turn."""

from pipeline.core.artifacts import Candidate, Copied
from pipeline.core.copied import largest
from pipeline.core.lease import InProgress
from pipeline.core.stage_errors import StageError
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Work
from pipeline.core.text import plural
from pipeline.git.repo import Repo
from pipeline.stages.candidate.commits import commit_unfinished, submit
from pipeline.stages.candidate.patch import PatchChecker
from pipeline.stages.results import Failed, StageResult


def rebase(work: Work, step: InProgress, state: IssueState, repo: Repo, checker: PatchChecker) -> StageResult:
    base = step.scope.base_sha
    merge = repo.rebase(work.sha, work.base_sha, base)
    patch = checker.from_tree(merge.tree)
    if not merge.conflicts and not patch.violations:
        copied = largest([*checker.copies.find(patch.tree, {}), *_copied_evidence(work, state)])
        candidate = Candidate(parent_sha=state.graph.parent_sha, rebased_from=work.sha, copied=copied)
        return submit(repo, state, step, candidate, patch.tree)
    if conflicts := sorted({*merge.conflicts, *patch.marked}):
        message = f"{plural(len(conflicts), 'file')} changed on both sides. The conflict goes back to the agent."
        error = StageError("conflict", message, names=conflicts)
    else:
        error = patch.violation_error()
    return Failed(error, saved_sha=commit_unfinished(repo, step, patch.tree, base), rebased_from=work.sha)


def _copied_evidence(work: Work, state: IssueState) -> list[Copied]:
    """The agent saw the evidence of the base that it worked on, so what was found there stands."""
    attempts = (attempt for attempt in state.graph.attempts.values() if attempt.candidate_sha == work.sha)
    attempt = next(attempts, None)
    return [entry for entry in attempt.candidate.copied if entry.what == "evidence"] if attempt else []
