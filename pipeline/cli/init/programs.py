"""The program tables of focus.toml: the evaluator, what it needs, and the agents on this machine."""

import os
import re
import shutil
from pathlib import Path

from pipeline.cli.init.project import Project, Table
from pipeline.cli.init.runners import Runner, node_packages, node_runner, node_setup, python_runner
from pipeline.programs.agent.presets import PRESETS, PROVIDERS

_PYTESTS = ("test_*.py", "*_test.py")
OWN_EVALUATOR = {"command": ["python3", "evals/run.py"], "list_command": ["python3", "evals/run.py", "--list"]}


def evaluation(project: Project) -> tuple[str, Table]:
    """What was found, and its tables. An eval tool comes before a test suite, which then only guards the patch."""
    pytests, node = project.matching(*_PYTESTS), node_runner(project)
    if configs := project.matching(*(f"promptfooconfig.{end}" for end in ("yaml", "yml", "json", "js", "cjs", "mjs"))):
        config = min(configs, key=len)
        return f"promptfoo, with {config}", _promptfoo_tables(project, config, pytests, node)
    if tasks := _containing(project, project.matching("*.py"), r"(?s)\binspect_ai\b.*\n@task\b"):
        return "Inspect AI", _inspect_tables(project, tasks, pytests)
    if judged := _containing(project, pytests, r"(?m)^(from|import) deepeval\b"):
        return "DeepEval", _deepeval_tables(project, judged, pytests)
    scripts = project.matching("*.test.*", "*.spec.*", "test/**/*.*js", "__tests__/")
    mostly_node = node is not None and len(scripts) > len(pytests)
    suite = python_runner(project) if pytests and not mostly_node else node
    if suite:
        return suite.name, {"setup": suite.setup, "evaluator": suite.evaluator}
    return "", {"evaluator": OWN_EVALUATOR}


def _promptfoo_tables(project: Project, config: str, pytests: list[str], node: Runner | None) -> Table:
    evaluator = {"preset": "promptfoo", "args": ["-c", config], "gateways": _models(project, [config])}
    packages = node_packages(project)
    suite = node
    if not suite and pytests and "promptfoo" not in packages:
        suite = python_runner(project)
    if suite:
        return {"setup": suite.setup, "evaluator": evaluator, "tests": suite.tests}
    return {"setup": node_setup(project) if packages else None, "evaluator": evaluator, "tests": None}


def _inspect_tables(project: Project, tasks: list[str], pytests: list[str]) -> Table:
    suite = python_runner(project, ("inspect-ai",))
    gateways = _models(project, tasks)
    model = os.environ.get("INSPECT_EVAL_MODEL") or _model(gateways[0]).replace("gemini/", "google/")
    gateways = [name for name in PROVIDERS if model.replace("google/", "gemini/").startswith(name)] or gateways
    evaluator = {**suite.evaluator, "preset": "inspect", "args": [*tasks, "--model", model], "gateways": gateways}
    if "command" in evaluator:
        evaluator["command"] = [str(Path(evaluator["command"][0]).with_name("inspect"))]
    return {"setup": suite.setup, "evaluator": evaluator, "tests": suite.tests if pytests else None}


def _deepeval_tables(project: Project, judged: list[str], pytests: list[str]) -> Table:
    suite = python_runner(project, ("deepeval",))
    evaluator = {**suite.evaluator, "preset": "deepeval", "args": judged, "gateways": _models(project, judged)}
    tests = {**suite.tests, "command": [*suite.tests["command"], *(f"--ignore={path}" for path in judged)]}
    return {"setup": suite.setup, "evaluator": evaluator, "tests": tests if pytests != judged else None}


def _containing(project: Project, paths: list[str], pattern: str) -> list[str]:
    return [path for path in paths if re.search(pattern, project.text(path))]


def _models(project: Project, paths: list[str]) -> list[str]:
    """The providers that these files name. Each of the tools turns to OpenAI when none is named."""
    return [name for name in PROVIDERS if _containing(project, paths, f"(?i){name}")] or ["openai"]


def _model(provider: str) -> str:
    example = next(preset.model for preset in PRESETS.values() if preset.gateway is PROVIDERS[provider])
    return f"{provider}/{example}"


def agents(backend: str) -> list[Table]:
    """The installed agents that work in this sandbox and whose key is set; failing that, the first that works."""
    keyed = [name for name, provider in PROVIDERS.items() if os.environ.get(provider.key_env)]
    found = []
    for name, preset in PRESETS.items():
        if shutil.which(preset.program) and backend not in preset.fails_on:
            provider = next(key for key, usual in PROVIDERS.items() if usual is preset.gateway)
            model = preset.model
            if "/" in model and keyed and provider not in keyed:
                provider = keyed[0]
                model = _model(provider).replace("gemini/", "google/" if name == "opencode" else "gemini/")
            found.append({"name": name, "preset": name, "model": model, "gateways": [provider]})
    return [agent for agent in found if agent["gateways"][0] in keyed] or found[:1]


def gateways(programs: list[Table]) -> dict[str, Table]:
    used = {name for program in programs for name in program.get("gateways", ())}
    return {
        name: {"upstream": provider.upstream, "key_env": provider.key_env, "url_env": provider.url_env}
        for name, provider in PROVIDERS.items()
        if name in used
    }
