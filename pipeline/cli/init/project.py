"""A project as its base commit shows it, and which of its paths an agent should and should not edit."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse
from pathlib import Path
from typing import Any

import pygit2

from pipeline.cli.init.judge_files import JudgeFiles
from pipeline.core.file_kinds import TEST_FILES, TEST_FOLDERS, is_code
from pipeline.core.policy import DEFAULT_FORBID, Patterns
from pipeline.git.scan import ancestors

Table = dict[str, Any]  # of focus.toml

_SOURCE_FOLDERS = ("src", "lib", "prompts")
_TOOLING = re.compile(
    r"(docs?|examples?|samples?|scripts?|tools|bench\w*|dist|build|vendor|node_modules|third_party|migrations)/.*"
    r"|\..*|(setup|noxfile|conftest|manage|tasks|versioneer|[gG]ulpfile|Gruntfile)\.\w+|[^/]*\.conf(ig)?\.\w+"
)
_CHECKS = (*TEST_FOLDERS, "__snapshots__/", "__mocks__/", "evals/", "/eval/", *TEST_FILES, "promptfooconfig.*")


class Project:
    def __init__(self, git: pygit2.Repository, sha: str) -> None:
        self.root = Path(git.workdir)
        self._git, self._blobs = git, dict(_walk(git[sha].peel(pygit2.Tree), ""))
        self.files = sorted(self._blobs)

    def text(self, path: str) -> str:
        return self._git[self._blobs[path]].read_raw().decode("utf-8-sig", "replace") if path in self._blobs else ""

    def matching(self, *patterns: str) -> list[str]:
        return list(filter(Patterns(patterns).match, self.files))

    def policy(self, evals: Collection[str] = ()) -> Table:
        """`evals` are the files that the evaluator is told to run."""
        forbid, left = [], self.files
        for pattern in _CHECKS:
            matches = Patterns([pattern]).match
            if len(rest := [path for path in left if not matches(path)]) < len(left):
                forbid.append(pattern)
                left = rest
        judge = JudgeFiles(self.files, self.text, {*self.files} - {*left} | {*evals})
        folders = [_literal(f"{folder}/") for folder in judge.test_folders]
        add = [*(pattern for pattern in forbid if pattern in TEST_FOLDERS), *folders]
        hidden = list(map(_literal, judge.holdout()))
        closed = Patterns([*DEFAULT_FORBID, *folders, *hidden, *map(_literal, [*judge.helpers, *evals])])
        allow = _allowed(filterfalse(closed.match, left))
        allowed, in_folders = Patterns(allow), Patterns([*forbid, *folders, *hidden])
        data = (path for path in judge.data if allowed.match(path))
        forbid += [*folders, *self._patterns_for({*filterfalse(in_folders.match, [*judge.helpers, *data])})]
        return {
            key: value
            for key, value in {"allow": allow, "add": add, "forbid": forbid, "hidden": hidden}.items()
            if value
        }

    def _patterns_for(self, paths: set[str]) -> list[str]:
        """A folder stands for its files where all of them, and several, are meant."""
        others = {folder for path in self.files if paths and path not in paths for folder in ancestors(path)}
        sizes = Counter(map(posixpath.dirname, paths))
        whole = {folder for folder, size in sizes.items() if folder and size > 1 and folder not in others}
        names = {f"{folder}/" if (folder := posixpath.dirname(path)) in whole else path for path in paths}
        return sorted(map(_literal, names))


def _allowed(paths: Iterable[str]) -> list[str]:
    allow = set()
    for path in paths:
        top, nested, _ = path.partition("/")
        wanted = is_code(path) or (top in _SOURCE_FOLDERS if nested else top.startswith("prompt"))
        if wanted and not _TOOLING.fullmatch(path):
            allow.add(f"{_literal(top)[1:]}/**" if nested else _literal(top))
    return sorted(allow) or ["src/**"]


def _literal(path: str) -> str:
    """The pattern for this path alone."""
    return "/" + re.sub(r"[][*?!# ]", r"\\\g<0>", path)


def _walk(tree: pygit2.Tree, at: str) -> Iterator[tuple[str, pygit2.Oid]]:
    for item in tree:
        if isinstance(item, pygit2.Tree):
            yield from _walk(item, f"{at}{item.name}/")
        elif isinstance(item, pygit2.Blob):
            yield f"{at}{item.name}", item.id
