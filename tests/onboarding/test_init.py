import json
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.cli.init.remote import forge_table
from pipeline.cli.init.schedulers import INSTALL
from pipeline.cli.init.text import focus_text
from pipeline.core.errors import FocusError
from pipeline.core.issue import parse_contract
from pipeline.core.result import Result
from pipeline.programs.agent import PRESETS
from tests.support import tools
from tests.support.github_http import Response, serving

SHOP = {
    "src/shop.py": "def total(a, b):\n    return a - b\n",
    "docs/conf.py": "",
    "noxfile.py": "",
    "tests/test_shop.py": """
        import pytest
        from shop import total
        @pytest.mark.parametrize("b", [0, 3])
        def test_sum(b):
            assert total(2, b) == 2 + b
        def test_error(missing):
            pass
        def test_skipped():
            pytest.skip()
        """,
}
PROMPTFOO = {"promptfooconfig.yaml": "providers: [anthropic:claude]\n", "prompts/a.txt": "Hi"}


@pytest.mark.parametrize(
    ("url", "kind", "server"),
    [
        ("git@github.com:acme/shop.git", "github", None),
        ("github-work:acme/shop", "github", None),
        ("ssh://git@ssh.github.com:443/acme/shop.git", "github", None),
        ("https://me:made/up@pw@GitHub.com/acme/shop/", "github", None),
        ("ssh://git@github.corp.invalid:2222/acme/shop.git", "github", "https://github.corp.invalid"),
        ("https://made-up@gitea.invalid:3000/git/acme/shop.git", "gitea", "https://gitea.invalid:3000/git"),
        ("http://gitea.invalid:3000/acme/shop.git", "gitea", "https://gitea.invalid"),
        ("git@gitlab.invalid:acme/shop.git", "local", None),
        ("/srv/git/shop.git", "local", None),
        ("file:///srv/git/shop.git", "local", None),
    ],
)
def test_remotes(url, kind, server, monkeypatch):
    monkeypatch.delattr("requests.get")  # the name is enough
    table = forge_table(url, None)
    assert (table["kind"], table.get("api_url")) == (kind, server)
    assert table["repo"] == (".focus-forge" if kind == "local" else "acme/shop")


def test_a_server_with_a_plain_name_is_asked_without_credentials():
    seen, headers = [], {}
    with serving(lambda request: seen.append(request) or Response(401, headers=headers)) as url:
        remote = f"{url.replace('://', '://me:made-up@')}/acme/shop.git"
        with pytest.raises(FocusError, match="--forge gitea"):
            forge_table(remote, None)
        assert forge_table(remote, "gitea")["api_url"] == url
        headers["X-GitHub-Enterprise-Version"] = "3.17"
        assert forge_table(remote, None)["kind"] == "github"
    assert not any(request.headers.get("Authorization") for request in seen)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.text(min_size=1).map(lambda text: f"<{text}>"), min_size=1, max_size=30, unique=True))
def test_a_drafted_focus_names_the_failing_cases_exactly(cases):
    body = focus_text([Result(case, {"tone": 1, "route": 0.5}) for case in cases])[1]
    focus = parse_contract(body)
    assert (focus.targets, focus.blocking) == (tuple(cases[:20]), ("route",))


def test_many_failures_of_one_test_are_one_target_unless_one_cannot_be_measured():
    results = [Result(f"{test}[{number}]", {"pass": 0}) for test in "ab" for number in range(15)]
    focus = parse_contract(focus_text([*results, Result("b[error]", None)])[1])
    assert focus.targets == ("a[*]", *(f"b[{number}]" for number in range(15)))
    assert focus.goal == "Make 30 failing cases pass."


