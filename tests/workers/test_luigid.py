"""Runs through a central luigid, with no workers."""

from pathlib import Path

import pytest
from luigi.rpc import RemoteScheduler

from tests.support.crew import use_luigid
from tests.support.luigid import free_port

SHIPPED = (Path(__file__).parents[2] / "luigi.cfg").read_text()


def test_the_shipped_file_works_as_it_stands(tell):
    story = tell(targets=["T-1"])
    story.forked = False
    (story.folder / "luigi.cfg").write_text(SHIPPED)
    assert "Warning" not in story.luigi("--workers", "2")
    assert story.timeline()[-1] == "draft_pr"


def test_uncommented_it_shows_runs_in_luigid_and_a_second_one_is_not_refused(tell, url):
    story = tell(targets=["T-1"], budget={"attempts": 0})
    (story.folder / "luigi.cfg").write_text(
        SHIPPED.replace("# scheduler_url = http://127.0.0.1:8082", f"scheduler_url = {url}")
    )
    assert "Warning" not in story.luigi()
    story.edit(targets=["T-1"])
    story.luigi("--workers", "2")
    assert story.timeline()[-1] == "draft_pr"
    assert "waiting for review" in story.run()
    done = {task["name"] for task in RemoteScheduler(url).task_list(status="DONE").values()}
    assert done >= {"Baseline", "Candidate", "CandidateGate", "OpenDraft", "DraftPR"}


@pytest.mark.parametrize("lacking", ["worker", "secret", "luigid"])
def test_with_the_table_but_no_help_the_cases_run_here_in_one_launch(staff, lacking):
    story, _ = staff()
    if lacking == "secret":
        del story.env["FOCUS_WORKER_SECRET"]
    if lacking == "luigid":
        (story.folder / "luigi.cfg").unlink()
    [line] = [line for line in story.run().splitlines() if "Measuring on this machine" in line]
    assert lacking in line.lower()
    assert story.timeline()[-1] == "draft_pr" and len(story.launches[0].cases) == 12 and len(story.rollouts) == 32


@pytest.mark.parametrize("command", ["run", "luigi"])
def test_an_unreachable_luigid_is_one_plain_line(tell, command):
    story = tell()
    use_luigid(story.folder, f"http://127.0.0.1:{free_port()}")
    [line] = getattr(story, command)(ok=False).splitlines()
    assert line.startswith("luigid cannot be reached") and story.paid == (0, 0)
