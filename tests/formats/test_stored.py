"""What a release stored must open, whole, in every later one. Never regenerate a file here: add the next version beside it."""

import io
import json
import lzma
import os
import tarfile
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

import jsonschema
import pytest

from pipeline.core.checkpoint import checkpoint_lines
from pipeline.core.issue import parse_contract
from pipeline.forge.local import LocalForge
from pipeline.git.repo import Repo
from pipeline.record.archive import Archive
from pipeline.record.replay import replay
from tests.formats.project import MODES, STATES, Project
from tests.support.forgery import rewritten, with_rollout_flipped
from tests.support.hosts import git
from tests.support.schemas import published

HERE = Path(__file__).parent
VERSIONS = sorted(int(file.name.removeprefix("records-v")[0]) for file in HERE.glob("records-v*.tar.xz"))
EVERY = list(product(VERSIONS, MODES, STATES))
# Each mode once and each state at least once; `nox -s crash` takes them all.
SAMPLE = [
    (version, mode, STATES[(at + version) % len(STATES)]) for version in VERSIONS for at, mode in enumerate(MODES)
]
CONTRACT = """```yaml
focus: 1
status: active
goal: Route every ticket.
blocking: [right]
targets: ["T-*"]
holdout: ["H-*"]
```"""


def test_a_version_1_export_replays_and_its_contract_keeps_its_digest():
    result = replay(Archive.load(HERE / "record-v1.json"))
    assert (result.problems, result.verdicts) == ([], 3)
    outcomes = [attempt.outcome for attempt in result.state.graph.attempts.values()]
    assert outcomes == ["candidate_rejected", "candidate_accepted"]
    assert result.state.graph.baseline.focus_digest == parse_contract(CONTRACT).digest


@cache
def unpacked(version):
    return lzma.decompress((HERE / f"records-v{version}.tar.xz").read_bytes())


def restored(folder, version, mode, state):
    with tarfile.open(fileobj=io.BytesIO(unpacked(version))) as archive:
        members = [member for member in archive if member.name.startswith(f"{mode}/{state}/")]
        archive.extractall(folder / "stored", members, filter="data")
    (folder / "stored" / mode / state).rename(folder / "forge")
    return Project(folder, mode)


def checkpoint_comments(project):
    return [comment for comment in project.host.comments(1) if checkpoint_lines(comment.body)]


def archive_of(project):
    head = git(project.host.bare, "rev-parse", "refs/focus/1/record")
    return Archive.of(LocalForge(project.host.folder), Repo(project.host.bare), 1, head)


@pytest.mark.parametrize(("version", "mode", "state"), EVERY)
def test_a_stored_record_replays(tmp_path, version, mode, state):
    result = replay(archive_of(restored(tmp_path, version, mode, state)))
    assert not result.problems and result.verdicts >= 3


@pytest.mark.parametrize(("version", "mode", "state"), EVERY if os.environ.get("FOCUS_TEST_EXHAUSTIVE") else SAMPLE)
def test_a_stored_record_goes_on_to_its_pr_without_paying_twice(tmp_path, version, mode, state):
    project = restored(tmp_path, version, mode, state)
    before, comments = project.stored("log"), checkpoint_comments(project)
    stored = project.stored("rollouts")
    project.as_of(before[-1]["artifact"]["at"] + 60)

    run = project.start("run")
    assert "waiting for review" in run.communicate(300)[0] and run.returncode == 0
    log = project.stored("log")
    assert log[: len(before)] == before and checkpoint_comments(project)[: len(comments)] == comments
    assert not replay(archive_of(project)).problems
    new = Counter(checkpoint["stage"] for checkpoint in log[len(before) :])
    assert (new["baseline"], new["draft_pr"]) == (0, 0 if state == "open-pr" else 1)
    assert new["candidate"] == (0 if state in ("open-pr", "mid-evaluation") else 1)
    [pr] = project.host.pull_requests()
    assert git(project.host.bare, "grep", "-hc", "^1$", pr.head, "--", "src/T-*").split() == ["1"] * 8
    check_nothing_was_bought_twice(project, stored, state)


