"""Checks a verdict of gate 5 against its stored rollouts, with the verifier's own tests.

That gate stored neither its rollouts' digest nor the point at which each sequential test stopped, and it could give up
at any time. So what it claimed must be proved by the rollouts, and what it denied must not be beyond doubt.
"""

from collections.abc import Sequence

from pipeline.core.gate import verifier
from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import MAX_LISTED, Method, Verdict, label
from pipeline.core.gate.verifier import sequential
from pipeline.core.gate.verifier.promotion import compare
from pipeline.core.gate.verifier.regressions import RegressionTest
from pipeline.core.gate.verifier.targets import Criteria, TargetTest
from pipeline.core.rollouts import Rollout
from pipeline.core.round_data import RoundData, Subject
from pipeline.core.scores import TOLERANCE, Scores

VERSION = "5"


class Gate5RoundData(RoundData):
    """Gate 5 counted a blocking criterion that does not apply to a case as a full score."""

    def usable_scores(self, rollout: Rollout) -> Scores | None:
        if rollout.scores is None or super().usable_scores(rollout) is None:
            return None
        return dict.fromkeys(self.focus.blocking, 1.0) | rollout.scores


def holds(claimed: Verdict, subject: Subject) -> bool:
    """`subject` must be of a `Gate5RoundData`."""
    experiment = subject.before_measuring()
    exact_score = experiment.rules.pass_score + TOLERANCE  # gate 5 forgave no rounding
    experiment.rules = experiment.rules.model_copy(update={"pass_score": exact_score})
    method, proved = verifier.method_for(experiment), False
    case_lists = [experiment.comparable_cases()]  # it left a case out only from the round after the one that dropped it
    for batch in subject.batches():
        experiment.add(batch)
        if (cases := experiment.comparable_cases()) != case_lists[-1]:
            case_lists.append(cases)
        if method.promotion == "sequential" and not proved:
            proved = any(_proves_gain(experiment, cases, method, claimed) for cases in case_lists)
    measured = verifier.is_measured(experiment, claims_much=claimed.promoted or claimed.met)
    allowed = measured and not (experiment.rules.no_regression and claimed.regression_count)
    return (
        _finding_holds(claimed, measured)
        and _promotion_holds(experiment, method, claimed, allowed, proved)
        and _regressions_hold(experiment, method, claimed)
        and _met_holds(experiment, method, claimed, allowed)
    )


def _finding_holds(claimed: Verdict, measured: bool) -> bool:
    return (claimed.finding != "inconclusive") == measured and (claimed.met or claimed.finding != "criteria_met")


def _states(claimed: Verdict, gain: float, margin: float) -> bool:
    return max(abs(claimed.gain - gain), abs(claimed.margin - margin)) < 1e-6


def _proves_gain(experiment: Experiment, cases: Sequence[str], method: Method, claimed: Verdict) -> bool:
    """Whether some round proves a gain, and gives the very figures that the verdict states."""
    parent, candidate = experiment.parent, experiment.candidate
    unmeasured = parent.unmeasured() | candidate.unmeasured()
    rows = [(parent.values[case], candidate.values[case]) for case in cases if case not in unmeasured]
    gains = (sequential.measured_gain(rows, rounds) for rounds in sequential.proving_rounds(rows, method))
    return any(_states(claimed, each.gain, each.margin) for each in gains)


def _promotion_holds(experiment: Experiment, method: Method, claimed: Verdict, allowed: bool, proved: bool) -> bool:
    if experiment.is_baseline:
        return not claimed.promoted
    if method.promotion == "sequential":
        return claimed.promoted == (proved and allowed)
    comparison = compare(experiment, method)
    return claimed.promoted == (comparison.better and allowed) and _states(claimed, comparison.gain, comparison.margin)


def _regressions_hold(experiment: Experiment, method: Method, claimed: Verdict) -> bool:
    if experiment.is_baseline:
        return not claimed.regression_count
    test = RegressionTest(experiment, method)
    if experiment.deterministic:
        found = test.confirmed()
        return (claimed.regressions, claimed.regression_count) == (tuple(found[:MAX_LISTED]), len(found))
    significant = test.described(filter(test.is_significant, test.cells))
    broken_outright = any(each.blocking and each.before - each.after == 1 for each in significant)
    return set(claimed.regressions) <= set(significant) and not (claimed.met and broken_outright)


def _met_holds(experiment: Experiment, method: Method, claimed: Verdict, allowed: bool) -> bool:
    test = TargetTest(experiment, method)
    allowed = allowed and not any(regression.blocking for regression in claimed.regressions)

    def first_passes(case: str, criteria: Criteria) -> bool:
        return any(test.passes(experiment.candidate, case, criteria)[:1])

    def ends_over_bar(case: str, criteria: Criteria) -> bool:
        return test.log_ratio(experiment.candidate, case, criteria) >= test.bar

    if experiment.deterministic:
        return claimed.met == (allowed and test.holds_for_enough(first_passes))
    if claimed.met:
        return allowed and test.holds_for_enough(test.ever_reached_bar)
    # Following up a target's regression bought it more rollouts after the targets had been given up on.
    targets = {label(case) for case in experiment.targets}
    followed_up = claimed.regression_count >= MAX_LISTED or any(each.case in targets for each in claimed.regressions)
    return followed_up or not (allowed and test.holds_for_enough(ends_over_bar))
