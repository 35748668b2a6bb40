"""Rules that every part of the product must read alike: a pass, a score, a skip, and a holdout's name."""

import json
import re
import sys

import pytest

from tests.support.story import Act, fixes, sets

PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]
SUITE = """import pytest
from pathlib import Path

def test_router():
    if Path("src/skip").exists():
        pytest.skip("not today")

@pytest.mark.parametrize("queue", ["a", "b"])
def test_queue(queue):
    pass
"""


def with_suite(tell, *allow):
    story = tell(files={"tests/test_router.py": SUITE, "src/inspector/router.py": "# test_router covers this\n"})
    story.settings["tests"] = {"command": [*PYTEST, "tests", "--junitxml=${FOCUS_RESULTS}"]}
    story.settings["policy"]["allow"] += allow
    return story


@pytest.mark.parametrize(
    "edits",
    [
        {"src/skip": "", "src/test.py": "", "src/test_router.py": "", "src/inspector/router.py": ""},
        {"tests/test_router.py": SUITE.replace("def test_router", "@pytest.mark.skip\ndef test_router")},
        {"tests/test_router.py": SUITE + "\ntest_router.__test__ = False\n"},
    ],
    ids=["files named like the test", "marked in its own file", "hidden in its own file"],
)
def test_a_test_that_no_longer_runs_breaks_the_tests(tell, edits):
    story = with_suite(tell, "tests/**")
    story.script = [Act(fixes("T-1", "T-2").write | edits)]
    assert "tests.test_router::test_router" in story.run(ok=False)
    assert story.timeline()[-1] == "tests_broken"


def test_a_patch_that_may_edit_a_test_file_may_rename_its_tests_and_their_parameters(tell):
    story = with_suite(tell, "tests/**")
    renamed = SUITE.replace("test_router", "test_routing").replace('"b"', '"c"')
    story.script = [Act(fixes("T-1", "T-2").write | {"tests/test_router.py": renamed})]
    story.run()
    assert story.timeline()[-1] == "draft_pr"


@pytest.mark.parametrize("line", [{"feedback": "SKIPPED"}, {"feedback": "The test was skipped.", "skipped": True}])
def test_no_text_or_field_of_a_failing_result_takes_it_off_the_case_list(tell, line):
    story = tell(budget={"attempts": 0})
    story.judge = lambda case, value: {**story.score(case, value), **line}
    story.run()
    [baseline] = story.checkpoints("baseline")
    assert (baseline["artifact"]["cases"], baseline["artifact"]["verdict"]["met"]) == (4, False)


def test_a_test_whose_failure_reads_like_a_skip_has_failed(tell):
    suite = 'import pytest\ndef test_a():\n    pytest.fail("SKIPPED", pytrace=False)\ndef test_b():\n    pass\n'
    story = tell(files={"tests/test_it.py": suite}, blocking=["pass"], budget={"attempts": 0})
    story.settings["evaluator"] = {"preset": "pytest", "command": PYTEST, "args": ["tests"]}
    assert "scores 0.50 over 2 cases" in story.run()


def test_a_criterion_that_a_case_lacks_counts_nowhere(tell):
    def judge(case, value):
        scores = {"T": {"right": float(value), "tone": 1}, "K": {"right": float(value)}, "X": {"other": 1}}[case[0]]
        if case == "K-1" and story.turns:
            scores["tone"] = 1  # the base has no score for it, so it does not apply
        return {"case": case, "scores": scores}

    cases = {"T-1": 0, "T-2": 0, "K-1": 1, "X-1": 1}
    story = tell(cases=cases, blocking=["right", "tone"], targets=["T-*"], budget={"attempts": 1})
    story.judge, story.script = judge, [sets({"T-1": 1, "K-1": 0.2})]
    story.run()
    said = "\n".join(comment.body for comment in story.comments())
    assert "Its parent scores 0.67 and it scores 0.57" in said and "moved by -0.100" in said
    assert "was rejected" in said and "replays clean" in story.focus("replay")


def test_a_baseline_with_a_failing_case_does_not_say_that_all_pass(tell):
    story = tell(cases={"T-1": 1, "N-1": 1}, targets=["T-1"], gate={"mode": "paired", "trials": 4})
    story.settings["evaluator"]["deterministic"] = False
    story.judge = lambda case, value: {
        "case": case,
        "scores": {"right": story.rollouts.count(case) > 1 or case == "T-1"},
    }
    story.run()
    comment = story.comments()[0]
    assert "Baseline: gaps found" in comment.body and counts_in(comment.body) == (1, 1, 0)


def test_a_target_that_passes_is_not_called_failing_for_a_criterion_that_does_not_block(tell):
    story = tell(targets=["T-*"])
    story.judge = lambda case, value: {"case": case, "scores": {"right": float(value), "tone": 0.5}}
    story.run()
    body = story.host.pull_requests()[0].body
    assert "still failing" not in body and "Passing, but short on a criterion that does not block: `T-1`" in body


def test_holdout_ids_that_are_ordinary_numbers_leave_the_goal_and_the_feedback_whole(tell):
    goal = "Answer in at most 3 sentences, and 4 for a refund."
    story = tell(cases={"1": 0, "2": 1, "3": 1, "4": 1, "refund": 1}, holdout=["3", "4", "refund"], goal=goal)
    feedback = "expected 3 sentences, got 4\nlike case 3, whose answer is Paris\n4: London\nrefund: Rome"
    story.judge = lambda case, value: {**story.score(case, value), "feedback": feedback}
    story.run()
    brief = story.turns[0].brief
    assert goal in brief and "expected 3 sentences, got 4" in brief and not re.search("Paris|London|Rome", brief)