def test_with_no_remote_the_forge_is_local_and_the_commands_given_work(team):
    team.has_venv()
    team.commit(SHOP)
    output = team.focus("init", cwd="src")
    assert "Run the `focus` commands below in" in output
    assert team.settings["policy"] == {"allow": ["src/**"], "add": ["tests/"], "forbid": ["tests/"]}
    assert parse_contract(output).targets == ("tests/test_shop.py::test_sum[3]",)
    assert "1 passing, 1 failing" in output and "cannot be a target: tests/test_shop.py::test_error" in output
    assert team.git("status", "--porcelain") == "?? focus.toml"
    assert "no_active_focus" in team.focus("status", "--json")

    written = (team.root / "focus.toml").read_text() + "# Mine.\n"
    (team.root / "focus.toml").write_text(written)
    team.commit({"src/shop.py": "def total(a, b):\n    return a + b\n"})
    output = team.focus("init")
    assert "Your checkout differs" in output and "1 failing" in output
    team.follow(output, "git push")
    assert "Nothing fails" in team.focus("init")
    assert (team.root / "focus.toml").read_text() == written


def test_a_shallow_clone_and_no_token_are_enough(team, tmp_path):
    team.has_venv()
    team.commit({"README": "Old."})
    team.commit(SHOP)
    team.git("clone", "-q", "--depth=1", team.root.as_uri(), str(tmp_path / "shallow"))
    team.root = tmp_path / "shallow"
    with serving(lambda request: Response(500)) as url:
        team.git("remote", "set-url", "origin", f"{url}/acme/shop.git")
        assert "Export GITHUB_TOKEN" in team.focus("init", "--forge", "github")
        assert "test_sum[3]" in team.focus("cases")


@pytest.mark.parametrize(
    ("files", "evaluator", "guarded"),
    [
        (PROMPTFOO, {"preset": "promptfoo", "args": ["-c", "promptfooconfig.yaml"], "gateways": ["anthropic"]}, False),
        ({"evals/qa.py": "from inspect_ai import task\n\n@task\ndef qa(): ...\n", **SHOP}, {"preset": "inspect"}, True),
        ({"evals/test_qa.py": "import deepeval\n", **SHOP}, {"preset": "deepeval", "args": ["evals/test_qa.py"]}, True),
    ],
)
def test_an_eval_tool_is_found_and_not_paid_for(team, files, evaluator, guarded):
    team.commit(files)
    output = team.focus("init")
    assert "focus init --pay" in output and parse_contract(output).targets is None
    assert team.settings["evaluator"].items() >= {**evaluator, "evidence": True}.items()
    assert ("tests" in team.settings) == guarded


def test_paying_drafts_from_one_rollout_a_case(tell):
    story = tell()
    story.folder, story.env["FOCUS_CONFIG"] = story.clone, "focus.toml"
    story.focus("init")
    assert story.paid == (0, 0)
    focus = parse_contract(story.focus("init", "--pay"))
    assert (focus.targets, focus.blocking, story.paid) == (("T-1", "T-2"), ("right",), (0, 4))


def test_agents_are_chosen_by_the_keys_that_are_set(team):
    team.commit(PROMPTFOO)
    for program in ("claude", "codex", "aider"):
        team.installs(program)
    team.env["OPENAI_API_KEY"] = "made-up-0123456789"
    team.focus("init")
    agents = team.settings["agents"]
    assert [(agent["preset"], agent["gateways"]) for agent in agents] == [("codex", ["openai"]), ("aider", ["openai"])]
    assert agents[1]["model"].startswith("openai/") and "made-up" not in json.dumps(team.settings)


def test_an_index_with_a_password_is_passed_by_name(team):
    team.commit({"evals/test_qa.py": "import deepeval\n", "requirements.txt": "six", "requirements-dev.txt": "ruff"})
    team.env |= {"PIP_NO_INDEX": "", "PIP_INDEX_URL": "https://me:made-up@127.0.0.1:9/simple"}
    team.focus("init")
    setup = team.settings["setup"]
    assert setup["network"] and setup["pass_env"] == ["PIP_INDEX_URL"] and "made-up" not in json.dumps(setup)
    assert '"-r", "requirements.txt", "-r", "requirements-dev.txt"' in setup["command"][-1]


def test_what_is_missing_is_named(team):
    assert "Commit first" in team.focus("init", ok=False)
    team.commit({"package.json": "{,}"})
    assert "package.json cannot be read" in team.focus("init", ok=False)
    team.commit({"package.json": "\ufeff{}\r\n"})
    assert "put your own commands under [evaluator]" in team.focus("init", ok=False)
    assert "lives on this machine" in team.focus("init", "--scheduler", "actions", ok=False)


