"""The confirmation on simulated issues, through the product's own `decide` and stages."""

import random
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.confirmation.statistics import Pair, compare, critical_z, z_score
from tests.bench import confirmation as bench
from tests.bench.gate_worlds import binary, stars
from tests.bench.issues import SimulatedIssue

FIXED = {"gate": {"mode": "strict"}, "budget": {"attempts": 1, "rollouts": 10**6}}  # promotes whatever looks better
SCORE = st.floats(0, 1)
PAIRS = st.lists(
    st.lists(st.builds(Pair, SCORE, SCORE, st.integers(0, 7)), min_size=1, max_size=4), min_size=2, max_size=6
)


def result_of(base, patched, score, **contract):
    issue = SimulatedIssue(base, score, **{**FIXED, "targets": ["T-*"], **contract})
    issue.run([("patch", patched)])
    return issue.state.graph.attempts[1].confirmation


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(PAIRS)
def test_swapping_the_sides_mirrors_every_figure_and_no_data_shows_both_a_rise_and_a_fall(pairs):
    swapped = [[Pair(pair.after, pair.before, pair.block) for pair in case] for case in pairs]
    one, other = compare(pairs), compare(swapped)
    assert (one.before, one.change.value, one.change.margin) == (other.after, -other.change.value, other.change.margin)
    assert one.change.value == pytest.approx(one.after.value - one.before.value, abs=1e-8)
    assert z_score(pairs) == z_score(swapped, -1) and z_score(pairs) + z_score(pairs, -1) <= 1e-8


def test_a_step_in_the_provider_between_two_launches_is_no_gain():
    rng = random.Random(1)

    def pair(block):
        return Pair(rng.random() < 0.4 + 0.4 * (block > 3), rng.random() < 0.4 + 0.4 * (block >= 3), block)

    suites = [[[pair(case % 8)] for case in range(800)] for _ in range(200)]
    assert fmean(z_score(pairs) >= critical_z(0.005) for pairs in suites) <= 0.025


def test_nor_is_a_provider_that_swings_from_launch_to_launch():
    rng = random.Random(1)

    def suite():
        chances = [(rng.uniform(0.2, 0.8), rng.uniform(0.2, 0.8)) for _ in range(8)]
        return [[Pair(*(rng.random() < chance for chance in chances[case % 8]), case % 8)] for case in range(400)]

    assert fmean(z_score(suite()) >= critical_z(0.005) for _ in range(300)) <= 0.025


@pytest.mark.parametrize("row", ["step", "flaky", "alone"])
def test_no_ops_get_no_pr(row):
    assert not any(bench.play(row, "test", number)["pr"] for number in range(5))


@pytest.mark.parametrize(
    ("blocking", "no_regression", "reason"),
    [(0, 0, "confirmed"), (0, 1, "no_regression"), (1, 0, "blocking_regression")],
)
def test_a_drop_too_small_to_show_in_any_one_case_shows_in_the_mean(blocking, no_regression, reason):
    rng, name = random.Random(2), "pass" if blocking else "tone"
    base = {"T-1": (0, 1), **{f"K-{n}": (1, 0.97) for n in range(150)}}
    patched = {"T-1": (1, 1), **{f"K-{n}": (1, 0.9) for n in range(150)}}

    def score(means, _):
        return {"pass": float(means[0]), name: stars(rng, means[1])["pass"] * (means[0] or not blocking)}

    result = result_of(base, patched, score, gate={"mode": "strict", "no_regression": bool(no_regression)})
    assert (result.reason, result.regression_count, [drop.criterion for drop in result.drops]) == (reason, 0, [name])


def test_gains_and_harms_that_cancel_are_no_gain():
    rng = random.Random(3)
    base = {**{f"T-{n}": 0.1 for n in range(10)}, **{f"K-{n}": 0.9 for n in range(40)}}
    patched = {case: 0.9 if case[0] == "T" else 0.7 for case in base}
    issues = [SimulatedIssue(base, lambda mean, _: binary(rng, mean), **FIXED) for _ in range(20)]
    assert sum(bool(issue.run([("trade", patched)], confirm_each=True)) for issue in issues) <= 1


def test_each_failed_confirmation_leaves_less_room_for_luck():
    rng, base = random.Random(4), {f"T-{n}": 0.5 for n in range(10)}
    issue = SimulatedIssue(base, lambda mean, _: binary(rng, mean), budget={"attempts": 3, "rollouts": 10**6})
    issue.run(bench.no_ops(base, 3), confirm_each=True)
    assert [each.confirmation.design.terms.number for each in issue.state.graph.attempts.values()] == [1, 2, 3]


def test_a_flake_that_looks_like_a_regression_does_not_cost_a_free_suite_its_fix():
    rng, base = random.Random(5), {"T-1": 0, "K-flaky": 0.5, **{f"K-{n}": 1 for n in range(14)}}

    def score(mean, rollouts):  # the flaky test passes on the base, and fails on the fix
        return binary(rng, {2: 1, 18: 0}.get(rollouts, mean))

    issue = SimulatedIssue(base, score, pytest=True, targets=["T-1"])
    offered = issue.run([("fix", base | {"T-1": 1})])
    assert offered.gate.verdict.reason == "blocking_regression" and offered.confirmation.flaky == ("K-flaky",)


def test_a_flaky_holdout_test_does_not_block_a_sound_patch():
    rng, base = random.Random(6), {"T-1": 0, "H-flaky": 0.5, **{f"H-{n}": 1 for n in range(9)}}
    results = [
        SimulatedIssue(base, lambda mean, _: binary(rng, mean), pytest=True, holdout=["H-*"]).run(
            [("fix", base | {"T-1": 1})] * 10
        )
        for _ in range(20)
    ]
    assert all(results) and any(each.confirmation.flaky for each in results)


def test_one_case_that_starts_to_give_errors_does_not_stop_a_confirmation(monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    rng, base = random.Random(7), {"T-1": 0, "K-filtered": -1, **{f"K-{n}": 0.9 for n in range(11)}}

    def score(mean, _):
        confirming = 1 in issue.state.graph.attempts and issue.state.graph.attempts[1].gate
        return None if mean < 0 and confirming else binary(rng, mean)

    issue = SimulatedIssue(base, score, targets=["T-1"])
    assert issue.run([("fix", base | {"T-1": 1})]).confirmation.score("others").cases == 11