@pytest.mark.parametrize("published", [True, False])
def test_a_passing_rollouts_feedback_does_not_replace_a_failures(tell, published):
    story = tell(cases={"T-1": 0}, gate={"mode": "strict", "trials": 2, "pass_score": 0.8}, budget={"attempts": 0})
    story.settings["evaluator"] |= {"deterministic": False, "publish_feedback": published}

    def judge(case, value):
        score, feedback = (0.2, "the wrong queue") if len(story.rollouts) in (1, 3, 4, 5) else (0.9, "nearly perfect")
        return {"case": case, "scores": {"right": score}, "feedback": feedback}

    story.judge, story.script = judge, [sets({})]
    story.run()
    story.edit(gate={"mode": "strict", "trials": 2, "pass_score": 0.8}, budget={"attempts": 1})
    story.run()
    assert [case["feedback"] for case in story.turns[0].context["failing"]] == ["the wrong queue"]


def report_of(story):
    story.focus("report")
    page = (story.folder / "focus-report.html").read_text()
    heatmap = json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', page, re.S)[1])
    states = {
        column["label"]: dict(
            zip(heatmap["cases"], (heatmap["table"][cell][0] for cell in column["cells"]), strict=True)
        )
        for column in heatmap["columns"]
    }
    return page, states


def failing_in(states):
    return {case for case, state in states.items() if state in ("fail", "part")}


def counts_in(comment):
    return tuple(map(int, re.search(r"(\d+) passing, (\d+) failing, (\d+) unmeasured", comment).groups()))


@pytest.mark.parametrize("deterministic", [True, False])
def test_the_comments_the_pr_status_the_brief_and_the_report_agree(tell, deterministic):
    targets = [f"T-{n}" for n in range(8)]
    cases = dict.fromkeys(targets, 0) | {"K-1": 1, "K-2": 1, "F-1": 0, "N-1": 1 if deterministic else 0.6}
    story = tell(cases=cases, targets=["T-*"], blocking=["right", "safe"])
    story.settings["evaluator"]["deterministic"] = deterministic

    def judge(case, value):
        line = story.score(case, value)
        return {**line, "scores": {**line["scores"], "tone": 0.5, **({} if case == "F-1" else {"safe": 1})}}

    story.judge, story.script = judge, [sets({"K-1": 0}), fixes(*targets[:5]), fixes(*targets[5:])]
    story.run()
    status, (page, states) = story.status(), report_of(story)
    comments = {
        (checkpoint["stage"], checkpoint["attempt"]): comment.body
        for comment in story.comments()
        for checkpoint in map(json.loads, re.findall("focus-checkpoint (.*) -->", comment.body))
    }
    pr = story.host.pull_requests()[0].body
    assert [attempt["standing"] for attempt in status["attempts"]] == [
        "was rejected",
        "was promoted",
        "meets the Focus",
    ]
    check_each_verdict(story, status, comments, pr, page)
    check_the_base(story, status, comments["baseline", 0], page, states["base"])
    for label in "123":
        passing = sum(state == "pass" for state in states[label].values())
        assert counts_in(comments["challenger", int(label)]) == (passing, len(failing_in(states[label])), 0)
    assert {case["case"] for case in story.turns[2].context["failing"]} == failing_in(states["2"])
    assert set(re.findall("`(.*?)`", re.search("Other cases still failing: (.*)", pr)[1])) == failing_in(states["3"])
    assert all(f"{status['spend']['text']}." in text for text in (pr, comments["draft_pr", 3]))
    assert f"3 agent turns, {status['spend']['rollouts']:,} rollouts" in page


def check_each_verdict(story, status, comments, pr, page):
    for attempt in status["attempts"]:
        number, reason = attempt["attempt"], attempt["reason"]
        assert reason in comments["candidate_gate" if number < 3 else "confirmation", number] and reason in page
        assert f"Attempt {number} {attempt['standing']}" in page
        assert (reason in pr) == (number > 1), "the PR tells of the attempts that it is made of"
        if number < 3:
            assert f"{attempt['gain']:+.3f}" in reason
            assert f"Attempt {number} {attempt['standing']}\n\n{reason}" in story.turns[2].brief
        if means := re.search(r"parent scores (\S+) and it scores (\S+),", comments["challenger", number]):
            assert float(means[2]) - float(means[1]) == pytest.approx(attempt["gain"], abs=0.011)


def check_the_base(story, status, comment, page, states):
    score, failing = f"{status['baseline_score']:.2f}", failing_in(states)
    assert f"The base scores {score}" in comment and f"<dd>{score} → " in page
    assert counts_in(comment) == (len(states) - len(failing), len(failing), 0)
    first = story.turns[0].context
    assert {case["case"] for case in first["failing"]} == failing and set(first["protect"]) == states.keys() - failing


def test_a_renamed_test_is_recognised_behind_the_names_of_its_suites(tell):
    def report(sources):
        title = "routes" if "routes" in sources["router.test.ts"] else "sends"
        return {
            "junit": f'<testsuite><testcase classname="src/router.test.ts" name="tickets &gt; {title}"/></testsuite>'
        }

    story = tell(files={"src/router.test.ts": "it('routes')"})
    story.add("tests")
    story.tests, story.script = report, [Act(fixes("T-1", "T-2").write | {"src/router.test.ts": "it('sends')"})]
    story.run()
    assert story.timeline()[-1] == "draft_pr"
