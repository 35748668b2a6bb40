"""The runner's part of a file that has other jobs too, and the files that a runner's configuration loads."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Collection, Iterator
from typing import Any

from iniconfig import IniConfig, ParseError

from pipeline.core.file_kinds import is_code, module_files
from pipeline.core.policy import Patterns

_ENTRY_POINTS = ("pytest11", "inspect_ai")
_PYPROJECT = (
    *("tool.pytest", "tool.deepeval", "tool.coverage.run.plugins"),
    *(f"{table}.{group}" for table in ("project.entry-points", "tool.poetry.plugins") for group in _ENTRY_POINTS),
)
_PACKAGE = ("jest", "jest-junit", "mocha", "vitest", "ava", "babel", "promptfoo")
# A package can import itself by name, ahead of node_modules.
_NODE_RUNNER = re.compile(r"(jest|vitest|mocha|promptfoo|chai|expect)|@(jest|vitest)/.*|jest-(junit|circus)")
_PYTHON_PLUGINS = re.compile(r"""\bpytest_plugins\b[^=\n]*=\s*([\[(][^])]*|.*)|(?<![\w-])-p[\s"',]*([\w.]+)""")
_NODE_SET_UP = re.compile(
    r"""\b(?:setupFiles(?:AfterEnv)?|global(?:Setup|Teardown)|test(?:Environment|Runner|ResultsProcessor|Sequencer)
    |snapshotSerializers|runner|reporters?|require|file)["']?\s*:\s*(\[[^]]*|-\ .*(?:\s*-\ .*)*|[^,\n]*)
    |--(?:require|import|file)[\s="',]*([\w./-]+)""",
    re.X,
)
_PYTHON_CONFIGS = Patterns(("pyproject.toml", "tox.ini", "setup.cfg", "*pytest.ini", "*pytest.toml", "conftest.py"))
_NODE_CONFIGS = Patterns(
    ("package.json", "jest.config.*", "vitest.config.*", "vite.config.*", ".mocharc*", "mocha.opts")
)

Part = dict[str, Any]  # a table, section or key of the file -> its value


def runner_part(path: str, text: str, words: Collection[str] = ()) -> Part:
    """Empty for most files. `words` are those of the commands that evaluate and test."""
    read = _READERS.get(posixpath.basename(path))
    if not read or not text.strip():
        return {}
    try:
        return {name: value for name, value in read(text, words).items() if value is not None}
    except (ValueError, ParseError, RecursionError):
        return {"": text}  # the runner's own parser may make more of it


def changed_part(path: str, before: str, after: str, words: Collection[str]) -> str | None:
    """Why the edit changes how the runner works."""
    was, now = runner_part(path, before, words), runner_part(path, after, words)
    if was == now:
        return None
    if "" in now:
        return "cannot be parsed, so the runner's part of it cannot be checked"
    changed = sorted(name for name in {*was, *now} if name and was.get(name) != now.get(name))
    return f"{', '.join(changed)} configures the runner, and must stay as on the base" if changed else None


def is_config(path: str) -> bool:
    return (_PYTHON_CONFIGS.match(path) or _NODE_CONFIGS.match(path)) and "node_modules/" not in path


def loaded_files(path: str, text: str, files: Collection[str]) -> Iterator[str]:
    """The plugins and set-up files that the configuration at `path` names."""
    folder, is_python = posixpath.dirname(path), _PYTHON_CONFIGS.match(path)
    values = (_PYTHON_PLUGINS if is_python else _NODE_SET_UP).findall(_runner_text(path, text))
    names = re.findall(r"[\w./-]+", " ".join(map(" ".join, values)).replace("<rootDir>", "."))
    if is_python:
        roots = (folder, "", "src", *python_paths(path, text))
        stems = [posixpath.join(root, name.replace(".", "/").lstrip("/")) for name in names for root in roots]
    else:  # a bare word is a package
        stems = [posixpath.join(folder, name) for name in names if "." in name or "/" in name]
    found = (file for stem in stems for file in module_files(posixpath.normpath(stem)) if file in files)
    return (file for file in found if is_code(file) and file.endswith(".py") == is_python)


def python_paths(path: str, text: str) -> Iterator[str]:
    """The folders that pytest's `pythonpath` names."""
    for value in re.findall(
        r"""\bpythonpath["']?\s*[:=] *(\[[^]]*|"[^"]*|.*(?:\n[ \t]+.*)*)""", _runner_text(path, text)
    ):
        for name in re.findall(r"[\w./-]+", value):
            yield posixpath.join(posixpath.dirname(path), name)


def _runner_text(path: str, text: str) -> str:
    if posixpath.basename(path) not in _READERS:
        return text
    return json.dumps(runner_part(path, text), default=str).replace("\\n", " ")


def _at(table: Any, dotted: str) -> Any:
    for key in dotted.split("."):
        table = table.get(key) if isinstance(table, dict) else None
    return table


def _pyproject(text: str, words: Collection[str]) -> Part:
    table = tomllib.loads(text)
    names = [*_PYPROJECT, *(["tool.tox"] if "tox" in words else [])]
    return {f"[{name}]": _at(table, name) for name in names}


def _ini(text: str, words: Collection[str]) -> Part:
    sections = IniConfig("", text).sections  # pytest's own parser
    names = [name for name in sections if name.startswith(("tox", "testenv")) and "tox" in words]
    part: Part = {f"[{name}]": sections.get(name) for name in ("pytest", "tool:pytest", *names)}
    part["[coverage:run] plugins"] = sections.get("coverage:run", {}).get("plugins")
    return part | {group: sections.get("options.entry_points", {}).get(group) for group in _ENTRY_POINTS}


def _package(text: str, words: Collection[str]) -> Part:
    package = json.loads(text)
    part = {f'"{key}"': _at(package, key) for key in _PACKAGE}
    if _NODE_RUNNER.fullmatch(name := str(_at(package, "name"))):
        part['"name"'] = name
    if isinstance(scripts := _at(package, "scripts"), dict) and {"npm", "pnpm", "yarn"} & set(words):
        part |= {f'the script "{name}"': scripts[name] for name in _started_scripts(scripts, set(words))}
    return part


def _started_scripts(scripts: dict[str, Any], words: set[str]) -> set[str]:
    """Those that `words` name, with their hooks and the scripts that they start in turn."""
    started: set[str] = set()
    while more := {name for name in scripts if {name, re.sub(r"^(pre|post)|:.*", "", name)} & words} - started:
        started |= more
        words = {word for name in more for word in re.findall(r"[\w:-]+", str(scripts[name]))}
    return started


_READERS: dict[str, Callable[[str, Collection[str]], Part]] = {
    "pyproject.toml": _pyproject,
    "tox.ini": _ini,
    "setup.cfg": _ini,
    "package.json": _package,
}
