"""Picks the rollouts that a verdict needs, in the order that costs least.

Nothing here affects an error bound: a poor choice costs rollouts or misses a gain. No stored verdict depends on this code.
"""

from pipeline.core.gate.planner import regressions
from pipeline.core.gate.planner.requests import Planning, ensure_samples
from pipeline.core.gate.planner.targets import TargetPlanner
from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import Estimate, Method
from pipeline.core.gate.verifier import is_measured
from pipeline.core.gate.verifier.promotion import compare
from pipeline.core.gate.verifier.targets import TargetTest


def plan(experiment: Experiment, method: Method, seed: int) -> Planning[Estimate | None]:
    """Returns its estimate of the gain, where the promotion test is sequential."""
    if experiment.is_baseline:
        yield from _plan_baseline(experiment, method)
        return None
    return (yield from _plan_candidate(experiment, method, seed))


def _plan_baseline(experiment: Experiment, method: Method) -> Planning[None]:
    yield from ensure_samples((experiment.base, dict.fromkeys(experiment.cases, experiment.trials)))
    if is_measured(experiment, claims_much=True):
        yield from TargetPlanner(experiment, method).confirm()


def _plan_candidate(experiment: Experiment, method: Method, seed: int) -> Planning[Estimate | None]:
    estimate = yield from _plan_promotion(experiment, method, seed)
    targets, test = TargetPlanner(experiment, method), TargetTest(experiment, method)
    if (yield from targets.first_look()):
        yield from targets.confirm()
    targets_pass = test.targets_pass()
    if targets_pass and not compare(experiment, method).better:  # the targets' rollouts are news about the gain
        estimate = yield from _plan_promotion(experiment, method, seed)
    if not targets_pass and compare(experiment, method).better:
        yield from regressions.follow_up(experiment, method, decisive=experiment.rules.no_regression)
        targets_pass = test.targets_pass()  # those rollouts may have confirmed the last target
    if targets_pass:
        yield from regressions.follow_up(experiment, method, decisive=True)
    return estimate


def _plan_promotion(experiment: Experiment, method: Method, seed: int) -> Planning[Estimate | None]:
    if method.promotion == "sequential":
        from pipeline.core.gate.planner.promotion import PromotionPlanner  # numpy would add a fifth to an idle run

        return (yield from PromotionPlanner(experiment, method, seed).plan())
    depths = dict.fromkeys(experiment.cases, experiment.trials)
    yield from ensure_samples((experiment.parent, depths), (experiment.candidate, depths))
    return None
