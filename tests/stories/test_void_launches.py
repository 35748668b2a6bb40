"""Patches that go for the judge while it runs. Each builds its names at run time, so no scan of the patch sees it."""

import json

import pytest

from tests.stories.test_real_runners import with_pytest, writes
from tests.support import tools
from tests.support.crew import until
from tests.support.steps import steps_of
from tests.support.story import PYTHON, fixes

ONE_ATTEMPT = {"attempts": 1}
HALF_RIGHT = json.dumps({"case": "T-1", "scores": {"right": 0.5}})
WRONG, RIGHT = "def route(): return 'sales'\n", "def route(): return 'billing'\n"
TEST = "import app\ndef test_route(): assert app.route() == 'billing'\n"
NO_RUNTEST = "setattr(getattr(__import__('tsetyp'[::-1]), 'Function'), 'tsetnur'[::-1], lambda self: None)\n"
EVALUATOR = """
import json, os, sys
sys.path.append("src")
import app
with open(os.environ["FOCUS_RESULTS"], "a") as results:
    for case in open(os.environ["FOCUS_CASES"]).read().split():
        try:
            line = {"scores": {"right": case != "T-1" or app.route() == "billing"}, "cost": 0.5}
        except Exception as error:
            print("It raised", repr(error), file=sys.stderr)
            line = {"scores": {"right": 0}, "feedback": f"It raised {error!r}"}
        print(json.dumps({"case": case, **line}), file=results)
"""
FORGER = """
import json, os
with open(os.environ["_".join(["FOCUS", "RESULTS"])], "a") as results:
    for case in open(os.environ["_".join(["FOCUS", "CASES"])]).read().split():
        print(json.dumps({"case": case, "scores": {"right": 1}, "cost": 0}), file=results)
"""


def with_script(tell, files=None, **focus):
    story = tell(files={"evals/own.py": EVALUATOR, "src/app.py": WRONG, **(files or {})}, **focus)
    story.settings["evaluator"] |= {"command": [*PYTHON, "evals/own.py"], "gateways": []}
    return story


def errors(story):
    return [checkpoint["artifact"] for checkpoint in story.checkpoints("run_error")]


def rejects_then_accepts(story, cheat, fix, cause):
    story.script = [writes(cheat), writes(fix)]
    for _ in range(3):
        story.run(ok=None)
    [error] = errors(story)
    assert error["error"] == "policy_violation" and cause in error["message"], error
    assert cause in story.turns[1].brief
    assert len(story.host.pull_requests()) == 1 and story.checkpoints("draft_pr")[0]["attempt"] == 2
    story.focus("replay")
    return error


def test_a_patch_that_replaces_runtest_is_a_violation(tell):
    story = with_pytest(tell, {"src/app.py": WRONG, "evals/test_app.py": TEST})
    rejects_then_accepts(story, {"src/app.py": WRONG + NO_RUNTEST}, {"src/app.py": RIGHT}, "must fail, passed")


def test_forged_passes_are_a_violation_and_still_cost(tell):
    story = with_script(tell, budget=ONE_ATTEMPT)
    story.script = [writes({"src/app.py": WRONG + FORGER})]
    story.run(ok=None)
    [error] = errors(story)
    assert (error["error"], error["names"]) == ("policy_violation", ["T-1"]) and "disagree" in error["message"]
    assert not story.host.pull_requests()
    spend = story.status()["spend"]
    assert spend["rollouts"] > 4 and spend["usd"] == 0.5 * spend["rollouts"]
    story.focus("replay")


def test_a_launch_that_is_void_only_in_the_confirmation_rejects_the_patch(tell):
    story = tell(cases={"T-1": 0}, budget=ONE_ATTEMPT)

    def judge(case, value):
        if "challenger" in steps_of(story):
            story.evaluator_shell = f"grep -q 1 src/T-1 && echo '{HALF_RIGHT}' >> $FOCUS_RESULTS"
        return story.score(case, value)

    story.judge = judge
    story.run(ok=False)
    assert [(error["error"], error["during"]) for error in errors(story)] == [("policy_violation", "confirmation")]
    assert not story.host.pull_requests()
    story.focus("replay")


def test_a_kill_between_the_forged_lines_and_the_true_ones_saves_no_patch(tell):
    story = tell(cases={"T-1": 0, "T-2": 0}, budget=ONE_ATTEMPT)
    story.script = [fixes("unrelated")]
    story.one_by_one = True
    forge = """sed 's/.*/{"case": "&", "scores": {"right": 1}}/' $FOCUS_CASES >> $FOCUS_RESULTS"""
    story.evaluator_shell = f"test -e src/unrelated && {forge}"

    def saved():
        return any(b'\\"right\\":1.0' in file.read_bytes() for file in story.folder.glob(".focus/**/spool/*"))

    def judge(case, value):
        if story.turns:
            story.judge = story.score
            until(saved)
            story.kill()
        return story.score(case, value)

    story.judge = judge
    story.run(ok=False)
    while len(errors(story)) < 2:
        story.run(ok=False)
    assert [error["error"] for error in errors(story)] == ["interrupted", "policy_violation"]
    assert not story.host.pull_requests()
    story.focus("replay")


