"""The plain protocol, with real programs in the sandbox."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.errors import ProgramError
from pipeline.core.result import MAX_FEEDBACK, Result
from pipeline.programs.evaluator import UnreadableResults
from pipeline.programs.evaluator.lines import Malformed, parse_result

PRELUDE = """
import json, os, sys, time
cases = open(os.environ["FOCUS_CASES"], encoding="utf-8").read().splitlines()
out = open(os.environ["FOCUS_RESULTS"], "ab", buffering=0)
def say(case, **fields): out.write(json.dumps({"case": case, "scores": {"ok": 1}, **fields}).encode() + b"\\n")
"""
GOOD = b'{"case": "A", "scores": {"ok": 1}}'
A = Result("A", {"ok": 1.0})


def evaluator(project, body, **more):
    project.write({"run.py": PRELUDE + dedent(body)})
    return project.configure(command=["python", "run.py"], list_command=["cat", "list.txt"], **more)


def answers(project, content, cases):
    project.write({"lines": content})
    evaluator(project, "out.write(open('lines', 'rb').read())")
    return project.run(cases)


def listed(project, content):
    project.write({"list.txt": content})
    evaluator(project, "")
    return project.list().cases


def test_a_launch_gets_its_cases_seed_arguments_and_variables(project):
    body = (
        "for case in cases: say(case, feedback=[os.environ['FOCUS_SEED'], os.environ['WINDOW'], sys.argv[1]], cost=2)"
    )
    results = []
    ended = evaluator(project, body, args=["x y"]).run(
        project.checkout, ["账 单", "B", "B"], results.extend, 9, {"WINDOW": "w"}
    )
    assert ended.ok
    assert results == [Result(case, {"ok": 1.0}, '["9", "w", "x y"]', 2.0) for case in ("账 单", "B", "B")]


def test_only_what_was_asked_for_is_delivered(project):
    evaluator(project, "for case in 'AAAZ': say(case)")
    assert project.run(["A", "B", "A"]) == [A, A]


@pytest.mark.parametrize("content", [
    GOOD,
    b"\xef\xbb\xbf" + GOOD + b"\r\n",
    b"\xef\xbb\xbf\r\n\n  \n" + GOOD + b"  \r\n\r\n",
    b'{"case": " A ", "scores": {"ok": true}, "error": null, "feedback": null, "cost": null, "reply": "dropped"}',
    b"progress 1/1\n" + GOOD,
])  # fmt: skip
def test_lines_as_programs_write_them(project, content):
    assert answers(project, content, ["A"]) == [A]


@pytest.mark.parametrize(("given", "kept"), [(12, 12), (12.0, 12), (0, 0), (-1, None), (True, None), ({"in": 1}, None)])
def test_tokens_are_kept_if_they_are_a_count(given, kept):
    line = json.dumps({"case": "A", "scores": {"ok": 1}, "tokens": given})
    assert parse_result(line.encode(), 1) == A._replace(tokens=kept)


def test_ids_that_look_like_numbers(project):
    ids = ["1", "1.10", "007"]
    assert list(listed(project, "1\n1.10\n007")) == ids
    lines = "".join(f'{{"case": {case}, "scores": {{"ok": 1}}}}\n' for case in ("1", "1.10", '"007"'))
    assert [result.case for result in answers(project, lines, ids)] == ids


@pytest.mark.parametrize(("fields", "cause"), [
    ('"error": "429", "scores": {"ok": 1}', "429"),
    ('"error": {"status": 500}', '{"status": 500}'),
    ('"scores": {"ok": 1.5}', 'Line 3 of the results: the score "ok" must be true, false or a number from 0 to 1, but is 1.5'),
    ('"scores": {"ok": -1}', "but is -1"),
    ('"scores": {"ok": NaN}', "but is NaN"),
    ('"scores": {"ok": "1"}', 'but is "1"'),
    ('"scores": {"ok": 1, "tone": null}', "but is null"),
    ('"scores": {}', 'needs an "error", or "scores"'),
    ('"score": 1', 'needs an "error", or "scores"'),
    ('"scores": {"ok": 1}, "cost": -1', "US dollars"),
    ('"scores": {"ok": 1}, "cost": 1e999', "US dollars"),
])  # fmt: skip
def test_a_bad_result_is_an_error_and_never_a_score(fields, cause):
    result = parse_result(f'{{"case": "A", {fields}}}'.encode(), 3)
    assert result.scores is None
    assert cause in result.feedback


@pytest.mark.parametrize(("line", "cause"), [
    (b"{'case': 'B'}", "Line 3 .* not a JSON object"),
    (b'{"id": "B"}', 'Line 3 .* has no "case"'),
    (b"[" * 100_000, "Line 3 .* not a JSON object"),
    (GOOD.decode().encode("utf-16"), "Line 3 .* UTF-8"),
], ids=["python", "unnamed", "nested", "utf-16"])  # fmt: skip
def test_a_line_without_a_case_is_named_after_the_good_ones_are_delivered(project, line, cause):
    with pytest.raises(UnreadableResults, match=cause) as refusal:
        answers(project, b"\n\n" + line + b"\n" + GOOD, ["A", "B"])
    assert project.results == [A]
    assert refusal.value.exit.ok


def test_a_huge_line_is_passed_over(project):
    evaluator(project, "out.truncate(200 << 20); out.write(b'\\n'); say('A')")
    with pytest.raises(UnreadableResults, match=r"Line 1 .* over 64 MiB"):
        project.run(["A", "B"])
    assert project.results == [A]


def test_endless_lines_are_refused(project):
    with pytest.raises(UnreadableResults, match="limit of 1,000,000 lines"):
        answers(project, b"\n" * 1_000_001, ["A"])


def test_feedback_is_fit_to_keep(project):
    evaluator(project, f"""
        say("A", feedback="\\x1b[31m{project.secret} in " + os.getcwd() + "/src/a.py " + os.environ["FOCUS_CASES"])
        say("B", error="x" * 990 + "{project.secret}" * 5000)
        out.write(b'{{"case": "C", "scores": {{"ok": 0}}, "feedback": "caf\\xe9 \\\\ud800"}}')
    """)  # fmt: skip
    a, b, c = project.run("ABC")
    assert a.feedback == "[secret] in src/a.py <scratch>/cases.txt"
    assert len(b.feedback) == MAX_FEEDBACK and "sk-" not in b.feedback
    assert c == Result("C", {"ok": 0.0}, "caf\ufffd")


def test_a_kill_loses_only_the_result_in_flight(project):
    evaluator(project, """
        say("A")
        while not os.path.exists("seen"): time.sleep(0.01)
        say("B"); out.write(b'{"case": "C", "sco'); open("written", "w"); time.sleep(1000)
    """)  # fmt: skip
    results = []

    def tick():
        if results:
            (project.tree / "seen").touch()
            while not (project.tree / "written").exists():
                pass
            raise InterruptedError

    with pytest.raises(InterruptedError):
        project.evaluator.run(replace(project.checkout, on_tick=tick), "ABC", results.extend, 1)
    assert [result.case for result in results] == ["A", "B"]


def test_a_line_cut_off_by_a_crash_is_only_missing(project):
    evaluator(project, """say("A"); out.write(b'{"case": "B", "sco'); os._exit(3)""")
    assert project.run("AB") == [A]
    assert project.exit.code == 3


def test_a_program_that_never_ends_times_out(project):
    evaluator(project, "time.sleep(1000)", timeout_seconds=0.3)
    assert project.run("A") == []
    assert project.exit.timed_out


def test_results_are_not_read_through_a_link(project, tmp_path):
    (tmp_path / "outside").write_bytes(GOOD)
    evaluator(project, f"os.remove(out.name); os.symlink({str(tmp_path / 'outside')!r}, out.name)")
    with pytest.raises(ProgramError, match="not a regular file"):
        project.run("A")
    assert project.results == []


def test_launches_share_a_checkout(project):
    evaluator(project, "for case in cases: say(case, feedback=os.environ['FOCUS_SEED'])")

    def launch(seed):
        results = []
        project.evaluator.run(project.checkout, ["A", f"own {seed}"], results.extend, seed)
        return [(result.case, result.feedback) for result in results]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(launch, range(4))) == [[("A", f"{n}"), (f"own {n}", f"{n}")] for n in range(4)]


def test_lists_as_people_save_them(project):
    expected = {"T 1": "v2", "账单::[x]": ""}
    assert listed(project, "T 1\tv2\n账单::[x]\n") == expected
    assert listed(project, "\ufeffT 1 \tv2\r\n\r\n \x1b[1m账单::[x]\x1b[0m\t\r\n".encode()) == expected
    assert listed(project, "") == {}


@pytest.mark.parametrize(("content", "cause"), [
    (b"A\nB\nA\tv2", "two cases with one id"),
    (b"caf\xe9", "not UTF-8"),
    ("A\nB".encode("utf-16"), "not UTF-8"),
    (b"x" * 2001, "over 2,000 characters"),
    (b"\n" * 400_002, "printed too much"),
], ids=["twice", "latin-1", "utf-16", "long", "endless"])  # fmt: skip
def test_bad_lists_are_refused(project, content, cause):
    with pytest.raises(ProgramError, match=cause):
        listed(project, content)


def test_a_failed_listing_is_not_an_empty_one(project):
    evaluator(project, "")
    with pytest.raises(ProgramError, match="exited with 1") as refusal:
        project.list()
    assert "list.txt" in refusal.value.log


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=4,
)
ROWS = st.fixed_dictionaries({"case": VALUES}, optional=dict.fromkeys(["scores", "error", "feedback", "cost"], VALUES))


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(ROWS.map(lambda row: json.dumps(row).encode()) | st.binary())
def test_any_line_gives_a_sound_result_or_a_reason(line):
    try:
        result = parse_result(line, 1)
    except Malformed as problem:
        assert '{"case"' in str(problem)
    else:
        assert result.scores is None or (result.scores and all(0 <= score <= 1 for score in result.scores.values()))
        assert result.cost is None or 0 <= result.cost < float("inf")
        assert isinstance(result.feedback, str)