def check_nothing_was_bought_twice(project, stored, state):
    """In the modes that buy a known number of rollouts of a steady case."""
    rollouts = project.stored("rollouts")
    assert rollouts[: len(stored)] == stored
    assert state != "mid-evaluation" or any(rollout["attempt"] == 3 for rollout in stored)
    if project.mode != "auto":
        searched = (rollout for rollout in rollouts if not rollout.get("confirming"))
        steady = Counter((r["attempt"], r["sha"], r["case"]) for r in searched if r["case"][0] == "K")
        assert max(steady.values()) == (1 if project.mode == "exact" else 2)


@pytest.fixture(scope="module", params=list(product(VERSIONS, MODES)), ids=str)
def finished(request, tmp_path_factory):
    return archive_of(restored(tmp_path_factory.mktemp("stored"), *request.param, "open-pr"))


def test_its_checkpoints_fit_their_published_schema(finished):
    for checkpoint in map(json.loads, finished.log()):
        jsonschema.Draft202012Validator(published(f"checkpoint.v{checkpoint['v']}.json")).validate(checkpoint)


@pytest.mark.parametrize(
    ("attempt", "purpose", "case"), [(0, "gate", "K-1"), (2, "gate", "T-1"), (3, "gate", "T-8"), (3, "holdout", "H-1")]
)
def test_an_altered_rollout_fails_replay(finished, attempt, purpose, case):
    problems = replay(with_rollout_flipped(finished, attempt=attempt, purpose=purpose, case=case)).problems
    assert problems and "is not what the evidence gives" in problems[0]


@pytest.mark.parametrize(("mode", "purpose"), [("exact", "recheck"), ("auto", "confirmation")])
def test_a_confirmation_that_its_rollouts_do_not_give_fails_replay(tmp_path, mode, purpose):
    archive = archive_of(restored(tmp_path, VERSIONS[-1], mode, "open-pr"))
    assert "a rollout was altered" in replay(with_rollout_flipped(archive, purpose=purpose)).problems[0]

    def problem_with(forge):
        forged = rewritten(archive, lambda each: each["stage"] == "confirmation" and forge(each["artifact"]["result"]))
        return replay(forged).problems[0]

    assert "its verdict is not" in problem_with(lambda result: result["scores"][0]["change"].update(value=0.5))
    assert "its verdict is not" in problem_with(lambda result: result.update(reason="no_gain"))
    assert "its design is not" in problem_with(lambda result: result["design"]["terms"].update(holdout=False))


REGRESSION = {"case": "K-1", "criterion": "right", "before": 1.0, "after": 0.0, "blocking": True}


@pytest.mark.parametrize(
    ("attempt", "claim"),
    [
        (0, {"met": True}),
        (1, {"promoted": True, "gain": 0.5}),
        (2, {"met": True}),
        (2, {"gain": 0.9}),
        (2, {"promoted": False}),
        (2, {"regressions": [REGRESSION], "regression_count": 1}),
        (3, {"met": False, "finding": "gaps_found"}),
    ],
    ids=str,
)
def test_a_verdict_that_the_rollouts_do_not_give_fails_replay(finished, attempt, claim):
    def forge(checkpoint):
        if checkpoint["attempt"] == attempt and "verdict" in checkpoint["artifact"]:
            checkpoint["artifact"]["verdict"] |= claim

    assert "its verdict is not what the evidence gives" in replay(rewritten(finished, forge)).problems[0]


def test_rewording_every_sentence_breaks_no_record(finished):
    def reword(checkpoint):
        artifact = checkpoint["artifact"]
        if checkpoint["v"] == 1 and "verdict" in artifact:
            artifact["verdict"]["reason"] = "In other words."
        artifact |= {key: "In other words." for key in ("reason", "message") if artifact.get(key)}

    assert not replay(rewritten(finished, reword)).problems
