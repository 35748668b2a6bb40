"""Execution trouble keeps the repair; only the agent's own word replaces it."""

import pytest

from tests.support.chat import chat_server
from tests.support.story import Act, crashes, fixes, gives_up, sets

ATTEMPT = ["candidate", "tests", "challenger", "candidate_gate"]
OFFER = ["confirmation", "draft_pr"]


def junit(**tests):
    failure = '<failure message="{} went wrong"/>'
    cases = (f'<testcase name="{name}">{"" if ok else failure.format(name)}</testcase>' for name, ok in tests.items())
    return {
        "junit": f"<testsuite>{''.join(cases)}</testsuite>",
        "exit": int(not all(tests.values())),
        "say": "the log's tail",
    }


@pytest.mark.parametrize("disk_survives", [True, False])
def test_a_crash_saves_the_allowed_edits_and_the_same_attempt_resumes(tell, disk_survives):
    story = tell(agents=("first", "second"))
    story.script = [Act({"src/T-1": "1\n", "evals/cases.txt": ""}, shell="touch ~/thread", exit=1), fixes("T-2")]
    story.run(ok=False)
    if not disk_survives:
        story.lose_disk()
    story.run()
    resumed = story.turns[1]
    assert (resumed.name, resumed.context["attempt"], resumed.sources["src/T-1"]) == ("first", 1, "1\n")
    assert ("thread" in resumed.home) == disk_survives
    assert ("continues your own thread" if disk_survives else "rebuilt from the saved work") in resumed.brief
    assert "repair-1" in resumed.brief and "exited with 1" in resumed.brief and "(missing" in resumed.brief
    assert story.timeline() == ["baseline", "agent_failed", *ATTEMPT, *OFFER]
    assert story.git("diff", "--name-only", "main", story.host.pull_requests()[0].head).split() == [
        "src/T-1",
        "src/T-2",
    ]
    assert story.status()["attempts_used"] == 1


@pytest.mark.parametrize("how", ["crash", "silence", "time-out", "with its controller"])
def test_an_agent_that_always_fails_gets_one_turn_and_three_resumes(tell, how):
    story = tell(agents=("first", "second"))
    acts = {
        "crash": crashes(),
        "silence": Act(),
        "time-out": Act(sleep=60),
        "with its controller": Act(then=story.kill, sleep=60),
    }
    story.script = lambda turn: acts[how]
    if how == "time-out":
        story.settings["agents"][0]["timeout_seconds"] = 2
    for number in range(6):
        story.run(ok=number >= 4)
        story.lose_disk()
        story.later(hours=1)
    assert [turn.name for turn in story.turns] == ["first"] * 4
    assert story.timeline() == [
        "baseline",
        *["agent_lost" if how == "with its controller" else "agent_failed"] * 4,
        "triage",
    ]
    story.script = [fixes("T-1", "T-2")]
    story.focus("resume")
    story.run()
    assert story.turns[-1].name == "first" and story.status()["state"] == "awaiting_review"


def test_only_giving_up_hands_off(tell):
    story = tell(agents=("first", "second"))
    story.script = [fixes("T-1"), gives_up(), gives_up(), fixes("T-2")]
    assert "Every agent has given up" in story.run()
    assert story.timeline() == ["baseline", *ATTEMPT, "candidate", "hand-off", "candidate", "triage"]
    assert story.turns[2].sources["src/T-1"] == "1\n" and story.status()["stall"] == 0
    story.focus("resume")
    story.run()
    assert [turn.name for turn in story.turns] == ["first", "first", "second", "first"]


def test_a_repair_whose_agent_is_gone_goes_to_triage_and_never_to_the_next(tell):
    story = tell(agents=("first", "second"))
    story.script = [crashes({"src/T-1": "1\n"}), fixes("T-2")]
    story.run(ok=False)
    del story.settings["agents"][0]
    story.run()
    assert story.timeline()[-1] == "triage" and len(story.turns) == 1
    story.focus("resume")
    story.run()
    assert story.turns[1].sources["src/T-1"] == "1\n" and story.host.pull_requests()


