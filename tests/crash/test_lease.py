"""Kills, signals, and two controllers at once."""

import shutil
import signal
import threading
import time
from collections import Counter
from pathlib import Path

from tests.support.github_http import act_then_drop, answer
from tests.support.story import Act, crashes, fixes

MANY = {"T-1": 0, **{f"K-{n}": 1 for n in range(199)}}


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(mark):
    def command(process):
        try:
            return (process / "cmdline").read_bytes()
        except OSError:
            return b""

    return any(mark.encode() in command(process) for process in Path("/proc").glob("[0-9]*"))


def in_record(story, text):
    ref = f"refs/focus/{story.issue}/record"
    return sum(
        story.git("show", f"{ref}:{path}").count(text)
        for path in story.git("ls-tree", "-r", "--name-only", ref).split()
    )


def killed_halfway(story, settled):
    """Kill the controller at the baseline's 101st case, once `settled` says that it has kept the first hundred."""
    story.one_by_one = True

    def judge(case, value):
        if len(story.rollouts) == 101:
            until(settled)
            story.kill()
        return story.score(case, value) if len(story.rollouts) != 101 else None

    story.judge = judge
    story.run(ok=False)
    story.one_by_one, story.judge = False, story.score
    story.rollouts[:] = story.rollouts[:101]


def test_a_kill_halfway_through_200_cases_repeats_only_the_rollout_in_flight(tell):
    story = tell(cases=MANY, budget={"attempts": 0})
    killed_halfway(
        story, lambda: any(b"K-98" in file.read_bytes() for file in story.folder.glob(".focus/issues/*/spool/*"))
    )
    story.run()
    assert [case for case, times in Counter(story.rollouts).items() if times > 1] == ["K-99"]
    assert story.timeline() == ["interrupted", "baseline", "stop"]
    story.focus("replay")


def test_with_the_disk_lost_what_was_pushed_is_kept_and_the_rest_counts_against_the_budget(tell):
    story = tell("github", cases=MANY, budget={"attempts": 0})
    story.settings["forge"]["lease_seconds"] = 12
    killed_halfway(story, lambda: in_record(story, '"case":"K-98"'))
    story.lose_disk()
    assert "Another run" in story.run()
    story.later(hours=1)
    story.run()
    assert len(story.rollouts) == 201 and story.status()["spend"]["rollouts"] == 300


def test_a_lost_machine_keeps_the_edits_that_the_agent_had_made(tell):
    story = tell("github")
    story.settings["forge"]["lease_seconds"] = 12

    def lose_machine():
        until(lambda: in_record(story, '"saved_sha":"'))
        story.kill()

    story.script = [Act({"src/T-1": "1\n"}, then=lose_machine, sleep=60), fixes("T-2")]
    story.run(ok=False)
    story.lose_disk()
    story.later(hours=1)
    story.run()
    assert story.turns[1].sources["src/T-1"] == "1\n" and story.host.pull_requests()


def test_a_killed_controller_leaves_its_workspace_for_the_next(tell):
    story = tell()
    story.script = [Act({"src/T-1": "1\n"}, then=story.kill, sleep=60), fixes("T-2")]
    story.run(ok=False)
    story.run()
    assert story.turns[1].sources["src/T-1"] == "1\n" and story.turns[1].context["resume"]["thread"] == "continued"


def test_sigterm_saves_the_work_stops_every_child_and_frees_the_lease(tell):
    story = tell("github")
    mark = f"987.{time.time_ns()}"

    def terminate():
        until(lambda: alive(mark))
        story.process.terminate()

    story.script = [
        Act({"src/T-1": "1\n"}, shell=f"setsid sleep {mark} >/dev/null 2>&1 &", then=terminate, sleep=60),
        fixes("T-2"),
    ]
    story.luigi(ok=False)
    assert not alive(mark) and story.timeline() == ["baseline", "agent_lost"]
    story.lose_disk()
    story.run()
    assert story.turns[1].sources["src/T-1"] == "1\n" and story.host.pull_requests()


def test_sigterm_pushes_the_rollouts_so_far(tell):
    story = tell(cases=MANY, budget={"attempts": 0})
    story.one_by_one = True

    def judge(case, value):
        if len(story.rollouts) == 101:
            story.process.terminate()
            until(lambda: story.process.returncode is not None)
        return story.score(case, value)

    story.judge = judge
    story.run(ok=False)
    story.lose_disk()
    story.one_by_one = False
    story.run()
    assert len(story.rollouts) == 201


