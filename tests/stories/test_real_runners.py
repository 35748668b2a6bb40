"""Real pytest, and JUnit runners that call a priced model, through the whole controller."""

import sys

import pytest

from tests.support.github_http import json_response, serving
from tests.support.story import PYTHON, Act, sets

PYTEST = {"command": [sys.executable, "-m", "pytest"], "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
CONFIG = {"pytest.ini": "[pytest]\npythonpath = src\n"}
ASK = """
import json, os, urllib.request
def ask(most=100):
    body, key = json.dumps({"max_tokens": most}).encode(), {"x-api-key": os.environ["MODEL_KEY"]}
    urllib.request.urlopen(urllib.request.Request(os.environ["MODEL_URL"] + "/v1/messages", body, key)).read()
"""
RUNS_EVERY_CASE = """
report = ""
for case in open("evals/cases.txt").read().split():
    ask()
    value = open("src/" + case).read().strip()
    print("expected", case.lower()[::-1])
    report += f'<testcase name="{case}">' + {"1": "", "0": "<failure/>", "error": "<error/>"}[value] + "</testcase>"
open(os.environ["FOCUS_RESULTS"], "w").write(f"<testsuite>{report}</testsuite>")
"""


def writes(files):
    return Act(files, report={"status": "done", "cost": 0})


@pytest.fixture
def priced():
    """Gives a story the gateway `model`, where a call costs ten cents, and gives the list of calls."""
    calls = []

    def respond(request):
        calls.append(request)
        return json_response(200, {"usage": {"input_tokens": 0, "output_tokens": 100}})

    with serving(respond) as url:

        def wire(story):
            story.env["MODEL_KEY"] = "made-up-model-key"
            gateway = {"upstream": url, "key_env": "MODEL_KEY", "url_env": "MODEL_URL"}
            story.settings["gateways"]["model"] = {**gateway, "prices": {"input": 0, "output": 1000}}
            return calls

        yield wire


def with_pytest(tell, files, **focus):
    story = tell(files=CONFIG | files, blocking=["pass"], **focus)
    story.settings["evaluator"] = {"preset": "pytest", "args": ["evals"], **PYTEST}
    return story


def with_suite(tell, files, folder="tests"):
    story = tell(cases={"T-1": 0}, files={**CONFIG, "src/lib.py": "", **files})
    story.settings["tests"] = {**PYTEST, "command": [*PYTEST["command"], folder, "--junitxml=${FOCUS_RESULTS}"]}
    return story


def with_junit(tell, priced, cases=None, **focus):
    cases = cases or {"T-1": 0, "K-1": 1, "K-2": 1, "K-3": 1, "H-1": 0}
    story = tell(
        cases=cases, files={"evals/all.py": ASK + RUNS_EVERY_CASE}, blocking=["pass"], holdout=["H-*"], **focus
    )
    runner = {"command": [*PYTHON, "evals/all.py"], "format": "junit", "gateways": ["model"]}
    story.settings["evaluator"] = {**runner, "deterministic": True, "workers": 4}
    return story, priced(story)


def test_a_base_whose_tests_cannot_be_collected_is_red(tell):
    story = with_suite(tell, {"tests/test_gpu.py": "import not_installed\n", "tests/test_a.py": "def test_a(): pass\n"})
    story.run(ok=False)
    assert story.timeline() == ["red_base"]


def test_a_patch_that_makes_tests_skip_breaks_them(tell):
    skipping = "import pytest\npytest.importorskip('lib', exc_type=ImportError)\ndef test_lib(): pass\n"
    renamed = "import os, pytest\n@pytest.mark.parametrize('n', [os.urandom(8).hex()])\ndef test_any(n): pass\n"
    story = with_suite(tell, {"tests/test_lib.py": skipping, "tests/test_random.py": renamed})
    story.script = [writes({"src/T-1": "1", "src/lib.py": "import not_installed\n"}), writes({"src/lib.py": ""})]
    story.run(ok=False)
    assert story.checkpoints("tests")[0]["artifact"]["failing"] == ["tests.test_lib::test_lib"]
    story.run()
    assert story.host.pull_requests()


def test_a_patch_that_makes_the_tests_exit_127_goes_back_to_the_agent(tell):
    story = tell(cases={"T-1": 0}, files={"src/tool.sh": "true\n"})
    story.settings["tests"] = {"command": ["sh", "-c", "sh src/too*"]}
    story.script = [writes({"src/T-1": "1", "src/tool.sh": "ture\n"})]
    story.run(ok=False)
    assert story.timeline()[-1] == "tests_broken"


def test_the_suite_tells_the_agent_nothing_of_a_holdout_test(tell):
    tests = {"evals/test_t.py": "import app\ndef test_t(): assert app.OK\ndef test_k(): assert app.K\n"}
    tests["evals/test_h.py"] = "import app\ndef test_sealed(): assert app.K == 'sealed'\n"
    story = with_pytest(tell, {**tests, "src/app.py": "OK, K = 0, 'sea' + 'led'\n"}, holdout=["*test_h.py*"])
    story.settings["tests"] = {**PYTEST, "command": [*PYTEST["command"], "evals", "--junitxml=${FOCUS_RESULTS}"]}
    story.script = [writes({"src/app.py": "OK, K = 1, 0\n"}), writes({"src/app.py": "OK, K = 1, 1\n"})]
    story.edit(blocking=["pass"], holdout=["*test_h.py*"], budget={"attempts": 2})
    story.run(ok=False)
    story.run()
    assert "test_k" in story.turns[1].brief and "sealed" not in story.turns[1].brief
    assert story.checkpoints("confirmation")[0]["artifact"]["result"]["reason"] == "holdout_drop"


def test_holdout_tests_that_the_patch_breaks_count_against_it(tell):
    files = {
        "evals/test_t.py": "import app\ndef test_t(): assert app.OK\n",
        "src/app.py": "OK = 0\n",
        "src/other.py": "",
    }
    files |= {"evals/test_h.py": "import other\ndef test_a(): pass\n", "evals/test_h2.py": "def test_b(): pass\n"}
    story = with_pytest(tell, files, holdout=["*test_h*"], budget={"attempts": 1})
    story.script = [writes({"src/app.py": "OK = 1\n", "src/other.py": "import not_installed\n"})]
    story.run()
    result = story.checkpoints("confirmation")[0]["artifact"]["result"]
    holdout = result["scores"][-1]
    assert (result["reason"], holdout["before"]["value"], holdout["after"]["value"]) == ("holdout_drop", 1, 0.5)
    assert "not_installed'" not in story.published(), "a holdout case's error is feedback too"


def test_cases_behind_a_crash_are_not_blamed_with_it(tell):
    script = "import json, os\nfor case in open(os.environ['FOCUS_CASES']).read().split():\n"
    script += "    line = json.dumps({'case': case, 'scores': {'right': int(open('src/' + case).read())}})\n"
    script += "    print(line, file=open(os.environ['FOCUS_RESULTS'], 'a'), flush=True)\n"
    cases = {**{f"A-{n}": 0 for n in range(3)}, **{f"K-{n}": 1 for n in range(5)}, "T-1": 0}
    story = tell(cases=cases, files={"evals/crashy.py": script}, targets=["T-1"])
    story.settings["evaluator"] |= {"command": [*PYTHON, "evals/crashy.py"], "gateways": []}
    story.script = [sets({"T-1": 1, "A-0": "x", "A-1": "x", "A-2": "x"})]
    story.run()
    assert (
        story.checkpoints("candidate_gate")[0]["artifact"]["verdict"]["regressions"] == []
        and story.host.pull_requests()
    )


def test_a_gateways_refusal_is_never_a_score(tell, priced):
    tests = ASK + "import app\ndef test_k(): ask(1000 if app.OK else 100)\ndef test_t(): assert app.OK\n"
    focus = {"blocking": ["pass"], "targets": ["*test_t"]}
    story = with_pytest(
        tell, {"evals/test_a.py": tests, "src/app.py": "OK = 0\n"}, targets=["*test_t"], budget={"usd": 0.9}
    )
    priced(story)
    story.settings["evaluator"] |= {"gateways": ["model"], "deterministic": True}
    story.script = [writes({"src/app.py": "OK = 1\n"})]
    assert "budget.usd" in story.run()
    story.edit(**focus, budget={"usd": 100})
    story.run()
    assert story.host.pull_requests()


def test_what_the_tests_spend_counts_and_is_capped(tell, priced):
    story = tell(files={"evals/ask.py": ASK + "for _ in range(4): ask()\n"}, budget={"usd": 1})
    calls = priced(story)
    story.settings["tests"] = {"command": [*PYTHON, "evals/ask.py"], "gateways": ["model"]}
    assert "budget.usd" in story.run()
    spent = 0.1 * len(calls) + 0.25 * len(story.turns) + 0.01 * len(story.rollouts)
    assert story.status()["spend"]["usd"] == pytest.approx(spent) and 0.9 < spent <= 1


def test_a_runner_that_cannot_select_cases_is_launched_as_seldom_as_can_be_and_counted_whole(tell, priced):
    story, calls = with_junit(tell, priced, budget={"usd": 3.5})
    story.run()
    spend = story.status()["spend"]
    assert story.host.pull_requests() and len(calls) == spend["rollouts"] == 30, (
        "both sides: searched, checked, held out"
    )
    assert spend["usd"] == pytest.approx(3.25)
    story.focus("replay")


def test_listing_by_running_keeps_to_the_budget_and_is_paid_for_once(tell, priced):
    story, calls = with_junit(tell, priced, budget={"usd": 0.25}, targets=["typo"])
    assert "budget.usd" in story.run() and len(calls) == 2
    story.edit(blocking=["pass"], holdout=["H-*"], targets=["typo"], budget={"usd": 5})
    for _ in range(2):
        assert "matches no case" in story.run(ok=False)
        story.lose_disk()
    assert len(calls) == 7 and story.status()["spend"]["usd"] == pytest.approx(0.7)


def test_the_log_of_a_runner_that_ran_holdout_cases_is_not_kept(tell, priced):
    story, _ = with_junit(tell, priced, cases={"T-1": "error", "K-1": 1, "H-1": 0})
    story.run(ok=False)
    assert story.timeline() == ["inconclusive"] and "expected 1-h" not in story.published()


@pytest.mark.parametrize("program", ["setup", "list_command"])
def test_setup_and_the_list_command_cannot_spend(tell, priced, program):
    story = tell()
    calls, command = priced(story), [*PYTHON, "-c", f"{ASK}\nask()"]
    if program == "setup":
        story.settings["setup"] = {"command": command, "gateways": ["model"]}
    else:
        story.settings["evaluator"] |= {"list_command": command, "gateways": ["model"]}
    assert "402" in story.run(ok=False)
    assert not calls and story.timeline() == ["environment"]
