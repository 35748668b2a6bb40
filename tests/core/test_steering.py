"""Commands in comments and revisions of a PR, on a simulated issue."""

import pytest

from pipeline.core.artifacts import Control
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.state import fold
from tests.core.simulation import Simulation

ATTEMPT = ["candidate", "tests", "challenger", "candidate_gate"]


def with_pr(partial=False, **budget):
    issue = Simulation(budget={"attempts": 1}, gate={"draft_on_improvement": True})
    issue.run("fix one" if partial else "fix all")
    issue.edit(budget={"attempts": 5, **budget}, gate={"draft_on_improvement": True})
    return issue


def revise(issue, *moves, **options):
    """Gives the steps that a request for changes leads to."""
    before = len(issue.timeline())
    issue.write("revise", on_pr=True)
    issue.run(*moves, **options)
    return issue.timeline()[before:]


def last_message(issue):
    return list(issue.state.checkpoints.values())[-1].artifact.message


def test_commands_act_in_the_order_written_and_a_pause_after_an_offer_holds_it():
    issue = Simulation(budget={"attempts": 1})
    issue.run("fix one")
    for word in ("resume", "unknown", "revise", "offer", "pause"):
        issue.write(word)
    assert issue.run().status == "paused" and issue.timeline()[-5:] == [*["decline"] * 3, "offer", "pause"]
    issue.write("resume")
    assert issue.run().status == "awaiting_review"


def test_resume_means_the_triage_that_no_run_has_recorded_yet():
    issue = with_pr()
    issue.review("closed")
    issue.write("resume", on_pr=True)
    assert issue.run(until="candidate").turn and issue.timeline()[-2:] == ["triage", "resume"]


def test_of_two_answers_to_one_comment_the_first_counts():
    issue = with_pr()
    issue.write("pause")
    issue.write("resume")
    issue.run()
    *_, pause, _ = checkpoints = list(issue.state.checkpoints.values())
    again = Checkpoint.make(pause.scope, pause.of(Control).model_copy(update={"at": issue.now + 1}))
    assert not fold([*checkpoints, again]).controls.paused


@pytest.mark.parametrize(
    ("move", "confirmations", "said"),
    [
        ("nothing", [], "no change"),
        ("give up", [], "gave up"),
        ("crash with work", [], "did not finish"),
        ("break the tests", [], "breaks the tests"),
        ("undo", [], "stays as it is"),
        ("harm", [], "The revision "),
        ("junk", ["holdout_drop"], "not confirmed"),
        ("junk", ["no_gain", "no_gain"], "not confirmed"),
    ],
)
@pytest.mark.parametrize("partial", [False, True])
def test_a_revision_that_fails_leaves_the_pr_and_the_best_and_can_be_asked_for_again(
    partial, move, confirmations, said
):
    issue = with_pr(partial, stall=1)
    before, issue.confirmations = (list(issue.prs), issue.state.graph.best), list(confirmations)
    revise(issue, move)
    assert issue.run().status == "awaiting_review" and said in last_message(issue)
    assert (issue.prs, issue.state.graph.best) == before and len(issue.turns) == 2 and not issue.state.graph.stall
    issue.confirmations = []
    assert revise(issue, "junk") == ["revise", *ATTEMPT, "confirmation", "draft_pr"]
    assert issue.turns[2][0].start_sha == before[1].sha and not issue.turns[2][0].resume


@pytest.mark.parametrize(("confirmations", "stays_partial"), [([], False), (["not_met"], True)])
def test_a_revision_may_complete_a_partial_pr(confirmations, stays_partial):
    issue = with_pr(partial=True)
    issue.confirmations = confirmations
    assert revise(issue, "fix all")[-1] == "draft_pr"
    assert [draft.partial for draft in issue.state.prs.drafts] == [stays_partial]


@pytest.mark.parametrize(
    ("event", "said"),
    [
        (lambda issue: issue.touch_pr(push=True), "never overwrites"),
        (lambda issue: issue.edit(goal="Another."), "has changed"),
    ],
)
@pytest.mark.parametrize("begun", [False, True])
def test_what_bars_a_revision_declines_it_or_ends_it(event, said, begun):
    issue = with_pr()
    if begun:
        revise(issue, "junk", until="draft_pr")
    else:
        issue.write("revise")
    event(issue)
    assert issue.run().status == "awaiting_review" and said in last_message(issue) and len(issue.turns) == 1 + begun


def test_a_revision_that_does_not_fit_is_declined_and_one_that_runs_out_waits():
    issue = with_pr(attempts=1)
    assert revise(issue, "junk") == ["decline"] and "budget.attempts" in last_message(issue)
    issue.edit(gate={"draft_on_improvement": True})
    revise(issue, until="challenger")
    issue.edit(budget={"rollouts": issue.spend.rollouts}, gate={"draft_on_improvement": True})
    assert issue.run().status == "budget_spent"
    issue.edit(gate={"draft_on_improvement": True})
    assert issue.run().status == "awaiting_review" and issue.timeline()[-1] == "draft_pr" and len(issue.turns) == 2


def test_an_evaluator_that_stays_down_ends_a_revision_and_needs_no_resume():
    issue = with_pr()
    issue.outage = True
    revise(issue, "junk")
    assert [issue.run().status for _ in range(3)][-1] == "awaiting_review"
    assert issue.timeline()[-4:] == [*["inconclusive"] * 3, "not_revised"]


def test_a_conflict_is_repaired_first_unless_the_pr_is_marked_ready():
    for ready in (False, True):
        issue = with_pr()
        issue.push(conflicting=True)
        if ready:
            issue.touch_pr(push=False)
        steps = revise(issue, "junk")
        assert issue.run().status == "awaiting_review" and (steps[0] == "revise") == ready
        assert [turn.revises for turn, _ in issue.turns] == [None, *[None] * (not ready), 1]


def test_requests_share_a_turn_and_a_merge_ends_it():
    issue = with_pr()
    issue.write("revise")
    revise(issue, "junk", until="confirmation")
    issue.review("merged")
    assert issue.run().status == "criteria_met" and len(issue.turns) == 2 and not issue.state.requests.replies


def test_a_later_conflict_rebases_the_revision_that_the_pr_holds():
    issue = with_pr()
    revise(issue, "junk")
    revised = issue.state.graph.best
    revise(issue, "harm")
    issue.push(conflicting=True)
    assert revised.revises and issue.run(until="candidate").rebase == revised.work
