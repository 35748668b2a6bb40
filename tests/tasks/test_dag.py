"""The Luigi graph: what makes a stage's task complete, what names it, and how luigid sees it."""

import threading
from contextlib import contextmanager
from itertools import pairwise

import pytest
from luigi.rpc import RemoteScheduler

from pipeline.controller.run import Run
from pipeline.core.checkpoint import STAGE_ORDER
from pipeline.core.settings import load_settings
from pipeline.tasks.dag import DraftPR
from pipeline.tasks.stages import stage_task
from tests.support.crew import use_luigid
from tests.support.luigid import luigid
from tests.support.story import Act, crashes, fixes, fixes_next, sets

ATTEMPT = ["Candidate", "Tests", "Challenger", "CandidateGate"]


@contextmanager
def reading(story):
    """A run that has read the record and the comments, and writes nothing."""
    run = Run(load_settings(story.write_settings()))
    run.next_step()
    try:
        yield run
    finally:
        run.end(quiet=True)


def complete_stages(story, attempt, round=1, **scope):
    with reading(story) as run:
        scope = run.active.state.graph.baselines[0].scope._replace(**scope)
        tasks = [stage_task(run, stage, scope, round, attempt) for stage in STAGE_ORDER]
        assert [task.complete() for task in tasks] == [task.output().exists() for task in tasks]
        return [task.task_family for task in tasks if task.complete()]


def test_a_task_is_complete_exactly_when_the_record_and_a_comment_have_its_checkpoint(tell):
    story = tell()
    story.add("tests")
    story.tests = lambda sources: {"exit": int("bug" in sources)}
    story.script = [sets({}), sets({"bug": 1}), crashes(), Act(fixes("T-1", "T-2").write, shell="rm src/bug")]
    story.run(ok=False)
    story.run(ok=False)
    assert complete_stages(story, 1) == ["Baseline", "Candidate"], "an attempt that ends early completes no later stage"
    assert complete_stages(story, 2) == ["Baseline", "Candidate", "Tests"]
    assert complete_stages(story, 3) == ["Baseline"], "a run_error completes nothing"
    story.run()
    everything = ["Baseline", *ATTEMPT, "Confirmation", "OpenDraft"]
    assert complete_stages(story, 3) == everything

    assert not complete_stages(story, 3, round=2)
    assert not complete_stages(story, 3, base_sha="e" * 40) and not complete_stages(story, 3, focus_digest="e" * 64)
    assert complete_stages(story, 3, evaluation_digest="e" * 64) == ["Baseline"]

    [measured] = [comment for comment in story.comments() if '"stage":"challenger"' in comment.body]
    story.host.delete_comment(story.issue, measured.id)
    assert complete_stages(story, 3) == everything[:3], "the later stages share that comment"
    story.run()
    assert complete_stages(story, 3) == everything

    ref = f"refs/focus/{story.issue}/record"
    offered = story.git("log", "-1", "--format=%H", ref, "--", "log")
    story.git("update-ref", ref, f"{offered}^")
    assert complete_stages(story, 3) == everything[:-1], "a comment alone does not count"


def test_every_run_gives_its_tasks_the_same_ids_and_another_project_gives_others(tell):
    def ids(story):
        with reading(story) as run:
            scope = run.active.scope._replace(evaluation_digest="e" * 64)
            return {
                DraftPR(controller=run).task_id,
                *(stage_task(run, each, scope, 1, 1).task_id for each in STAGE_ORDER),
            }

    story, twin = tell(), tell()
    assert ids(story) == ids(story) and len(ids(story)) == 8 and not ids(story) & ids(twin)


@pytest.fixture
def scheduler(tmp_path):
    """It disables a task for a day at its first failure."""
    (folder := tmp_path / "luigid").mkdir()
    (folder / "luigi.cfg").write_text("[scheduler]\nretry_count = 1\n")
    with luigid(folder) as url:
        yield url


def graph(url):
    """Each task's status, and what it requires."""
    tasks = RemoteScheduler(url).graph()
    names = {id: f"{task['name']} {task['params'].get('attempt', '')}".strip() for id, task in tasks.items()}
    return {names[id]: (task["status"], sorted(names[each] for each in task["deps"])) for id, task in tasks.items()}


def test_luigid_shows_the_stages_of_each_attempt(tell, scheduler):
    story = tell()
    use_luigid(story.folder, scheduler)
    story.luigi()
    stages = {"Baseline 0": [], "Confirmation 2": ["CandidateGate 2"], "OpenDraft 2": ["Confirmation 2"]}
    for attempt in (1, 2):
        chain = ["Baseline 0", *(f"{name} {attempt}" for name in ATTEMPT)]
        stages |= {task: [before] for before, task in pairwise(chain)}
    assert graph(scheduler) == {name: ("DONE", deps) for name, deps in (stages | {"DraftPR": sorted(stages)}).items()}


def test_a_failed_run_does_not_hold_up_the_next(tell, scheduler):
    story = tell()
    use_luigid(story.folder, scheduler)
    story.script = [crashes(), fixes("T-1", "T-2")]
    story.luigi(ok=False)
    assert graph(scheduler)["Candidate 1"][0] == "DISABLED"
    story.luigi()
    assert story.timeline()[-1] == "draft_pr"


def test_a_stage_that_the_budget_stops_is_not_shown_as_done_and_goes_on_at_once(tell, scheduler):
    story = tell(budget={"rollouts": 3})
    use_luigid(story.folder, scheduler)
    assert "budget.rollouts" in story.luigi() and graph(scheduler)["Baseline 0"][0] == "DISABLED"
    story.edit()
    story.luigi()
    assert story.timeline()[-1] == "draft_pr" and graph(scheduler)["Baseline 0"][0] == "DONE"


def test_neither_a_second_run_nor_a_killed_one_is_in_the_way(tell, scheduler):
    story, working, go_on = tell(), threading.Event(), threading.Event()
    use_luigid(story.folder, scheduler)
    story.script = [
        Act(fixes("T-1").write, then=lambda: (working.set(), go_on.wait(120))),
        Act(then=working.set, sleep=120),
    ]
    first = story.start("run")
    assert working.wait(120)
    assert "Another run is at work" in story.run() and "Another run is at work" in story.run(state_dir=".elsewhere")
    working.clear()
    go_on.set()
    assert working.wait(120), "the first run goes on"
    first.kill()
    first.wait()
    assert graph(scheduler)["Candidate 2"][0] == "RUNNING"
    story.script = fixes_next
    story.luigi()
    assert story.timeline()[-1] == "draft_pr"


def test_a_stage_cannot_be_run_on_its_own(tell):
    options = ["--repository", "r", "--issue", 1, "--round", 1, "--attempt", 0]
    options += ["--focus-digest", "f", "--base-sha", "b", "--evaluation-digest", "e"]
    output = tell().focus("--module", "pipeline", "Baseline", *options, module="luigi", ok=False)
    assert "Run `luigi --module pipeline DraftPR`" in output
