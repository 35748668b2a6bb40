"""From a workspace to a tree that the policy allows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.core.policy import Ignores, Policy
from pipeline.core.text import one_line
from pipeline.git.repo import FOLDER, LINK, Entry, has_conflict
from pipeline.stages.context import Context


@dataclass(frozen=True)
class Patch:
    tree: str  # with the allowed edits only
    violations: list[str]
    marked: Sequence[str] = ()  # files with conflict markers, which are among the violations


def _objection(ctx: Context, policy: Policy, path: str, before: Entry | None, after: bytes) -> str | None:
    was = ctx.repo.data(before) if before and before.mode != FOLDER else b""
    if ctx.secrets.added(was, after) or (not before and ctx.secrets.scrub(path).count("[secret]")):
        return "holds a secret value"
    return policy.objection(path)


def collect(ctx: Context, policy: Policy, start: str, base: str, litter: Iterable[str]) -> Patch:
    """The agent's edits on top of `start`."""
    repo = ctx.repo

    def gitignore(folder: str) -> str:
        entry = repo.entry(base, f"{folder}.gitignore") if folder.isprintable() else None
        return repo.data(entry).decode("utf-8-sig", "replace") if entry and entry.mode != FOLDER else ""

    found = ctx.workshop.sites.workspace.edits(Ignores(gitignore, litter))
    refused, edits = dict(found.refused), dict[str, Entry | None]()
    for path, change in found.changed.items():
        before = repo.entry(start, path) if path.isprintable() else None
        if why := _objection(ctx, policy, path, before, change[1] if change else b""):
            refused[path] = why
        else:
            edits[path] = change and repo.blob(change[1], change[0])
    whole = vet(ctx, policy, repo.edit(start, edits), base)
    return Patch(whole.tree, [*(f"{one_line(path)}: {why}" for path, why in refused.items()), *whole.violations])


def vet(ctx: Context, policy: Policy, tree: str, base: str) -> Patch:
    """The whole patch against the base, as a PR would hold it. Paths that it may not touch are put back."""
    repo, violations, undo = ctx.repo, [], dict[str, Entry | None]()
    changes, marked = repo.changes(base, tree), []
    for path, entry in changes.items():
        before, data = repo.entry(base, path), repo.data(entry)
        why = (
            "a new or changed symlink" if entry and entry.mode == LINK else _objection(ctx, policy, path, before, data)
        )
        if why:
            undo[path] = before
            violations.append(f"{'a hidden file' if policy.hidden.match(path) else one_line(path)}: {why}")
        elif has_conflict(data):
            marked.append(path)
            violations.append(f"{one_line(path)}: still has conflict markers")
    if len(changes) - len(undo) > policy.max_files:
        violations.append(
            f"{len(changes) - len(undo)} files differ from the base, and `max_files` is {policy.max_files}"
        )
    return Patch(repo.edit(tree, undo) if undo else tree, violations, marked)
