"""Each fold, on the checkpoints of a simulated issue."""

import pytest

from pipeline.core.artifacts import Notification
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.errors import RecordError
from pipeline.core.state import fold
from pipeline.core.state.news import REMIND_AFTER
from tests.core.simulation import Simulation


def numbers(*attempts):
    return [attempt and attempt.number for attempt in attempts]


def test_the_graph_links_each_attempt_to_the_best_before_it():
    issue = Simulation(budget={"attempts": 4})
    issue.run("junk", "fix one", "harm", "junk")
    graph = issue.state.graph
    assert numbers(*(attempt.parent for attempt in graph.attempts.values())) == [None, None, 2, 2]
    assert (graph.best.number, graph.best.gain_over_base, graph.stall, graph.attempts_used) == (2, 0.25, 2, 4)
    assert graph.parent_sha == graph.attempts[2].sha and not graph.open_attempts


def test_an_attempt_is_open_from_its_first_error_until_its_pr():
    issue = Simulation()
    issue.run("crash")
    assert numbers(*issue.state.graph.open_attempts) == [1]
    issue.run("fix all", until="draft_pr")
    [attempt] = issue.state.graph.open_attempts
    assert (attempt.outcome, attempt.next_stage, len(attempt.turns)) == ("candidate_accepted", "draft_pr", 2)
    issue.run()
    assert not issue.state.graph.open_attempts and issue.state.graph.attempts_used == 1


def test_the_graph_holds_several_open_attempts():
    issue = Simulation()
    issue.run("fix one", until="tests")
    first = issue.state.graph.attempts[1].stages["candidate"]
    issue.state.add(Checkpoint.make(first.scope, first.artifact, 2, (), "c" * 40))
    assert numbers(*issue.state.graph.open_attempts) == [1, 2]
    assert issue.next_step().attempt == 1


def test_a_new_base_has_no_best_but_the_earlier_one_can_still_be_offered():
    issue = Simulation(budget={"attempts": 2})
    issue.run("fix one", "crash")
    issue.push()
    issue.run(until="candidate")
    state = issue.state
    assert numbers(state.graph.best, state.graph.best_to_offer) == [None, 1]
    assert (state.to_rebase.unfinished, state.to_rebase.best) == (None, state.graph.attempts[1].work)


def test_a_rebased_best_that_gains_nothing_can_no_longer_be_offered_and_is_no_stall():
    issue = Simulation(budget={"attempts": 2})
    issue.run("fix one", "crash")
    issue.push(edits={"T-1"})
    issue.run("crash")
    assert issue.state.graph.attempts[3].outcome == "no_candidate"
    assert (issue.state.graph.best_to_offer, issue.state.graph.stall, issue.state.to_rebase.best) == (None, 0, None)


def test_a_repair_keeps_its_work_and_its_count_until_something_is_measured():
    issue = Simulation()
    issue.run("crash with work")
    issue.run("crash")
    repair = issue.state.repair
    assert (repair.error.error, repair.resumes, repair.begun) == ("agent_failed", 1, 1)
    assert "half done" in issue.commits[repair.saved.sha].edits
    issue.run("fix all")
    assert (repair.error, repair.saved, repair.resumes, repair.begun) == (None, None, 0, 1)


def test_a_conflict_remembers_the_work_as_it_was_before_the_markers():
    issue = Simulation()
    issue.run("fix all")
    issue.push(conflicting=True)
    issue.run()
    repair = issue.state.repair
    assert repair.before_conflict == issue.state.graph.attempts[1].work != repair.saved
    issue.push()
    issue.run(until="candidate")
    assert issue.state.to_rebase.unfinished == issue.state.graph.attempts[1].work and repair.saved is None


def test_a_closed_pr_declines_its_patch_until_it_is_open_again():
    issue = Simulation()
    issue.run("fix all")
    prs, patch_id = issue.state.prs, issue.state.graph.attempts[1].candidate.patch_id
    issue.review("closed")
    issue.run()
    assert (prs.state_of(1), prs.was_declined(patch_id), issue.state.graph.best) == ("closed", True, None)
    issue.review("open")
    issue.resume()
    issue.run()
    assert (prs.state_of(1), prs.was_declined(patch_id)) == ("open", False)


def test_resume_clears_the_controls_and_the_failure_counts_but_no_budget():
    issue = Simulation()
    issue.outage = True
    for _ in range(4):
        issue.run("fix one")
    issue.pause()
    controls, failures = issue.state.controls, issue.state.failures
    assert (controls.triage_cause, controls.paused, failures.paid_in_a_row, failures.too_costly) == (
        "failures",
        True,
        3,
        True,
    )
    issue.resume()
    assert (controls.triage, controls.paused, failures.too_costly, failures.resumed_by_user) == (
        None,
        False,
        False,
        True,
    )
    assert controls.excused == issue.spend and issue.state.graph.attempts_used == 1


def test_news_is_sent_once_and_a_wait_only_after_a_day():
    issue = Simulation(probe=True)
    issue.probe_passes = False
    issue.run("crash")
    issue.run()
    news, wait = issue.state.news, issue.state.controls.wait
    assert news.unsent(wait, issue.now).stage == "run_error"
    issue.state.add(Checkpoint.make(wait.scope, Notification(key=news.latest.id)))
    assert news.unsent(wait, issue.now) is None and news.unsent(wait, issue.now + REMIND_AFTER + 1) is wait


def test_a_checkpoint_counts_once_and_needs_its_baseline():
    issue = Simulation()
    issue.run("fix one", "crash")
    log = list(issue.state.checkpoints.values())
    assert fold([*log, *log]).graph.attempts_used == 2
    with pytest.raises(RecordError, match="has no baseline"):
        fold(log[1:])
