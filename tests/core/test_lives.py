"""Random lives of an issue on the pure core. A failure is shrunk to the fewest events that show it."""

from itertools import pairwise

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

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
        assert all(issue.state.graph.offering(pr.head_sha) for pr in issue.prs)
        assert all(each.confirmation and not each.is_ruled_out for each in issue.state.prs.offered.values())

    def teardown(self):
        if not (issue := getattr(self, "issue", None)):
            return
        issue.probe_passes, issue.outage = True, False
        assert any(issue.run().is_rest for _ in range(40)), "it never came to rest"
        step = issue.next_step()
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
