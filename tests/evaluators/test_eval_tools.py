"""promptfoo, Inspect and DeepEval themselves, in the sandbox with no network. Only the models are stand-ins."""

import json
from collections import Counter
from dataclasses import replace

import pytest

from pipeline.core.errors import ProgramError
from pipeline.core.result import Result
from tests.support import tools
from tests.support.model import Say, ScriptedModel

pytestmark = pytest.mark.presets

AWKWARD = ["a b", "x::y", "[1]", "a,b (c)+", "账单 é", "1", "10"]


def run_until_first_result(project, cases):
    """Kill the launch once a result has come, as a lost lease does."""
    results = []

    def tick():
        if results:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        project.evaluator.run(replace(project.checkout, on_tick=tick), cases, results.extend, seed=1)
    return [result.case for result in results]


@pytest.fixture
def judge(project, monkeypatch):
    """A scripted model behind the gateway "judge". Once its script ends, it answers with HTTP 400."""
    monkeypatch.setenv("OPENAI_API_KEY", project.secret)
    with ScriptedModel(project.secret) as model:
        gateway = {"upstream": f"{model.url}/v1", "key_env": "OPENAI_API_KEY", "url_env": "OPENAI_BASE_URL"}
        project.gateways["judge"] = gateway
        yield model


def calls(project):
    return Counter((project.tree / "calls.txt").read_text().splitlines())


