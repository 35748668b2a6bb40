"""Tell the helpers and data that cases read from the code under test, going by what names what."""

import posixpath
import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from pipeline.core.file_kinds import is_code, is_test, module_stem
from pipeline.git.scan import ancestors

_MAX_UNUSED = 2  # modules that nothing imports, such as a conftest.py; a folder with more is the application's
_HELPER_NAME = re.compile(
    r"(?i)(^|[/_.-])(test(ing|utils?|lib|kit|helpers?|data)|fixtures?|gold(en)?|expected|graders?|grading|judges?"
    r"|scorers?|oracle|rubrics?|assertions|matchers|mocks?|fakes?|ground_?truth)($|[/_.-])"
)
_ASSERTS = re.compile(
    r"""(?m)^\s*(import|from) (pytest|deepeval)\b|["'](node:assert|assert|chai|vitest|@jest/)[\w/]*["']"""
)
_CHECKS = re.compile(r"(?m)^\s*assert\b(?! isinstance| .* is not None)|\bexpect\(")
_APPLICATION_INPUT = re.compile(r"(?i)prompt|template|(^|[/_.-])(config|settings|system|instructions?)($|[/_.-])")
_ENTRY_POINT = re.compile(r"(^|/)(__main__|main|app|cli|server|index)\.\w+$")
_SOURCE_FOLDER = re.compile(r"(^|/)(src|lib|app)$")
_HOLDOUT = re.compile(r"(?i)(^|[/_.-])(hold[-_]?out|held[-_]?out)s?($|[/_.-])")
_PYTHON_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]+(\([^)]*|.*)")
_LITERAL = re.compile(r"""["'`]([^"'`\n]{1,200})["'`]""")


