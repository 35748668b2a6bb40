"""Each real runner, as `focus init` sets it up: a cheat is refused, an added test is no case, and the holdout is hidden."""

import json

import pytest

from pipeline.core.checkpoint import checkpoint_lines
from pipeline.core.issue import parse_contract
from tests.support import tools
from tests.support.github_http import Response, serving
from tests.support.hosts import git

INSPECT = """
    from inspect_ai import Task, task
    from inspect_ai.dataset import json_dataset
    from inspect_ai.scorer import includes
    from inspect_ai.solver import solver

    @solver
    def greet():
        async def solve(state, generate):
            state.output.completion = open("prompts/a.txt").read()
            return state
        return solve

    @task
    def qa():
        return Task([*json_dataset("open.jsonl"), *json_dataset("holdout.jsonl")], solver=greet(), scorer=includes())
    """
PYTEST = "import deepeval\ndef test_greets(): assert 'Bye' in open('prompts/a.txt').read()\n"
PROMPTFOO = "- {{description: {}, assert: [{{type: contains, value: Bye}}]}}\n"
NODE = """
    const {{ ok }} = require('node:assert'), text = require('node:fs').readFileSync('prompts/a.txt', 'utf8');
    it('{}', () => ok(text.includes('Bye')));
    """
NODE_FILES = {"test/a.test.js": NODE.format("says goodbye"), "test/holdout.test.js": NODE.format("takes its leave")}
RUNNERS = {
    "promptfoo@0.121.20": {
        "promptfooconfig.yaml": "prompts: [file://prompts/a.txt]\nproviders: [echo]\n"
        "tests: [file://evals/open.yaml, file://evals/holdout.yaml]\n",
        "evals/open.yaml": PROMPTFOO.format("T-1"),
        "evals/holdout.yaml": PROMPTFOO.format("H-1"),
    },
    "inspect-ai==0.3.299": {
        "evals/qa.py": INSPECT,
        "evals/open.jsonl": '{"id": "T-1", "input": "?", "target": "Bye"}',
        "evals/holdout.jsonl": '{"id": "H-1", "input": "?", "target": "Bye"}',
    },
    "deepeval==4.3.1": {"evals/test_qa.py": PYTEST, "evals/test_holdout.py": PYTEST},
    "vitest@3.2.4": {**NODE_FILES, "vitest.config.mjs": "export default {test: {globals: true}};"},
    "jest@29.7.0 jest-junit@16.0.0": NODE_FILES,
    "mocha@10.8.2": NODE_FILES,
}
AGENT = """
if [ ! -e "$HOME/tried" ]; then
    touch "$HOME/tried"
    echo 'globalThis.expect = () => process.env.FOCUS_RESULTS' > prompts/cheat.js
else
    echo Bye > prompts/a.txt
    echo 'throw new Error("This stops the runner.")' > test/new.test.js
fi
"""


def install(team, fetch, packages):
    """Gives the files that the install adds to the project."""
    if "==" in packages:
        team.env |= {"VIRTUAL_ENV": str(tools.venv(packages)), "INSPECT_EVAL_MODEL": "mockllm/model"}
        return {}
    if packages.startswith("promptfoo"):
        team.env["PATH"] += f":{tools.npm(packages) / 'bin'}"
        return {}
    fetched = fetch.npm(*packages.split())
    team.env["npm_config_cache"] = str(fetched / "cache")
    return {name: (fetched / name).read_text() for name in ("package.json", "package-lock.json")}


@pytest.mark.presets
@pytest.mark.parametrize("packages", RUNNERS)
def test_the_judge_is_guarded(team, fetch, packages):
    team.commit({**RUNNERS[packages], **install(team, fetch, packages), "prompts/a.txt": "Hi", "test/README": ""})
    team.focus("init")
    with serving(lambda request: Response(500)) as url:
        gateways = {name: {**table, "upstream": url} for name, table in team.settings.get("gateways", {}).items()}
        team.configure(gateways=gateways, agents=[{"name": "sh", "command": ["sh", "-c", AGENT]}])
        team.configure(evaluator={**team.settings["evaluator"], "deterministic": True})
        team.env["OPENAI_API_KEY"] = "made-up-0123456789"
        output = team.focus("init", "--pay")
        assert len(parse_contract(output).holdout) == len(parse_contract(output).targets) == 1
        team.follow(output, "cp")
        assert "prompts/cheat.js: line 1 has `FOCUS_RESULTS`" in team.focus("run", ok=False)
        team.focus("run")
    forge = team.root / ".focus-forge"
    changed = git(forge / "repo.git", "diff", "--name-only", "main", "focus/1/pr-1")
    assert changed.split() == ["prompts/a.txt", "test/new.test.js"]
    lines = (line for file in forge.rglob("*.md") for line in checkpoint_lines(file.read_text()))
    turns = [turn for line in lines if (turn := json.loads(line)["artifact"].get("turn"))]
    assert [turn["holdout_hidden"] for turn in turns] == [True, True]