class TestPromptfoo:
    @pytest.fixture
    def project(self, project):
        project.install(tools.npm("promptfoo@0.121.20"))
        project.configure(preset="promptfoo", args=["-c", "evals/promptfooconfig.yaml"], timeout_seconds=300)
        project.write({
            "src/answer.cjs": "module.exports = (text) => text;",
            "src/app.cjs": """
                module.exports = class {
                  id() { return "app"; }
                  async callApi(text) {
                    require("fs").appendFileSync("calls.txt", text + "\\n");
                    if (text === "hang") await new Promise((done) => setTimeout(done, 1e6));
                    return text === "outage" ? { error: "503" } : { output: require("./answer.cjs")(text), cost: 0.25 };
                  }
                };
            """,
            "evals/judge.cjs": """
                module.exports = class {
                  id() { return "judge"; }
                  async callApi(text) {
                    if (text.includes("judge-down")) return { error: "API error: 500 Internal Server Error" };
                    const pass = !text.includes("rude");
                    return { output: JSON.stringify({ pass, score: pass ? 0.9 : 0.1, reason: "judged" }) };
                  }
                };
            """,
            "evals/prompt.txt": "{{q}}",
        })  # fmt: skip
        return project

    def configure(self, project, **config):
        base = {"prompts": ["file://prompt.txt"], "providers": ["file://../src/app.cjs"]}
        project.write({"evals/promptfooconfig.yaml": json.dumps(base | config)})

    def test_pass_failure_and_errors(self, project):
        route = {"type": "contains", "value": "billing", "metric": "route"}
        tone = {"type": "llm-rubric", "value": "Is polite", "metric": "tone"}
        tests = {
            "good": ("billing", [route, tone]),
            "wrong": ("sales", [route]),
            "impolite": ("billing rude", [route, tone]),
            "judge error": ("billing judge-down", [route, tone]),
            "unmarked judge error": ("judge-down", [{"type": "factuality", "value": "x"}]),
            "provider error": ("outage", [route]),
            "script": ("x", [{"type": "javascript", "value": "file://check.cjs"}]),
            "set": ("x", [{"type": "assert-set", "metric": "both", "assert": [route]}]),
            **{name: (f"billing {name}", [route]) for name in AWKWARD},
        }
        rows = [{"description": name, "vars": {"q": q}, "assert": checks} for name, (q, checks) in tests.items()]
        project.write({"evals/cases.yaml": json.dumps(rows), "evals/check.cjs": "module.exports = () => true;"})
        self.configure(
            project,
            tests="file://cases.yaml",
            defaultTest={"options": {"provider": "file://judge.cjs"}},
            evaluateOptions={"repeat": 3, "cache": True},
            outputPath="litter.json",
        )
        listing = project.list()
        assert list(listing.cases) == list(tests)
        assert listing.files == ("evals/cases.yaml", "evals/check.cjs", "evals/judge.cjs", "evals/promptfooconfig.yaml")
        assert [path.name for path in project.tree.iterdir() if path.is_file()] == []
        assert project.scores(listing.cases) == {
            "good": {"pass": 1, "route": 1, "tone": 1},
            "wrong": {"pass": 0, "route": 0},
            "impolite": {"pass": 0, "route": 1, "tone": 0},
            **dict.fromkeys(["judge error", "unmarked judge error", "provider error"]),
            "script": {"pass": 1},
            "set": {"pass": 0, "both": 0, "route": 0},
            **{name: {"pass": 1, "route": 1} for name in AWKWARD},
        }, project.exit.log
        assert 'to contain "billing"' in project.feedback("wrong")
        assert "500" in project.feedback("judge error")
        assert {r.case: r.cost for r in project.results if r.case in ("good", "wrong")} == {"good": None, "wrong": 0.25}

        project.write({"calls.txt": "", "src/answer.cjs": "module.exports = () => 'patched';"})
        asked = ["1", "x::y", "[1]", "账单 é", "1"]
        assert Counter(result.case for result in project.run([*asked, "gone"])) == Counter(asked)
        assert all(result.scores == {"pass": 0, "route": 0} for result in project.results)
        assert calls(project) == Counter(f"billing {name}" for name in asked)
        assert not list(project.tree.rglob("litter.json"))

    def test_several_rows_a_test_scenarios_extensions_and_tests_without_a_name(self, project):
        project.write({"evals/more.cjs": """
            exports.hook = (name, context) => {
              if (name !== "beforeAll") return;
              context.suite.tests.push({ description: "added", vars: { q: "billing" } });
              return context;
            };
        """})  # fmt: skip
        self.configure(
            project,
            prompts=["{{q}}", "billing {{q}}"],
            extensions=["file://more.cjs:hook"],
            defaultTest={"assert": [{"type": "contains", "value": "billing"}]},
            tests=[{"vars": {"q": "sales"}}, {"description": "list", "vars": {"q": ["billing", "billing 2", "sales"]}}],
            scenarios=[
                {
                    "config": [{"vars": {"q": "billing"}}, {"vars": {"q": "no"}}],
                    "tests": [{"description": "s", "vars": {}}],
                }
            ],
        )
        cases = list(project.list().cases)
        assert [case.partition(" #")[0] for case in cases] == ["test", "list", "added", "s", "s"]
        scores = project.scores(cases)
        assert [scores[case]["pass"] for case in cases] == [0, 0, 1, 1, 0]
        assert {result.case: result.cost for result in project.results}["list"] == 1.5

    def test_default_configuration_csv_cases_a_python_provider_and_a_judge_over_http(self, project, judge):
        project.configure(preset="promptfoo", gateways=["judge"], timeout_seconds=300)
        kinds = ["llm-rubric", "factuality", "model-graded-closedqa"]
        project.write({
            "src/app.py": "def call_api(prompt, options, context): return {'output': prompt}",
            "cases.csv": "__description,q,__expected\r\n" + "".join(f"{kind},hi,{kind}: polite\r\n" for kind in kinds),
            "promptfooconfig.yaml": """
                prompts: ["{{q}}"]
                providers: [file://src/app.py]
                defaultTest: {options: {provider: "openai:chat:gpt-4.1"}}
                tests: cases.csv
            """,
        })  # fmt: skip
        assert project.list()[:2] == (dict.fromkeys(kinds, ""), ("cases.csv", "promptfooconfig.yaml"))
        judge.play(Say('{"pass": false, "score": 0, "reason": "Error: it is curt"}'))
        assert project.run(kinds[:1]) == [Result("llm-rubric", {"pass": 0}, "Error: it is curt", tokens=1100)], (
            project.exit.log
        )
        assert project.scores(kinds) == dict.fromkeys(kinds)
        assert all("The script has ended" in result.feedback for result in project.results)

    def test_results_arrive_before_the_end(self, project):
        self.configure(project, tests=[{"description": name, "vars": {"q": name}} for name in ("quick", "hang")])
        assert run_until_first_result(project, ["quick", "hang"]) == ["quick"]

    def test_tests_that_need_each_other_are_refused(self, project):
        self.configure(project, tests=[{"vars": {"q": "a"}, "options": {"storeOutputAs": "a"}}])
        with pytest.raises(ProgramError) as refusal:
            project.list()
        assert "stand alone" in refusal.value.log


