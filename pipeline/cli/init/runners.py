"""How a project's dependencies are installed and its tests are run."""

import json
import os
import re
import shlex
import shutil
import subprocess
import tomllib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.cli.init.project import Project, Table
from pipeline.core.errors import FocusError

# Only a command's first word is looked up outside the sandbox, so `sh -c` would miss a Python in the home folder.
_VENV = """import subprocess, sys, venv
venv.create(".venv", symlinks=True, with_pip=True{upgrade})
sys.exit(subprocess.call({install}))
"""
_FOR_TESTS = ("test", "tests", "testing", "dev")
_FOR_EVALS = ("eval", "evals")
_NODE_RUNNERS = {
    "vitest": ("vitest", "run", "--reporter=junit", "--outputFile=${FOCUS_RESULTS}"),
    "jest": ("jest", "--ci", "--reporters=jest-junit"),
    "mocha": ("mocha", "--reporter=xunit", "--reporter-option=output=${FOCUS_RESULTS}"),
    "node": ("node", "--test", "--test-reporter=junit", "--test-reporter-destination=${FOCUS_RESULTS}"),
}
_JEST = {"JEST_JUNIT_OUTPUT_FILE": "${FOCUS_RESULTS}", "JEST_JUNIT_CLASSNAME": "{filepath}"}
_LOCKS = {
    "package-lock.json": ["npm", "ci"],
    "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile"],
    "yarn.lock": ["yarn", "install", "--frozen-lockfile"],
}


class Runner(NamedTuple):
    name: str
    setup: Table | None
    evaluator: Table  # the suite as the evaluator
    tests: Table  # the suite as a guard, beside another evaluator


def _parsed(project: Project, path: str, parse: Callable[[str], Any]) -> Table:
    try:
        data = parse(text) if (text := project.text(path)) else {}
    except (ValueError, RecursionError) as error:
        raise FocusError(f"The committed {path} cannot be read: {error}. Mend it, commit, and try again.") from None
    return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else {}


