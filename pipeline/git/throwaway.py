"""The `.git` that programs see: one commit, no history, no hidden file. The controller never opens it again."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

import pygit2

from pipeline.git.repo import AUTHOR, Repo, copy_objects, open_bare
from pipeline.git.scan import remove

_CONFIG = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n[user]\n\tname = {}\n\temail = {}\n".format(
    *AUTHOR
)


class Throwaway:
    """Keeps a store of only those objects that programs may read, and points each new `.git` at it."""

    def __init__(self, repo: Repo, folder: Path) -> None:
        self._repo, self._folder = repo, folder
        self.objects = folder / "objects"
        self._admitted = lru_cache(3)(self._admit)  # the base, the best and the candidate

    def plant(self, dot_git: Path, tree: str, exclude: Iterable[str]) -> None:
        commit, index = self._admitted(tree)
        remove(dot_git)
        files = {
            "HEAD": "ref: refs/heads/main\n",
            "refs/heads/main": commit + "\n",
            "config": _CONFIG,
            "info/exclude": "".join(f"/{path}\n" for path in exclude),
            "objects/info/alternates": f"{self.objects}\n",
        }
        for name, text in files.items():
            (dot_git / name).parent.mkdir(parents=True, exist_ok=True)
            (dot_git / name).write_text(text)
        (dot_git / "index").write_bytes(index)

    def _admit(self, tree: str) -> tuple[str, bytes]:
        """Put `tree` into the store. Gives a commit of it, and an index."""
        store, source = open_bare(self._folder), self._repo.git
        commit = pygit2.Oid(hex=self._repo.commit(tree, [], "Starting point\n"))
        if not any((self.objects / "pack").glob("*.idx")):  # one pack is much cheaper than a file for each object
            pack = pygit2.PackBuilder(source)
            pack.add_recur(commit)
            pack.write(self.objects / "pack")
        copy_objects(source, store, commit)
        for stale in self._folder.glob("new-index*"):
            stale.unlink()
        index = pygit2.Index(str(self._folder / "new-index"))
        index.read_tree(self._repo.tree(tree))
        index.write()
        return str(commit), (self._folder / "new-index").read_bytes()
