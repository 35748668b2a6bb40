"""From a Focus issue to a Draft PR."""

import json

import pytest

from tests.support.story import Act, contract, fixes, sets

ATTEMPT = ["candidate", "tests", "challenger", "candidate_gate"]


@pytest.mark.parametrize("on", ["local", "github"])
def test_two_attempts_climb_to_a_draft_and_a_repeat_pays_for_nothing(tell, on):
    story = tell(on)
    story.add("tests")
    story.luigi()
    assert story.timeline() == ["baseline", *ATTEMPT, *ATTEMPT, "draft_pr"]
    gates = [(c["outcome"], c["artifact"]["promoted"]) for c in story.checkpoints("candidate_gate")]
    assert gates == [("candidate_rejected", True), ("candidate_accepted", True)]
    assert story.turns[1].sources["src/T-1"] == "1\n", "the second attempt starts from the first"
    assert "### Attempt 1" in story.turns[1].brief and "+++ b/src/T-1" in story.turns[1].brief
    assert story.paid == (2, 12) and story.checks == ["tests"] * 3
    [pr] = story.host.pull_requests()
    validated = story.checkpoints("candidate")[-1]["candidate_sha"]
    assert pr.draft and pr.head == f"focus/{story.issue}/pr-1" and f"Refs #{story.issue}" in pr.body
    assert story.git("rev-parse", f"{pr.head}^{{tree}}") == story.git("rev-parse", f"{validated}^{{tree}}")
    assert story.git("rev-list", "--count", f"main..{pr.head}") == "1"
    assert f"focus/{story.issue}/attempt-2-{validated[:12]}" in story.branches()
    assert "[skip ci]" in story.git("log", "-1", validated) and "skip ci" not in story.git("log", "-1", pr.head)

    before = story.comments(), story.git("for-each-ref"), story.paid
    story.lose_disk()
    assert "waiting for review" in story.luigi()
    assert (story.comments(), story.git("for-each-ref"), story.paid) == before
    assert len(story.host.pull_requests()) == 1
    assert "3 verdicts" in story.focus("replay")
    status = story.status()
    assert (status["state"], status["spend"]["rollouts"], status["spend"]["usd"]) == ("awaiting_review", 12, 0.62)
    assert [attempt["promoted"] for attempt in status["attempts"]] == [True, True]
