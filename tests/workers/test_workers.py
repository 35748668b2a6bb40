"""Evaluation on `focus worker` processes, through a real luigid."""

import json
import signal
import threading
from collections import Counter

import pytest
from luigi.rpc import RemoteScheduler

from tests.support.crew import SECRET, until
from tests.support.luigid import luigid
from tests.support.story import ACTOR, KEY, fixes
from tests.support.traces import TRACE, files_read, reading

BASELINE = {"attempts": 0}
TO_A_DRAFT = ["baseline", "candidate", "tests", "challenger", "candidate_gate", "confirmation", "draft_pr"]


def places(story):
    """Where the evaluator was launched: `here`, or a worker's number."""
    folders = (saw.output.split("/.focus/")[0] for saw in story.saw if saw.role == "evaluator")
    return Counter("here" if folder == str(story.folder) else int(folder.rpartition("-")[2]) for folder in folders)


def stored(story):
    """The case of each rollout in the record."""
    ref = f"refs/focus/{story.issue}/record"
    files = [name for name in story.git("ls-tree", "-r", "--name-only", ref).split() if name.startswith("rollouts/")]
    return Counter(
        json.loads(line)["case"] for name in files for line in story.git("show", f"{ref}:{name}").splitlines()
    )


def shards(url, status=""):
    return RemoteScheduler(url).task_list(status=status, search="EvaluationShard")


def holding(story, after):
    """Make the evaluators wait once `after` cases are scored. Gives the event that lets them go on."""
    story.one_by_one, go_on = True, threading.Event()

    def judge(case, value):
        if story.rollouts.index(case) >= after:
            go_on.wait(120)
        return story.score(case, value)

    story.judge = judge
    return go_on


def arrived(url):
    """How many results the workers know the controller to have."""
    lines = (shard["status_message"] or "" for shard in shards(url).values())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Measuring:"))


def test_workers_with_no_token_measure_a_run_to_its_draft(staff, url):
    story, crew = staff(on="github", private=False)
    public = story.settings["forge"] | {"git_url": f"{story.host.url}/{story.host.name}.git"}
    crew.hire(2, forge=public, env={"GITHUB_TOKEN": None})
    story.luigi("--workers", "2")
    assert story.timeline() == TO_A_DRAFT
    assert set(places(story)) == {0, 1, "here"}, "the confirmation's small launches stay here"
    assert len(story.rollouts) == stored(story).total() == story.status()["spend"]["rollouts"] == 32
    assert "wrong queue for T-1" in story.turns[0].brief
    until(lambda: not shards(url, "RUNNING"))
    assert {shard["status"] for shard in shards(url).values()} == {"DONE"}
    stages = RemoteScheduler(url).task_list(search="attempt=").values()
    assert stages and not any("focus-worker" in name for task in stages for name in task["workers"])
    story.focus("replay")


def test_evidence_comes_back_from_a_worker_whole_and_without_the_controllers_secrets(staff):
    story, crew = staff(count=6)
    crew.hire()
    story.env["ONLY_HERE_TOKEN"] = secret = "made-up-0f3a9c51d7"
    evidence = {"trace": f"{TRACE} {secret}", "filler": "x" * 900_000}
    story.judge = lambda case, value: {"case": case, "scores": {"right": int(value), "tone": 0}, "evidence": evidence}
    story.script = [reading(fixes("T-1"))]
    story.run()
    assert story.launches[0].cases[0] == "T-1" and "/worker-" in story.saw[0].output
    assert f"{TRACE} [secret]" in files_read(story)[0]["T-1.md"] and "ranked passage" not in story.published()


def test_a_worker_with_a_token_fetches_a_private_repository(staff):
    story, crew = staff(on="github", budget=BASELINE)
    story.host.rights[story.host.login] = "read"  # the worker asks the API only as it starts
    [worker] = crew.hire()
    story.host.rights[story.host.login] = "write"
    story.run()
    assert set(places(story)) == {0}
    assert not list(worker.folder.glob(".focus/issues")) and story.host.token not in worker.log


