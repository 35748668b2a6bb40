"""The gate's benchmark: `python -m tests.bench.gate`. docs/gate.md gives the method."""

import argparse
import random
import sys
import time
from collections import defaultdict
from dataclasses import replace
from statistics import fmean, geometric_mean
from typing import NamedTuple

import numpy as np

from pipeline.core.contract import Budget
from pipeline.core.repeats import Repeats
from tests.bench import gate_worlds as worlds
from tests.bench.gate_worlds import drive, evaluator, judge_base, judge_candidate, patched, plan_for

SIBLINGS = 10
GAINS = ("fix", "diffuse")


class Row(NamedTuple):
    name: str
    promoted: dict  # kind of patch -> share
    paired: dict  # the same for `paired` with k_se 2 and 3 trials
    rollouts: float
    fixed: float
    launches: float
    covered: float  # how often gain ± margin held the true gain
    over_budget: float  # how often ten decisions and their baseline passed the default budget


def family(world, kinds, rng):
    """A baseline and its children: yields each one's kind, true gain and run."""
    means = world.means(rng)
    plan = plan_for(len(means), blocking=world.blocking)
    repeats = Repeats()
    run = drive(judge_base(plan), evaluator(rng, world.score, base=means), repeats)
    yield "baseline", 0.0, run
    for kind in kinds:
        plan = replace(plan, base=[*plan.base, *run.bought["base"]], seed=rng.getrandbits(32))
        new = patched(kind, means, world.effect, rng)
        run = drive(judge_candidate(plan), evaluator(rng, world.score, base=means, candidate=new), repeats)
        yield kind, fmean(new) - fmean(means), run


def paired_power(world, seed, repeats=400):
    """For each kind of gain, the share that `paired` with k_se 2 promotes at 1 to 20 trials."""
    rng, noise, power = random.Random(f"paired {seed}"), np.random.default_rng(seed), {}
    for kind in GAINS:
        before = [world.means(rng) for _ in range(repeats)]
        after = [patched(kind, means, world.effect, rng) for means in before]
        total, power[kind] = 0.0, []
        for _ in range(20):
            total = total + worlds.draw_all(world, noise, after) - worlds.draw_all(world, noise, before)
            error = total.std(axis=1, ddof=1) / np.sqrt(total.shape[1])
            power[kind].append(float(np.mean(total.mean(axis=1) > 2 * error)))
    return power