@pytest.mark.parametrize(
    ("shell", "said"),
    [
        ("echo x > README", "README: outside the allowlist"),
        ("echo x > src/conftest.py", "src/conftest.py: a forbidden path"),
        ("echo '*' > src/.gitignore", "src/.gitignore: a forbidden path"),
        ("rm evals/run.py", "evals/run.py: outside the allowlist"),
        ("ln -s /etc/passwd src/link", "symlink"),
        ("mkfifo src/pipe", "special file"),
        ("truncate -s 1G src/huge", "too large"),
        ("printf x > \"$(printf 'src/\\377')\"", "cannot keep safely"),
        ("mkdir -p src/$(printf 'd/%.0s' $(seq 1500))", "deep"),
        ("for n in $(seq 20); do echo > src/new$n; done", "`max_files` is 16"),
    ],
)
def test_a_violation_is_unscored_and_goes_back_with_the_allowlist(tell, shell, said):
    story = tell()
    story.script = [Act({"src/T-1": "1\n"}, shell=shell), Act({"src/T-2": "1\n"}, shell="rm -f src/new*")]
    assert said in story.run(ok=False)
    assert not story.branches() and story.paid == (1, 4)
    story.run()
    assert (
        said in story.turns[1].brief and "`src/**`" in story.turns[1].brief and story.turns[1].context["attempt"] == 1
    )
    assert story.git("diff", "--name-only", "main", story.host.pull_requests()[0].head).split() == [
        "src/T-1",
        "src/T-2",
    ]


def test_the_contract_can_only_narrow_the_allowlist(tell):
    story = tell(allow=["src/T-*", "README"])
    story.script = [Act({"src/K-1": "1.0\n", "README": "x"})]
    assert story.run(ok=False).count("outside the allowlist") == 2


@pytest.mark.parametrize("private", [True, False])
def test_broken_tests_resume_on_that_commit_with_the_whole_failure(tell, private):
    story = tell("github", private=private)
    story.add("tests")
    story.tests = lambda sources: junit(test_red=False, test_parser=sources["K-1"] == "1\n")
    story.script = [sets({"T-1": 1, "T-2": 1, "K-1": "oops"}), fixes("K-1")]
    story.run(ok=False)
    assert story.checkpoints("tests")[0]["outcome"] == "candidate_rejected" and story.paid == (1, 4)
    assert ("the log's tail" in story.published()) == private
    story.lose_disk()
    story.run()
    resumed = story.turns[1]
    assert resumed.context["attempt"] == 2 and resumed.sources["src/K-1"] == "oops\n"
    for part in ("actor.py check tests", "Exit code: 1", "test_parser went wrong", "the log's tail"):
        assert part in resumed.brief
    assert "test_red" not in resumed.brief, "the base fails that one too"
    assert story.timeline() == ["baseline", "candidate", "tests", "tests_broken", *ATTEMPT, *OFFER]


def test_a_red_base_stops_the_run_before_anything_is_paid_for(tell):
    story = tell()
    story.add("tests")
    story.tests = lambda _: {"exit": 1}
    assert "JUnit" in story.run(ok=False)
    story.run(ok=False)
    assert story.timeline() == ["red_base"] and story.paid == (0, 0)


def test_a_test_failure_must_repeat_to_count(tell):
    story = tell()
    story.add("tests")
    story.tests = lambda _: {"exit": len(story.checks) % 2}
    story.run()
    assert [c["artifact"]["flaky"] for c in story.checkpoints("tests")] == [True, True] and story.host.pull_requests()


def test_a_test_outage_is_not_the_candidates_fault(tell):
    story = tell()
    story.add("tests")
    story.script = [fixes("T-1", "T-2")]
    story.tests = lambda _: {"exit": len(story.turns)}
    story.run(ok=False)
    story.tests = lambda _: {}
    story.run()
    assert story.timeline() == ["baseline", "candidate", "tests_unavailable", *ATTEMPT[1:], *OFFER]


def test_a_test_that_stops_running_is_no_pass(tell):
    story = tell()
    story.add("tests")
    story.script = [fixes("T-1", "T-2")]
    story.tests = lambda sources: junit(test_a=True) if sources["T-1"] == "0\n" else {}
    assert "breaks the tests" in story.run(ok=False)


def outage(case, value):
    return {"case": case, "error": "503"}


def test_an_evaluator_outage_is_never_a_score_and_one_case_is_tried_first(tell):
    story = tell(cases={"T-1": 0, **{f"K-{n}": 1 for n in range(30)}})
    story.judge = lambda case, value: outage(case, value) if story.turns else story.score(case, value)
    assert "inconclusive" in story.luigi(ok=False)
    story.launches.clear()
    story.run(ok=False)
    assert all(len(launch.cases) == 1 for launch in story.launches) and len(story.launches) <= 2
    story.judge = story.score
    story.run()
    assert story.timeline() == ["baseline", "candidate", "tests", *["inconclusive"] * 2, *ATTEMPT[2:], *OFFER]
    assert len(story.turns) == 1
    story.focus("replay")


def test_three_failures_that_cost_rollouts_go_to_triage_and_free_ones_add_no_comment(tell):
    story = tell()
    story.judge, story.evaluator_exit = lambda *_: None, 3
    for _ in range(4):
        assert "exited with 3" in story.run(ok=False)
    assert story.timeline() == ["inconclusive"]
    story.judge = outage
    for number in range(4):
        story.run(ok=number == 3)
    assert story.timeline() == [*["inconclusive"] * 4, "triage"]


