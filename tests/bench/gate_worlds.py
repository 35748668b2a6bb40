"""Simulated evaluators and patches, whose true scores are known."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipeline.core.contract import GateRules
from pipeline.core.gate import planner, verifier
from pipeline.core.gate.samples import Experiment, Sample
from pipeline.core.gate.verdict import Verdict
from pipeline.core.repeats import Repeats

FIXED_TO = 0.97
MIX = ["no-op"] * 9 + ["harm"] * 3 + ["trade"] * 3 + ["fix"] * 3 + ["diffuse"] * 2


def binary(rng, chance):
    return {"pass": float(rng.random() < chance)}


def rubric(rng, chance):
    """Three blocking criteria, each judged yes or no."""
    return {criterion: float(rng.random() < chance) for criterion in "abc"}


def graded(rng, centre):
    """A judge's grade, to two places, with a standard deviation of up to 0.25."""
    return {"pass": round(rng.betavariate(3 * centre, 3 * (1 - centre)), 2) if 0 < centre < 1 else centre}


def stars(rng, centre):
    """One to five stars."""
    return {"pass": sum(rng.random() < centre for _ in range(4)) / 4}


@dataclass(frozen=True)
class World:
    name: str
    means: Callable  # rng -> every case's true mean score
    score: Callable = binary
    effect: float = 0.10

    @property
    def blocking(self):
        return list(self.score(random.Random(0), 1.0))


def shares(cases, passing, failing, flaky, score=binary, label=""):
    def means(rng):
        stable = [1.0] * round(cases * passing / 100) + [0.0] * round(cases * failing / 100)
        return stable + [rng.uniform(0.2, 0.9) for _ in range(cases - len(stable))]

    return World(f"{cases}, {passing}/{failing}/{flaky}{label}", means, score)


def beta(cases, a, b):
    return lambda rng: [rng.betavariate(a, b) for _ in range(cases)]


TUNED = [
    shares(50, 40, 20, 40),
    shares(200, 40, 20, 40),
    shares(50, 70, 15, 15),
    shares(200, 70, 15, 15),
    shares(50, 70, 30, 0),
    shares(50, 0, 0, 100),
    shares(200, 0, 0, 100),
    shares(50, 10, 60, 30),
    shares(12, 50, 25, 25),
    shares(50, 30, 15, 55, rubric, ", three criteria"),
    World("80, graded", beta(80, 2, 1.2), graded),
    World("300, five stars, +0.04", lambda rng: [rng.triangular(0.1, 1, 0.9) for _ in range(300)], stars, 0.04),
]
# Written after the gate was frozen. If you tune on these, move them up and write new ones.
UNSEEN = [
    World("90, skewed high, +0.07", beta(90, 1.6, 0.4), effect=0.07),
    World("25, three clusters, +0.20", lambda rng: [rng.choice((0.05, 0.4, 0.99)) for _ in range(25)], effect=0.2),
    World("160, graded, U-shaped, +0.05", beta(160, 0.7, 0.6), graded, 0.05),
]


def patched(kind, means, effect, rng):
    """The true means after a patch of this kind."""
    new, total = list(means), effect * len(means)
    order = rng.sample(range(len(means)), len(means))
    if kind == "diffuse":
        share = min(1.0, total / (len(means) - sum(means)))
        return [each + share * (1 - each) for each in means]
    if kind in ("harm", "trade"):
        _move(new, sorted(order, key=lambda i: means[i] < 0.8), 0.0, -total)
    if kind in ("fix", "trade"):
        untouched = sorted((i for i in order if new[i] == means[i] < FIXED_TO), key=lambda i: means[i] >= 0.5)
        _move(new, untouched, FIXED_TO, total if kind == "fix" else total / 2)
    return new


def _move(means, order, to, total):
    """Move whole cases until their changes add up to `total`; the last one goes part of the way."""
    for i in order:
        step = min(to - means[i], total, key=abs)
        means[i] += step
        total -= step


@dataclass(frozen=True)
class Plan:
    """What a decision begins with."""

    rules: GateRules
    blocking: Sequence
    cases: Sequence
    targets: Sequence
    deterministic: bool
    seed: int
    base: Sequence = ()  # earlier samples
    parent: Sequence | None = None  # None: the parent is the base

    def experiment(self, **earlier):
        return Experiment(self.rules, self.blocking, self.cases, self.targets, self.deterministic, earlier), self.seed


def judge_base(plan):
    return plan.experiment(base=())


def judge_candidate(plan):
    return plan.experiment(base=plan.base, candidate=(), **({} if plan.parent is None else {"parent": plan.parent}))


class Run(NamedTuple):
    verdict: Verdict
    requests: list
    bought: dict  # side -> samples
    launched: list  # how many rollouts each launch paid for

    @property
    def rollouts(self):
        return sum(self.launched)

    @property
    def launches(self):
        return len(self.launched)


def drive(judging, evaluate, repeats=None):
    """Answer the planner's requests with `evaluate(side, case)`, in the launches that the product would make.

    One `repeats` serves a baseline and all its children.
    """
    experiment, seed = judging
    method = verifier.method_for(experiment)
    planning = planner.plan(experiment, method, seed)
    requests, bought, launched = [], {"base": [], "parent": [], "candidate": []}, []
    repeats, commits = repeats or Repeats(), {"base": "base", "parent": "parent", "candidate": object()}
    while True:
        try:
            request = next(planning)
        except StopIteration as stop:
            return Run(verifier.judge(experiment, method, stop.value), requests, bought, launched)
        requests.append(request)
        reply = {side: [evaluate(side, case) for case in cases] for side, cases in request.items()}
        for side, cases in request.items():
            experiment.add({side: list(zip(cases, reply[side], strict=True))})
            owed = defaultdict(list)
            for case, scores in zip(cases, reply[side], strict=True):
                owed[case].append(scores)
                bought[side] += [Sample(case, scores, side == "candidate")] if scores else []
            while todo := [case for case, answers in owed.items() for _ in answers]:
                asked, twinned = repeats.next_launch(todo)
                launched.append(len(asked) * (1 + twinned))
                for case in asked:
                    if scores := owed[case].pop(0):
                        repeats.see(commits[side], case, scores)
                    if twinned:
                        repeats.see_twin(evaluate(side, case) != scores)


def evaluator(rng, score=binary, **means):
    """Cases are named by their index in each side's list of true means."""
    return lambda side, case: score(rng, means[side][int(case)])


def plan_for(count, *, targets=None, blocking=("pass",), rules=None, deterministic=False, seed=0, **samples):
    cases = [str(i) for i in range(count)]
    return Plan(rules or GateRules(), blocking, cases, cases[:targets], deterministic, seed, **samples)


def draw_all(world, noise, means):
    """One rollout's mean blocking score for a whole array of cases, from a numpy generator."""
    means = np.clip(means, 0, 1)
    if world.score is graded:
        inside = np.clip(means, 1e-9, 1 - 1e-9)
        return noise.beta(3 * inside, 3 * (1 - inside)).round(2)
    parts = {binary: 1, rubric: 3, stars: 4}[world.score]
    return noise.binomial(parts, means) / parts
