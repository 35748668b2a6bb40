"""Real input: a published package with a seeded fault, its own tests, the demo's agent, and a real Gitea."""

import random
import shutil
import sys
from pathlib import Path

import pytest

from pipeline.cli.demo import search
from tests.support import tools
from tests.support.hosts import gitea_host, gitea_server

PACKAGE, MODULE = "toolz==1.0.0", "toolz/itertoolz.py"
PYTEST = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider"]


@pytest.mark.presets
def test_a_one_token_fault_in_a_third_party_package_ends_in_a_draft_pr(tell, monkeypatch):
    [installed] = tools.venv(PACKAGE).glob("lib/*/site-packages")
    with gitea_server() as server, gitea_host(server) as host:
        story = tell(host, cases={}, blocking=["pass"], goal="Make the package's own tests pass.")
        for name in ("toolz", "tlz"):
            shutil.copytree(installed / name, story.clone / name, ignore=shutil.ignore_patterns("__pycache__"))
        monkeypatch.chdir(story.clone)
        faults = [mutant for mutant in search.mutants(MODULE) if mutant.old in ("==", "!=")]
        search.apply(random.Random(1).choice(faults))
        base = story.push({".gitignore": "__pycache__/\n"})

        agent = Path(shutil.copy(search.__file__, story.folder / "search.py"))
        story.settings |= {
            "policy": {"allow": ["toolz/*.py"]},
            "evaluator": {"preset": "pytest", "command": PYTEST, "args": ["toolz"]},
            "tests": {"command": [*PYTEST, "toolz", "--junitxml=${FOCUS_RESULTS}"]},
            "agents": [{"name": "search", "command": [sys.executable, str(agent)], "read": [str(agent)]}],
        }
        story.luigi()
        [baseline], [pr] = story.checkpoints("baseline"), host.pull_requests()
        assert baseline["outcome"] == "gaps_found" and baseline["artifact"]["cases"] > 150
        assert pr.draft and story.git("diff", "--numstat", base, pr.head) == f"1\t1\t{MODULE}"
        story.lose_disk()
        comments = story.comments()
        story.run()
        assert story.comments() == comments and "replays clean" in story.focus("replay")

        host.merge_pr(pr.number)
        assert "ready_to_close" in story.run(), "the package's own tests all pass on the merged base"