def test_an_error_is_retried_and_a_few_unmeasured_cases_do_not_stop_the_work(tell):
    story = tell(cases={"T-1": 0, "E-1": "error", **{f"K-{n}": 1 for n in range(20)}}, targets=["T-1"])
    story.judge = lambda case, value: outage(case, value) if len(story.rollouts) in (1, 5) else story.score(case, value)
    story.run()
    assert story.turns[0].context["unmeasured"] == ["E-1"] and [
        c["case"] for c in story.turns[0].context["failing"]
    ] == ["T-1"]
    assert story.timeline() == ["baseline", *ATTEMPT, *OFFER]
    story.focus("replay")


@pytest.mark.parametrize("broken", [{"K-1": "error"}, dict.fromkeys(["T-1", "T-2", "K-1", "K-2"], "error")])
def test_errors_that_recur_only_on_the_candidate_are_its_failure(tell, broken):
    story = tell(targets=["T-*"], budget={"attempts": 1})
    story.script = [sets({"T-1": 1, "T-2": 1, **broken})]
    story.run()
    [gate] = story.checkpoints("candidate_gate")
    assert gate["outcome"] == "candidate_rejected" and gate["artifact"]["verdict"]["regressions"][0]["case"] == "K-1"
    story.focus("replay")


def test_a_target_that_vanishes_is_unmeasured(tell):
    story = tell(targets=["T-*"])
    story.script = [crashes(), fixes("T-1")]
    story.run(ok=False)
    story.push({"evals/cases.txt": "T-1\nK-1\nK-2\n"})
    assert "vanished" in story.run(ok=False)
    story.focus("resume")
    story.run()
    assert story.host.pull_requests()


def test_a_week_of_failed_probes_adds_one_comment_and_tells_chat_after_a_day(tell):
    story = tell()
    story.add("probe")
    story.script = [crashes({"src/T-1": "1\n"}), fixes("T-2")]
    story.probe = lambda _: {"exit": 1}
    with chat_server("slack") as chat:
        story.settings["notify"] = chat.settings
        story.env |= chat.env
        story.run(ok=False)
        assert story.checks == [], "the probe runs only before a retry"
        comments = len(story.comments())
        for day in range(7):
            story.run()
            assert len(chat.messages) == (2 if day else 1)
            story.later(hours=25)
        assert len(story.comments()) == comments + 1 and story.paid == (1, 4) and story.status()["state"] == "waiting"
        story.probe = lambda _: {}
        story.run()
    assert story.turns[1].context["resume"]["number"] == 1 and story.paid == (2, 12)
    story.focus("replay")


def test_until_done_repeats_runs_until_a_person_is_needed(tell):
    story = tell()
    story.script = [crashes(), crashes(), fixes("T-1", "T-2")]
    assert "waiting for review" in story.focus("run", "--until-done", "--backoff", 0.01)
    hopeless = tell()
    hopeless.script = lambda turn: crashes()
    hopeless.focus("run", "--until-done", "--backoff", 0.01, ok=False)
    assert len(hopeless.turns) == 4 and hopeless.status()["state"] == "triage"


def test_a_pause_during_a_turn_keeps_the_work_and_stops_the_spending(tell):
    story = tell()

    def pause():
        running = story.process
        story.focus("pause", state_dir=".elsewhere")
        story.process = running

    story.script = [Act({"src/T-1": "1\n"}, then=pause), fixes("T-2")]
    assert "Paused" in story.run()
    story.edit(goal="Another goal.")
    story.run()
    assert story.timeline() == ["baseline", "pause", "candidate"] and story.paid == (1, 4)
    story.edit()
    story.focus("resume")
    story.run()
    assert story.paid == (2, 16) and story.host.pull_requests()
    story.focus("replay")


@pytest.mark.parametrize("kind", ["feishu", "slack"])
def test_one_message_a_result_and_a_chat_outage_loses_nothing(tell, kind):
    story = tell("github")
    with chat_server(kind) as chat:
        story.settings["notify"] = chat.settings
        story.env |= chat.env
        chat.down = True
        story.run(ok=False)
        assert story.timeline()[-1] == "draft_pr" and not chat.messages
        chat.down = False
        for _ in range(3):
            story.lose_disk()
            story.run()
        [message] = chat.messages
    assert story.checkpoints("draft_pr")[0]["id"][:12] in message and story.host.pull_requests()[0].url in message
    assert story.timeline()[-2:] == ["draft_pr", "notification"] and story.paid == (2, 16)


def test_a_budget_that_is_lowered_just_before_a_turn_holds_for_it(tell):
    story = tell(budget={"usd": 5})
    story.script = [Act(fixes("T-1").write, report=fixes().report, then=lambda: story.edit(budget={"usd": 0.4}))]
    assert "budget.usd" in story.run() and len(story.turns) == 1
