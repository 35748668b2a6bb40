"""The `.git` that programs see: one commit, no history, no hidden file. The controller never opens it again."""

import shutil
from collections.abc import Iterable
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
        self._made: tuple[str, str] | None = None  # the tree in the cached index, and its commit

    def plant(self, dot_git: Path, tree: str, exclude: Iterable[str]) -> None:
        if not self._made or self._made[0] != tree:
            self._made = tree, self._admit(tree)
        remove(dot_git)
        files = {
            "HEAD": "ref: refs/heads/main\n",
            "refs/heads/main": self._made[1] + "\n",
            "config": _CONFIG,
            "info/exclude": "".join(f"/{path}\n" for path in exclude),
            "objects/info/alternates": f"{self.objects}\n",
        }
        for name, text in files.items():
            (dot_git / name).parent.mkdir(parents=True, exist_ok=True)
            (dot_git / name).write_text(text)
        shutil.copyfile(self._folder / "cached-index", dot_git / "index")

    def _admit(self, tree: str) -> str:
        store, source = open_bare(self._folder), self._repo.git
        commit = pygit2.Oid(hex=self._repo.commit(tree, [], "Starting point\n"))
        if not any((self.objects / "pack").glob("*.idx")):  # one pack is much cheaper than a file for each object
            pack = pygit2.PackBuilder(source)
            pack.add_recur(commit)
            pack.write(self.objects / "pack")
        copy_objects(source, store, commit)
        for stale in self._folder.glob("cached-index*"):
            stale.unlink()
        index = pygit2.Index(str(self._folder / "cached-index"))
        index.read_tree(self._repo.tree(tree))
        index.write()
        return str(commit)