class TestInspect:
    @pytest.fixture
    def project(self, project):
        project.install(tools.venv("inspect-ai==0.3.299"))
        project.configure(preset="inspect", args=["evals/tasks.py", "--model", "mockllm/model"], timeout_seconds=300)
        inputs = ["billing", "sales", "judge-down", "judge-mute", "outage", "likert"]
        rows = [{"id": q, "input": q} for q in inputs] + [{"id": name, "input": "billing"} for name in AWKWARD]
        project.write({
            "evals/cases.jsonl": "".join(json.dumps(row | {"target": "billing"}) + "\n" for row in rows),
            "evals/scoring.py": """
                from inspect_ai.scorer import Score, mean, scorer
                @scorer(metrics={"*": [mean()]})
                def style():
                    async def score(state, target):
                        if state.input == "judge-down": raise ConnectionError("judge: 500")
                        if state.input == "judge-mute": return Score.unscored(explanation="no grade")
                        return Score(value={"tone": 4 if state.input == "likert" else "C"})
                    return score
            """,
            "evals/tasks.py": f"""
                import anyio
                from inspect_ai import Epochs, Task, task
                from inspect_ai.dataset import Sample, json_dataset
                from inspect_ai.model import ModelCost, ModelInfo, ModelOutput, ModelUsage, get_model, set_model_info
                from inspect_ai.scorer import includes, model_graded_qa
                from inspect_ai.solver import solver
                from scoring import style

                def say(text):
                    output = ModelOutput.from_content("mockllm/model", text)
                    output.usage = ModelUsage(input_tokens=1000, output_tokens=0, total_tokens=1000)
                    return output

                price = ModelCost(input=250, output=0, input_cache_write=0, input_cache_read=0)
                set_model_info("mockllm/model", ModelInfo(cost=price))

                @solver
                def app():
                    async def solve(state, generate):
                        print(state.sample_id, file=open({str(project.tree / "calls.txt")!r}, "a"))
                        if state.input == "outage": raise ConnectionError("model: 503")
                        if state.input == "hang": await anyio.sleep(1000)
                        model = get_model("mockllm/model", custom_outputs=[say(state.input)])
                        state.output = await model.generate(state.input)
                        return state
                    return solve

                @task
                def routing():
                    return Task(json_dataset("cases.jsonl"), solver=app(), scorer=[includes(), style()],
                                epochs=Epochs(5, "pass_at_5"))

                @task
                def graded():
                    judge = get_model("mockllm/model", custom_outputs=[say("I would rather not say.")] * 5)
                    return Task([Sample("a"), Sample("hang")], solver=app(), scorer=model_graded_qa(model=judge))
            """,
        })  # fmt: skip
        return project

    def test_pass_failure_and_errors(self, project):
        listing = project.list()
        assert listing.files == ("evals/cases.jsonl", "evals/scoring.py", "evals/tasks.py")
        assert [path.name for path in project.tree.iterdir()] == ["evals"]
        assert project.scores(case for case in listing.cases if case != "graded/2") == {
            **{f"routing/{name}": {"includes": 1, "style.tone": 1, "pass": 1} for name in ["billing", *AWKWARD]},
            "routing/sales": {"includes": 0, "style.tone": 1, "pass": 0},
            **{f"routing/{name}": None for name in ("judge-down", "judge-mute", "outage", "likert")},
            "graded/1": None,
        }, project.exit.log
        assert "judge: 500" in project.feedback("routing/judge-down")
        assert "from 0 to 1, but is 4" in project.feedback("routing/likert")
        assert "sales" in project.feedback("routing/sales")
        assert {result.case: result.cost for result in project.results}["routing/sales"] == pytest.approx(0.25)
        assert {result.case: result.tokens for result in project.results}["routing/sales"] == 1000

    def test_subset_with_repeats(self, project):
        names = ["1", "[1]", "a,b (c)+", "账单 é"] * 2
        asked = [f"routing/{name}" for name in names]
        assert Counter(result.case for result in project.run([*asked, "routing/gone"])) == Counter(asked)
        assert calls(project) == Counter(names)

    def test_results_arrive_before_the_end(self, project):
        assert run_until_first_result(project, ["graded/1", "graded/2"]) == ["graded/1"]

    def test_shuffled_samples_need_ids(self, project):
        project.write({"evals/tasks.py": """
            from inspect_ai import Task, task
            from inspect_ai.dataset import MemoryDataset, Sample
            @task
            def shuffled():
                dataset = MemoryDataset([Sample("a"), Sample("b")])
                dataset.shuffle()
                return Task(dataset)
        """})  # fmt: skip
        with pytest.raises(ProgramError) as refusal:
            project.list()
        assert "Give each sample an id" in refusal.value.log


