"""Random lives of an issue: crashes, give-ups, failed probes, pushes, edits, deleted comments, pauses and reviews."""

import os
import tempfile
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from unittest import mock

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from pipeline.core.settings import load_settings
from pipeline.record.replay import replay
from pipeline.stages import controls
from pipeline.stages.connection import Connection
from pipeline.stages.context import Context
from pipeline.tasks.dag import execute
from pipeline.tasks.run import Run
from tests.support.hosts import local_host
from tests.support.story import Act, crashes, fixes, gives_up, sets, told

BUDGET = {"attempts": 6, "stall": 3, "rollouts": 62, "usd": 0.605}
MOVES = {
    "crash": lambda turn: crashes(),
    "crash with work": lambda turn: crashes({"src/T-1": "1\n"}),
    "give up": lambda turn: gives_up(),
    "fix one": lambda turn: fixes(*(case["case"] for case in turn.context["failing"][:1])),
    "fix all": lambda turn: fixes("T-1", "T-2", "K-1", "K-2"),
    "harm": lambda turn: sets({"K-1": 0}),
    "break the tests": lambda turn: sets({"bad": 1}),
    "violate": lambda turn: Act({"README": "x"}),
    "nothing": lambda turn: sets({}),
}
SOME_MOVES = st.lists(st.sampled_from(sorted(MOVES)), min_size=1, max_size=3)


class Life(RuleBasedStateMachine):
    """The controller runs in this process, for speed; its programs, forge and git are real."""

    def __init__(self):
        super().__init__()
        self.stack = ExitStack()
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        host = self.stack.enter_context(local_host(folder))
        self.story = story = self.stack.enter_context(told(host, folder, agents=("first", "second"), budget=BUDGET))
        self.stack.enter_context(mock.patch.dict(os.environ, STORY_KEY=story.env["STORY_KEY"]))
        story.add("tests")
        story.add("probe")
        gateways = story.settings["gateways"]
        gateways["free"] = {**gateways["story"], "prices": {"input": 0, "output": 0}}  # `budget.usd` needs a price
        for program in (story.settings["tests"], story.settings["probe"], *story.settings["agents"]):
            program["gateways"] = ["free"]
        story.tests = lambda sources: {"exit": int("bad" in sources)}
        self.file = story.write_settings()
        self.moves, self.made, self.seen, self.pushes = ["fix one"], [], [], 0
        story.script = self.act

    def act(self, turn):
        self.made.append(self.moves[len(self.made) % len(self.moves)])
        return MOVES[self.made[-1]](turn)

    def context(self):
        connection = Connection(load_settings(self.file))
        return Context(connection, *connection.required())

    def once(self):
        run = Run(load_settings(self.file))
        worked = execute(run)
        assert worked or hasattr(run.failure, "kind"), run.failure
        return run

    @rule(
        moves=SOME_MOVES,
        ready=st.sampled_from([1, 1, 0]),
        times=st.integers(1, 3),
    )
    def runs(self, moves, ready, times):
        self.moves, self.story.probe = moves, lambda _: {"exit": 1 - ready}
        for _ in range(times):
            idle, paid = self.context().next_step().do == "rest", self.story.paid
            self.once()
            assert not idle or self.story.paid == paid

    @initialize(moves=SOME_MOVES)
    def first_run(self, moves):
        self.runs(moves, 1, 1)

    @rule(path=st.sampled_from(["README", "src/T-1"]))
    def main_moves(self, path):
        self.pushes += 1
        self.story.push({path: f"0.{'0' * self.pushes}\n"})
        self.runs(self.moves, 1, 1)

    @rule(aim=st.sampled_from([["T-1"], ["T-*"], ["K-1"]]), partial=st.booleans())
    def the_contract_is_edited(self, aim, partial):
        self.story.edit(budget=BUDGET, targets=aim, gate={"draft_on_improvement": partial})

    @rule(which=st.integers(0, 50))
    def a_comment_is_deleted_and_the_disk_lost(self, which):
        if comments := self.story.comments():
            self.story.host.delete_comment(self.story.issue, comments[which % len(comments)].id)
        self.story.lose_disk()

    @rule(control=st.sampled_from([controls.pause, controls.resume, controls.resume]))
    def a_person_steers(self, control):
        control(self.context())

    @rule(merge=st.booleans())
    def a_person_reviews(self, merge):
        for pr in self.context().observed.prs:
            if pr.state == "open":
                (self.story.host.merge_pr if merge and not pr.conflicts else self.story.host.close_pr)(pr.number)

    @invariant()
    def the_promises_hold(self):
        story, ctx = self.story, self.context()
        for (before, after), move in zip(pairwise(story.turns), self.made, strict=False):
            assert before.name == after.name or move == "give up"
        checkpoints = list(ctx.history.checkpoints.values())
        assert checkpoints[: len(self.seen)] == self.seen, "no result is ever changed or relabelled"
        self.seen = checkpoints
        assert sum(not turn.context["resume"] for turn in story.turns) <= ctx.history.charged <= BUDGET["attempts"]
        assert ctx.journal.spend.rollouts == len(story.rollouts) <= BUDGET["rollouts"]
        assert ctx.journal.spend.turns == len(story.turns) and ctx.journal.spend.usd <= BUDGET["usd"]
        assert all(turn.context["stall"] < BUDGET["stall"] or turn.context["resume"] for turn in story.turns)
        assert sum(pr.state == "open" for pr in story.host.pull_requests()) <= 1

    def teardown(self):
        with self.stack:
            self.story.probe = lambda _: {}
            for _ in range(40):
                run = self.once()
                if run.next_step().do == "rest":
                    break
            else:
                raise AssertionError("it never came to rest")
            paid = self.story.paid
            self.once()
            assert self.story.paid == paid
            self.the_promises_hold()
            assert not replay(Connection(load_settings(self.file)).archive(None)).problems


TestLife = Life.TestCase
TestLife.settings = settings(
    derandomize=True,
    max_examples=150 if os.environ.get("FOCUS_TEST_EXHAUSTIVE") else 20,
    stateful_step_count=14,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
