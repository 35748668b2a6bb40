"""An allowed tree becomes a candidate, unless it is one that needs no measuring."""

from pipeline.core.artifacts import LISTED, Candidate
from pipeline.core.lease import InProgress
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.core.state import IssueState
from pipeline.core.text import clip
from pipeline.git.repo import Repo
from pipeline.stages.results import Completed, Output


def commit_unfinished(repo: Repo, step: InProgress, tree: str, on: str) -> str:
    return repo.commit(tree, [on], f"Unfinished attempt {step.attempt} of Focus issue {step.scope.issue} [skip ci]\n")


def submit(
    repo: Repo, state: IssueState, step: InProgress, candidate: Candidate, tree: str, spend: Spend = NO_SPEND
) -> Completed:
    base, issue = step.scope.base_sha, step.scope.issue
    unchanged = tree in (repo.tree_id(candidate.parent_sha), repo.tree_id(base))
    if unchanged and not (candidate.turn and state.graph.gets_second_measurement(tree)):
        reason = "The agent finished with no change." if candidate.turn else "The base already holds this work."
        if state.graph.revision and tree == repo.tree_id(base):
            reason = "The agent undid the whole patch."
        return Completed([Output(candidate.model_copy(update={"reason": reason}), "no_candidate")], spend)
    on = candidate.turn.start_sha if candidate.turn else base
    sha = repo.commit(tree, [on], f"Attempt {step.attempt} of Focus issue {issue} [skip ci]\n")
    paths, patch_id = sorted(repo.changes(candidate.parent_sha, tree)), repo.patch_id(base, tree)
    reason = _already_known(state, tree, patch_id, candidate.parent_sha)
    fields = {
        "tree": tree,
        "patch_id": patch_id,
        "branch": None if reason else f"focus/{issue}/attempt-{step.attempt}-{sha[:12]}",
        "paths": tuple(clip(path, 200) for path in paths[: 2 * LISTED]),
        "path_count": len(paths),
        "reason": reason,
    }
    output = Output(candidate.model_copy(update=fields), "candidate_rejected" if reason else None)
    return Completed([output], spend, keep=sha, candidate_sha=sha)


def _already_known(state: IssueState, tree: str, patch_id: str, parent_sha: str) -> str:
    if state.prs.was_declined(patch_id):
        return "People closed a PR with this same patch, so it is not offered again."
    if state.graph.revision:  # it may well go back to a patch that the PR held before
        return ""
    if revived := state.graph.revived_by(tree, parent_sha):
        return f"It is the same as attempt {revived.number}, which is the best again."
    if (earlier := state.graph.judged_with(tree)) and not state.graph.gets_second_measurement(tree):
        return f"It is the same as attempt {earlier[0].number}, which was already judged."
    return ""
