"""A patch that mends a third of many noisy targets, and breaks nothing, must be promoted with an honest figure."""

import random

from pipeline.core.contract import GateRules
from pipeline.core.gate.samples import Sample
from tests.bench.gate_worlds import Plan, drive, judge_candidate


def decide(seed):
    chance = random.Random(seed)
    targets = {f"t{n}": chance.choice([0, 0.05, 0.2]) for n in range(500)}
    base = targets | {f"k{n}": chance.choice([1] * 12 + [0.9, 0.7, 0]) for n in range(1500)}
    patched = base | dict.fromkeys(list(targets)[:166], 1)

    def roll(rates, case):
        return {"right": float(chance.random() < rates[case])}

    samples = [Sample(case, roll(base, case), False) for case in base]
    plan = Plan(GateRules(), ["right"], list(base), list(targets), False, seed, samples)
    verdict = drive(
        judge_candidate(plan), lambda side, case: roll(patched if side == "candidate" else base, case)
    ).verdict
    return verdict, (sum(patched.values()) - sum(base.values())) / len(base)


def test_lucky_passes_among_the_targets_are_not_taken_for_harm_to_all_passing_cases():
    verdicts = [decide(seed) for seed in range(10)]
    assert sum(verdict.promoted for verdict, _ in verdicts) >= 9
    assert sum(abs(verdict.gain - truth) <= verdict.margin for verdict, truth in verdicts) >= 8
