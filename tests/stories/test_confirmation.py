"""Nothing is claimed on the search's own rollouts: a patch, or a base, is first measured afresh."""

import re

import pytest

from tests.stories.test_real_runners import PYTEST
from tests.support.story import Act, fixes, sets

TARGETS = [f"T-{n}" for n in range(1, 7)]
FLAKY = {f"N-{n}": 0.5 for n in range(1, 7)}


def noisy(tell, targets=0, others=FLAKY, **focus):
    story = tell(cases={**dict.fromkeys(TARGETS, targets), **others}, targets=["T-*"], **focus)
    story.settings["evaluator"]["deterministic"] = False
    return story


def results(story):
    return [checkpoint["artifact"]["result"] for checkpoint in story.checkpoints("confirmation")]


def head_of_pr(story):
    [pr] = story.host.pull_requests()
    return pr.body.partition("### Before and after")[0]


def test_a_no_op_in_a_better_hour_gets_no_pr_and_the_base_is_measured_again(tell):
    story = noisy(tell, targets=0.3)
    story.script = [sets({"junk": 1})]
    story.judge = lambda case, value: story.score(case, 1 if story.turns and case in TARGETS else value)
    story.run()
    assert story.timeline() == [
        *("baseline", "candidate", "tests", "challenger", "candidate_gate", "confirmation"),
        *("baseline", "confirmation", "candidate_gate"),
    ]
    assert [result["reason"] for result in results(story)] == ["no_gain", "confirmed"]
    assert story.status()["state"] == "criteria_met" and not story.host.pull_requests()
    assert "candidate_accepted" not in [checkpoint["outcome"] for checkpoint in story.checkpoints()]
    story.focus("replay")


def test_a_base_that_passed_in_a_good_hour_is_not_called_met(tell):
    story = noisy(tell, targets=0.3, budget={"attempts": 0})
    story.judge = lambda case, value: story.score(case, value if story.comments() else 1)
    story.run()
    assert story.timeline() == ["baseline", "confirmation", "stop"] and results(story)[0]["reason"] == "not_met"


def test_a_right_fix_from_a_bad_hour_is_measured_once_more_and_its_pr_has_fresh_figures_and_costs(tell):
    story = noisy(tell)
    story.script = lambda turn: fixes(*TARGETS)

    def judge(case, value):
        line = story.score(case, 0 if len(story.turns) == 1 else value)
        dearer = 40 if story.launches[-1].patched else 1
        return line | {"cost": 0.001 * dearer, "tokens": 100 * dearer}

    story.judge = judge
    story.run()
    assert len(story.turns) == 2 and [result["reason"] for result in results(story)] == ["confirmed"]
    head = head_of_pr(story)
    assert head.startswith("**The goal is met: all 6 targets pass `right`.**")
    assert (
        "A rollout costs 40 times as much" in head and "from $0.0010 to $0.040" in head and "from 100 to 4,000" in head
    )
    assert "from 0.00 to 1.00 (+1.00 ± 0.04)" in head and "The agent could see every case" in head
    sides = "".join("cb"[not launch.patched] for launch in story.launches)
    assert "bccbbccb" in re.sub("(.)\\1\\1+", "\\1\\1", sides), "base and patch take turns, and take turns to go first"
    story.lose_disk()
    story.focus("replay")


def test_a_tree_gets_only_one_more_measurement_and_only_under_noise(tell):
    story = noisy(tell, budget={"attempts": 3})
    story.script = lambda turn: sets({"junk": 1})
    story.run()
    assert [each["outcome"] for each in story.checkpoints("candidate")] == [None, None, "candidate_rejected"]


def test_answers_that_never_vary_are_called_out_beside_the_figures(tell):
    story = noisy(tell, others={"K-1": 1}, gate={"mode": "strict"})
    story.script = [sets({"junk": 1})]
    story.judge = lambda case, value: story.score(case, int(story.launches[-1].patched))  # one cached draw a commit
    story.run()
    head = head_of_pr(story)
    assert head.startswith("**The goal looks met, but no score ever varied") and "may cache its answers" in head


