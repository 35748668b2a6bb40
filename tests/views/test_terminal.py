"""What a run and `focus status` print."""

import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

from pipeline.core.text import clean
from pipeline.progress import Progress, preparing
from tests.support.story import Act, fixes

VERDICTS = [
    "Baseline: gaps found",
    "Attempt 1 is the new best",
    "Attempt 2 is due to be confirmed",
    "Attempt 2 meets the Focus",
    "Draft PR opened",
]


def test_a_terminal_shows_a_bar_and_keeps_the_verdicts(tell):
    story = tell()
    ours, theirs = pty.openpty()
    env = {**story.env, "FOCUS_CONFIG": str(story.write_settings()), "TERM": "xterm", "COLUMNS": "120"}
    shown = b""
    with subprocess.Popen([sys.executable, "-m", "pipeline", "run"], env=env, stdout=theirs, stderr=theirs) as run:
        os.close(theirs)
        with suppress(OSError):  # how a terminal says that its last writer has gone
            while data := os.read(ours, 1 << 16):
                shown += data
    os.close(ours)
    text = clean(shown.decode())
    assert run.returncode == 0 and "━" in text and "Measuring the base: 4 of 4 rollouts" in text
    assert "spent $0.04" in text
    assert all(verdict in text for verdict in VERDICTS) and "DEBUG" not in text


def test_a_schedulers_log_gets_one_plain_line_for_each_verdict(tell):
    story = tell()
    output = story.run()
    assert output.isascii() and output == clean(output)
    assert [line.partition(".")[0] for line in output.splitlines()[:-1]] == VERDICTS
    status = story.focus("status").splitlines()
    assert "State:    awaiting_review" in status and "Spent:    $0.66; 2 of 10 attempts; 16 of 1,000 rollouts" in status
    assert [line.partition(".")[0] for line in status[-2:]] == ["Attempt 1 was promoted", "Attempt 2 meets the Focus"]


def test_a_log_hears_of_every_long_step_with_its_dollars(tell):
    story = tell(budget={"usd": 5})
    story.settings["setup"] = {"command": ["sleep", "0.5"]}
    story.settings["tests"] = {"command": ["sleep", "0.5"]}
    story.evaluator_shell = "sleep 0.5"
    story.script = [Act(**vars(fixes("T-1", "T-2")) | {"shell": "sleep 0.5"})]
    impatient = "import runpy, pipeline.log; pipeline.log.MAX_SILENCE = 0.1; runpy.run_module('pipeline')"
    env = {**story.env, "FOCUS_CONFIG": str(story.write_settings())}
    log = subprocess.run([sys.executable, "-c", impatient, "run"], env=env, capture_output=True, text=True).stderr
    for line in (
        r"Running \[setup\]: 0:00:\d\d in this step, spent \$0.00 of at most \$5.00",
        r"Testing the base: .*",
        r"Measuring the base: \d of 4 rollouts, .*",
        r"first is working on attempt 1: .*, spent \$0.04 of at most \$5.00",
        r"Testing the candidate: .*, spent \$0.29 of at most \$5.00",
        r"Measuring attempt 1: .*",
        r"Draft PR opened.*",
    ):
        assert re.search(f"^{line}$", log, re.M), log


def test_the_count_goes_on_through_a_steps_launches_and_its_setup():
    progress, seen = Progress(), []
    with progress.shown(lambda *view: seen.append(view)):
        progress.doing("Candidate", 0, 4)
        progress.doing("Candidate", 3, 4)  # one gave no result
        progress.doing("Parent", 0, 2)
        with preparing("Setup"):
            assert progress.line().startswith("Setup: 0:00:0")
        progress.doing("Parent", 2, 2)
        progress.begin("The next step.")
        progress.doing("Base", 0, 4)
    assert [view[1:] for view in seen] == [(0, 4), (3, 4), (3, 5), (0, 0), (3, 5), (5, 5), (0, 4)]
    assert seen[4][0] == "Parent"


def test_status_tells_of_a_run_that_died(tell):
    story = tell()
    story.script = [Act(then=story.kill, sleep=60), fixes("T-1", "T-2")]
    story.run(ok=False)
    assert "A run holds the lease, in the candidate stage" in story.status()["why"]
    story.later(1)
    assert story.status()["dead_run"]
    assert "The last run died, in the candidate stage. Its lease ran out at" in story.focus("status")
    story.run(ok=None)
    assert not story.status()["dead_run"]