def measure(world, decisions, seed):
    rng, promoted, covered, costs, launches = random.Random(f"{world.name} {seed}"), defaultdict(list), [], [], 0
    deck = [kind for _ in range(-(-decisions // len(worlds.MIX))) for kind in rng.sample(worlds.MIX, len(worlds.MIX))]
    for start in range(0, len(deck), SIBLINGS):
        costs.append(0)
        for kind, gain, run in family(world, deck[start : start + SIBLINGS], rng):
            costs[-1] += run.rollouts
            launches += run.launches
            if kind != "baseline":
                promoted[kind].append(run.verdict.promoted)
                covered.append(abs(run.verdict.gain - gain) <= run.verdict.margin + 1e-6)
    cases, power = len(world.means(rng)), paired_power(world, seed)
    wanted = min(0.95, fmean(promoted["fix"] + promoted["diffuse"]))
    pooled = np.average([power[kind] for kind in GAINS], axis=0, weights=[worlds.MIX.count(kind) for kind in GAINS])
    trials = next((trials for trials, reached in enumerate(pooled, 1) if reached >= wanted), len(pooled))
    return Row(
        name=world.name,
        promoted={kind: fmean(each) for kind, each in promoted.items()},
        paired={kind: power[kind][2] for kind in GAINS},
        rollouts=sum(costs) / len(deck),
        fixed=cases * trials * (1 + 1 / SIBLINGS),
        launches=launches / len(deck),
        covered=fmean(covered),
        over_budget=fmean(cost > Budget().rollout_cap(cases) for cost in costs),
    )


def is_called_met(rng, before, after, targets, attempts):
    plan = plan_for(len(before), targets=targets)
    evaluate = evaluator(rng, base=before, candidate=after)
    run = drive(judge_base(plan), evaluate)
    for _ in range(attempts):
        if run.verdict.met:  # also a base falsely called met, which would halt the search
            break
        plan = replace(plan, base=[*plan.base, *run.bought["base"]], seed=rng.getrandbits(32))
        run = drive(judge_candidate(plan), evaluate)
    return run.verdict.met


def falsely_met(issues, seed):
    """The share of issues in which one of ten no-ops is called met; a quarter each have 1, 2, 3 and 4 targets."""
    rng, met = random.Random(f"no-op {seed}"), []
    for issue in range(issues):
        targets = 1 + issue % 4
        means = [0.5] * targets + [1.0] * 10
        met.append(is_called_met(rng, means, means, targets, attempts=10))
    return fmean(met)


def truly_met(issues, seed, *, breaks):
    """The share of real fixes that are called met at once, beside 200 other cases, of which the fix may break one."""
    rng, met = random.Random(f"fix {seed}"), []
    for issue in range(issues):
        targets, others = 1 + issue % 4, worlds.shares(200, 40, 20, 40).means(rng)
        after = [worlds.FIXED_TO] * targets + [0.0 if breaks else others[0]] + others[1:]
        met.append(is_called_met(rng, [rng.choice((0.0, 0.5))] * targets + others, after, targets, attempts=1))
    return fmean(met)


def own_time(seed):
    """The mean and the longest CPU time of a decision on 2,000 cases, the simulated evaluator's included."""
    runs = family(worlds.shares(2000, 40, 20, 40), worlds.MIX[::-1], random.Random(seed))
    marks = [time.process_time() for _ in runs]
    return np.diff(marks).mean(), np.diff(marks).max()


def show(title, cases, decisions, seed):
    print(f"\n{title}\n")
    print(
        "| World | No-op | Harm | Trade | Fix | Diffuse | `paired` × 3 | Rollouts | Fixed | Launches | Covered | Over |"
    )
    print("|---" * 12 + "|")
    rows = []
    for world in cases:
        rows.append(row := measure(world, decisions, seed))
        shares = " | ".join(f"{row.promoted[kind]:.1%}" for kind in dict.fromkeys(worlds.MIX))
        print(
            f"| {row.name} | {shares} | {row.paired['fix']:.0%}, {row.paired['diffuse']:.0%} | {row.rollouts:.0f} "
            f"| {row.fixed:.0f} | {row.launches:.1f} | {row.covered:.0%} | {row.over_budget:.0%} |",
            flush=True,
        )
    return rows


def at_most(name, value, must, aim, form):
    return name, f"at most {must:{form}}", f"{aim:{form}}", f"{value:{form}}", value <= must, value <= aim


def at_least(name, value, must, aim, form):
    return name, f"at least {must:{form}}", f"{aim:{form}}", f"{value:{form}}", value >= must, value >= aim


def saving(rows):
    return geometric_mean(row.fixed / row.rollouts for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=1000, help="a world")
    parser.add_argument("--seed", type=int, default=47)
    options = parser.parse_args()
    count, seed = options.decisions, options.seed
    tuned = show("Worlds tuned on", worlds.TUNED, count, seed)
    unseen = show("Worlds not tuned on", worlds.UNSEEN, count, seed)
    rows = tuned + unseen
    worst = {kind: max(row.promoted[kind] for row in rows) for kind in worlds.MIX}
    powers = [(row.promoted[kind], min(0.9, row.paired[kind])) for row in rows for kind in GAINS]
    least, (mean_time, longest) = min(powers)[0], own_time(seed)
    enough = all(power >= must for power, must in powers)
    table = [
        at_most("No-op promoted, worst world", worst["no-op"], 0.025, 0.01, ".1%"),
        at_most("Harm or trade promoted, worst world", max(worst["harm"], worst["trade"]), 0.025, 0.005, ".1%"),
        ("Fix and diffuse promoted, worst world", "90%, or `paired` × 3", "95%", f"{least:.1%}", enough, least >= 0.95),
        at_least("Times fewer rollouts than Fixed, worlds tuned on", saving(tuned), 2, 4, ".1f"),
        at_least("Times fewer rollouts than Fixed, worlds not tuned on", saving(unseen), 2, 4, ".1f"),
        at_most("Launches a decision, worst world's mean", max(row.launches for row in rows), 12, 6, ".1f"),
        at_most("A no-op is called met within ten attempts", falsely_met(count, seed), 0.02, 0.005, ".1%"),
        at_least("A real fix is called met", truly_met(count, seed, breaks=False), 0.85, 0.95, ".1%"),
        at_most(
            "A fix that breaks one steady case is called met", truly_met(count // 4, seed, breaks=True), 0.02, 0, ".1%"
        ),
        at_most("CPU seconds a decision, 2,000 cases, mean", mean_time, 1, 0.1, ".2f"),
        at_most("CPU seconds a decision, 2,000 cases, longest", longest, 1, 0.1, ".2f"),
    ]
    print("\n| Measure | Must | Aim | Measured | Result |\n|---|---|---|---|---|")
    for *cells, must, aim in table:
        print("|", " | ".join(cells), "|", "MISSED" if not must else "aim met" if aim else "must met, aim missed", "|")
    return 0 if all(must for *_, must, _ in table) else 1


if __name__ == "__main__":
    sys.exit(main())