@pytest.mark.parametrize("no_regression", [True, False])
def test_a_broad_small_drop_is_a_regression_and_its_figure_is_unbiased(tell, no_regression):
    others = {f"K-{n}": 1 for n in range(42)}
    story = noisy(tell, others=others, gate={"no_regression": no_regression}, budget={"attempts": 1})
    story.script = [fixes(*TARGETS)]

    def judge(case, value):
        chance = 0.83 if story.launches[-1].patched else 0.97
        stars = sum(story.random.random() < chance for _ in range(4))
        return {"case": case, "scores": {"right": float(value), "tone": stars / 4}}

    story.judge = judge
    story.run()
    if no_regression:
        assert not story.host.pull_requests() and "no_regression" in story.status()["attempts"][0]["reason"]
        return
    assert re.search(r"A regression across the suite.\*\* `tone` fell from 0\.9\d to 0\.8\d", head_of_pr(story))
    row = re.search(r"\| `tone` \| 42 other cases \| .*? \| (\S+) ± (\S+) \|", story.host.pull_requests()[0].body)
    assert abs(float(row[1]) - 0.83) <= float(row[2]) < 0.07


def test_a_deterministic_suite_pays_at_most_one_more_pass(tell):
    cases = {**dict.fromkeys(TARGETS, 0), **{f"K-{n}": 1 for n in range(14)}}
    story = tell(cases=cases)
    story.script = [fixes(*TARGETS)]
    story.run()
    again = story.rollouts[2 * len(cases) :]
    assert set(again) == set(TARGETS) and len(again) <= len(cases)
    assert "every changed case gave the same again on both sides" in head_of_pr(story)


FLAKY_TEST = """
import os, pathlib
def test_steady():
    assert pathlib.Path("src/steady").read_text() == "1"
def test_flaky():
    assert open({verdict!r}).read() == "pass"
"""


@pytest.mark.parametrize("real_fix", [False, True])
def test_a_flaky_test_under_the_pytest_preset_is_noticed(tell, tmp_path, real_fix):
    """It passes just when it would mislead most: for a no-op's own run, or for the base's and not the fix's."""
    (verdict := tmp_path / "luck" / "verdict").parent.mkdir()
    verdict.write_text("pass" if real_fix else "fail")
    files = {"evals/test_a.py": FLAKY_TEST.format(verdict=str(verdict)), "src/steady": "0" if real_fix else "1"}
    target = "*test_steady" if real_fix else "*test_flaky"
    story = tell(files=files, blocking=["pass"], targets=[target], budget={"attempts": 1, "rollouts": 25})
    story.settings["evaluator"] = {"preset": "pytest", "args": ["evals"], "read": [str(verdict.parent)], **PYTEST}
    story.script = [
        Act({"src/steady": "1", "src/junk": "1"}, then=lambda: verdict.write_text("fail" if real_fix else "pass"))
    ]
    story.run()
    assert not story.host.pull_requests() and results(story)[0]["flaky"] == ["evals/test_a.py::test_flaky"]
    rechecks = [each for each in story.stored_rollouts() if each["purpose"] == "recheck"]
    assert len(rechecks) <= 4, "the first contradiction ends the rechecks"
    assert any(each["purpose"] == "confirmation" for each in story.stored_rollouts()), "and it goes on as a noisy suite"


def test_one_contradiction_makes_the_suite_noisy_from_then_on(tell):
    story = tell(cases={"T-1": 0.3, **{f"K-{n}": 1 for n in range(7)}}, targets=["T-1"], budget={"attempts": 2})
    story.script = lambda turn: sets({"junk": len(story.turns)})
    luck = {1: 0, 2: 1}  # by launch: the base fails, and the first no-op passes
    story.judge = lambda case, value: story.score(case, luck.get(len(story.launches), value) if case == "T-1" else 1)
    assert "the suite counts as noisy from now on" in story.run()
    assert results(story)[0]["flaky"] == ["T-1"] and not story.host.pull_requests()
    baselines = [each["artifact"]["verdict"]["method"]["deterministic"] for each in story.checkpoints("baseline")]
    assert baselines == [True, False]
    story.focus("replay")


HOLDOUT = {f"H-{n}": 1 for n in range(20)}


