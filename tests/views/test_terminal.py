"""What a run and `focus status` print."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

from pipeline.core.text import clean

VERDICTS = ["Baseline: gaps found", "Attempt 1 is the new best", "Attempt 2 meets the Focus", "Draft PR opened"]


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
    assert run.returncode == 0 and "━" in text and "Measuring the base (4/4)" in text
    assert all(verdict in text for verdict in VERDICTS) and "DEBUG" not in text


def test_a_schedulers_log_gets_one_plain_line_for_each_verdict(tell):
    story = tell()
    output = story.run()
    assert output.isascii() and output == clean(output)
    assert [line.partition(".")[0] for line in output.splitlines()[:-1]] == VERDICTS
    status = story.focus("status").splitlines()
    assert "State:    awaiting_review" in status and "Spent:    2 agent turns, 12 rollouts, $0.62" in status
    assert [line.partition(".")[0] for line in status[-2:]] == ["Attempt 1 was promoted", "Attempt 2 meets the Focus"]
