"""The work tree in which programs run.

It keeps one path, because installed dependencies record it. Between programs it is put back, file by file, to exactly the
commit asked for, so nothing that one program wrote reaches the next, at the cost of a scan instead of a copy.
"""

import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pygit2

from pipeline.core.errors import FocusError
from pipeline.core.policy import Ignores, Patterns
from pipeline.core.shape import digest
from pipeline.git import scan
from pipeline.git.repo import EXECUTABLE, FILE, LINK, SUBMODULE, Entry, Repo
from pipeline.git.throwaway import Throwaway

MAX_FILE = 10 << 20  # bytes in one changed file
MAX_PATCH = 50 << 20  # bytes in all of them
MAX_CHANGED = 5000
MAX_DEPTH = 64


@dataclass
class Found:
    """How the tree differs from its commit."""

    changed: dict[str, tuple[int, bytes] | None] = field(default_factory=dict)  # mode and content; None is deleted
    refused: dict[str, str] = field(default_factory=dict)  # path -> why it cannot enter a commit


def _mode(status: os.stat_result) -> int | None:
    if stat.S_ISREG(status.st_mode):
        return EXECUTABLE if status.st_mode & stat.S_IXUSR else FILE
    return LINK if stat.S_ISLNK(status.st_mode) else None


class Workspace:
    def __init__(self, repo: Repo, folder: Path, hidden: Patterns, name: str = "tree") -> None:
        self.tree = folder / name
        self._repo, self.hidden = repo, hidden
        self._folder = folder
        self._stores: dict[str, Throwaway] = {}
        self._git = self._store_without(())
        self._commit: str | None = None
        self._files: dict[str, Entry] = {}  # what belongs in the tree now
        self._secret: dict[str, Entry] = {}  # the commit's hidden files
        self._links: dict[str, Entry] = {}
        self._folders: set[str] = set()
        self._clean: dict[str, scan.Stamp] = {}  # files known to match `_files` while they keep this stamp

    def second(self) -> "Workspace":
        """Another tree beside this one. Its path is as long, so that it can take this one's place in any file."""
        return Workspace(self._repo, self._folder, self.hidden, "copy")

    @property
    def objects(self) -> Path:
        """What the latest checkout's `.git` reads."""
        return self._git.objects

    def _store_without(self, withheld: Sequence[str]) -> Throwaway:
        """A store keeps all that it was ever given, so checkouts that leave out other files have another."""
        name = digest([*self.hidden.lines, *withheld])[:12]
        if name not in self._stores:
            self._stores[name] = Throwaway(self._repo, self._folder / f"visible-{name}")
        return self._stores[name]

    def checkout(
        self,
        commit: str,
        *,
        reveal: bool = False,
        links: Mapping[str, Path] | None = None,
        head: str | None = None,
        withheld: Sequence[str] = (),
    ) -> None:
        """Make the tree `commit`, plus `links`, less `withheld`, and with hidden files only if `reveal`.

        Git inside takes `head` for HEAD.
        """
        self.expect(commit, reveal=reveal, links=links, withheld=withheld)
        self._git = self._store_without(withheld)
        self.tree.mkdir(parents=True, exist_ok=True)
        self.tree.chmod(0o755)
        seen: list[str] = []
        stamps: dict[str, scan.Stamp] = {}
        for path, status in scan.walk(self.tree, self._clean, seen, self._enter_tracked):
            if self._matches(path, status):
                stamps[path] = scan.stamp(status)
            elif path != ".git":
                scan.remove(self.tree / path)
        if len(seen) + len(stamps) < len(self._files):
            stamps.update(self._write(self._files.keys() - seen - stamps.keys()))
        self._git.plant(self.tree / ".git", self._visible(self._without(withheld, head or commit)), self._links)
        # A write in the same tick of the file system's clock would keep the stamp, so such files are read next time.
        now = (self.tree / ".git").stat().st_ctime_ns
        self._clean.update((path, stamp) for path, stamp in stamps.items() if stamp[1] < now)

    def _without(self, paths: Sequence[str], commit: str) -> str:
        return self._repo.edit(commit, dict.fromkeys(paths)) if paths else commit

    def expect(
        self,
        commit: str,
        *,
        reveal: bool = False,
        links: Mapping[str, Path] | None = None,
        withheld: Sequence[str] = (),
    ) -> None:
        """Take `commit` for what belongs in the tree, and leave the tree as it is."""
        commit = self._without(withheld, commit)
        edits: dict[str, Entry | None] = dict.fromkeys(self._links)
        for path, entry in self._repo.changes(self._commit, commit).items():
            edits[path] = entry
            self._secret.pop(path, None)
            if entry and self.hidden.match(path):
                self._secret[path] = entry
        edits.update(self._secret if reveal else dict.fromkeys(self._secret))
        self._commit = commit
        self._links = {path: self._repo.blob(bytes(to), LINK) for path, to in (links or {}).items() if self._free(path)}
        edits.update(self._links)
        reshaped = False
        for path, entry in edits.items():
            if self._files.get(path) != entry:
                reshaped |= not entry or path not in self._files
                self._clean.pop(path, None)
                self._files.pop(path, None)
                self._files.update({path: entry} if entry else {})
        if reshaped:
            self._folders = set()
            for folder in {path.rpartition("/")[0] for path in self._files}:
                self._folders.update(scan.ancestors(folder + "/", self._folders))

    def _free(self, path: str) -> bool:
        """Whether the commit leaves room at `path`: it has nothing there, and no file or symlink above."""
        assert self._commit
        above = (self._repo.entry(self._commit, folder) for folder in scan.ancestors(path))
        return not self._repo.entry(self._commit, path) and all(not at or stat.S_ISDIR(at.mode) for at in above)

    def _visible(self, commit: str) -> str:
        hidden = {**self._secret, **self._repo.changes(self._commit, commit)}
        return self._repo.edit(commit, dict.fromkeys(filter(self.hidden.match, hidden)))

    def _enter_tracked(self, path: str, status: os.stat_result) -> bool:
        if path in self._folders and stat.S_IMODE(status.st_mode) != 0o755:
            (self.tree / path).chmod(0o755)
        return path in self._folders

    def _matches(self, path: str, status: os.stat_result) -> bool:
        entry = self._files.get(path)
        if not entry or entry.mode != _mode(status) or status.st_nlink > 1:
            return False
        if entry.mode != LINK and stat.S_IMODE(status.st_mode) != stat.S_IMODE(entry.mode):
            return False
        expected = self._repo.data(entry)
        return status.st_size == len(expected) and scan.read(self.tree, path, len(expected)) == expected

    def _write(self, paths: Iterable[str]) -> dict[str, scan.Stamp]:
        stamps, made, root = {}, {""}, str(self.tree)
        for path in sorted(paths):
            if {"", ".", "..", ".git"} & set(path.lower().split("/")):
                raise FocusError(f"The repository holds the unsafe path {path!r}. Remove it from the base branch.")
            entry, full = self._files[path], f"{root}/{path}"
            for folder in reversed(list(scan.ancestors(path, made))):
                (self.tree / folder).mkdir(0o755, exist_ok=True)
                made.add(folder)
            if entry.mode == SUBMODULE:
                Path(full).mkdir()
                continue
            if entry.mode == LINK:
                Path(full).symlink_to(os.fsdecode(self._repo.data(entry)))
            else:
                with os.fdopen(os.open(full, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
                    os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
                    file.write(self._repo.data(entry))
            stamps[path] = scan.stamp(os.lstat(full))
        return stamps

    def strays(self) -> list[str]:
        """The topmost files and folders that the commit does not have."""
        found = scan.walk(self.tree, self._clean, [], self._enter_tracked)
        return [path for path, _ in found if path not in self._files and path not in self._folders and path != ".git"]

    def edits(self, ignores: Ignores) -> Found:
        """What a program changed, apart from new files that are ignored. Safe while the program still runs."""
        found, room = Found(), MAX_PATCH
        seen: list[str] = []

        def skipped(path: str, status: os.stat_result) -> bool:
            if entry := self._files.get(path):
                return path in self._links or entry.mode == SUBMODULE
            return path.rpartition("/")[2] == ".git" or ignores.match(path, stat.S_ISDIR(status.st_mode))

        def enter(path: str, status: os.stat_result) -> bool:
            readable = status.st_mode & 0o500 == 0o500
            return readable and (path in self._folders or (path.count("/") < MAX_DEPTH and not skipped(path, status)))

        for path, status in scan.walk(self.tree, self._clean, seen, enter):
            seen.append(path)
            mode = _mode(status)
            if (path not in self._folders and skipped(path, status)) or self._matches(path, status):
                continue
            if len(found.changed) + len(found.refused) >= MAX_CHANGED:
                found.refused[path] = f"over {MAX_CHANGED:,} files changed"
                return found
            if mode in (FILE, EXECUTABLE) and status.st_size <= min(MAX_FILE, room) and status.st_mode & stat.S_IRUSR:
                room -= status.st_size
                self._take(found, path, mode)
            else:
                found.refused[path] = _refusal(status)
        gone = self._files.keys() - seen - self._links.keys()
        unread = {path for path in found.refused if path in self._folders}
        found.changed.update((path, None) for path in gone if unread.isdisjoint(scan.ancestors(path)))
        return found

    def _take(self, found: Found, path: str, mode: int) -> None:
        data = scan.read(self.tree, path, MAX_FILE)
        if self._files.get(path) != (mode, pygit2.hash(data)):
            found.changed[path] = mode, data


def _refusal(status: os.stat_result) -> str:
    if stat.S_ISLNK(status.st_mode):
        return "a new or changed symlink"
    if stat.S_ISDIR(status.st_mode):
        return f"a folder that is unreadable or over {MAX_DEPTH} deep"
    if not stat.S_ISREG(status.st_mode):
        return "a special file"
    if not status.st_mode & stat.S_IRUSR:
        return "an unreadable file"
    return f"too large (the limits are {MAX_FILE >> 20} MiB a file and {MAX_PATCH >> 20} MiB a patch)"