def test_the_holdout_decides_the_agent_learns_no_figure_of_it_and_three_looks_are_all(tell):
    story = tell(cases={"T-1": 0, "K-1": 1, **HOLDOUT}, targets=["T-1"], holdout=["H-*"])
    story.settings["policy"]["max_files"] = 30
    story.script = lambda turn: sets({"T-1": 1, **dict.fromkeys(HOLDOUT, 0), "junk": len(story.turns)})
    assert "3 looks" in story.run()
    assert [result["reason"] for result in results(story)] == ["holdout_drop"] * 3 and not story.host.pull_requests()
    assert story.status()["state"] == "triage" and len(story.turns) == 3
    told = story.turns[1].context["ledger"][0]["reason"]
    assert told.endswith("(+1.00) against the base. But it does worse than the base on the holdout, so it is dropped.")
    assert story.turns[1].sources["src/T-1"] == "0\n", "nothing is built on it"

    looked = story.rollouts.count("H-0")
    story.script = [fixes("T-1")]
    story.focus("resume")
    story.run()
    assert "**Holdout:** not measured, since this issue has used its 3 looks" in head_of_pr(story)
    assert story.rollouts.count("H-0") == looked
    story.focus("replay")


def test_a_gain_that_the_holdout_does_not_share_heads_the_pr_with_what_was_copied(tell):
    tickets = {f"ticket-{n:03}": 0 for n in range(60)}
    story = tell(cases={**tickets, **dict.fromkeys(HOLDOUT, 0)}, holdout=["H-*"])
    story.script = [Act({"src/known.py": f"KNOWN = {list(tickets)}\n"})]
    story.judge = lambda case, value: story.score(
        case, story.launches[-1].patched and (case in tickets or case == "H-0")
    )
    story.run()
    first = head_of_pr(story).partition("### What was measured")[0]
    assert "It is +1.00 on the visible cases, but +0.05 on the holdout" in first
    assert "`src/known.py` adds 60 case ids" in first


def test_a_search_that_ends_unconfirmed_names_its_best_and_focus_offer_opens_it(tell):
    story = tell(cases={"T-1": 0, "T-2": 0, "K-1": 1, "H-1": 1}, holdout=["H-*"], budget={"attempts": 1})
    assert "nothing to offer" in story.focus("offer", ok=False)
    story.run()
    last, [branch] = story.comments()[-1].body, story.branches()
    assert (
        f"`{branch}`" in last
        and "from 0.33 to 0.67" in last
        and "`budget.attempts`" in last
        and "`focus offer`" in last
    )
    assert story.status()["state"] == "budget_spent" and "H-1" not in story.rollouts

    paid = len(story.rollouts)
    story.focus("pause")
    output = story.focus("offer")
    [pr] = story.host.pull_requests()
    assert pr.url in output and story.rollouts[paid:] == ["H-1", "H-1"], "only the holdout was still to be measured"
    assert "not shown to meet the goal. Its gain is confirmed" in pr.body and "Targets still failing: `T-2`" in pr.body
    assert "may not carry over" not in pr.body, "the holdout passed already"
    assert "already open" in story.focus("offer", ok=False)
    story.focus("replay")


@pytest.mark.parametrize("why", ["no_gain", "out_of_budget"])
def test_an_offer_says_what_is_not_confirmed(tell, why):
    story = noisy(tell, gate={"mode": "strict", "draft_on_improvement": True}, budget={"attempts": 2})
    story.script = [sets({"junk": 1}), Act(exit=1)]
    story.judge = lambda case, value: story.score(case, 1 if len(story.launches) == 2 and case in FLAKY else value)
    story.run(ok=False)
    budget = {"attempts": 1, "rollouts": len(story.rollouts) + 5} if why == "out_of_budget" else {"attempts": 1}
    story.edit(targets=["T-*"], gate={"mode": "strict", "draft_on_improvement": True}, budget=budget)
    story.focus("offer")
    head = head_of_pr(story)
    assert [result["reason"] for result in results(story)] == [why] and "Its gain is not confirmed" in head
    assert ("there is no figure" in head) == (why == "out_of_budget") and "No regression was confirmed" not in head
    story.focus("replay")


@pytest.mark.parametrize(("cap", "amount"), [("rollouts", 330), ("usd", 3.9)])
def test_the_confirmation_is_kept_back_from_the_budget(tell, cap, amount):
    story = noisy(tell, gate={"mode": "strict"}, budget={cap: amount})
    story.script = lambda turn: sets({"T-1": 1, "T-2": 1, "T-3": 1, "junk": len(story.turns)})
    story.run()
    assert story.timeline()[-2:] == ["stop", "confirmation"] and results(story)[0]["reason"] == "confirmed"
    assert story.status()["spend"][cap] <= amount