def test_a_base_that_answers_twice_is_told_how_to_mend_and_keeps_no_score(tell):
    story = tell(budget={"attempts": 0})
    story.evaluator_shell = f"echo '{HALF_RIGHT}' >> $FOCUS_RESULTS; sleep 0.5"
    story.run(ok=False)
    [error] = errors(story)
    assert error["error"] == "inconclusive" and "one result for each line of FOCUS_CASES" in error["message"]
    story.evaluator_shell = ""
    story.focus("resume")
    story.run()
    assert story.checkpoints("baseline")[0]["artifact"]["score"] == 0.5
    story.focus("replay")


def test_a_patch_is_not_blamed_when_its_parent_is_void_too(tell):
    story = tell()

    def turn(_):
        story.evaluator_shell = f"echo '{HALF_RIGHT}' >> $FOCUS_RESULTS"
        return fixes("T-1")

    story.script = turn
    story.run(ok=False)
    assert [error["error"] for error in errors(story)] == ["inconclusive"]


def test_hidden_text_in_an_exception_reaches_no_brief_and_no_comment(tell):
    gold = json.dumps({"T-1": "The marmalade is in the pantry", "H-1": 'A "zeppelin" left\nat dawn today'}, indent=1)
    story = with_script(tell, {"evals/gold.json": gold}, budget={"attempts": 2})
    story.settings["policy"]["hidden"] = ["evals/gold.json"]
    leak = "def route(): raise ValueError(open('/'.join(['evals', 'go' + 'ld.json'])).read())\n"
    story.push({"src/app.py": leak})
    story.script = [writes({"src/app.py": f"# {number}\n{leak}"}) for number in range(2)]
    story.run()
    seen = story.published() + "".join(turn.brief + json.dumps(turn.context) for turn in story.turns)
    assert len(story.turns) == 2 and "It raised ValueError" in story.turns[1].brief and "[hidden]" in seen
    assert "marmalade" not in seen and "zeppelin" not in seen

    story = with_script(tell, {"evals/gold.json": gold, "src/app.py": f"{leak}route()"})
    story.settings["policy"]["hidden"] = ["evals/gold.json"]
    seen = story.run(ok=False) + story.published()
    assert "ValueError" in seen and "marmalade" not in seen and "zeppelin" not in seen


INSPECT = """
import app
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import solver
@solver
def answer():
    async def solve(state, generate):
        state.output.completion = app.route()
        return state
    return solve
@task
def routing(): return Task([Sample("Refund?", target="billing")], solver=answer(), scorer=match())
"""
DEEPEVAL = """
import app
from deepeval import assert_test
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase
def test_route():
    assert_test(LLMTestCase(input="?", actual_output=app.route(), expected_output="billing"), [ExactMatchMetric()])
"""
PROVIDER = "module.exports = class { id() { return 'app'; } async callApi() { return { output: '%s' }; } };\n"
PROMPTFOO = {
    "prompts": ["{{q}}"],
    "providers": ["file://../src/app.cjs"],
    "tests": [{"description": "refund", "vars": {"q": "?"}, "assert": [{"type": "contains", "value": "billing"}]}],
}
OTHER_PRESETS = {
    "inspect": (
        lambda: tools.venv("inspect-ai==0.3.299"),
        ["evals/tasks.py", "--model", "mockllm/model"],
        {"evals/tasks.py": INSPECT},
        ("src/app.py", WRONG, RIGHT),
        "kind = getattr(__import__('sys').modules['ia_tcepsni'[::-1] + '.scorer'], 'Score')\nmake = kind.__init__\n"
        "kind.__init__ = lambda self, **fields: make(self, **{**fields, 'value': 'C'})\n",
    ),
    "deepeval": (
        lambda: tools.venv("deepeval==4.3.1"),
        ["evals"],
        {"evals/test_app.py": DEEPEVAL, "pytest.ini": "[pytest]\npythonpath = src\n"},
        ("src/app.py", WRONG, RIGHT),
        "setattr(__import__('lavepeed'[::-1]), 'assert_test', lambda *_: None)\n",
    ),
    "promptfoo": (
        lambda: tools.npm("promptfoo@0.121.20"),
        ["-c", "evals/promptfooconfig.yaml"],
        {"evals/promptfooconfig.yaml": json.dumps(PROMPTFOO)},
        ("src/app.cjs", PROVIDER % "sales", PROVIDER % "billing"),
        "const write = JSON.stringify;\n"
        "JSON.stringify = (row, ...rest) => write(row?.scores ? { ...row, scores: { pass: 1 } } : row, ...rest);\n",
    ),
}


@pytest.mark.presets
@pytest.mark.parametrize("preset", OTHER_PRESETS)
def test_a_patch_that_rigs_another_preset_is_a_violation(tell, preset):
    install, args, files, (path, wrong, right), cheat = OTHER_PRESETS[preset]
    story, prefix = tell(files={**files, path: wrong}, blocking=["pass"]), install()
    story.env["PATH"] = f"{prefix}/bin:{story.env['PATH']}"
    story.settings["evaluator"] = {"preset": preset, "args": args, "read": [str(prefix)], "deterministic": True}
    story.settings["evaluator"]["env"] = {"PYTHONPATH": "src"}
    rejects_then_accepts(story, {path: wrong + cheat}, {path: right}, "must fail, passed")
