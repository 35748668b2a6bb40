"""Gives a verdict from rollouts. It buys nothing, and does not know why any rollout was bought.

Stored verdicts are checked with this code, so a change that can alter one needs a new VERSION, and the old rule kept.
"""

from collections.abc import Sequence

from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import MAX_LISTED, Estimate, Finding, Method, Reason, Regression, RolloutsUsed, Verdict
from pipeline.core.gate.verifier.promotion import Comparison, compare, promotion_test
from pipeline.core.gate.verifier.regressions import RegressionTest
from pipeline.core.gate.verifier.targets import TargetTest
from pipeline.core.scores import case_passes, too_much_unmeasured

VERSION = "6"
ROUNDS, PAIRS = 10, 250  # the sequential test ends after this many rounds, or this many pairs in a small suite


def method_for(experiment: Experiment) -> Method:
    return Method(
        promotion=promotion_test(experiment),
        deterministic=experiment.deterministic,
        max_rounds=max(ROUNDS, PAIRS // len(experiment.cases)),
    )


def judge(
    experiment: Experiment, method: Method, estimate: Estimate | None = None, rollouts: RolloutsUsed | None = None
) -> Verdict:
    """`estimate` is shown as the gain where the sequential test proved none. It decides nothing."""
    if experiment.is_baseline:
        comparison, regressions = Comparison(False, 0.0, 0.0), []
    else:
        comparison = compare(experiment, method, estimate)
        regressions = RegressionTest(experiment, method).confirmed()
    targets_pass = TargetTest(experiment, method).targets_pass()
    measured = is_measured(experiment, claims_much=comparison.better or targets_pass)
    reason = _reason(experiment, measured, targets_pass, regressions)
    return Verdict(
        gate=VERSION,
        promoted=comparison.better and reason not in ("unmeasured", "no_regression"),
        met=reason == "met",
        finding=_finding(experiment, reason),
        gain=round(comparison.gain, 6) + 0.0,
        margin=round(comparison.margin, 6),
        regressions=tuple(regressions[:MAX_LISTED]),
        regression_count=len(regressions),
        reason=reason,
        better=comparison.better,
        bar=comparison.bar,
        blocking_count=sum(regression.blocking for regression in regressions),
        method=method,
        rollouts=rollouts,
    )


def is_measured(experiment: Experiment, claims_much: bool) -> bool:
    """A patch may be turned down on a few cases. To be promoted or to meet the Focus, it must have tried them all."""
    unmeasured = experiment.candidate.unmeasured()
    if not unmeasured.isdisjoint(experiment.targets) or too_much_unmeasured(len(unmeasured), len(experiment.cases)):
        return False
    return not (claims_much and experiment.candidate.untried())


def _reason(experiment: Experiment, measured: bool, targets_pass: bool, regressions: Sequence[Regression]) -> Reason:
    if not measured:
        return "unmeasured"
    if regressions and experiment.rules.no_regression:
        return "no_regression"
    if not targets_pass:
        return "not_met"
    return "blocking_regression" if any(regression.blocking for regression in regressions) else "met"


def _finding(experiment: Experiment, reason: Reason) -> Finding:
    """A gap is a case that fails on some criterion, blocking or not."""
    if reason == "unmeasured":
        return "inconclusive"
    measured = filter(None, experiment.candidate.rollouts.values())
    no_gap = reason == "met" and all(case_passes(samples, None, experiment.rules.pass_score) for samples in measured)
    return "criteria_met" if no_gap else "gaps_found"
