"""From a workspace to a tree that the policy allows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pipeline.core.policy import Ignores, Policy
from pipeline.core.stage_errors import StageError
from pipeline.core.text import one_line, plural
from pipeline.git.repo import FOLDER, LINK, Edits, Entry, has_conflict
from pipeline.programs.checkouts import Checkouts
from pipeline.stages.candidate.copies import CopyFinder
from pipeline.stages.candidate.judge_guard import JudgeGuard

PUT_BACK = ". The file was put back."  # in the patch; the agent's own files stay as they are until its turn ends


@dataclass(frozen=True)
class Patch:
    tree: str  # with the allowed edits only
    violations: list[str]
    marked: Sequence[str] = ()  # files with conflict markers, which are among the violations

    def violation_error(self) -> StageError:
        count = plural(len(self.violations), "violation")
        message = f"The patch has {count}, so it was not measured. Its allowed edits are kept."
        return StageError("policy_violation", message, names=self.violations)


class PatchChecker:
    def __init__(self, checkouts: Checkouts, policy: Policy, base: str) -> None:
        self._workspace, self._repo, self._secrets = checkouts.workspace, checkouts.repo, checkouts.launcher.secrets
        self._policy, self._base = policy, base
        self._guard = JudgeGuard(checkouts, policy, base)
        self.copies = CopyFinder(checkouts, policy, base)

    def from_workspace(self, start: str, generated: Iterable[str]) -> Patch:
        """The agent's edits on top of `start`."""
        repo = self._repo
        found = self._workspace.edits(Ignores(self._gitignore_in, generated))
        refused, edits = dict(found.refused), dict[str, Entry | None]()
        for path, change in found.changed.items():
            before = repo.entry(start, path) if path.isprintable() else None
            if why := self._objection(path, before, change[1] if change else b""):
                refused[path] = why
            else:
                edits[path] = change and repo.blob(change[1], change[0])
        whole = self.from_tree(repo.edit(start, edits), start)
        return Patch(whole.tree, [*(f"{one_line(path)}: {why}" for path, why in refused.items()), *whole.violations])

    def from_tree(self, tree: str, start: str | None = None) -> Patch:
        """The whole patch against the base, as a PR would hold it. Paths that it may not touch are put back.

        A file with an edit that would sway the judge goes back to how it was at `start`, if that was sound.
        """
        repo, policy = self._repo, self._policy
        changes, undo = repo.changes(self._base, tree), dict[str, Entry | None]()
        violations, marked = [], []
        for path, entry in changes.items():
            before, data = repo.entry(self._base, path), repo.data(entry)
            why = "a new or changed symlink" if entry and entry.mode == LINK else self._objection(path, before, data)
            if why:
                undo[path] = before
                violations.append(f"{'a hidden file' if policy.hidden.match(path) else one_line(path)}: {why}")
            elif has_conflict(data):
                marked.append(path)
                violations.append(f"{one_line(path)}: still has conflict markers")
        swaying = self._swaying({path: changes[path] for path in changes.keys() - undo.keys()}, marked)
        violations += [f"{one_line(path)}: {why}{PUT_BACK}" for path, why in sorted(swaying.items())]
        earlier = {path: repo.entry(start or self._base, path) for path in swaying}
        unsound = self._swaying(earlier, ())
        undo |= {path: repo.entry(self._base, path) if path in unsound else earlier[path] for path in swaying}
        if (files := len(changes) - len(undo)) > policy.max_files:
            violations.append(f"{files} files differ from the base, and `max_files` is {policy.max_files}")
        return Patch(repo.edit(tree, undo) if undo else tree, violations, marked)

    def _swaying(self, changes: Edits, marked: Sequence[str]) -> dict[str, str]:
        """A file with conflict markers cannot be parsed yet, and is checked once they are gone."""
        texts = {path: entry and self._repo.text(entry) for path, entry in changes.items() if path not in marked}
        return self._guard.objections(texts)

    def _objection(self, path: str, before: Entry | None, after: bytes) -> str | None:
        was = self._repo.data(before) if before and before.mode != FOLDER else b""
        if self._secrets.added(was, after) or (not before and self._secrets.found_in(path)):
            return "holds a secret value"
        return self._policy.objection(path, is_new=path.isprintable() and not self._repo.entry(self._base, path))

    def _gitignore_in(self, folder: str) -> str:
        entry = self._repo.entry(self._base, f"{folder}.gitignore") if folder.isprintable() else None
        return self._repo.text(entry)
