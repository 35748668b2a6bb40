"""Random lives of an issue on the pure core. A failure is shrunk to the fewest events that show it."""

from itertools import pairwise

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.state import fold
from tests.core.simulation import MOVES, Simulation

BUDGET = {"attempts": 8, "stall": 3, "rollouts": 90, "usd": 4}
SOME_MOVES = st.lists(st.sampled_from(MOVES), min_size=1, max_size=3)
REASONS = ["confirmed", "no_gain", "not_met", "blocking_regression", "no_regression", "holdout_drop"]
SELDOM = st.sampled_from([False, False, False, True])


class Life(RuleBasedStateMachine):
    @initialize(probe=st.booleans(), resume_limit=st.sampled_from([3, 1, 0]), moves=SOME_MOVES)
    def begin(self, probe, resume_limit, moves):
        self.issue = Simulation(probe=probe, resume_limit=resume_limit, budget=BUDGET)
        self.issue.run(*moves)

    @rule(moves=SOME_MOVES, broken_probe=SELDOM, outage=SELDOM, killed_at=st.sampled_from([None, "tests", "draft_pr"]))
    def a_run(self, moves, broken_probe, outage, killed_at):
        issue = self.issue
        issue.probe_passes, issue.outage = not broken_probe, outage
        idle, before = issue.next_step().is_rest, len(issue.state.checkpoints)
        issue.run(*moves, until=killed_at)
        assert not idle or len(issue.state.checkpoints) == before

    @rule(conflicting=st.booleans(), moves=SOME_MOVES)
    def main_moves(self, conflicting, moves):
        self.issue.push(conflicting)
        self.a_run(moves, False, False, None)

    @rule()
    def a_day_passes(self):
        self.issue.now += 86_400

    @rule(aim=st.sampled_from([["T-1"], ["T-1", "T-2"]]), partial=st.booleans())
    def the_contract_is_edited(self, aim, partial):
        self.issue.edit(budget=BUDGET, targets=aim, gate={"draft_on_improvement": partial})

    @rule(pause=SELDOM)
    def a_person_steers(self, pause):
        self.issue.pause() if pause else self.issue.resume()

    @rule(reasons=st.lists(st.sampled_from(REASONS), max_size=3), moves=SOME_MOVES)
    def confirmations_fail(self, reasons, moves):
        self.issue.confirmations = reasons
        self.a_run(moves, False, False, None)

    @rule(moves=SOME_MOVES)
    def a_person_asks_for_a_pr(self, moves):
        self.issue.offer()
        self.a_run(moves, False, False, None)

    @rule(state=st.sampled_from(["closed", "merged", "open"]))
    def a_person_reviews(self, state):
        self.issue.review(state)

    @rule(word=st.sampled_from(["pause", "resume", "resume", "offer", "revise", "unknown"]), on_pr=st.booleans())
    def a_person_writes_a_command(self, word, on_pr):
        self.issue.write(word, on_pr)

    @precondition(lambda self: self.issue.observe().open_pr)
    @rule(moves=SOME_MOVES, outage=SELDOM, killed_at=st.sampled_from([None, None, "candidate", "tests", "draft_pr"]))
    def a_reviewer_requests_changes(self, moves, outage, killed_at):
        self.issue.write("revise", on_pr=True)
        self.a_run(moves, False, outage, killed_at)

    @precondition(lambda self: self.issue.observe().open_pr)
    @rule(push=st.booleans())
    def a_person_touches_the_pr(self, push):
        self.issue.touch_pr(push)

    @invariant()
    def each_request_is_answered_once_and_buys_at_most_one_turn(self):
        issue = self.issue
        controls = [each.artifact for each in issue.state.checkpoints.values() if each.stage == "control"]
        answered = [request for control in controls for request in control.requests]
        assert len(set(answered)) == len(answered)
        in_order = [request for request in issue.requests if request.word != "revise"]
        commands = [request for request in answered if request.word != "revise"]
        assert commands == in_order[: len(commands)]
        revisions = [each for each in issue.state.graph.attempts.values() if each.revises]
        assert (
            sum(bool(turn.revises) for turn, _ in issue.turns)
            == len(revisions)
            <= sum(each.action == "revise" for each in controls)
        )

    @invariant()
    def a_revision_never_weakens_its_pr_or_outlives_its_failure(self):
        graph = self.issue.state.graph
        for revision in (each for each in graph.attempts.values() if each.revises):
            assert revision.parent.draft.number == revision.revises and len(revision.turns) == 1
            if revision.draft:
                assert (
                    revision.draft.number == revision.revises
                    and revision.draft.partial <= revision.parent.draft.partial
                )
            else:
                assert revision not in (graph.best, graph.best_to_offer)

    @invariant()
    def no_budget_is_passed(self):
        issue = self.issue
        assert issue.state.graph.attempts_used == sum(turn.charged for turn, _ in issue.turns) <= BUDGET["attempts"]
        assert issue.spend.rollouts <= BUDGET["rollouts"] and issue.spend.usd <= BUDGET["usd"]
        assert all(turn.resume <= max(1, issue.settings.repair.resume_limit) for turn, _ in issue.turns)

    @invariant()
    def only_giving_up_changes_the_agent(self):
        for (before, move), (after, _) in pairwise(self.issue.turns):
            assert before.agent == after.agent or move == "give up"

    @invariant()
    def each_candidate_is_made_on_the_best_of_its_own_base(self):
        graph = self.issue.state.graph
        for attempt in graph.attempts.values():
            if attempt.has_candidate:
                assert attempt.candidate.parent_sha == (
                    attempt.parent.sha if attempt.parent else attempt.baseline.base_sha
                )
            assert not attempt.parent or attempt.parent.baseline.scope == attempt.baseline.scope
        assert len(graph.open_attempts) <= 1

    @invariant()
    def only_a_judged_commit_is_offered_and_in_one_pr(self):
        issue = self.issue
        assert sum(pr.state == "open" for pr in issue.prs) <= 1
        assert all(issue.state.graph.offering(draft.head_sha) for draft in issue.state.prs.drafts)
        assert all(each.confirmation and not each.is_ruled_out for each in issue.state.prs.offered.values())

    def teardown(self):
        if not (issue := getattr(self, "issue", None)):
            return
        issue.probe_passes, issue.outage = True, False
        assert any(issue.run().is_rest for _ in range(40)), "it never came to rest"
        step = issue.next_step()
        unanswered = list(filter(issue.state.requests.is_open, issue.requests))
        assert not unanswered or step.status in ("paused", "triage") or issue.state.graph.revision
        assert not issue.state.graph.revision or step.status in ("paused", "budget_spent")
        issue.state = fold(Checkpoint.parse(checkpoint.text()) for checkpoint in issue.state.checkpoints.values())
        assert issue.next_step() == step, "the stored log says the same"


TestLife = Life.TestCase
TestLife.settings = settings(
    derandomize=True,
    max_examples=150,
    stateful_step_count=20,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