def test_two_workers_survive_the_killing_of_one(staff, url):
    story, crew = staff(table={"silence_seconds": 5}, budget=BASELINE)
    doomed, _ = crew.hire(2)
    go_on = holding(story, after=5)
    run = story.start("run")
    until(lambda: len(story.rollouts) == 7 and arrived(url) == 5)
    finished = story.rollouts[:5]
    doomed.process.kill()
    doomed.process.wait()
    go_on.set()
    output = run.communicate(timeout=120)[0]
    assert run.returncode == 0 and "It went silent" in output, output
    assert places(story) == {0: 1, 1: 2}
    assert set(stored(story).values()) == {1} and story.status()["spend"]["rollouts"] == 12
    assert len(story.rollouts) == 13, "only the case in flight is run twice"
    assert all(story.rollouts.count(case) == 1 for case in finished)
    assert story.timeline()[0] == "baseline"


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_controller_finishes_what_its_last_worker_left(staff, url, how):
    story, crew = staff(count=6, table={"silence_seconds": 5}, budget=BASELINE)
    [worker] = crew.hire()
    go_on = holding(story, after=2)
    run = story.start("run")
    until(lambda: len(story.rollouts) == 3 and arrived(url) == 2)
    worker.process.send_signal(how)
    assert worker.process.wait(60) == (0 if how == signal.SIGTERM else -how)
    go_on.set()
    output = run.communicate(timeout=120)[0]
    assert run.returncode == 0, output
    assert places(story) == {0: 1, "here": 1} and len(story.launches[1].cases) == 4
    assert list(stored(story).values()) == [1] * 6
    assert story.status()["spend"]["unpriced_rollouts"] == 4, "what it may have paid for is not taken for free"


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_worker_stops_with_its_controller_and_the_next_run_goes_on(staff, url, how):
    story, crew = staff(table={"silence_seconds": 5}, budget=BASELINE)
    [worker] = crew.hire()
    go_on = holding(story, after=2)
    run = story.start("run")
    until(lambda: len(story.rollouts) == 3 and arrived(url) == 2)
    run.send_signal(how)
    run.communicate(timeout=120)
    assert run.returncode != 0
    if how == signal.SIGTERM:
        assert len(shards(url, "DISABLED")) == 1 and not shards(url, "PENDING")
    worker.says("Handed back" if how == signal.SIGTERM else "Dropped")
    go_on.set()
    story.run()
    assert len(story.rollouts) == 13 and list(stored(story).values()) == [1] * 12
    assert "here" not in places(story)


def test_a_luigid_that_dies_loses_no_rollout_and_its_worker_comes_back(tmp_path, staff):
    with luigid(tmp_path / "mortal") as url:
        story, crew = staff(count=6, through=url, table={"silence_seconds": 5}, budget=BASELINE)
        [worker] = crew.hire()
        go_on = holding(story, after=2)
        run = story.start("run")
        until(lambda: len(story.rollouts) == 3 and arrived(url) == 2)
    worker.says("Dropped")
    go_on.set()
    output = run.communicate(timeout=120)[0]
    assert run.returncode != 0 and "luigid cannot be reached" in output and "Traceback" not in output, output
    assert list(stored(story).values()) == [1] * 6 and story.timeline()[0] == "baseline"
    with luigid(tmp_path / "mortal", int(url.rpartition(":")[2])):
        until(lambda: any("badge" in known for known in RemoteScheduler(url).worker_list()))
        story.edit()
        story.run()
    assert story.timeline()[-1] == "draft_pr" and places(story)[0] == 2


def test_a_workers_own_trouble_is_not_the_candidates(staff):
    story, crew = staff()
    evaluator = story.settings["evaluator"]
    crew.hire(env={"STORY_KEY": None})
    crew.hire(evaluator=evaluator | {"command": [*evaluator["command"], "other"]})
    output = story.run()
    assert "STORY_KEY" in output and "differ from the controller's" in output
    assert story.timeline() == TO_A_DRAFT and set(places(story)) == {"here"}
    assert story.status()["spend"]["rollouts"] == 32 and not story.status()["spend"]["unpriced_rollouts"]


@pytest.mark.parametrize("line", [{"error": "401"}, None])
def test_what_a_worker_cannot_score_is_tried_on_the_controller(staff, line):
    story, crew = staff(count=6)
    crew.hire()
    story.one_by_one = True

    def judge(case, value):
        if story.turns and "worker" in story.saw[-1].output.removeprefix(str(story.folder.parent)):
            return line and {"case": case, **line}
        return story.score(case, value)

    story.judge = judge
    story.run()
    assert story.timeline() == TO_A_DRAFT and places(story)[0] == 2
    assert "blamed" not in story.published()


SKIPS_ON_A_WORKER = """while read case; do
  case "$PWD" in */worker-1/*) result='<skipped/>';; *) grep -q 1 "src/$case" && result= || result='<failure/>';; esac
  echo "<testcase name='$case'>$result</testcase>"
done < "$FOCUS_CASES" | { echo '<testsuite>'; cat; echo '</testsuite>'; } > "$FOCUS_RESULTS"
"""


def test_a_test_that_a_worker_skips_is_run_on_the_controller(staff):
    story, crew = staff(count=6, blocking=["pass"])
    story.settings["evaluator"] |= {"command": ["sh", "-c", SKIPS_ON_A_WORKER], "format": "junit", "gateways": []}
    [worker] = crew.hire()
    story.run()
    assert story.timeline() == TO_A_DRAFT and story.checkpoints("baseline")[0]["artifact"]["cases"] == 6
    worker.says("Measured: 6 results")


