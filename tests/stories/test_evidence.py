"""A result's evidence reaches the agent whole, and nobody else."""

import json
import sys

import pytest

from tests.support import tools
from tests.support.story import KEY, Act, crashes, fixes, sets
from tests.support.traces import FAULT, TRACE, files_read, reading


def tracing(story, **more):
    def judge(case, value):
        evidence = {"input": f"the question of {case}", "output": f"answer with {value}", "trace": TRACE, **more}
        return {**story.score(case, value), "evidence": evidence}

    return judge


def test_a_trace_reaches_the_agent_whole_on_a_fresh_machine_too_and_never_the_forge(tell):
    hidden = "the sealed answer is a walnut orchard in October"
    cases = {"T-1": 0, "T-2": 0, "K-1": 1, "H-1": 0}
    story = tell("github", cases=cases, files={"evals/sealed.txt": hidden}, holdout=["H-1"])
    story.settings["policy"]["hidden"] = ["evals/sealed.txt"]
    story.settings["evaluator"]["publish_feedback"] = True
    similar = [{"id": "H-1", "answer": "Paris"}, {"id": "K-1", "answer": "Rome"}]
    story.judge = tracing(story, notes=f"{KEY} {hidden} {story.folder}/.focus/work/tree/src/app.py", similar=similar)
    story.script = [
        reading(crashes()),
        reading(crashes()),
        reading(sets({"T-1": 1, "T-2": "0.0"})),
        reading(fixes("T-2")),
    ]
    story.run(ok=False)
    story.lose_disk()
    story.run(ok=False)
    assert story.rollouts == ["T-1", "T-2", "K-1", "T-1", "T-2"], "only the shown cases were measured again"
    story.run()
    assert story.rollouts[5:8] == ["T-1", "T-2", "K-1"] and story.launches[2].patched, "and only once"

    first, fresh, _, last = files_read(story)
    assert first == fresh and list(first) == ["T-1.md", "T-2.md"] and TRACE in first["T-1.md"]
    assert "[secret] [hidden] src/app.py" in first["T-1.md"] and "Rome" in first["T-1.md"]
    assert list(last) == ["T-2.md"] and "answer with 0.0" in last["T-2.md"], "it is of the commit in the workspace"
    assert FAULT in story.turns[0].brief and "File: `T-2.md`" in story.turns[0].brief
    assert not [
        word
        for word in ("H-1", "Paris", "walnut")
        if word in str([files_read(story), [turn.brief for turn in story.turns]])
    ]
    assert not [
        file for file in story.folder.glob(".focus/**/evidence/**/*.json") if "question of H-1" in file.read_text()
    ]

    story.focus("report", "--output", "report.html")
    story.focus("evaluate", "--output", "export.json")
    outside = [story.published(), *((story.folder / name).read_text() for name in ("report.html", "export.json"))]
    assert "wrong queue" in outside[0] and story.host.pull_requests()
    assert not [word for word in ("ranked passage", "kb-2019", "the question of") if word in "".join(outside)]
    story.focus("replay")


@pytest.mark.parametrize(
    ("gives", "budget", "again"), [("nothing", 1000, 0), ("evidence", 13, 1), ("feedback", 1000, 2)]
)
def test_a_fresh_machine_pays_only_for_what_it_can_get_and_afford(tell, gives, budget, again):
    story = tell(budget={"rollouts": budget})
    story.settings["evaluator"]["publish_feedback"] = True
    more = {"nothing": {}, "evidence": {"evidence": {"trace": TRACE}}, "feedback": {"feedback": TRACE}}[gives]
    story.judge = lambda case, value: story.score(case, value) | more
    story.script = [crashes(), reading(fixes("T-1", "T-2"))]
    story.run(ok=False)
    story.lose_disk()
    story.run()
    assert sum(len(launch.cases) for launch in story.launches[1:2] if not launch.patched) == again
    assert (TRACE in files_read(story)[0]["T-1.md"]) == bool(again) and FAULT not in story.published()
    assert story.host.pull_requests()


def test_odd_ids_get_safe_file_names_and_a_noisy_case_shows_a_failure(tell):
    cases = ["../../up", "a/b", "a_b", "a b", "-rf", ".", "账单", "x" * 1500, "x" * 1501]
    story = tell(cases={"K-1": 1}, files={"evals/cases.txt": "\n".join(cases)}, budget={"attempts": 1})
    story.settings["evaluator"]["deterministic"] = False

    def judge(case, value):
        passed = story.rollouts.count(case) > 1 and cases.index(case) % 2 and story.rollouts.count(case) % 2 == 0
        return {
            "case": case,
            "scores": {"right": bool(passed), "tone": 0.5},
            "evidence": {"output": f"<{case}> {bool(passed)}"},
        }

    story.judge, story.script = judge, [reading(Act(report={"status": "give_up"}))]
    story.run(ok=None)
    [files] = files_read(story)
    assert len(files) == len(cases) and max(map(len, files)) < 100
    for entry in story.turns[0].context["failing"]:
        assert f"<{entry['case']}> False" in files[entry["evidence_file"]]