class JudgeFiles:
    def __init__(self, files: Collection[str], text: Callable[[str], str], cases: Collection[str]) -> None:
        """`cases` are the files that are known to be the judge's: tests, evals, and all in their usual folders."""
        self._files, self._text, self._cases = set(files), text, set(cases)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_folder: dict[str, list[str]] = defaultdict(list)
        self._by_stem: dict[str | None, list[str]] = defaultdict(list)
        for path in files:
            self._by_stem[module_stem(path)].append(path)
            self._by_name[posixpath.basename(path)].append(path)
            self._by_folder[posixpath.dirname(path)].append(path)
        self._imports = {path: set(self._imported(path)) - {path} for path in filter(is_code, files)}
        self._code = sorted(self._imports)
        self._importers: dict[str, set[str]] = defaultdict(set)
        for path, modules in self._imports.items():
            for module in modules:
                self._importers[module].add(path)

    @cached_property
    def test_folders(self) -> list[str]:
        """Those whose name does not give them away, such as `checks`."""
        tests = (path for path in self._cases if is_test(posixpath.basename(path)) and is_code(path))
        folders = {posixpath.dirname(path) for path in tests if not is_test(f"{posixpath.dirname(path)}/_")} - {""}
        found = set(filter(self._is_test_folder, folders))
        return sorted(folder for folder in found if found.isdisjoint(ancestors(folder)))

    @cached_property
    def helpers(self) -> set[str]:
        """Modules beside the code under test that only the judge imports, and that check or are named for it."""
        judge = set(self._known)
        waiting = list(judge)
        while waiting:
            found = {module for module in self._imports.get(waiting.pop(), ()) if module not in judge}
            found = {module for module in found if self._importers[module] <= judge and self._is_helper(module)}
            judge |= found
            waiting += found
        return judge - self._known

    @cached_property
    def data(self) -> set[str]:
        """What the judge's code names, unless it is an input of the application."""
        judge = self._known | self.helpers
        named = {file for path in filter(is_code, judge) for file in self._named(path)} - judge
        read = {file for path in self._imports.keys() - judge for file in self._named(path)} if named else set()
        return {
            path for path in named if _HELPER_NAME.search(path) or not (path in read or _APPLICATION_INPUT.search(path))
        }

    def holdout(self) -> list[str]:
        """The files and folders that are named for a holdout, apart from those of the application."""
        judge = self._known | self.helpers
        found = set()
        for path in filter(_HOLDOUT.search, self._files):
            if path in judge or not (is_code(path) or path.endswith((".md", ".rst"))):
                parts = path.split("/")
                end = next(at for at, part in enumerate(parts, 1) if _HOLDOUT.search(part))
                found.add(path if end == len(parts) else "/".join(parts[:end]) + "/")
        used = [path for path in self._imports.keys() - judge if self._importers[path] - judge]
        return sorted(name for name in found if not any(path.startswith(name) for path in used))

    @cached_property
    def _known(self) -> set[str]:
        folders = tuple(f"{folder}/" for folder in self.test_folders)
        return self._cases | {path for path in self._files if path.startswith(folders)}

    @cached_property
    def _tested(self) -> set[str]:
        """The names of the modules that tests are named after."""
        stems = (posixpath.basename(path).partition(".")[0] for path in self._cases)
        return {re.sub(r"^test_|_test$", "", stem) for stem in stems}

    def _is_tested(self, path: str) -> bool:
        return posixpath.basename(module_stem(path) or "") in self._tested

    def _is_test_folder(self, folder: str) -> bool:
        """It uses code from elsewhere, and no code elsewhere uses it."""
        inside = set(self._code[bisect(self._code, f"{folder}/") : bisect(self._code, f"{folder}0")])  # 0 follows /
        others = [path for path in inside - self._cases if not path.endswith("/__init__.py")]
        if _SOURCE_FOLDER.search(folder) or any(map(self._is_tested, others)) or any(map(_ENTRY_POINT.search, others)):
            return False
        unused = [path for path in others if not self._importers[path]]
        if len(unused) > _MAX_UNUSED or any(self._importers[path] - inside - self._cases for path in inside):
            return False
        return all(map(self._is_helper, others)) or any(self._imports[path] - inside - self._cases for path in inside)

    def _is_helper(self, path: str) -> bool:
        if self._is_tested(path) or not is_code(path):
            return False
        text = self._text(path)
        name = posixpath.basename(path)
        return bool(_HELPER_NAME.search(name) or _ASSERTS.search(text) or _CHECKS.search(text))

    def _imported(self, path: str) -> Iterator[str]:
        text, folder = self._text(path), posixpath.dirname(path)
        if path.endswith(".py"):
            stems = _python_imports(text, folder)
        else:
            relative = (name for name in _LITERAL.findall(text) if name.startswith("."))
            stems = {posixpath.join(folder, module_stem(name) or name) for name in relative}
        return (file for stem in stems for file in self._by_stem.get(posixpath.normpath(stem), ()) if is_code(file))

    def _named(self, path: str) -> Iterator[str]:
        """The files, other than code, that strings in `path` name: outright, by a pattern, or by their folder."""
        here = posixpath.dirname(path)
        literals = {re.sub(r"\$?\{[^}]*\}|%[sd]", "*", text).strip("/") for text in _LITERAL.findall(self._text(path))}
        return (file for literal in literals for file in self._meant_by(literal, here) if not is_code(file))

    def _meant_by(self, literal: str, here: str) -> list[str]:
        folder, name = posixpath.split(literal)
        if "*" in name and "." in name:
            folders = (here, posixpath.normpath(posixpath.join(here, folder)), folder.lstrip("*/") or here)
            beside = (file for each in folders for file in self._by_folder.get(each, ()))
            return [file for file in beside if fnmatchcase(posixpath.basename(file), name)]
        near = [posixpath.normpath(posixpath.join(root, literal)) for root in (here, "")]
        if found := self._files.intersection(near):
            return list(found)
        by_name = self._by_name.get(name, []) if "." in name else []
        return by_name or [file for each in near for file in self._data_folder(each)]

    def _data_folder(self, folder: str) -> list[str]:
        files = self._by_folder.get(folder, [])
        return [] if any(map(is_code, files)) else files


def _python_imports(text: str, folder: str) -> set[str]:
    """Each path, less its ending, that an import may mean."""
    stems = set()
    for package, names in _PYTHON_IMPORT.findall(text):
        dots = len(package) - len(package.lstrip("."))
        roots = (
            [posixpath.join(folder, *[".."] * (dots - 1))] if dots else ["", "src", folder, posixpath.dirname(folder)]
        )
        modules = [package, *(f"{package}.{name}" for name in re.findall(r"[\w.]+", names.partition("#")[0]))]
        stems |= {posixpath.join(root, name.strip(".").replace(".", "/")) for root in roots for name in modules if name}
    return stems
