"""Break a multi-attempt run at each of its requests to the forge. The default run takes a seeded sample of the places;
`nox -s crash` takes them all."""

import os
import random
from collections import Counter

import pytest

from tests.support.github_http import act_then_answer, act_then_drop, answer, drop
from tests.support.hosts import github_host
from tests.support.story import fixes, sets, told

WRITES, READS = 52, 118  # at least as many as the run makes; the reference run checks that
FAULTS = {
    "killed before a write": (True, lambda story: drop(story.kill)),
    "killed after a write": (True, lambda story: act_then_drop(story.kill)),
    "stored but answered 502": (True, lambda story: act_then_answer(502)),
    "a read fails": (False, lambda story: answer(500)),
}
EVERY = [(fault, at) for fault, (writes, _) in FAULTS.items() for at in range(WRITES if writes else READS)]
SAMPLE = [
    (fault, at) for fault in FAULTS for at in random.Random(fault).sample(range(40), 2 if "killed" in fault else 1)
]
SAMPLE += [("killed after a write", 39), ("killed before a write", 40)]  # within the confirmation


def agent(turn):
    """A rejection, a promotion and an acceptance, as a function of what the record shows."""
    return fixes(turn.context["failing"][0]["case"]) if turn.context["ledger"] else sets({"K-1": 0})


def play(folder, fault=None, at=None):
    """Run to the end, with one fault. Gives the story's outcome, and the work paid for before and after the fault."""
    with github_host(folder, validate=False) as host, told(host, folder) as story:
        story.add("tests")
        story.script = agent
        story.settings["forge"]["lease_seconds"] = 600
        writes, make = FAULTS.get(fault, (None, None))
        seen = Counter()

        def intercept(request):
            seen[request.is_write] += 1
            return make(story) if request.is_write == writes and seen[writes] == at + 1 else None

        host.intercept = intercept
        story.run(ok=None if fault and "killed" in fault else True)
        counts = dict(seen)
        host.intercept = lambda request: None
        recorded, before = stages_in_record(story), (len(story.turns), len(story.launches), len(story.checks))
        story.lose_disk()
        story.later(hours=1)
        story.run()
        after = (len(story.turns) - before[0], len(story.launches) - before[1], len(story.checks) - before[2])
        story.focus("replay")
        [pr] = host.pull_requests()
        places = [(c["stage"], c["attempt"]) for c in story.checkpoints() if c["stage"] != "run_error"]
        return {
            "tree": story.git("rev-parse", f"{pr.head}^{{tree}}"),
            "places": places,
            "branches": len(story.branches()),
            "counts": counts,
            "recorded": recorded,
            "after": after,
        }


def stages_in_record(story):
    ref = f"refs/focus/{story.issue}/record"
    paths = story.git("ls-tree", "-r", "--name-only", ref, "log").split() if story.git("for-each-ref", ref) else []
    log = "".join(story.git("show", f"{ref}:{path}") for path in paths)
    paid_stages = "baseline", "candidate", "tests", "challenger", "confirmation"
    return {stage: log.count(f'"stage":"{stage}","v"') for stage in paid_stages}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    outcome = play(tmp_path_factory.mktemp("reference"))
    assert 40 <= outcome["counts"][True] <= WRITES and 40 <= outcome["counts"][False] <= READS, outcome["counts"]
    assert outcome["recorded"] == {"baseline": 1, "candidate": 3, "tests": 3, "challenger": 3, "confirmation": 1}
    return outcome


@pytest.mark.parametrize(("fault", "at"), EVERY if os.environ.get("FOCUS_TEST_EXHAUSTIVE") else SAMPLE)
def test_the_run_ends_the_same_and_no_recorded_stage_is_paid_for_twice(reference, tmp_path, fault, at):
    if at >= reference["counts"][FAULTS[fault][0]]:
        pytest.skip("the run makes fewer requests")
    outcome = play(tmp_path, fault, at)
    for same in ("tree", "places", "branches"):
        assert outcome[same] == reference[same]
    left = {stage: count - outcome["recorded"][stage] for stage, count in reference["recorded"].items()}
    turns, launches, tests = outcome["after"]
    assert turns == left["candidate"] and tests == left["baseline"] + left["tests"]
    assert launches <= left["baseline"] + left["challenger"] + 2 * left["confirmation"]