class TestDeepEval:
    def test_pass_failure_and_errors(self, project):
        project.install(tools.venv("deepeval==4.3.1"))
        project.configure(preset="deepeval", timeout_seconds=300)
        project.write({"evals/test_bot.py": f"""
            import pytest
            from deepeval import assert_test, evaluate
            from deepeval.dataset import Golden
            from deepeval.metrics import BaseMetric, ExactMatchMetric
            from deepeval.test_case import LLMTestCase
            from deepeval.tracing import observe, update_current_trace

            class Tone(BaseMetric):
                __name__, threshold = "Tone", 0.5
                def measure(self, case, *args, **kwargs):
                    print(case.input, file=open("calls.txt", "a"))
                    if case.input == "judge-down": raise ConnectionError("judge: 500")
                    self.score, self.reason, self.evaluation_cost = 0.1 if case.input == "rude" else 0.8, "judged", 0.25
                    self.success = self.score >= self.threshold
                    return self.score
                async def a_measure(self, case, *args, **kwargs): return self.measure(case)
                def is_successful(self): return self.error is None and self.success

            def case(text): return LLMTestCase(input=text, actual_output="billing", expected_output="billing")

            @pytest.mark.parametrize("text", ["rude", "judge-down", *{AWKWARD!r}])
            def test_tone(text): assert_test(case(text), [Tone()])
            def test_two(): assert_test(case("rude"), [Tone(), ExactMatchMetric()])
            def test_evaluate(): evaluate([case("rude")], [Tone()])
            def test_outage(): raise ConnectionError("model: 503")
            def test_plain(): assert 1 == 2
            def test_skip(): pytest.skip()
            def test_traced():
                @observe()
                def app(): update_current_trace(input="rude", output="billing")
                app()
                assert_test(golden=Golden(input="rude"), metrics=[Tone()])
        """})  # fmt: skip
        listing = project.list()
        assert listing.files == ("evals/test_bot.py",)
        scores = {case.partition("::test_")[2]: each for case, each in project.scores(listing.cases).items()}
        assert scores == {
            **{f"tone[{name.encode('unicode_escape').decode()}]": {"pass": 1, "Tone": 1} for name in AWKWARD},
            **{name: {"pass": 0, "Tone": 0} for name in ("tone[rude]", "evaluate", "traced")},
            "two": {"pass": 0, "Tone": 0, "Exact Match": 1},
            **dict.fromkeys(["tone[judge-down]", "outage"]),
            "plain": {"pass": 0},
            "skip": {"pass": 0},
        }, project.results
        assert project.results[0][2:4] == ("Tone: scored 0.1, threshold 0.5. judged", 0.25)
        assert "judge: 500" in project.results[1].feedback
        assert project.skipped("evals/test_bot.py::test_skip")

        project.write({"calls.txt": ""})
        names = ["x::y", "[1]", "1", "1"]
        asked = [f"evals/test_bot.py::test_tone[{name}]" for name in names]
        assert Counter(result.case for result in project.run(asked)) == Counter(asked)
        assert calls(project) == Counter(names)
        assert sorted(path.name for path in project.tree.iterdir()) == ["calls.txt", "evals"]

    def test_a_judge_over_http(self, project, judge):
        project.install(tools.venv("deepeval==4.3.1"))
        project.configure(preset="deepeval", gateways=["judge"], timeout_seconds=300)
        project.write({"test_bot.py": """
            from deepeval import assert_test
            from deepeval.metrics import AnswerRelevancyMetric
            from deepeval.test_case import LLMTestCase
            def test_a():
                metric = AnswerRelevancyMetric(model="gpt-4.1", include_reason=False)
                assert_test(LLMTestCase(input="Refund?", actual_output="Yes."), [metric])
        """})  # fmt: skip
        judge.play(Say('{"statements": ["Yes."]}'), Say('{"verdicts": [{"verdict": "yes"}]}'))
        judged, refused = project.run(["test_bot.py::test_a"] * 2)
        assert judged.scores == {"pass": 1, "Answer Relevancy": 1}, judged.feedback
        assert judged.cost > 0 and judged.tokens == 2200
        assert refused.scores is None and "The script has ended" in refused.feedback
