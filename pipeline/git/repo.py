"""The controller's own bare repository. No program ever sees it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pygit2
from pygit2.enums import DiffOption, FileMode, RepositoryOpenFlag

FILE, EXECUTABLE, LINK, SUBMODULE, FOLDER = 0o100644, 0o100755, 0o120000, 0o160000, 0o040000
CONFLICT_MARK = "newer base"
AUTHOR = ("focus-optimizer", "focus-optimizer@noreply.invalid")


class Entry(NamedTuple):
    mode: int
    id: pygit2.Oid


Edits = Mapping[str, Entry | None]  # path -> its new content; None deletes it


class Merge(NamedTuple):
    tree: str
    conflicts: list[str]


def open_bare(folder: Path) -> pygit2.Repository:
    try:
        return pygit2.Repository(str(folder), RepositoryOpenFlag.NO_SEARCH)
    except pygit2.GitError:
        return pygit2.init_repository(folder, bare=True)


def has_conflict(data: bytes) -> bool:
    return f"<<<<<<< {CONFLICT_MARK}".encode() in data


def clear_locks(folder: Path) -> None:
    """A kill can leave a ref or the config locked for good. Call this only while no other run can be using `folder`."""
    for stale in (*folder.glob("*.lock"), *(folder / "refs").rglob("*.lock")):
        stale.unlink(missing_ok=True)


def copy_objects(source: pygit2.Repository, target: pygit2.Repository, root: pygit2.Oid) -> None:
    """Copy what `root` reaches and `target` lacks. Each object follows its children, so a kill leaves no hole."""
    stack = [(root, False)]
    while stack:
        oid, ready = stack.pop()
        if ready:
            target.odb.write(*source.odb.read(oid))
        elif not target.odb.exists(oid):
            stack.append((oid, True))
            item = source[oid]
            if isinstance(item, pygit2.Commit):
                stack.extend((child, False) for child in (item.tree_id, *item.parent_ids))
            elif isinstance(item, pygit2.Tree):
                stack.extend((child.id, False) for child in item if child.filemode != SUBMODULE)


class Repo:
    def __init__(self, folder: Path) -> None:
        self.git = open_bare(folder)

    def borrow(self, lender: "Repo", ref: str, sha: str) -> None:
        """Point `ref` at one of `lender`'s commits, and read its objects from there instead of copying them."""
        folder = Path(self.git.path)
        (folder / "objects" / "info" / "alternates").write_text(f"{lender.git.path}objects\n")
        self.git = open_bare(folder)
        self.git.references.create(ref, sha)

    def has(self, sha: str) -> bool:
        return sha in self.git

    def tree(self, sha: str) -> pygit2.Tree:
        """The tree that a commit's or a tree's id names."""
        return self.git[sha].peel(pygit2.Tree)

    def tree_id(self, sha: str) -> str:
        return str(self.tree(sha).id)

    def parents(self, sha: str) -> list[str]:
        return [str(parent) for parent in self.git[sha].peel(pygit2.Commit).parent_ids]

    def data(self, entry: Entry | None) -> bytes:
        return self.git[entry.id].read_raw() if entry and entry.mode != SUBMODULE else b""

    def text(self, entry: Entry | None) -> str:
        """Empty for a folder, too."""
        return self.data(entry).decode("utf-8-sig", "replace") if entry and entry.mode != FOLDER else ""

    def entry(self, sha: str, path: str) -> Entry | None:
        try:
            found = self.tree(sha)[path]
        except KeyError:
            return None
        return Entry(found.filemode, found.id)

    def blob(self, data: bytes, mode: int = FILE) -> Entry:
        return Entry(mode, self.git.create_blob(data))

    def files(self, sha: str) -> dict[str, Entry]:
        return {path: entry for path, entry in self.changes(None, sha).items() if entry}

    def changes(self, old: str | None, new: str) -> dict[str, Entry | None]:
        """The edits that turn `old` into `new`. Folders that are the same on both sides are not opened."""
        return dict(self._changes(self.tree(old).id if old else None, self.tree(new).id, ""))

    def _changes(self, old: pygit2.Oid | None, new: pygit2.Oid | None, at: str) -> Iterator[tuple[str, Entry | None]]:
        before, after = self._children(old), self._children(new)
        for name in {**before, **after}:
            was, now = before.get(name), after.get(name)
            if was == now:
                continue
            folders = [entry.id if entry and entry.mode == FOLDER else None for entry in (was, now)]
            if now and not folders[1]:
                yield at + name, now
            elif was and not folders[0]:
                yield at + name, None
            if any(folders):
                yield from self._changes(folders[0], folders[1], f"{at}{name}/")

    def _children(self, tree: pygit2.Oid | None) -> dict[str, Entry]:
        items = self.git[tree].peel(pygit2.Tree) if tree else ()
        return {item.name or "": Entry(item.filemode, item.id) for item in items}

    def edit(self, sha: str | None, edits: Edits) -> str:
        """The tree of `sha` with `edits` applied."""
        return str(self._edit(self.tree(sha) if sha else None, edits) or self.git.TreeBuilder().write())

    def _edit(self, tree: pygit2.Tree | None, edits: Edits) -> pygit2.Oid | None:
        builder = self.git.TreeBuilder() if tree is None else self.git.TreeBuilder(tree)
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in edits.items():
            name, _, rest = path.partition("/")
            if rest:
                below.setdefault(name, {})[rest] = entry
            elif entry:
                builder.insert(name, entry.id, entry.mode)
            elif builder.get(name) is not None:
                builder.remove(name)
        for name, inner in below.items():
            child = builder.get(name)
            folder = self.git[child.id].peel(pygit2.Tree) if child is not None and child.filemode == FOLDER else None
            if made := self._edit(folder, inner):
                builder.insert(name, made, FileMode.TREE)
            elif folder is not None:
                builder.remove(name)
        return builder.write() if len(builder) else None

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        author = pygit2.Signature(*AUTHOR)
        return str(self.git.create_commit(None, author, author, message, pygit2.Oid(hex=tree), list(parents)))

    def _diff(self, old: str, new: str) -> pygit2.Diff:
        """Compare only the changed files, so that the time follows the patch and not the repository."""
        edits = self.changes(old, new)
        before = {path: was for path in edits if (was := self.entry(old, path)) and was.mode != FOLDER}
        sides = [self.tree(self.edit(None, side)) for side in (before, edits)]
        return sides[0].diff_to_tree(sides[1], DiffOption.NORMAL)

    def patch(self, old: str, new: str) -> str:
        diff = self._diff(old, new)
        diff.find_similar()
        return "".join(patch.data.decode(errors="replace") for patch in diff if patch)

    def patch_id(self, old: str, new: str) -> str:
        """Names a patch by the lines that it adds and removes, so that it is known again on another base."""
        parts: list[bytes] = []
        for patch in filter(None, self._diff(old, new)):
            file = patch.delta.new_file
            parts += [file.raw_path, b"%o" % file.mode, file.id.raw if patch.delta.is_binary else b""]
            lines = (line for hunk in patch.hunks for line in hunk.lines if line.origin in "+-")
            parts += [line.origin.encode() + line.raw_content for line in lines]
        return str(pygit2.hash(b"\0".join(parts)))

    def rebase(self, work: str, old_base: str, new_base: str) -> Merge:
        """Move `work` to another base. Conflicting text gets markers; in any other conflict the base's side stands."""
        index = self.git.merge_trees(self.tree(old_base), self.tree(new_base), self.tree(work))
        conflicts: list[str] = []
        marked: dict[str, Entry] = {}
        for ancestor, ours, theirs in list(index.conflicts or ()):
            path = next(side.path for side in (ours, theirs, ancestor) if side)
            conflicts.append(path)
            del index.conflicts[path]
            if ours:
                marked[path] = Entry(ours.mode, ours.id)
            if ours and theirs and self._is_text(ours) and self._is_text(theirs):
                named = pygit2.IndexEntry(CONFLICT_MARK, ours.id, ours.mode)
                merged = self.git.merge_file_from_index(ancestor, named, theirs)
                marked[path] = self.blob(merged.contents.encode(), ours.mode)
        return Merge(self.edit(str(index.write_tree(self.git)), marked), conflicts)

    def _is_text(self, side: pygit2.IndexEntry) -> bool:
        data = self.data(Entry(side.mode, side.id))
        return side.mode in (FILE, EXECUTABLE) and b"\0" not in data and data.decode(errors="ignore").encode() == data
