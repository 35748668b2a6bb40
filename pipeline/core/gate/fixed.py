"""Promotion by formula, on a fixed number of rollouts a case."""

from collections.abc import Sequence
from math import fsum, sqrt
from typing import NamedTuple

from pipeline.core.gate.protocol import Plan
from pipeline.core.gate.tape import Buying, Tape, mean, settled, uncover

Z95 = 1.96


class Comparison(NamedTuple):
    """The first verdict: a candidate against its parent."""

    better: bool
    gain: float
    margin: float
    why: str  # a clause for the verdict's reason


def trials(plan: Plan) -> int:
    return 1 if plan.deterministic or plan.rules.mode == "auto" else plan.rules.trials


def standard_error(values: Sequence[float]) -> float:
    if len(values) < 2:
        return 0.0
    centre = mean(values)
    return sqrt(fsum((value - centre) * (value - centre) for value in values) / (len(values) - 1) / len(values))


def compare(plan: Plan, parent: Tape, candidate: Tape) -> Buying[Comparison]:
    rules, depth = plan.rules, trials(plan)
    depths = dict.fromkeys(plan.cases, depth)
    yield from uncover((parent, depths), (candidate, depths))
    cases = [case for case in plan.cases if parent.values[case] and candidate.values[case]]
    before, after = ([mean(tape.values[case][:depth]) for case in cases] for tape in (parent, candidate))
    differences = [new - old for old, new in zip(before, after, strict=True)]
    gain, error = settled(mean(differences)), standard_error(differences)
    bar = {
        "paired": rules.k_se * error,
        "significant": rules.k_se * sqrt(standard_error(before) ** 2 + standard_error(after) ** 2),
        "threshold": rules.threshold,
    }.get(rules.mode, 0.0)
    better = gain > settled(bar)
    why = "" if rules.mode == "auto" else f"{'above' if better else 'not above'} the {rules.mode} bar of {bar:.3f}"
    return Comparison(better, gain, 0.0 if plan.deterministic else Z95 * error, why)
