import itertools
import math
import random
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.contract import GateRules
from pipeline.core.gate.samples import Sample
from pipeline.core.gate.verdict import MAX_LISTED, Method
from pipeline.core.gate.verifier import sequential
from pipeline.render.verdict import candidate_reason
from tests.bench import gate_worlds as worlds
from tests.bench.gate_worlds import drive, evaluator, judge_base, judge_candidate, plan_for

MODES = ["auto", "paired", "significant", "strict", "threshold"]
BASE = [0.0] * 5 + [1.0] * 15
FIXED = [1.0] * 20
both_evaluators = pytest.mark.parametrize("deterministic", [True, False])


def exact(_, score):
    return None if score is None else score if isinstance(score, dict) else {"pass": score}


def judge(before, after, score=exact, seed=0, **plan):
    plan = plan_for(len(before), seed=seed, **plan)
    evaluate = evaluator(random.Random(seed), score, base=before, candidate=after)
    baseline = drive(judge_base(plan), evaluate)
    return drive(judge_candidate(replace(plan, base=baseline.bought["base"])), evaluate)


def asked(run):
    return Counter((side, case) for request in run.requests for side, cases in request.items() for case in cases)


def samples(scores, selected=False):
    return [Sample(str(case), {"pass": score}, selected) for case, score in enumerate(scores)]


@both_evaluators
@pytest.mark.parametrize("mode", MODES)
def test_a_fix_is_accepted_and_a_no_op_is_not(mode, deterministic):
    plan = {"rules": GateRules(mode=mode), "deterministic": deterministic, "targets": 3}
    fix, no_op = judge(BASE, FIXED, **plan), judge(BASE, BASE, **plan).verdict
    assert (fix.verdict.promoted, fix.verdict.met, fix.verdict.finding) == (True, True, "criteria_met")
    assert fix.verdict.gain == 0.25
    assert "+0.250" in candidate_reason(fix.verdict)
    assert {case for side, case in asked(fix) if side == "candidate"} == set(map(str, range(20)))
    assert (no_op.promoted, no_op.met, no_op.finding) == (False, False, "gaps_found")


@pytest.mark.parametrize(
    ("rules", "promoted"),
    [  # the gain is 0.25, the standard error of the differences 0.144, and that of the two means 0.346
        ({"mode": "paired", "k_se": 1.7}, True),
        ({"mode": "paired", "k_se": 1.8}, False),
        ({"mode": "significant", "k_se": 0.7}, True),
        ({"mode": "significant", "k_se": 0.75}, False),
        ({"mode": "threshold", "threshold": 0.24}, True),
        ({"mode": "threshold", "threshold": 0.25}, False),
    ],
)
def test_fixed_modes_follow_their_formula(rules, promoted):
    assert judge([0, 0, 0.5, 1], [0, 0.5, 1, 1], rules=GateRules(**rules)).verdict.promoted is promoted


def test_a_sum_that_only_rounding_makes_positive_is_no_gain():
    assert not judge([0.3, 0.0], [0.1, 0.2], deterministic=True).verdict.promoted


@both_evaluators
def test_breaking_a_steady_case_blocks_the_focus_but_not_the_promotion(deterministic):
    verdict = judge(BASE, [*FIXED[:-1], 0.0], targets=3, deterministic=deterministic).verdict
    assert (verdict.promoted, verdict.met) == (True, False)
    assert [(each.case, each.before, each.after, each.blocking) for each in verdict.regressions] == [("19", 1, 0, True)]


@both_evaluators
@pytest.mark.parametrize("veto", [True, False])
def test_a_regression_of_another_criterion_is_listed_and_blocks_only_under_no_regression(veto, deterministic):
    before, after = [*BASE, {"pass": 1, "tone": 0.9}], [*FIXED, {"pass": 1, "tone": 0.6, "new": 0}]
    verdict = judge(before, after, rules=GateRules(no_regression=veto), deterministic=deterministic).verdict
    assert verdict.met is verdict.promoted is (not veto)
    assert verdict.finding == "gaps_found"
    assert [(each.criterion, each.blocking) for each in verdict.regressions] == [("tone", False)]


def test_a_verdict_lists_a_bounded_number_of_regressions():
    verdict = judge([0.0] + [1.0] * 30, [1.0] + [0.0] * 30, targets=1, deterministic=True).verdict
    assert (len(verdict.regressions), verdict.regression_count) == (MAX_LISTED, 30)


@both_evaluators
@pytest.mark.parametrize(("rate", "met"), [(0.7, True), (0.71, False)])
def test_pass_rate_and_pass_score(rate, met, deterministic):
    rules = GateRules(pass_rate=rate, pass_score=0.8)
    assert judge([0.0] * 10, [0.8] * 7 + [0.79] * 3, rules=rules, deterministic=deterministic).verdict.met is met


def test_the_focus_needs_no_promotion_and_regressions_are_against_the_base():
    after = [1.0] * 3 + BASE[3:]
    plan = plan_for(20, targets=3, base=samples(BASE), parent=samples(FIXED, selected=True))
    verdict = drive(judge_candidate(plan), evaluator(None, exact, base=BASE, parent=FIXED, candidate=after)).verdict
    assert (verdict.promoted, verdict.met, verdict.regressions) == (False, True, ())