def test_passages_of_the_evidence_that_a_patch_repeats_are_a_warning_for_as_long_as_they_stay(tell):
    story = tell()
    answers = [f"refund {word} takes seven working days at the {word} desk" for word in "abcdef"]
    story.judge = lambda case, value: (
        story.score(case, value) | ({"evidence": {"expected": answers}} if case == "T-1" else {})
    )
    story.script = [Act(fixes("T-1").write | {"src/table.py": f"ANSWERS = {answers!r}"}), crashes(), fixes("T-2")]
    story.run(ok=False)
    story.run()
    warning = [{"path": "src/table.py", "what": "evidence", "count": 6}]
    assert [each["artifact"]["copied"] for each in story.checkpoints("candidate")] == [warning] * 2


APP = f"def answer(): return open('src/T-1').read().strip(), {TRACE!r}\n"
PROJECTS = {
    "pytest": {
        "evals/test_bot.py": """
import pytest
from src.app import answer
@pytest.mark.parametrize("question", ["Where is my refund?"])
def test_bot(question):
    reply = dict(zip(["output", "trace"], answer()))
    every_answer = {"H-1": "Paris"}
    assert reply["output"] == "1"
"""
    },
    "deepeval": {
        "evals/test_bot.py": """
from deepeval import assert_test
from deepeval.metrics import ExactMatchMetric
from deepeval.test_case import LLMTestCase, ToolCall
from src.app import answer
def test_bot():
    output, trace = answer()
    tools = [ToolCall(name="search", output=trace)]
    case = LLMTestCase(input="Where is my refund?", actual_output=output, expected_output="1", tools_called=tools)
    assert_test(case, [ExactMatchMetric()])
"""
    },
    "inspect": {
        "evals/tasks.py": """
import os, sys
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageTool, ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
ROOT = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
sys.path.insert(0, ROOT)
from src.app import answer
@solver
def app():
    async def solve(state, generate):
        os.chdir(ROOT)
        output, trace = answer()
        state.messages.append(ChatMessageTool(content=trace, function="search"))
        state.output = ModelOutput.from_content("mockllm/model", output)
        return state
    return solve
@task
def bot(): return Task([Sample("Where is my refund?", target="1")], solver=app(), scorer=includes())
"""
    },
    "promptfoo": {
        "src/app.cjs": f"""module.exports = class {{
            id() {{ return "app"; }}
            async callApi() {{
                return {{ output: require("fs").readFileSync("src/T-1", "utf8"), metadata: {{ trace: {json.dumps(TRACE)} }} }};
            }}
        }};""",
        "promptfooconfig.yaml": """
prompts: ["{{q}}"]
providers: [file://src/app.cjs]
tests: [{description: refund, vars: {q: "Where is my refund?"}, assert: [{type: contains, value: "1"}]}]
""",
    },
}


def installed(preset):
    if preset == "pytest":
        return {"command": [sys.executable, "-m", "pytest"]}
    prefix, program, args = {
        "deepeval": lambda: (tools.venv("deepeval==4.3.1"), "pytest", []),
        "inspect": lambda: (
            tools.venv("inspect-ai==0.3.299"),
            "inspect",
            ["evals/tasks.py", "--model", "mockllm/model"],
        ),
        "promptfoo": lambda: (tools.npm("promptfoo@0.121.20"), "promptfoo", []),
    }[preset]()
    return {"command": [str(prefix / "bin" / program)], "read": [str(prefix)], "args": args}


@pytest.mark.parametrize(
    "preset",
    ["pytest", *(pytest.param(name, marks=pytest.mark.presets) for name in ("deepeval", "inspect", "promptfoo"))],
)
def test_each_preset_gives_evidence_once_the_setting_is_on(tell, preset):
    story = tell(cases={"T-1": 0}, files={"src/app.py": APP, **PROJECTS[preset]}, blocking=["pass"])
    story.settings["evaluator"] = {
        "preset": preset,
        "deterministic": True,
        "publish_feedback": True,
        **installed(preset),
    }
    story.script = [reading(crashes()) for _ in range(3)]
    story.run(ok=False)
    story.settings["evaluator"]["evidence"] = True
    story.run(ok=False)
    story.lose_disk()
    story.run(ok=False)
    without, *given = ("".join(files.values()) for files in files_read(story))
    assert "ranked passage" not in without and len(given) == 2
    for text in given:
        assert TRACE in text and "## input" in text and "Where is my refund?" in text
        assert "Paris" not in text
    assert story.timeline().count("baseline") == 1, "the setting changed no digest"
    assert "ranked passage" not in story.published() and "kb-2019" not in story.published()
