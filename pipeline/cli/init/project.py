"""A project as its base commit shows it, and which of its paths an agent should and should not edit."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pygit2

from pipeline.core.policy import DEFAULT_FORBID, Patterns

Table = dict[str, Any]  # of focus.toml

_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|vue|svelte|go|rs|rb|java|kt|php)$")
_SOURCE_FOLDERS = ("src", "lib", "prompts")
_TOOLING = re.compile(
    r"(docs?|examples?|samples?|scripts?|tools|bench\w*|dist|build|vendor|node_modules|third_party|migrations)/.*"
    r"|\..*|(setup|noxfile|conftest|manage|tasks|versioneer|[gG]ulpfile|Gruntfile)\.\w+|[^/]*\.conf(ig)?\.\w+"
)
_CHECKS = (
    *("tests/", "test/", "__tests__/", "__snapshots__/", "__mocks__/", "/testing/", "/spec/", "evals/", "/eval/"),
    *("test_*.py", "*_test.py", "tests.py", "*.test.*", "*.spec.*", "*_test.go", "/test.*", "promptfooconfig.*"),
)


class Project:
    def __init__(self, git: pygit2.Repository, sha: str) -> None:
        self.root = Path(git.workdir)
        self._tree = git[sha].peel(pygit2.Tree)
        self.files = sorted(_walk(self._tree, ""))

    def text(self, path: str) -> str:
        return self._tree[path].read_raw().decode("utf-8-sig", "replace") if path in self._tree else ""

    def matching(self, *patterns: str) -> list[str]:
        return list(filter(Patterns(patterns).match, self.files))

    def policy(self) -> Table:
        forbid, left = [], self.files
        for pattern in _CHECKS:
            matches = Patterns([pattern]).match
            if len(rest := [path for path in left if not matches(path)]) < len(left):
                forbid.append(pattern)
                left = rest
        never = Patterns(DEFAULT_FORBID)
        allow = set()
        for path in left:
            top, nested, _ = path.partition("/")
            wanted = _CODE.search(path) or (top in _SOURCE_FOLDERS if nested else top.startswith("prompt"))
            if wanted and not _TOOLING.fullmatch(path) and not never.match(path):
                literal = re.sub(r"[][*?!# ]", r"\\\g<0>", top)
                allow.add(f"{literal}/**" if nested else f"/{literal}")
        return {"allow": sorted(allow) or ["src/**"], "forbid": forbid}


def _walk(tree: pygit2.Tree, at: str) -> Iterator[str]:
    for item in tree:
        if isinstance(item, pygit2.Tree):
            yield from _walk(item, f"{at}{item.name}/")
        elif isinstance(item, pygit2.Blob):
            yield f"{at}{item.name}"