def test_a_dollar_budget_stays_a_cap(staff):
    story, crew = staff(count=40, budget={"usd": 0.25})
    crew.hire(2)
    story.run()
    status = story.status()
    assert status["state"] == "budget_spent" and {0, 1} & set(places(story))
    assert status["spend"]["usd"] <= 0.25 and len(story.rollouts) == status["spend"]["rollouts"] <= 25


def test_metered_dollars_come_back_from_workers_and_their_gateways_keep_the_cap(staff):
    story, crew = staff(count=40, budget={"usd": 1})
    story.settings["gateways"]["story"]["prices"] = {"input": 0, "output": 10_000}
    story.one_by_one, story.evaluator_shell = True, ""
    story.push({"evals/run.py": ACTOR.read_text().replace('{"facts"', '{"max_tokens": 3, "facts"')})
    story.metered = {"usage": {"input_tokens": 0, "output_tokens": 3}}
    workers = crew.hire(2)
    story.run()
    status, requests = story.status(), len(story.launches) + len(story.rollouts)
    assert status["state"] == "budget_spent" and any("Measured" in worker.log for worker in workers)
    assert status["spend"]["usd"] == pytest.approx(0.03 * requests) and status["spend"]["usd"] <= 1


def test_workers_stop_when_prices_rise_past_the_budget(staff):
    story, crew = staff(count=60, budget={"usd": 1})
    [worker] = crew.hire()
    story.one_by_one = True

    def judge(case, value):
        if len(story.rollouts) > 3:
            worker.says("Handed back")
        return story.score(case, value) | {"cost": 0.01 if len(story.rollouts) < 3 else 2}

    story.judge = judge
    story.run()
    assert story.status()["state"] == "budget_spent" and story.status()["spend"]["rollouts"] == 3
    assert len(story.rollouts) <= 4 and worker.says("Handed back")


def test_small_batches_dry_runs_and_evaluate_stay_here(staff, url):
    story, crew = staff(count=6)
    crew.hire()
    story.focus("evaluate")
    story.focus("run", "--dry-run")
    story.settings["workers"]["min_cases"] = 7
    story.run()
    assert set(places(story)) == {"here"} and not shards(url)


def test_batches_that_have_proved_quick_stay_here(staff):
    story, crew = staff(count=6, table={"min_seconds": 3600})
    crew.hire()
    story.run()
    assert story.timeline() == TO_A_DRAFT and places(story)[0] == 1 and places(story)["here"]


def test_a_worker_with_another_secret_gets_nothing(staff, url):
    story, crew = staff(budget=BASELINE)
    crew.hire(env={"FOCUS_WORKER_SECRET": SECRET[::-1]})
    assert "no worker with this secret" in story.run()
    assert places(story) == {"here": 1} and not shards(url)


def test_a_worker_that_cannot_work_says_why_and_exits(staff):
    story, crew = staff(on="github")
    faults = {
        "no [workers] table": crew.start(workers=None),
        "FOCUS_WORKER_SECRET is not set": crew.start(env={"FOCUS_WORKER_SECRET": "short"}),
        "set `git_url`": crew.start(env={"GITHUB_TOKEN": None}),
        "does not work here": crew.start(sandbox={"backend": "wrapper"}),
        "the controller's own FOCUS_WORKER_SECRET": crew.start(
            evaluator=story.settings["evaluator"] | {"pass_env": ["FOCUS_WORKER_SECRET"]}
        ),
    }
    for words, worker in faults.items():
        assert worker.process.wait(120) == 1 and words in worker.log, worker.log


def test_a_workers_programs_hold_no_secret(staff):
    story, crew = staff(count=4, budget=BASELINE)
    story.forked = False
    crew.hire()
    story.evaluator_shell = "pwd; env; cat /proc/*/environ"
    story.run()
    [saw] = story.saw
    assert places(story) == {0: 1} and "FOCUS_CASES" in saw.output
    assert SECRET not in saw.output and KEY not in saw.output


def test_a_launch_that_is_void_on_a_worker_alone_is_measured_again_here(staff):
    story, crew = staff(budget=BASELINE)
    forged = """echo '{"case": "T-1", "scores": {"right": 1}}' >> $FOCUS_RESULTS; sleep 1"""
    story.evaluator_shell = f"pwd; case $PWD in */.focus/worker-*) {forged};; esac"
    crew.hire()
    story.run()
    assert set(places(story)) == {0, "here"}
    assert story.checkpoints("baseline")[0]["artifact"]["score"] == pytest.approx(11 / 12, abs=1e-5)
    story.focus("replay")


def test_a_worker_removes_hidden_text(staff):
    gold = "The marmalade is in the pantry"
    story, crew = staff(files={"evals/gold.txt": gold}, budget=BASELINE)
    story.settings["policy"]["hidden"] = ["evals/gold.txt"]
    story.judge = lambda case, value: story.score(case, value) | {"feedback": f"It read {gold!r}"}
    crew.hire()
    story.run()
    assert set(places(story)) == {0}
    assert "It read '[hidden]'" in story.published() and "marmalade" not in story.published()