def test_a_turn_that_ended_while_the_forge_was_down_is_not_paid_for_again(tell):
    story = tell("github")

    def go_down():
        story.host.intercept = lambda request: answer(503)

    story.script = [Act(fixes("T-1", "T-2").write, then=go_down)]
    story.run(ok=False)
    story.host.intercept = lambda request: None
    story.run()
    assert story.paid == (1, 12) and story.host.pull_requests()
    story.focus("replay")


def test_two_controllers_started_together_pay_for_one_turn(tell):
    story = tell("github")
    both = []
    story.script = [Act(fixes("T-1", "T-2").write, then=lambda: until(lambda: any(p.poll() is not None for p in both)))]
    arrivals, gate = [], threading.Barrier(2, timeout=60)

    def collide(request):  # both have read an empty record before either may write
        if request.is_write and len(arrivals) < 2:
            arrivals.append(request)
            gate.wait()

    story.host.intercept = collide
    both += [story.start("run", state_dir=name) for name in (".one", ".two")]
    outputs = [process.communicate()[0] for process in both]
    assert [process.returncode for process in both] == [0, 0] and sum(
        "Another run" in output for output in outputs
    ) == 1
    assert story.paid == (1, 12) and len(story.host.pull_requests()) == 1


def test_a_controller_frozen_past_its_lease_writes_nothing(tell):
    story = tell("github")
    frozen = threading.Event()

    def freeze():
        sleeper.send_signal(signal.SIGSTOP)
        frozen.set()

    story.script = [Act({"src/K-1": "0\n"}, then=freeze), fixes("T-1", "T-2", "K-1")]
    sleeper = story.start("run", state_dir=".one")
    try:
        assert frozen.wait(90)
        story.later(hours=1)
        story.run(state_dir=".two")
        story.host.requests.clear()
    finally:
        sleeper.send_signal(signal.SIGCONT)
    assert "lease" in sleeper.communicate()[0] and sleeper.returncode
    assert not any(request.is_write for request in story.host.requests) and story.paid == (2, 12)
    story.focus("replay")


def test_a_holder_that_cannot_renew_kills_its_agent(tell):
    story = tell("github")
    story.settings["forge"]["lease_seconds"] = 8

    def go_down():
        story.host.intercept = lambda request: answer(503)

    story.script = [Act(then=go_down, sleep=3600)]
    assert "lease" in story.run(ok=False)


def test_a_forge_that_fails_just_before_a_resume_uses_up_nothing(tell):
    story = tell("github")
    story.script = [crashes({"src/T-1": "1\n"}), fixes("T-2")]
    story.run(ok=False)
    story.host.requests.clear()

    def refuse_after_the_lease(request):
        return answer(503) if request.is_write and sum(seen.is_write for seen in story.host.requests) > 1 else None

    story.host.intercept = refuse_after_the_lease
    story.run(ok=False)
    story.host.intercept = lambda request: None
    story.run()
    assert story.turns[1].sources["src/T-1"] == "1\n" and story.turns[1].context["resume"]["number"] == 1
    assert story.status()["spend"]["turns"] == 2


def test_a_state_folder_from_an_older_copy_does_not_outrank_the_record(tell):
    story = tell()
    story.settings["forge"]["lease_seconds"] = 12

    def lose_machine():
        until(lambda: in_record(story, '"saved_sha":"'))
        story.kill()

    def turn(_):
        shutil.copytree(story.folder / ".focus", story.folder / "copy", symlinks=True)
        story.script = [fixes("T-2")]
        return Act({"src/T-1": "1\n"}, then=lose_machine, sleep=60)

    story.script = turn
    story.run(ok=False)
    story.lose_disk()
    (story.folder / "copy").rename(story.folder / ".focus")
    story.later(hours=1)
    story.run()
    assert story.turns[1].sources["src/T-1"] == "1\n"


def test_a_restart_after_the_candidates_push_goes_on_to_tests_and_challenger(tell):
    story = tell("github")
    story.add("tests")
    story.script = [fixes("T-1", "T-2")]
    story.host.intercept = lambda request: (
        act_then_drop(story.kill) if request.is_write and b"refs/heads/focus/" in request.body else None
    )
    story.run(ok=False)
    assert story.timeline() == ["baseline", "candidate"] and len(story.branches()) == 1
    story.host.intercept = lambda request: None
    story.lose_disk()
    story.later(hours=1)
    story.run()
    assert story.timeline()[2:] == [
        "tests",
        "challenger",
        "candidate_gate",
        "confirmation",
        "draft_pr",
    ] and story.paid == (1, 12)
