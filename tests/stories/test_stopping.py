"""Each way in which a stage can stop short, and what the run says then."""

import pytest

from tests.support.story import Act, contract, crashes, fixes, sets


@pytest.mark.parametrize(
    ("body", "ok", "said"),
    [
        (contract(status="blocked"), True, "no longer active"),
        (contract(target=["T-1"]), False, "no longer a valid Focus"),
    ],
    ids=["blocked", "malformed"],
)
def test_a_focus_that_is_withdrawn_during_a_turn_gets_no_other(tell, body, ok, said):
    story = tell()
    story.script = [Act(fixes("T-1").write, then=lambda: story.host.edit_issue(story.issue, body))]
    assert said in story.run(ok=ok) and story.paid == (1, 8)


def test_work_that_the_policy_no_longer_allows_goes_back_to_the_agent_when_it_is_rebased(tell):
    story = tell(budget={"attempts": 1})
    story.script = [sets({"T-1": 1, "notes": "x"}), fixes("T-2")]
    story.run()
    story.settings["policy"]["forbid"].append("src/notes")
    story.push({"README": "main moves"})
    story.edit()
    assert "src/notes: a forbidden path" in story.run(ok=False)
    assert (story.status()["next_step"], story.status()["error"]) == ("turn", "policy_violation")
    story.run()
    assert story.git("diff", "--name-only", "main", story.host.pull_requests()[0].head).split() == [
        "src/T-1",
        "src/T-2",
    ]


def test_a_missing_test_program_is_not_a_red_base(tell):
    story = tell()
    story.settings["tests"] = {"command": ["sh", "-c", "no-such-program"]}
    assert "a program is missing" in story.run(ok=False) and story.timeline() == ["tests_unavailable"]


def test_a_failing_setup_fails_the_probe(tell):
    story = tell()
    story.add("probe")
    story.script = [crashes()]
    story.run(ok=False)
    assert story.status()["next_step"] == "probe"
    story.settings["setup"] = {"command": ["false"]}
    assert "The probe fails" in story.run() and story.checks == []


def test_a_budget_that_ends_before_the_holdout_opens_no_pr_until_it_is_raised(tell):
    story = tell(cases={"T-1": 0, "H-1": 1}, holdout=["H-*"])
    story.script = [Act(fixes("T-1").write, then=lambda: story.edit(holdout=["H-*"], budget={"rollouts": 4}))]
    assert "budget.rollouts" in story.run() and not story.host.pull_requests()
    story.edit(holdout=["H-*"])
    story.run()
    assert story.paid == (1, 6) and "The goal is met" in story.host.pull_requests()[0].body
    assert "replays clean" in story.focus("replay")


def test_a_patch_cannot_raise_a_score_by_dropping_a_criterion(tell):
    story = tell(blocking=["right", "tone"], targets=["T-*"], budget={"attempts": 1})
    story.script = [sets({"T-1": 1, "T-2": 1, "K-1": "1.0"})]
    story.judge = lambda case, value: {
        "case": case,
        "scores": {"right": float(value), **({} if value == "1.0" else {"tone": 1})},
    }
    story.run()
    [gate] = story.checkpoints("candidate_gate")
    assert gate["artifact"]["verdict"]["reason"] == "blocking_regression"


def test_tests_that_spend_need_a_price_under_a_dollar_budget(tell):
    story = tell(budget={"usd": 5})
    story.add("tests")
    assert "give the tests' and probe's gateways `prices`" in story.run(ok=False) and story.checks == []


def test_evaluate_names_the_cap_that_stops_it(tell):
    story = tell(budget={"rollouts": 3})
    assert "Raise `budget.rollouts`" in story.focus("evaluate", ok=False) and story.paid == (0, 0)


def test_status_tells_a_stall_the_caps_and_a_run_at_work(tell):
    story, seen = tell(budget={"attempts": 2, "usd": 5}), []

    def look():
        running = story.process
        seen.append(story.focus("status"))
        story.process = running

    story.script = [sets({"K-1": 0}), Act(report=fixes().report, then=look)]
    story.run()
    assert "A run holds the lease, in the candidate stage." in seen[0]
    assert "at most $5.00" in seen[0] and "Stall:    1 in a row with no gain" in seen[0]
