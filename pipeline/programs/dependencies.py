"""What `[setup]` installs on the base, kept read-only beside the work tree for every later program."""

import json
import mmap
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from pipeline.core.errors import ProgramError
from pipeline.core.policy import CACHES, Patterns
from pipeline.core.settings import Program
from pipeline.core.shape import digest
from pipeline.git import scan
from pipeline.git.workspace import Workspace
from pipeline.programs.launcher import Launcher
from pipeline.progress import preparing
from pipeline.sandbox.job import Checkout, Job

# Tools write these inside node_modules. They lead into the throwaway `.git`, so they last for one program.
_NODE_CACHES = (".cache", ".vite", ".vite-temp")
NODE_CACHE = ".git/node-cache"


class Dependencies:
    def __init__(self, launcher: Launcher, workspace: Workspace, folder: Path, on_tick: Callable[[], None]) -> None:
        self._setup = launcher.settings.setup
        self._launcher, self._workspace, self._folder, self._on_tick = launcher, workspace, folder, on_tick

    def files_folder(self, base: str) -> Path:
        return self._store(base) / "files"

    def links(self, base: str) -> dict[str, Path]:
        """Where in the tree `[setup]` left something, and where that is kept, read-only, for later programs."""
        listing = self._store(base) / "made.json"
        made = json.loads(listing.read_text()) if listing.exists() else []
        return {path: self._store(base) / "files" / path for path in made}

    def _store(self, base: str) -> Path:
        recipe = self._setup and self._setup.model_dump(include={"command", "env"})
        return self._folder / "setup" / digest([base, recipe, str(self._folder)])[:16]

    def install(self, base: str) -> dict[str, Path]:
        """Run `[setup]` unless it has run on this base. Returns `links`."""
        if self._setup and not (self._store(base) / "made.json").exists():
            with preparing("Running [setup]"):
                self._run_setup(self._setup, base)
        return self.links(base)

    def _run_setup(self, setup: Program, base: str) -> None:
        store, workspace = self._store(base), self._workspace
        scan.remove(store.parent)
        workspace.checkout(base)
        with self._launcher.scratch() as scratch:
            checkout = Checkout(workspace.tree, readable=[workspace.objects], on_tick=self._on_tick, usd_limit=0.0)
            ended = self._launcher.run(setup, Job(checkout, scratch))
        if not ended.ok:
            hint = "" if setup.network else " If it downloads anything, give it `network = true`."
            raise ProgramError(f"The `[setup]` command {ended.ending} on the base.{hint}", ended.log)
        caches = Patterns(CACHES)
        made = [path for path in workspace.strays() if not caches.match(path + "/")]
        for path in made:
            self._keep(path, store / "files" / path)
        _write_listing(store, made)

    def _keep(self, path: str, kept: Path) -> None:
        """Move an installed path out of the tree. Relative links that leave it, as npm's workspaces do, still lead there."""
        source = self._workspace.tree / path
        kept.parent.mkdir(parents=True, exist_ok=True)
        source.rename(kept)
        for link in filter(Path.is_symlink, [kept] if kept.is_symlink() else list(kept.rglob("*"))):
            target = Path(os.path.normpath((source / link.relative_to(kept)).parent / link.readlink()))
            if not link.readlink().is_absolute() and not target.is_relative_to(source):
                link.unlink()
                link.symlink_to(target)
        for name in _NODE_CACHES if kept.name == "node_modules" and not kept.is_symlink() and kept.is_dir() else ():
            scan.remove(kept / name)
            (kept / name).symlink_to(self._workspace.tree / NODE_CACHE)


class MovedDependencies(Dependencies):
    """What `[setup]` installed, for a second work tree. It is not run again.

    An editable install, a script's first line or a workspace's link names the first tree, so each such file or link is
    copied with the second tree's path in its place. The two paths are equally long, which keeps compiled files sound.
    Every other file is a hard link.
    """

    def __init__(self, original: Dependencies, workspace: Workspace) -> None:
        super().__init__(original._launcher, workspace, original._folder, original._on_tick)
        self._original = original
        self._old, self._new = bytes(original._workspace.tree), bytes(workspace.tree)

    def _store(self, base: str) -> Path:
        return self._original._store(base) / "moved"

    def install(self, base: str) -> dict[str, Path]:
        store, made = self._store(base), self._original.links(base)
        if made and not (store / "made.json").exists():
            scan.remove(store)
            self._mirror(self._original.files_folder(base), self.files_folder(base))
            _write_listing(store, list(made))
        return self.links(base)

    def _mirror(self, source: Path, target: Path) -> None:
        target.mkdir(parents=True)
        with os.scandir(source) as entries:
            for entry in entries:
                path, to = source / entry.name, target / entry.name
                if entry.is_symlink():
                    to.symlink_to(os.fsdecode(bytes(path.readlink()).replace(self._old, self._new)))
                elif entry.is_dir():
                    self._mirror(path, to)
                elif entry.is_file() and entry.stat().st_size and _holds(path, self._old):
                    to.write_bytes(path.read_bytes().replace(self._old, self._new))
                    shutil.copystat(path, to)
                else:
                    to.hardlink_to(path)


def _holds(path: Path, text: bytes) -> bool:
    with path.open("rb", buffering=0) as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(text) >= 0


def _write_listing(store: Path, made: list[str]) -> None:
    """Last, and all at once, since it says that the store is whole."""
    store.mkdir(parents=True, exist_ok=True)
    (store / "made.tmp").write_text(json.dumps(made))
    (store / "made.tmp").rename(store / "made.json")
