"""The hill climb: schedules, the brief, the holdout, budgets, and noise."""

import json
import random
import threading
from collections import Counter

import pytest

from tests.support.story import Act, fixes, sets


def futile(turn):
    number = turn.context["attempt"]
    return sets(
        {"junk": number}, process=f"tried idea {number}", **({"journal": f"handover {number}"} if number % 2 else {})
    )


def graded(case, value):
    return {"case": case, "scores": {"right": float(value)}, "feedback": f"about {case}", "cost": 0.01}


@pytest.mark.parametrize(("schedule", "order"), [("cyclic", "ABCA"), ("hardest-first", "BCAB")])
def test_a_narrow_schedule_shows_one_failure_and_protects_every_passing_case(tell, schedule, order):
    story = tell(cases={"A": 0.8, "B": 0.1, "C": 0.5, "K-1": 1, "K-2": 1}, schedule=schedule, budget={"attempts": 4})
    story.script, story.judge = futile, graded
    story.run()
    assert [[case["case"] for case in turn.context["failing"]] for turn in story.turns] == [[case] for case in order]
    for turn, case in zip(story.turns, order, strict=True):
        assert turn.context["protect"] == ["K-1", "K-2"] and "`K-1`, `K-2`" in turn.brief
        assert [other for other in "ABC" if f"about {other}" in turn.brief] == [case]


def test_the_plateau_ladder_warns_then_asks_for_another_approach_then_stops(tell):
    story = tell(budget={"stall": 6})
    story.script = futile
    assert "budget.stall" in story.run()
    assert ["Plateau" in turn.brief for turn in story.turns] == [False] * 3 + [True] * 3
    assert ["another approach" in turn.brief for turn in story.turns] == [False] * 5 + [True]
    last = story.turns[-1]
    assert [entry["text"][:8] for entry in last.context["journal"]] == ["handover", "(missing"] * 2 + ["handover"]
    assert "tried idea 5" in last.brief and "targeted tests" in last.brief
    assert "handover" not in story.git("log", "-p", "--branches")


def test_a_search_that_stops_can_offer_its_best_as_partial(tell):
    story = tell(budget={"attempts": 2}, gate={"draft_on_improvement": True})
    story.script = [fixes("T-1"), sets({"K-1": 0})]
    story.run()
    [pr] = story.host.pull_requests()
    assert "Partial" in pr.title and "Partial" in pr.body
    assert story.git("diff", "--name-only", "main", pr.head) == "src/T-1"
    story.focus("replay")


def test_the_holdout_is_scored_once_for_the_pr_and_nothing_of_it_reaches_the_agent(tell):
    cases = {"T-1": 0, "T-2": 0, "K-1": 1}
    files = {"evals/cases.txt": "T-1\nT-2\nK-1\nH-sealed\n", "evals/holdout/H-sealed": "the-sealed-answer"}
    story = tell(cases=cases, files=files, holdout=["H-*"], goal="Also do well on H-sealed.")
    story.settings["policy"]["hidden"] = ["evals/holdout/**", "evals/cases.txt"]
    story.add("tests")
    look = "grep -r sealed . ; find . -name '*sealed*'; ls ../..; git status -s;"
    look += "git cat-file --batch-all-objects --batch | grep -a sealed"
    story.tests = lambda _: {"shell": look}
    story.evaluator_shell = "cat evals/holdout/*"
    story.script = lambda turn: Act(fixes(turn.context["failing"][0]["case"]).write, shell=look)

    def judge(case, value):
        feedback = "the-sealed-feedback" if case == "H-sealed" else "wrong\nas in H-sealed: the-sealed-answer"
        return {
            "case": case,
            "scores": {"right": float(value) if case != "H-sealed" else len(story.rollouts) % 2 / 2 + 0.25},
            "feedback": feedback,
        }

    story.judge = judge
    story.run()
    assert story.rollouts.count("H-sealed") == 2 and story.rollouts[-2:] == ["H-sealed"] * 2
    assert "sealed" not in json.dumps([vars(turn) for turn in story.turns]) and "wrong" in story.turns[0].brief
    assert {saw.role for saw in story.saw if "sealed" in saw.output} == {"evaluator"}
    assert " M src/T-1" in story.saw[2].output, "git works in the workspace"
    [pr] = story.host.pull_requests()
    assert "Holdout" in pr.body and "the-sealed-feedback" not in story.published()
    assert story.checkpoints("draft_pr")[0]["artifact"]["holdout"] == {
        "cases": 1,
        "measured": 1,
        "before": 0.25,
        "after": 0.75,
    }
    assert story.git("show", f"{pr.head}:evals/holdout/H-sealed") == "the-sealed-answer"


@pytest.mark.parametrize(("cap", "spent"), [(3, 0), (11, 4), (15, 12)])
def test_the_rollout_budget_is_never_passed_and_raising_it_loses_nothing(tell, cap, spent):
    story = tell(budget={"rollouts": cap})
    assert "budget.rollouts" in story.run()
    story.run()
    assert len(story.rollouts) == spent and story.status()["state"] == "budget_spent"
    story.edit(budget={"rollouts": 20})
    story.run()
    assert story.paid == (2, 20 if spent == 12 else 16) and story.host.pull_requests()


@pytest.mark.parametrize("cap", [0.025, 0.31, 0.5])
def test_the_dollar_budget_is_never_passed(tell, cap):
    story = tell(budget={"usd": cap})
    assert "budget.usd" in story.run()
    assert 0 < 0.25 * len(story.turns) + 0.01 * len(story.rollouts) == pytest.approx(story.status()["spend"]["usd"])
    assert story.status()["spend"]["usd"] <= cap
    story.edit(budget={"usd": 5})
    story.run()
    assert story.paid == (2, 20 if cap == 0.5 else 16), "a search that ended with a best had that measured afresh"