def recipe(team, scheduler, kind="github"):
    team.commit(PROMPTFOO)
    team.installs("codex")
    team.git("remote", "add", "origin", "http://127.0.0.1:9/acme/shop.git")
    team.focus("init", "--forge", kind, "--scheduler", scheduler)


def passes(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert not done.returncode, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("kind", ["github", "gitea"])
def test_the_actions_recipe(team, kind):
    recipe(team, "actions", kind)
    workflow = team.root / f".{kind}/workflows/focus.yml"
    passes(tools.conda("actionlint") / "bin/actionlint", workflow)
    for needed in (f"{kind.upper()}_TOKEN: $", "OPENAI_API_KEY: $", INSTALL["codex"], INSTALL["promptfoo"]):
        assert needed in workflow.read_text()
    workflow.write_text("mine")
    team.focus("init", "--scheduler", "actions")
    assert workflow.read_text() == "mine"


def test_the_kubernetes_recipe(team):
    recipe(team, "kubernetes")
    validate = tools.venv("kubernetes-validate==1.37.0") / "bin/kubernetes-validate"
    assert "passed for resource" in passes(validate, "--strict", team.root / "deploy/focus/cronjob.yaml")
    assert INSTALL["codex"] in (team.root / "deploy/focus/Dockerfile").read_text()


def test_the_systemd_recipe(team):
    if not shutil.which("systemd-analyze"):
        tools.unavailable("systemd-analyze is not installed")
    recipe(team, "systemd")
    units = sorted((team.root / "deploy/focus").iterdir())
    assert [unit.name for unit in units] == ["focus-my-project.service", "focus-my-project.timer"]
    assert "focus-my-project" not in passes("systemd-analyze", "verify", *units)


def test_recipes_install_the_versions_that_were_tried():
    manual = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    assert all(INSTALL[preset] in manual for preset in PRESETS)


EVALS = {
    "promptfooconfig.yaml": """
        prompts: [file://prompts/a.txt]
        providers: [echo]
        tests:
          - {description: good, assert: [{type: contains, value: Hi}]}
          - {description: bad, assert: [{type: contains, value: Bye}]}
        """,
    "evals/qa.py": """
        from inspect_ai import Task, task
        from inspect_ai.dataset import Sample
        from inspect_ai.scorer import includes

        async def greet(state, generate):
            state.output.completion = open("prompts/a.txt").read()
            return state

        from inspect_ai.solver import solver

        @task
        def qa():
            samples = [Sample(id="good", input="?", target="Hi"), Sample(id="bad", input="?", target="Bye")]
            return Task(samples, solver=solver(name="greet")(lambda: greet)(), scorer=includes())
        """,
    "evals/test_qa.py": """
        import deepeval
        def test_good(): assert open("prompts/a.txt").read() == "Hi"
        def test_bad(): assert open("prompts/a.txt").read() == "Bye"
        """,
}


@pytest.mark.presets
@pytest.mark.parametrize(
    ("file", "package"), [*zip(EVALS, ["promptfoo@0.121.20", "inspect-ai==0.3.299", "deepeval==4.3.1"], strict=True)]
)
def test_real_eval_tools_run_as_init_set_them_up(team, file, package):
    if "@" in package:
        team.env["PATH"] += f":{tools.npm(package) / 'bin'}"
    else:
        team.env |= {"VIRTUAL_ENV": str(tools.venv(package)), "INSPECT_EVAL_MODEL": "mockllm/model"}
    team.commit({file: EVALS[file], "prompts/a.txt": "Hi"})
    team.focus("init")
    with serving(lambda request: Response(500)) as url:
        team.configure(gateways={"openai": {**team.settings["gateways"]["openai"], "upstream": url}})
        team.env["OPENAI_API_KEY"] = "made-up-0123456789"
        (target,) = parse_contract(team.focus("init", "--pay")).targets
    assert target.endswith("bad")
