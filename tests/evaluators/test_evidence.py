"""A result's evidence: its text, its limit, and what it costs in memory and on disk."""

import json
import tracemalloc
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.case_evidence import CUT_NOTE, MAX_EVIDENCE, evidence_text, size_of
from pipeline.core.errors import FocusError
from pipeline.core.excerpt import excerpt
from pipeline.core.result import MAX_FEEDBACK, Result
from pipeline.core.rollouts import Rollout, RolloutKey
from pipeline.programs.evaluator.lines import parse_result
from pipeline.record import case_evidence_store
from pipeline.record.case_evidence_store import CaseEvidenceStore, SeenEvidence
from tests.support import tools
from tests.support.traces import FAULT, TRACE

PRELUDE = """
import json, os
cases = open(os.environ["FOCUS_CASES"]).read().splitlines()
out = open(os.environ["FOCUS_RESULTS"], "w")
def fail(case, **fields): print(json.dumps({"case": case, "scores": {"ok": 0}, **fields}), file=out, flush=True)
"""
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=4),
    max_leaves=12,
)


def evaluator(project, body):
    project.write({"run.py": PRELUDE + dedent(body)})
    return project.configure(command=["python", "run.py"], list_command=["true"])


def parsed(evidence):
    return parse_result(json.dumps({"case": "A", "scores": {"ok": 0}, "evidence": evidence}).encode(), 1)


def strings_in(value):
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in strings_in(each)]
    return [value] if isinstance(value, str) else []


@settings(derandomize=True, max_examples=100, deadline=None)
@given(VALUES)
def test_any_evidence_scores_and_keeps_each_string_as_it_was_written(evidence):
    result = parsed(evidence)
    assert result.scores == {"ok": 0}
    assert all(text in evidence_text(result.evidence) for text in strings_in(evidence))
    assert len(excerpt(result.evidence, 360)) < 3000


def test_evidence_within_the_limit_is_not_cut_for_the_length_of_its_outline():
    steps = [{"n": [[number]]} for number in range(60_000)]
    assert json.loads(parsed({"trace": steps}).evidence["trace"]) == steps


def test_a_huge_trace_is_cut_with_a_note_and_still_scores(project):
    evaluator(project, f"""
        fail("huge", evidence={{"input": "Refund?", "trace": "first " + "{project.secret}é" * 800_000 + " last"}})
        fail("full", evidence={{"trace": "x" * {MAX_EVIDENCE}}}, feedback={TRACE!r})
        fail("passing", scores={{"ok": 1}}, evidence={{"trace": "x"}})
    """)  # fmt: skip
    huge, full, passing = project.run(["huge", "full", "passing"])
    trace = huge.evidence["trace"]
    assert huge.scores == {"ok": 0} and huge.evidence["input"] == "Refund?" and "made-up" not in trace
    assert trace.startswith("first ") and trace.endswith(" last") and CUT_NOTE in trace
    assert 0 <= MAX_EVIDENCE + len(CUT_NOTE.encode()) - size_of(huge.evidence) < 5
    assert full.evidence == {"trace": "x" * MAX_EVIDENCE} and not passing.evidence
    assert full.whole_feedback == TRACE and len(full.feedback) == MAX_FEEDBACK


def test_a_preset_scores_a_test_whose_evidence_is_huge_or_cannot_be_written(project):
    project.install(tools.venv("pytest==9.2.0"))
    project.configure(preset="pytest", evidence=True)
    project.write({"test_a.py": """
        import pytest
        class Unprintable:
            def __repr__(self): raise OSError("no text")
        def test_huge():
            trace = "a step " * 10_000_000
            assert False
        def test_cycle(record_property):
            steps = ["searched"]
            steps.append(steps)
            record_property("steps", steps)
            print("it printed this")
            assert False
        @pytest.mark.parametrize("given", [Unprintable()])
        def test_odd(given): assert False
    """})  # fmt: skip
    huge, cycle, odd = project.run(project.list().cases)
    assert huge.scores == cycle.scores == odd.scores == {"pass": 0}
    assert CUT_NOTE in huge.evidence["variables"] and "no text" in odd.evidence["note"]
    assert "searched" in cycle.evidence["properties"] and cycle.evidence["stdout"] == "it printed this"


@pytest.mark.parametrize("stopped", [False, True])
def test_much_evidence_is_never_in_memory_at_once_and_a_stop_loses_no_result(project, stopped):
    evaluator(project, 'for case in cases: fail(case, evidence={"trace": "x" * 500_000})')
    cases, delivered = [f"T-{number}" for number in range(100)], []

    def take(results):
        delivered.extend(result.case for result in results)
        if stopped:
            raise FocusError("The budget is spent.")

    tracemalloc.start()
    try:
        project.evaluator.run(project.checkout, cases, take, seed=1)
    except FocusError:
        assert stopped
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 30 << 20 and delivered == cases[: len(delivered)] and (stopped or delivered == cases)


@pytest.mark.parametrize("trace", [TRACE, TRACE.replace("\n", " ")], ids=["lines", "one line"])
def test_an_excerpt_has_the_fault_in_the_middle(trace):
    text = excerpt({"input": "Refund?", "trace": trace}, 360)
    assert text.startswith("input: Refund?\n") and FAULT in text and len(text) < 420


def test_the_disk_holds_a_bounded_amount_for_the_commits_used_last(tmp_path, monkeypatch):
    monkeypatch.setattr(case_evidence_store, "MAX_BYTES", 50_000)
    monkeypatch.setattr(case_evidence_store, "MAX_SEEN", 50_000)
    store = CaseEvidenceStore(tmp_path / "measured", "round")

    def put(sha, case, purpose="gate"):
        result = Result(case, {"ok": 0}, evidence={"trace": TRACE})
        rollout = Rollout.of(RolloutKey(1, purpose, sha), result)
        store.put(rollout, result)
        return rollout

    parent = put("parent", "A")
    for attempt in range(12):
        store.use("parent")
        kept = [store.has(put(f"commit{attempt}", case)) for case in "ABCDEFGH"]
        (seen := SeenEvidence(tmp_path / "seen")).add(f"commit{attempt}", TRACE)
    assert kept == [True] * 3 + [False] * 5 and store.has(put("commit11", "H", "brief"))
    assert store.get(parent).fields == {"trace": TRACE} and len(list(tmp_path.glob("measured/*"))) == 6
    assert len(seen.trimmed()) == len(list(tmp_path.glob("seen/*"))) == 2