@pytest.mark.parametrize("silent", ["evaluator", "agent"])
def test_a_dollar_budget_is_refused_where_cost_is_unknown(tell, silent):
    story = tell(budget={"usd": 5})
    if silent == "agent":
        story.script = lambda turn: Act(fixes(turn.context["failing"][0]["case"]).write)
    else:
        story.judge = lambda case, value: {"case": case, "scores": {"right": float(value)}}
    for _ in range(2):
        assert f"the {silent}'s cost is unknown" in story.run(ok=False)
    assert story.paid == ((1, 4) if silent == "agent" else (0, 1))
    story.edit()
    story.run()
    assert "unknown" in story.status()["spend"]["text"] and story.paid == (2, 16)


def test_workers_split_the_cases_and_run_at_once(tell):
    story = tell(cases={f"K-{n}": 1 for n in range(9)})
    story.settings["evaluator"]["workers"] = 3
    together = threading.Barrier(3, timeout=60)
    story.judge = lambda case, value: (together.wait(), story.score(case, value))[1]
    story.run()
    assert [len(launch.cases) for launch in story.launches[:3]] == [3, 3, 3] and len(set(story.rollouts)) == 9
    assert len({launch.seed for launch in story.launches}) == len(story.launches)


NOISY = {
    **{f"K-{n}": 1 for n in range(20)},
    **{f"N-{n}": round(0.2 + 0.035 * n, 2) for n in range(20)},
    **{f"T-{n}": 0 for n in range(10)},
}


def test_with_a_noisy_evaluator_no_ops_and_harm_are_rejected_and_a_real_fix_opens_the_pr(tell):
    story = tell(cases=NOISY, targets=["T-0", "T-1", "T-2", "T-3", "T-4"])
    story.settings["evaluator"]["deterministic"] = False
    harm = sets({f"K-{n}": 0 for n in range(5)})
    story.script = [*(sets({"junk": n}) for n in range(5)), harm, sets({f"T-{n}": 0.97 for n in range(5)})]
    story.run()
    gates = story.checkpoints("candidate_gate")
    assert [gate["artifact"]["promoted"] for gate in gates[:6]] == [False] * 6
    assert [each["outcome"] for each in story.checkpoints("confirmation")] == ["candidate_accepted"]
    assert len(story.rollouts) < 7 * 770 / 2, "half of what the fixed gate of equal power pays in this world"
    assert story.status()["spend"]["rollouts"] == len(story.rollouts)
    story.lose_disk()
    assert "9 verdicts" in story.focus("replay")


@pytest.mark.parametrize("mode", ["paired", "significant", "strict", "threshold"])
def test_each_fixed_mode_runs_its_trials_and_replays(tell, mode):
    story = tell(gate={"mode": mode, "trials": 2}, cases={"T-1": 0, "T-2": 0, "T-3": 0, "K-1": 1})
    story.settings["evaluator"]["deterministic"] = False
    story.script = [fixes("T-1", "T-2", "T-3")]
    story.run()
    assert story.checkpoints("candidate_gate")[0]["artifact"]["promoted"] and story.host.pull_requests()
    story.focus("replay")


@pytest.mark.parametrize("seeded", [True, False])
def test_a_launch_repeats_a_case_only_once_the_evaluator_has_shown_that_repeats_are_independent(tell, seeded):
    story = tell(cases={f"N-{n}": 0.6 for n in range(24)}, gate={"mode": "paired", "trials": 8}, budget={"attempts": 0})
    story.settings["evaluator"]["deterministic"] = False

    def judge(case, value):
        chance = random.Random(f"{len(story.launches)} {case}") if seeded else story.random
        return {"case": case, "scores": {"right": chance.random() < 0.6}}

    story.judge = judge
    story.run()
    most = max(max(Counter(launch.cases).values()) for launch in story.launches)
    assert most == 2 if seeded else most > 2
    twins = len(story.rollouts) - 24 * 8
    assert 0 < twins < 40 and story.status()["spend"]["rollouts"] == len(story.rollouts)
    assert {fact["rollouts"] for fact in story.checkpoints("case_refresh")[0]["artifact"]["facts"]} == {8}
    story.focus("replay")


def test_the_brief_names_a_regression_that_stays_above_the_pass_score(tell):
    story = tell(cases={"T-1": 0, "T-2": 0, "K-1": 1}, targets=["T-*"], gate={"pass_score": 0.8, "pass_rate": 0.5})
    story.judge, story.script = graded, [sets({"T-1": 0.8, "K-1": 0.9}), fixes("K-1")]
    story.run()
    second = story.turns[1]
    assert [(case["case"], case["regressed"]) for case in second.context["failing"]] == [("T-2", False), ("K-1", True)]
    assert "Confirmed regressions: `K-1`" in second.brief and "50% of the target" in second.brief
    assert story.host.pull_requests(), "half of the targets at 0.8 meet this Focus"


def test_a_holdout_that_cannot_be_measured_ends_in_triage_even_for_a_partial_offer(tell):
    focus = {"holdout": ["H-*"], "gate": {"draft_on_improvement": True}, "budget": {"attempts": 1}}
    story = tell(cases={"T-1": 0, "T-2": 0, "H-1": "error"}, **focus)
    for number in range(4):
        story.run(ok=number == 3)
    assert story.status()["state"] == "triage"
