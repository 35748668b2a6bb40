"""`decide`, one rule at a time, on a simulated issue."""

from dataclasses import replace

import pytest

from tests.core.simulation import Simulation

ATTEMPT = ["candidate", "tests", "challenger", "candidate_gate"]
OFFER = ["confirmation", "draft_pr"]


def test_the_stages_come_in_order_and_an_open_pr_ends_them():
    issue = Simulation()
    assert issue.run("fix one").status == "awaiting_review"
    assert issue.timeline() == ["baseline", *ATTEMPT, *ATTEMPT, *OFFER]


def test_a_pause_comes_before_everything_else():
    issue = Simulation()
    issue.run("fix all")
    issue.review("merged")
    issue.pause()
    assert issue.next_step().status == "paused"
    issue.resume()
    assert issue.next_step().control.action == "merged" and issue.run().status == "criteria_met"


@pytest.mark.parametrize(
    ("change", "status"), [("deactivated", "no_active_focus"), ("edited", "working"), ("merged", "waiting")]
)
def test_a_change_during_the_run_ends_it(change, status):
    issue = Simulation()
    step = issue.next_step(replace(issue.observe(), change=change))
    assert step.is_rest and step.status == status


@pytest.mark.parametrize(
    ("cap", "low", "turns"), [("attempts", 2, 2), ("stall", 3, 3), ("rollouts", 11, 1), ("usd", 0.7, 2)]
)
def test_a_spent_budget_holds_until_it_is_raised(cap, low, turns):
    issue = Simulation(budget={cap: low})
    assert f"budget.{cap}" in issue.run("junk").says and len(issue.turns) == turns
    issue.push()
    issue.resume()
    assert issue.next_step().status == "budget_spent"
    issue.edit(budget={cap: 10 * low})
    assert issue.next_step().stage == "baseline"


@pytest.mark.parametrize("wanted", [True, False])
def test_a_search_that_stops_offers_its_best_only_if_asked(wanted):
    issue = Simulation(budget={"attempts": 2}, gate={"draft_on_improvement": wanted})
    issue.run("fix one", "harm")
    assert [draft.partial for draft in issue.state.prs.drafts] == ([True] if wanted else [])


@pytest.mark.parametrize(("limit", "turns"), [(0, 1), (1, 2), (3, 4)])
def test_a_failing_agent_gets_its_resumes_and_then_a_person_is_needed(limit, turns):
    issue = Simulation(resume_limit=limit)
    for _ in range(6):
        issue.run("crash")
    assert [turn.resume for turn, _ in issue.turns] == list(range(turns))
    assert issue.state.controls.triage_cause == "resume_limit"


def test_broken_tests_reach_the_agent_once_even_with_no_resumes():
    issue = Simulation(resume_limit=0)
    issue.run("break the tests")
    turn = issue.next_step().turn
    assert (turn.resume, turn.charged, turn.start_sha) == (1, True, issue.state.graph.attempts[1].sha)


def test_giving_up_hands_the_best_to_the_next_agent():
    issue = Simulation()
    issue.run("fix one", "give up", "give up")
    assert [(turn.agent, turn.repair) for turn, _ in issue.turns] == [("first", "repair-1")] * 2 + [
        ("second", "repair-2")
    ]
    assert issue.turns[2][0].start_sha == issue.state.graph.attempts[1].sha
    assert issue.state.controls.triage_cause == "no_agent_left"


def test_a_repair_whose_agent_has_left_the_settings_is_not_given_to_another():
    issue = Simulation()
    issue.run("crash")
    issue.settings = issue.settings.model_copy(update={"agents": issue.settings.agents[1:]})
    assert issue.next_step().control.cause == "agent_gone"


def test_saved_work_that_is_gone_needs_a_person_and_then_a_new_turn_starts_from_the_best():
    issue = Simulation()
    issue.run("crash with work")
    issue.lost.add(issue.state.repair.saved.sha)
    assert issue.next_step().control.cause == "work_gone"
    issue.resume()
    turn = issue.next_step().turn
    assert (turn.resume, turn.start_sha) == (0, issue.state.graph.parent_sha)


def test_after_an_error_the_probe_must_pass_and_a_wait_is_recorded_once():
    issue = Simulation(probe=True)
    issue.run("crash")
    issue.probe_passes = False
    assert issue.next_step().probe and [issue.run().status for _ in range(3)] == ["waiting"] * 3
    assert issue.timeline() == ["baseline", "agent_failed", "wait"]
    issue.probe_passes = True
    assert issue.run("fix all").status == "awaiting_review"


def test_an_old_baseline_is_measured_again_unless_an_attempt_is_open():
    issue = Simulation()
    issue.run("fix one", until="tests")
    issue.now += 21 * 3600
    assert issue.run(until="candidate").attempt == 2
    assert issue.timeline() == ["baseline", *ATTEMPT, "baseline"]


def test_unfinished_work_is_rebased_first_and_the_best_only_if_that_falls_short():
    for move, rebased in (("crash with work", 2), ("fix all", 1)):
        issue = Simulation(budget={"attempts": 2})
        issue.run("fix one", move, until="draft_pr")
        issue.push()
        issue.run("crash")
        assert sum(bool(attempt.rebase) for attempt in issue.state.graph.attempts.values()) == rebased


def test_a_conflict_ends_the_run_unless_its_repair_has_already_waited_through_one():
    issue = Simulation(probe=True)
    issue.run("fix all")
    issue.push(conflicting=True)
    issue.run()
    assert issue.timeline()[-2:] == ["baseline", "conflict"]
    issue.push()
    issue.run()
    assert issue.timeline()[-8:] == ["baseline", "conflict", *ATTEMPT, *OFFER] and issue.state.prs.drafts[0].updated


def test_a_conflicting_pr_that_a_person_took_over_is_left_alone():
    issue = Simulation()
    issue.run("fix all")
    issue.prs[0] = replace(issue.prs[0], draft=False)
    issue.push(conflicting=True)
    assert "a person has taken it over" in issue.next_step().says


def test_a_base_that_meets_the_focus_rests_until_the_goal_changes():
    issue = Simulation(targets=["T-1"])
    issue.push(edits={"T-1"})
    assert issue.run().status == "criteria_met"
    issue.push()
    assert issue.next_step().is_rest
    issue.edit(targets=["T-1", "T-2"])
    assert issue.next_step().stage == "baseline"
