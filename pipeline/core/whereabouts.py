"""Which files hold the holdout cases, going by where their ids are spelled out."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from pipeline.core.holdout import own_name
from pipeline.core.name_index import NameIndex

_NUMBERED = re.compile(r"""(?im)id["']?\s*[:=]\s*["']?(\d+)\b|^(\d+)(?=[,\t]|\r?$)""")


class Whereabouts(NamedTuple):
    readable: list[str]  # files that hold or name a holdout case, and that the agent can read
    unplaced: list[str]  # cases that are not shown to be in a hidden file, and only there


def case_file(case: str) -> str:
    """The file that an id such as `tests/test_a.py::test_b` begins with, if it does."""
    return case.partition("::")[0]


class CaseFinder:
    def __init__(self, cases: Iterable[str], files: Collection[str], hidden: Collection[str]) -> None:
        self._files, self._hidden = files, hidden
        self.cases = list(cases)
        self._ids = set(self.cases)
        self._all_names = {name for case in self.cases for name in self._names(case)}
        self._index = NameIndex(self._all_names)

    def whereabouts(self, texts: Iterable[tuple[str, str]]) -> Whereabouts:
        """`texts` gives each file's path and text."""
        in_hidden, in_open, readable = set[str](), set[str](), set[str]()
        for path, text in texts:
            names = set(self._spelled_in(path, text))
            (in_hidden if path in self._hidden else in_open).update(names)
            if any(map(self._gives_away, names)):
                readable.add(path)
        readable.update(case_file(case) for case in self.cases if self._is_plain_test(case))
        unplaced = [case for case in self.cases if not self._is_placed(case, in_hidden, in_open)]
        return Whereabouts(sorted(readable.difference(self._hidden)), unplaced)

    def _is_placed(self, case: str, in_hidden: set[str], in_open: set[str]) -> bool:
        if case_file(case) in self._hidden or (_task(case) in in_hidden and _task(case) not in in_open):
            return True
        names = self._names(case) - {_task(case)}
        return not (self._is_plain_test(case) or names.isdisjoint(in_hidden)) and names.isdisjoint(in_open)

    def _gives_away(self, name: str) -> bool:
        """Whether it is unlikely to stand in a file by chance."""
        if name.startswith("def ") or name.isdecimal():
            return False
        return len(name) > (2 if name in self._ids else 12) or bool(re.fullmatch(r"[^\W\d]+[-_ ]\d+", name))

    def _is_plain_test(self, case: str) -> bool:
        """A test with parameters may take them from another file."""
        return case_file(case) in self._files and not case.endswith("]")

    def _names(self, case: str) -> set[str]:
        """Tests in different files often share a name, so that of a plain test shows nothing."""
        if self._is_plain_test(case):
            return {case}
        return {case, own_name(case), _task(case)} - {""}

    def _spelled_in(self, path: str, text: str) -> Iterator[str]:
        stem = PurePosixPath(path).stem
        if stem in self._all_names:
            yield stem
        names = {name for name, _ in self._index.find(text)}
        numbered = set(map("".join, _NUMBERED.findall(text))) if names else set()
        yield from (name for name in names if name in numbered or not name.isdecimal())


def _task(case: str) -> str:
    """How the file of an Inspect task, which gives ids such as `task/1`, defines it."""
    task = case.partition("/")[0]
    return f"def {task}" if task != case and task.isidentifier() and "::" not in case else ""
