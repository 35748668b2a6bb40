"""Four workers against one, on 400 cases that each wait 0.25 s: `python -m tests.bench.workers`.

Timed: the whole of a `focus run` that measures the baseline, with a loopback forge and luigid, and workers that are
waiting but have fetched nothing yet.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.crew import crewed
from tests.support.hosts import github_host
from tests.support.luigid import luigid
from tests.support.story import PYTHON, told

CASES, WAIT, TARGET = 400, 0.25, 3.2
EVALUATOR = f"""
import json, os, time
for case in open(os.environ["FOCUS_CASES"]).read().split():
    time.sleep({WAIT})
    with open(os.environ["FOCUS_RESULTS"], "a") as results:
        print(json.dumps(dict(case=case, scores=dict(right=case != "C-0"), cost=0)), file=results)
"""


def seconds_with(workers):
    with TemporaryDirectory() as name:
        folder = Path(name, "controller")
        folder.mkdir()
        options = {"cases": {f"C-{n}": 1 for n in range(CASES)}, "files": {"evals/run.py": EVALUATOR}}
        with (
            luigid(Path(name, "luigid")) as url,
            github_host(folder, validate=False) as host,
            told(host, folder, budget={"attempts": 0}, **options) as story,
            crewed(story, url) as crew,
        ):
            story.settings["evaluator"] |= {"command": [*PYTHON, "evals/run.py"], "gateways": []}
            hired = crew.hire(workers)
            began = time.monotonic()
            output = story.run()
            seconds = time.monotonic() - began
            assert "on this machine" not in output and all("Measured" in worker.log for worker in hired), output
            assert story.status()["spend"]["rollouts"] == CASES
    return seconds


def main():
    one, four = seconds_with(1), seconds_with(4)
    met = one / four >= TARGET
    print(
        f"| {CASES} cases that each wait {WAIT} s, four workers | {four:.1f} s | one worker: {one:.1f} s "
        f"| {one / four:.2f} times faster | at least {TARGET}: {'met' if met else 'MISSED'} |"
    )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