def python_runner(project: Project, tools: tuple[str, ...] = ()) -> Runner:
    """`tools` are distributions to install beside pytest."""
    wanted, venv = _requirements(project), _venv(project)
    shared: Table = {}
    if "-e" not in wanted and project.matching("/src/**/*.py"):
        shared["env"] = {"PYTHONPATH": "src"}  # ahead of any copy that is installed
    if venv and not wanted:
        command = [str(venv / "bin/python"), "-m", "pytest"]
        tests = {"command": [*command, "--junitxml=${FOCUS_RESULTS}"], **shared}
        return Runner(f"pytest, from {venv}", None, {"preset": "pytest", "command": command, **shared}, tests)
    install = json.dumps([".venv/bin/pip", "install", *wanted, "pytest", *tools], ensure_ascii=False)
    script = _VENV.format(install=install, upgrade=", upgrade_deps=True" * ("--group" in wanted))
    sources = _sources(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_CERT"), offline="PIP_NO_INDEX")
    tests = {"command": ["pytest", "--junitxml=${FOCUS_RESULTS}"], **shared}
    return Runner(
        "pytest", {"command": [_python(venv), "-c", script], **sources}, {"preset": "pytest", **shared}, tests
    )


def _requirements(project: Project) -> list[str]:
    """pip's arguments. The install is editable, so that it follows the checkout from the base to each candidate."""
    config = _parsed(project, "pyproject.toml", tomllib.loads)

    def chosen(names: Any) -> list[str]:
        return [*[name for name in _FOR_TESTS if name in names][:1], *(name for name in _FOR_EVALS if name in names)]

    wanted = []
    extras = chosen(config.get("project", {}).get("optional-dependencies", {}))
    if "build-system" in config or "setup.py" in project.files:
        legacy = project.text("setup.py") + project.text("setup.cfg")
        extras = extras or chosen(re.findall(r"(\w+)['\"]?\s*[:=]", legacy.partition("extras_require")[2]))
        wanted += ["-e", f".[{','.join(extras)}]" if extras else "."]
    elif "project" in config:  # an application, which may not build as a package
        optional = config["project"].get("optional-dependencies", {})
        wanted += [*config["project"].get("dependencies", []), *(item for name in extras for item in optional[name])]
    for group in chosen(config.get("dependency-groups", {})):
        wanted += ["--group", group]
    lists = {
        name: path
        for path in project.matching("/*requirements*.txt", "/requirements/*.txt", "/tests/requirements.txt")
        if (name := re.sub(r"requirements|\.txt$|[-_/.]", "", path) or "base")
    }
    for name in (*({"base"} & lists.keys()), *chosen(lists)):
        wanted += ["-r", lists[name]]
    return wanted


def _venv(project: Project) -> Path | None:
    folders = [project.root / ".venv", project.root / "venv", *map(Path, filter(None, [os.environ.get("VIRTUAL_ENV")]))]
    return next((folder for folder in folders if {"pytest", "inspect"} & {p.name for p in folder.glob("bin/*")}), None)


def _python(venv: Path | None) -> str:
    """The version that the team's venv has, by a name that another machine can have too."""
    version = next(venv.glob("lib/python3.*"), None) if venv else None
    if not (venv and version):
        return "python3"
    for name in filter(shutil.which, (version.name, "python3")):  # a version manager's shim may lead nowhere
        if subprocess.run([name, "-V"], capture_output=True, text=True).stdout.startswith(
            f"Python {version.name[6:]}."
        ):
            return name
    return str(venv / "bin/python")


def node_packages(project: Project) -> Table:
    package = _parsed(project, "package.json", json.loads)
    return {**package.get("dependencies", {}), **package.get("devDependencies", {})}


def node_setup(project: Project, *more: str) -> Table:
    command = next((command for lock, command in _LOCKS.items() if lock in project.files), ["npm", "install"])
    if more:
        command = ["npm", "install", "--no-save", *more]
    return {"command": command, **_sources(("npm_config_registry",), "npm_config_offline", "npm_config_cache")}


def node_runner(project: Project) -> Runner | None:
    package, installed = _parsed(project, "package.json", json.loads), node_packages(project)
    script = str(package.get("scripts", {}).get("test", ""))
    named = [name for name in _NODE_RUNNERS if re.search(r"\bnode\b.* --test\b" if name == "node" else name, script)]
    if not (name := next(iter([*named, *(name for name in _NODE_RUNNERS if name in installed)]), None)):
        return None
    command = _node_command(name, script)
    tests: Table = {"command": command, **({"env": _JEST} if name == "jest" else {})}
    more = ["jest-junit"] if name == "jest" and "jest-junit" not in installed else []
    setup = node_setup(project, *more) if installed or "workspaces" in package else None
    return Runner(
        "node --test" if name == "node" else name, setup, {"format": "junit", **tests, "deterministic": True}, tests
    )


def _node_command(name: str, script: str) -> list[str]:
    """The command for the runner `name`, where `script` is the package's own test script."""
    command = list(_NODE_RUNNERS[name])
    with suppress(ValueError):  # a script that only starts the runner has arguments worth keeping
        words = shlex.split(script)
        if words[:1] == [name] and not re.search(r"[&|;$<>]|reporter|-R\b|watch|coverage|bail", script):
            kept = [word for word in words if word not in command]
            # Before version 21, node leaves globs to the shell.
            command = ["sh", "-c", " ".join([*command, *kept])] if name == "node" and "*" in script else command + kept
    return command


def _sources(addresses: tuple[str, ...], offline: str, store: str | None = None) -> Table:
    """Where the operator's own installer gets packages. The sandbox passes no variable by itself."""
    is_offline = os.environ.get(offline, "").lower() in ("1", "true", "yes", "on")
    names = [*addresses, *([offline, store] if is_offline else [])]
    given = {name: os.environ[name] for name in names if name and os.environ.get(name)}
    private = [name for name, value in given.items() if re.search(r"://.*[@?]", value)]
    env = {name: value for name, value in given.items() if name not in private}
    read = [
        word for value in env.values() for word in [value, *value.split()] if word[0] == "/" and Path(word).exists()
    ]
    table = {"network": not is_offline, "env": env, "pass_env": private, "read": list(dict.fromkeys(read))}
    return {key: value for key, value in table.items() if value}
