"""A patch that may edit a test file may rename or remove that file's tests. Nothing else excuses a test that did not run."""

import re
from functools import cached_property
from pathlib import PurePosixPath

from pipeline.git.repo import FOLDER, Repo
from pipeline.programs.suite import SuiteRun


class RenamedTests:
    def __init__(self, repo: Repo, base: str, sha: str) -> None:
        self._repo, self._base, self._sha = repo, base, sha

    def explains(self, test: str, run: SuiteRun) -> bool:
        """Whether the patch edited the file that defines `test`, so that it is gone or runs under another id."""
        if test in run.skipped:
            return False
        owner, name = _owner_and_name(test)
        defined = re.compile(rf"(?<!\w){re.escape(name)}(?!\w)")
        for path, (before, after) in self._edited.items():
            if _names_file(owner, path) and defined.search(before):
                return not defined.search(after) or _runs_in(run, path, name)
        return False

    @cached_property
    def _edited(self) -> dict[str, tuple[str, str]]:
        """The base's files that the patch changed or deleted, as they were and as they are."""
        repo, edited = self._repo, {}
        for path, entry in repo.changes(self._base, self._sha).items():
            if (before := repo.entry(self._base, path)) and before.mode != FOLDER:
                edited[path] = repo.data(before).decode(errors="replace"), repo.data(entry).decode(errors="replace")
        return edited


def _owner_and_name(test: str) -> tuple[str, str]:
    """`tests.test_a.TestB::test_c[1]` is owned by `tests.test_a.TestB`, and named `test_c`."""
    owner, _, name = re.sub(r"(?<=\w)[\[(].*", "", test, flags=re.S).rpartition("::")
    return owner, name.rpartition(" > ")[2]  # Vitest puts the enclosing suites before the title


def _names_file(owner: str, path: str) -> bool:
    """Whether the file's name, less its extension, stands whole in a JUnit class name."""
    return bool(re.search(rf"(^|[./\\:]){re.escape(PurePosixPath(path).stem)}($|[.:$])", owner))


def _runs_in(run: SuiteRun, path: str, name: str) -> bool:
    """With other parameters, or in another class of the same file."""
    passing = map(_owner_and_name, run.passing)
    return any(other == name and _names_file(owner, path) for owner, other in passing)
