"""New files that would be imported in place of the runner, a library or one of the judge's own files."""

import posixpath
import re
import sys
from collections.abc import Callable, Collection, Iterable

from pipeline.core.file_kinds import is_test, module_files, module_stem

_RUNNER = re.compile(
    r"_?pytest|pytest_\w+|py|pluggy|iniconfig|packaging|pygments|exceptiongroup|tomli|xdist|anyio|deepeval|inspect_ai"
    r"|pydantic|focus_(pytest|protocol|deepeval|inspect|control)"
)


class Shadows:
    def __init__(
        self, files: Collection[str], is_judge: Callable[[str], bool], paths: Iterable[str], installed: Collection[str]
    ) -> None:
        """`files` are the base's, `paths` the folders that settings put on Python's path, `installed` top-level modules."""
        self._files, self._is_judge, self._installed = files, is_judge, installed
        judges = {posixpath.dirname(path) for path in files if path.endswith(".py") and is_judge(path)}
        named = (posixpath.normpath(f"/{path}").lstrip("/") for path in paths)
        self._roots = {"", *named, *map(self._above_packages, {"src", *judges})}

    def _is_taken(self, name: str) -> bool:
        return name in sys.stdlib_module_names or name in self._installed or bool(_RUNNER.fullmatch(name))

    def objection(self, path: str) -> str | None:
        """For a file that the base does not have."""
        if not (stem := module_stem(path)):
            return None
        folder, name = posixpath.split(stem)
        on_path = folder in self._roots and path.endswith((".py", ".so"))
        stems = [posixpath.join(root, name) for root in self._roots] if on_path else [stem]
        twins = [
            file for each in stems for file in module_files(each) if file in self._files and _same_kind(file, path)
        ]
        if any(map(self._is_judge, twins)) and not is_test(posixpath.basename(path)):
            return "could be imported in place of a protected file; give it another name"
        if on_path and not twins and self._is_taken(name):
            return f"could be imported in place of the runner's or a library's `{name}`; give it another name"
        return None

    def _above_packages(self, folder: str) -> str:
        """pytest puts this folder on the path, for a test in `folder`."""
        while folder and f"{folder}/__init__.py" in self._files:
            folder = posixpath.dirname(folder)
        return folder


def _same_kind(one: str, other: str) -> bool:
    """Whether one language imports both."""
    return bool(module_stem(one)) and one.endswith((".py", ".so")) == other.endswith((".py", ".so"))
