"""The brief says where things stand, and makes the cause of the failures plain."""

from tests.support.story import Act, fixes, sets
from tests.support.traces import FAULT, TRACE

TOPICS = ["refund", "invoice", "password", "delivery", "warranty", "upgrade"]


def support_assistant(case, value):
    """Most failures have one cause: nothing is retrieved."""
    topic, works = TOPICS[int(case[2:]) % len(TOPICS)], value == "1"
    if works:
        return {"case": case, "scores": {"right": 1, "retrieval": 1, "tone": 0.9}}
    if case.startswith("R-"):
        feedback = f"The answer to {case} is 'rude' in {len(topic)} places."
        return {"case": case, "scores": {"right": 0.5, "retrieval": 1, "tone": 0.9}, "feedback": feedback}
    evidence = {
        "input": f"How do I get help with my {topic}?",
        "expected": f"Open Settings, then {topic.title()}.",
        "output": "I am sorry, I could not find that. Please contact support.",
        "trace": TRACE,
    }
    feedback = "The answer does not contain the reference fact"
    return {
        "case": case,
        "scores": {"right": 0, "retrieval": 0, "tone": 0.9},
        "feedback": feedback,
        "evidence": evidence,
    }


def test_like_failures_are_one_group_and_the_criterion_behind_them_is_named(tell):
    cases = {"R-1": 0, "R-2": 0} | {f"S-{n}": 0 for n in range(24)} | {f"K-{n}": 1 for n in range(14)}
    story = tell(cases=cases, budget={"attempts": 4})
    story.judge, story.script = support_assistant, lambda turn: sets({"junk": turn.context["attempt"]})
    story.run()
    brief, context = story.turns[-1].brief, story.turns[-1].context
    assert brief.startswith("# Attempt 4\n\n## Where things stand\n\n- The workspace starts from the base.")
    assert "14 of 40 targets pass" in brief and "3 of the budget's 4 attempts" in brief
    assert [(group["kind"], len(group["cases"])) for group in context["groups"]] == [("alike", 24), ("alike", 2)]
    assert brief.count("does not contain the reference fact") == 1 and brief.count("no handover") == 1
    assert "though not blocking: `retrieval`. The cause" in brief and "| `tone` | no | 0.90 over 26 |" in brief
    assert all(f"File: `S-{n}.md`" in brief for n in range(24)) and brief.count(FAULT) == 1 and len(brief) < 12_000
    assert "### 24 cases that fail alike, low on `right`, `retrieval`\n" in brief


def test_a_mean_at_the_bar_is_explained_and_noise_is_not_called_broken(tell):
    cases = {"T-1": 0, "B-1": 1} | {f"K-{n}": 1 for n in range(4)}
    story = tell(
        cases=cases, targets=["T-1"], gate={"pass_score": 0.75, "mode": "strict", "trials": 8}, budget={"attempts": 2}
    )
    story.settings["evaluator"]["deterministic"] = False
    unlucky = [0, 0]

    def judge(case, value):
        score = (0.5, 1)[story.rollouts.count(case) % 2] if case == "T-1" else float(value)
        if case == "K-1" and story.turns and story.launches[-1].patched and unlucky:
            score = unlucky.pop()
        return {"case": case, "scores": {"right": score}, "cost": 0.01}

    story.judge, story.script = judge, [sets({"B-1": 0}), Act(report={"status": "give_up"})]
    story.run(ok=None)
    first, second = story.turns
    assert "`right` 0.75 over 8 rollouts. Only 4 of the 8 reach the bar, and 85% must" in first.brief
    assert "Broken: `B-1`\n" in second.brief and "noise may explain: `K-1`\n" in second.brief


def test_after_a_closed_pr_the_workspace_starts_from_the_base(tell):
    story = tell()
    story.script = [fixes("T-1"), fixes("T-2"), Act(report={"status": "give_up"})]
    story.run()
    story.host.close_pr(story.host.pull_requests()[0].number)
    story.run()
    story.focus("resume")
    story.run(ok=None)
    _, second, third = (turn.brief for turn in story.turns)
    assert "starts from attempt 1's patch." in second and "Its edits are in the workspace." in second
    assert "starts from the base." in third and "edits are in the workspace" not in third and "the best" not in third
