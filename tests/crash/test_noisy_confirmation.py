"""Kill the controller within a noisy confirmation. The default run takes one place; `nox -s crash` takes many."""

import os

import pytest

from tests.support.steps import steps_of
from tests.support.story import fixes

TARGETS = [f"T-{n}" for n in range(12)]
CASES = {**dict.fromkeys(TARGETS, 0), **{f"N-{n}": 0.5 for n in range(8)}, **{f"H-{n}": 0.5 for n in range(16)}}
EVERY = [(launch, lose_disk) for launch in range(1, 29) for lose_disk in (False, True)]


@pytest.mark.parametrize(("launch", "lose_disk"), EVERY if os.environ.get("FOCUS_TEST_EXHAUSTIVE") else [(4, True)])
def test_it_goes_on_from_its_stored_rollouts_to_the_same_design(tell, launch, lose_disk):
    story = tell(cases=CASES, targets=["T-*"], holdout=["H-*"], budget={"rollouts": 5000})
    story.settings["evaluator"]["deterministic"] = False
    story.script, confirming = [fixes(*TARGETS)], set()

    def judge(case, value):
        if len(confirming) < launch and len(story.launches) not in confirming and "candidate_gate" in steps_of(story):
            confirming.add(len(story.launches))
            if len(confirming) == launch:
                story.kill()
        return story.score(case, value)

    story.judge = judge
    story.run(ok=False)
    in_flight = len(story.launches[-1].cases)
    if lose_disk:
        story.lose_disk()
        story.later(hours=1)
    story.run()
    assert story.timeline()[-3:] == ["interrupted", "confirmation", "draft_pr"] and len(story.turns) == 1
    stored = [each for each in story.stored_rollouts() if each["case"]]
    assert len(story.rollouts) - len(stored) <= in_flight, "only the launch in flight is paid for again"
    assert story.status()["spend"]["rollouts"] == len(story.rollouts)
    assert "replays clean" in story.focus("replay")