@pytest.mark.parametrize("mode", MODES)
def test_rollouts_that_won_the_parent_its_promotion_are_not_the_yardstick(mode):
    plan = plan_for(20, rules=GateRules(mode=mode), base=samples(BASE), parent=samples(BASE, selected=True))
    verdict = drive(judge_candidate(plan), evaluator(None, exact, base=BASE, parent=FIXED, candidate=FIXED)).verdict
    assert not verdict.promoted


def test_a_base_is_met_only_once_confirmed():
    plan = plan_for(5, targets=1, rules=GateRules(mode="paired", trials=2))
    sound = drive(judge_base(plan), lambda *_: {"pass": 1})
    assert Counter(sound.requests[0]["base"]) == dict.fromkeys(plan.cases, 2)
    assert sound.verdict.met
    luck = itertools.chain([1] * 10, itertools.cycle([1, 0]))
    assert not drive(judge_base(plan), lambda *_: {"pass": next(luck)}).verdict.met


@both_evaluators
def test_an_error_is_missing_data(deterministic):
    other = judge(BASE, [*FIXED[:-1], None], targets=3, deterministic=deterministic)
    assert (other.verdict.met, other.verdict.regressions) == (True, ())
    assert sum("19" in request.get("candidate", ()) for request in other.requests) == 1
    target = judge(BASE, [None, *FIXED[1:]], targets=3, deterministic=deterministic).verdict
    assert (target.promoted, target.met, target.finding) == (False, False, "inconclusive")


def test_noise_promotes_real_gains_and_rejects_the_rest_cheaply():
    world, rng = worlds.shares(50, 70, 15, 15), random.Random(1)
    runs = {kind: [] for kind in worlds.MIX}
    for seed, kind in enumerate(worlds.MIX * 4):
        before = world.means(rng)
        runs[kind].append(judge(before, worlds.patched(kind, before, 0.1, rng), worlds.binary, seed))
    assert sum(run.verdict.promoted for run in runs["fix"] + runs["diffuse"]) >= 18
    assert not any(run.verdict.promoted for run in runs["no-op"] + runs["harm"] + runs["trade"])
    assert sum(run.rollouts for run in runs["no-op"]) < 50 * len(runs["no-op"])


def test_a_small_lift_from_a_very_steady_judge_is_promoted():
    before = [0.4 + case / 200 for case in range(60)]
    assert judge(before, [score + 0.03 for score in before]).verdict.promoted


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=4, max_size=4), st.integers(0, 2))
def test_without_a_net_gain_the_proofs_expected_wealth_is_at_most_one(chances, bought):
    """Summed exactly over every outcome of two cases and two rounds, trades and unbought rollouts included."""
    after, before = sorted((chances[:2], chances[2:]), key=sum)
    places = [chance for chance in (before[0], after[0], before[1], after[1]) for _ in range(2)]
    expected, method = 0.0, Method(promotion="sequential", deterministic=False, max_rounds=2)
    for x in itertools.product((0.0, 1.0), repeat=8):
        weight = math.prod(chance if hit else 1 - chance for hit, chance in zip(x, places, strict=True))
        *_, log_wealth = sequential.log_wealths([(x[0:2], x[2:4]), (x[4:6][:bought], x[6:8])], method, 2)
        expected += weight * math.exp(log_wealth)
    assert expected <= 1 + 1e-6


LEVEL = st.sampled_from([None, 0.0, 0.3, 0.5, 0.97, 1.0])


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.tuples(LEVEL, LEVEL, LEVEL), min_size=1, max_size=12),
    st.sampled_from(["auto", *MODES]),
    st.sampled_from([worlds.binary, worlds.graded]),
    st.sampled_from([0.5, 1.0]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_any_suite_ends_in_a_verdict_that_replays(levels, mode, score, rate, deterministic, seed):
    def unreliable(rng, level):
        return None if level is None or rng.random() < 0.03 else score(rng, level)

    means = dict(zip(("base", "parent", "candidate"), zip(*levels, strict=True), strict=True))
    rules = GateRules(mode=mode, pass_rate=rate)
    plan = plan_for(len(levels), targets=2, rules=rules, deterministic=deterministic, seed=seed, parent=[])
    run, again = (drive(judge_candidate(plan), evaluator(random.Random(seed), unreliable, **means)) for _ in range(2))
    assert run == again
    assert all(cases for request in run.requests for cases in request.values())
    assert run.rollouts <= 1000
    assert not deterministic or max(asked(run).values()) == 1


def test_a_promoted_parents_first_child_can_still_win():
    world, rng, promoted = worlds.shares(200, 40, 20, 40), random.Random(2), 0
    for seed in range(20):
        parent = world.means(rng)
        won = samples([worlds.binary(rng, mean)["pass"] for mean in parent], selected=True)
        evaluate = evaluator(rng, base=parent, parent=parent, candidate=worlds.patched("diffuse", parent, 0.1, rng))
        promoted += drive(judge_candidate(plan_for(200, seed=seed, parent=won)), evaluate).verdict.promoted
    assert promoted >= 18


def test_a_pass_rate_is_met_beside_flaky_targets():
    after, rules = [0.97] * 45 + [0.5] * 5, GateRules(pass_rate=0.8)
    assert all(judge([0.0] * 12 + after[12:], after, worlds.binary, seed, rules=rules).verdict.met for seed in range(5))
