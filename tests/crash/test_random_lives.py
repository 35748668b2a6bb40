"""Random lives of an issue: crashes, give-ups, failed probes, pushes, edits, deleted comments, pauses and reviews."""

import os
import random
from itertools import pairwise

import pytest

from pipeline.controller import controls
from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.connection import Connection
from pipeline.controller.run import Run
from pipeline.core.settings import load_settings
from pipeline.record.replay import replay
from pipeline.tasks.dag import execute
from tests.support.hosts import local_host
from tests.support.steps import check_steps, steps_of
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
STORED_LIVES, EVENTS = 20, 10


class Life:
    """The controller runs in this process, for speed; its programs, forge and git are real."""

    def __init__(self, story, seed):
        self.story, self.random = story, random.Random(seed)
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

    def pick(self, choices):
        """`random()` is the one stream that Python keeps the same in every release."""
        return choices[int(self.random.random() * len(choices))]

    def act(self, turn):
        self.made.append(self.moves[len(self.made) % len(self.moves)])
        return MOVES[self.made[-1]](turn)

    def active(self):
        return ActiveFocus.require(Connection(load_settings(self.file)))

    def once(self):
        run = Run(load_settings(self.file))
        worked = execute(run)
        assert worked or hasattr(run.failure, "kind"), run.failure
        return run

    def scheduled_run(self):
        idle, paid = self.active().next_step().is_rest, self.story.paid
        self.once()
        assert not idle or self.story.paid == paid

    def some_runs(self):
        self.moves = [self.pick(sorted(MOVES)) for _ in range(self.pick([1, 2, 3]))]
        probe_exit = self.pick([0, 0, 1])
        self.story.probe = lambda _: {"exit": probe_exit}
        for _ in range(self.pick([1, 2, 3])):
            self.scheduled_run()

    def main_moves(self):
        self.pushes += 1
        self.story.push({self.pick(["README", "src/T-1"]): f"0.{'0' * self.pushes}\n"})
        self.story.probe = lambda _: {}
        self.scheduled_run()

    def the_contract_is_edited(self):
        aim, partial = self.pick([["T-1"], ["T-*"], ["K-1"]]), self.pick([True, False])
        self.story.edit(budget=BUDGET, targets=aim, gate={"draft_on_improvement": partial})

    def a_comment_is_deleted_and_the_disk_lost(self):
        if comments := self.story.comments():
            self.story.host.delete_comment(self.story.issue, self.pick(comments).id)
        self.story.lose_disk()

    def a_person_steers(self):
        self.pick([controls.pause, controls.resume, controls.resume])(self.active())

    def a_person_reviews(self):
        merge = self.pick([True, False])
        for pr in self.active().observed.prs:
            if pr.state == "open":
                (self.story.host.merge_pr if merge and not pr.conflicts else self.story.host.close_pr)(pr.number)

    def live(self):
        self.some_runs()
        events = [self.some_runs, self.some_runs, self.main_moves, self.the_contract_is_edited]
        events += [self.a_comment_is_deleted_and_the_disk_lost, self.a_person_steers, self.a_person_reviews]
        for _ in range(EVENTS):
            self.pick(events)()
            self.check_promises()

    def check_promises(self):
        story, active = self.story, self.active()
        for (before, after), move in zip(pairwise(story.turns), self.made, strict=False):
            assert before.name == after.name or move == "give up"
        checkpoints = list(active.state.checkpoints.values())
        assert checkpoints[: len(self.seen)] == self.seen, "no result is ever changed or relabelled"
        self.seen = checkpoints
        assert (
            sum(not turn.context["resume"] for turn in story.turns)
            <= active.state.graph.attempts_used
            <= BUDGET["attempts"]
        )
        assert active.record.spend.rollouts == len(story.rollouts) <= BUDGET["rollouts"]
        assert active.record.spend.turns == len(story.turns) and active.record.spend.usd <= BUDGET["usd"]
        assert all(turn.context["stall"] < BUDGET["stall"] or turn.context["resume"] for turn in story.turns)
        assert sum(pr.state == "open" for pr in story.host.pull_requests()) <= 1

    def come_to_rest(self):
        self.story.probe = lambda _: {}
        assert any(self.once().next_step().is_rest for _ in range(40)), "it never came to rest"
        paid = self.story.paid
        self.once()
        assert self.story.paid == paid
        self.check_promises()
        assert not replay(Connection(load_settings(self.file)).archive(None)).problems


@pytest.mark.parametrize("seed", range(150 if os.environ.get("FOCUS_TEST_EXHAUSTIVE") else 6))
def test_a_random_life_keeps_the_promises_and_comes_to_rest(tmp_path, monkeypatch, seed):
    with local_host(tmp_path) as host, told(host, tmp_path, agents=("first", "second"), budget=BUDGET) as story:
        monkeypatch.setenv("STORY_KEY", story.env["STORY_KEY"])
        life = Life(story, seed)
        life.live()
        life.come_to_rest()
        if seed < STORED_LIVES:
            check_steps("lives", f"{seed:02}", steps_of(story))
