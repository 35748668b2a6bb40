"""Is the candidate's mean blocking score higher than its parent's?"""

from math import sqrt
from typing import NamedTuple

from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import Estimate, Method, PromotionTest
from pipeline.core.gate.verifier import sequential
from pipeline.core.scores import Z95, mean, rounded, standard_error

UNKNOWN = Estimate(gain=0.0, margin=1.0)


class Comparison(NamedTuple):
    better: bool
    gain: float
    margin: float
    bar: float | None = None


def promotion_test(experiment: Experiment) -> PromotionTest:
    if experiment.rules.mode != "auto":
        return experiment.rules.mode
    return "exact" if experiment.deterministic else "sequential"


def compare(experiment: Experiment, method: Method, estimate: Estimate | None = None) -> Comparison:
    if method.promotion != "sequential":
        return _by_formula(experiment, method.promotion)
    rows = sequential.rows_of(experiment)
    if proving := sequential.proving_rounds(rows, method):
        measured = sequential.measured_gain(rows, proving[-1])
        return Comparison(True, measured.gain, measured.margin)
    estimate = estimate or UNKNOWN
    return Comparison(False, estimate.gain, estimate.margin)


def _by_formula(experiment: Experiment, test: PromotionTest) -> Comparison:
    """On the first `trials` rollouts of each case."""
    rules, parent, candidate = experiment.rules, experiment.parent.values, experiment.candidate.values
    cases = [case for case in experiment.cases if parent[case] and candidate[case]]
    before, after = ([mean(values[case][: experiment.trials]) for case in cases] for values in (parent, candidate))
    differences = [new - old for old, new in zip(before, after, strict=True)]
    gain, error = rounded(mean(differences)), standard_error(differences)
    bars = {
        "paired": rules.k_se * error,
        "significant": rules.k_se * sqrt(standard_error(before) ** 2 + standard_error(after) ** 2),
        "threshold": rules.threshold,
    }
    bar = rounded(bars.get(test, 0.0))
    margin = 0.0 if experiment.deterministic else Z95 * error
    return Comparison(gain > bar, gain, margin, None if test == "exact" else bar)
