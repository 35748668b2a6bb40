"""Work trees that are ready for a program: a commit's files, and the dependencies that `[setup]` installed on the base."""

from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import filterfalse, islice
from pathlib import Path

from pipeline.core.manifest import CaseManifest
from pipeline.core.policy import Patterns, Policy, is_shared, named_files
from pipeline.core.runner_config import is_config, loaded_files
from pipeline.git.repo import Entry, Repo
from pipeline.git.workspace import Workspace
from pipeline.programs.dependencies import NODE_CACHE, Dependencies, MovedDependencies
from pipeline.programs.launcher import Launcher
from pipeline.programs.location import usable_folder
from pipeline.sandbox.job import Checkout

MAX_EDITABLE = 200  # files that a brief names


class Checkouts:
    """Owns `folder`. There is one work tree, so each checkout ends the use of the one before."""

    def __init__(
        self, launcher: Launcher, repo: Repo, folder: Path, on_tick: Callable[[], None] = lambda: None
    ) -> None:
        self.launcher, self.repo = launcher, repo
        self._settings, self._on_tick = launcher.settings, on_tick
        self._owner = folder / "owner"  # names the turn whose edits the tree holds
        folder = usable_folder(launcher, folder)
        self.workspace = Workspace(repo, folder, Patterns(self._settings.policy.hidden))
        self.dependencies = Dependencies(launcher, self.workspace, folder, on_tick)
        self.files: Callable[[str], dict[str, Entry]] = lru_cache(1)(repo.files)
        self.editable = lru_cache(1)(self._find_editable)
        self._protected = lru_cache(2)(self._find_protected)

    @cached_property
    def second(self) -> "Checkouts":
        """A second work tree, for the evaluator while an agent is in the first. Nothing is written until it is used."""
        second = copy(self)
        second.workspace = self.workspace.second()
        second.dependencies = MovedDependencies(self.dependencies, second.workspace)
        second._owner = self._owner.with_name("second-owner")
        return second

    def writable(
        self, commit: str, base: str, *, reveal: bool = False, head: str | None = None, withheld: Sequence[str] = ()
    ) -> Checkout:
        """A checkout of `commit`, which was made on `base`. Only the evaluator's may `reveal` hidden files."""
        self._owner.unlink(missing_ok=True)
        links, workspace = self.dependencies.install(base), self.workspace
        workspace.checkout(commit, reveal=reveal, links=links, head=head, withheld=withheld)
        readable = [workspace.objects]
        if links:
            (workspace.tree / NODE_CACHE).mkdir()
            readable.append(self.dependencies.files_folder(base))
        folders = [workspace.tree / path / name for path in links if "/" not in path for name in ("bin", ".bin")]
        programs = [folder for folder in folders if folder.is_dir()]
        return Checkout(workspace.tree, readable=readable, bin=programs, on_tick=self._on_tick)

    def protected(self, commit: str, base: str, scorer: Collection[str] = (), *, reveal: bool = False) -> Checkout:
        """For the evaluator, the tests or the probe: forbidden files are read-only.

        The evaluator gets no file that the patch added under `policy.add`, so none can be a case or sway one.
        """
        if reveal and self._settings.policy.add:
            added = filter(Patterns(self._settings.policy.add).match, self.repo.changes(base, commit))
            commit = self.repo.edit(commit, {path: None for path in added if path not in self.files(base)})
        checkout = self.writable(commit, base, reveal=reveal)
        paths = (checkout.tree / path for path in self._protected(base, tuple(scorer)))
        return replace(checkout, read_only=[path for path in paths if path.is_symlink() or path.exists()])

    def for_agent(self, start: str, parent: str, base: str, turn_name: str, withheld: Sequence[str]) -> Checkout:
        """Saved work shows as uncommitted changes on top of `parent`."""
        checkout = self.writable(start, base, head=parent, withheld=withheld)
        self._owner.write_text(turn_name)
        return checkout

    def reopen_turn(self, turn_name: str, start: str, base: str, withheld: Sequence[str]) -> bool:
        """After a crash: whether the tree is as that turn left it. If so, the workspace can tell its edits."""
        if not (self._owner.exists() and self._owner.read_text() == turn_name):
            return False
        self.workspace.expect(start, links=self.dependencies.links(base), withheld=withheld)
        return True

    def policy(self, manifest: CaseManifest) -> Policy:
        return Policy(self._settings, manifest.focus.allow, manifest.scorer, manifest.visible_cases)

    def named_by_commands(self, base: str) -> tuple[str, ...]:
        """With the plugins and set-up files that the runner's configuration names, unless a `!` in `forbid` lifts them."""
        files, configs = self.files(base), self.runner_configs(base)
        lifted = Patterns(line[1:] for line in self._settings.policy.forbid if line.startswith("!"))
        loaded = {file for path, text in configs.items() for file in loaded_files(path, text, files)}
        return tuple(sorted({*named_files(self._settings, files), *filterfalse(lifted.match, loaded)}))

    def runner_configs(self, base: str) -> dict[str, str]:
        """The text of each file that may configure a runner."""
        return {path: self.repo.text(entry) for path, entry in self.files(base).items() if is_config(path)}

    def _find_editable(self, base: str, allow: tuple[str, ...] | None, scorer: tuple[str, ...]) -> list[str]:
        policy = Policy(self._settings, allow, scorer)
        return list(islice((path for path in self.files(base) if not policy.objection(path)), MAX_EDITABLE))

    def _find_protected(self, base: str, scorer: tuple[str, ...]) -> list[str]:
        """No candidate can touch a forbidden file, so the base's are every candidate's."""
        return [*Policy(self._settings, None, scorer).protected(self.files(base)), *filter(is_shared, scorer)]
