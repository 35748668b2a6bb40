"""Stores this release's records, in every gate mode and state: `python -m tests.formats.store records-v3.tar.xz`.

Each is a local forge as a run left it. The first attempt did nothing, and the second was promoted.
"""

import shutil
import sys
import tarfile
import tempfile
import time
from itertools import product
from pathlib import Path

from tests.formats.project import MODES, STATES, Project, fixing
from tests.support.hosts import git


def reach(project, state):
    turns = {"1": "echo idea > src/notes", "2": fixing(1, 2, 3, 4)}
    if state == "mid-attempt":
        turns["3"] = fixing(5) + "sleep 600"
    elif state == "mid-evaluation":
        turns["hang"] = "yes"
    elif state == "repair":
        turns["3"] = fixing(5) + "touch src/bug"
    for name, text in turns.items():
        (project.turns / name).write_text(text)
    run = project.start("run")
    if state.startswith("mid-"):
        attempts = {"mid-attempt": ("candidate_gate", 2), "mid-evaluation": ("tests", 3)}
        while attempts[state] not in [(each["stage"], each["attempt"]) for each in project.stored("log")]:
            assert run.poll() is None, run.communicate()[0]
            time.sleep(0.2)
        time.sleep(7)  # for the lease's renewals to save the work
        run.kill()
    run.communicate()
    assert state not in ("conflict", "open-pr") or project.host.pull_requests(), "noise has cost this run its PR"
    if state == "conflict":
        project.push({"src/T-1": "0.0\n"})
        project.start("run").communicate()


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def store(file):
    with tarfile.open(file, "x:xz") as archive:
        for mode, state in product(MODES, STATES):
            with tempfile.TemporaryDirectory(prefix="sample-") as name:
                project = Project(Path(name), mode)
                project.begin()
                reach(project, state)
                git(project.host.bare, "-c", "repack.writeBitmaps=false", "gc", "-q", "--prune=now")
                for unneeded in ("hooks", "info"):
                    shutil.rmtree(project.host.bare / unneeded)
                archive.add(project.host.folder, f"{mode}/{state}", filter=without_owner)
                print(mode, state, *(each["stage"] for each in project.stored("log")[-3:]), flush=True)


if __name__ == "__main__":
    store(Path(__file__).with_name(sys.argv[1]))
