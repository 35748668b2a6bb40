"""Gives a confirmation's result from its rollouts. It buys nothing.

Stored results are checked with this code, so a change that can alter one needs a new VERSION, and the old rule kept.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import get_args

from pipeline.core.confirmation.means import Means
from pipeline.core.confirmation.result import ConfirmationResult, Design, Drop, Group, Reason
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.confirmation.statistics import Pair, z_score
from pipeline.core.confirmation.usage import usage
from pipeline.core.gate.verdict import Regression
from pipeline.core.gate.verifier import method_for
from pipeline.core.gate.verifier.regressions import RegressionTest
from pipeline.core.gate.verifier.targets import TargetTest
from pipeline.core.round_data import fingerprint

VERSION = "1"
DRIFT_Z = 3
MAX_REGRESSIONS, MAX_NAMES = 12, 4  # that a result lists; it must fit in a comment


class Findings:
    """What the rollouts so far show. Make a new one once more have been bought."""

    def __init__(self, fresh: FreshSamples, design: Design) -> None:
        self._fresh, self._design = fresh, design
        self.flaky = fresh.varying_cases() if design.terms.deterministic else []
        self.exact = design.terms.deterministic and not self.flaky
        self.means = Means(fresh, design, self.exact)
        self._experiment = self.means.visible
        self._method = method_for(self._experiment)

    @cached_property
    def regressions(self) -> list[Regression]:
        return RegressionTest(self._experiment, self._method).confirmed()

    @cached_property
    def drops(self) -> list[Drop]:
        """One for each criterion. A blocking one blocks where it falls on cases that are no targets."""
        drops: dict[str, Drop] = {}
        for (name, group), test in self.means.drop_tests().items():
            if test.passes() and (figure := self.means.figure(name, group)) and not _blocks(drops.get(name)):
                drops[name] = Drop(**dict(figure), blocking=group == "others" and name in self._experiment.blocking)
        return sorted(drops.values(), key=lambda drop: (not drop.blocking, drop.change.value))

    def targets_pass(self) -> bool:
        return TargetTest(self._experiment, self._method).targets_pass()

    def visible_reason(self) -> Reason:
        """By the cases that are not held out."""
        claims_met = self._design.claim == "met"
        if self._experiment.is_baseline:
            return "confirmed" if self.targets_pass() else "not_met"
        worse: Sequence[Regression | Drop] = [*self.regressions, *self.drops]
        if worse and self._experiment.rules.no_regression:
            return "no_regression"
        if not self.means.gain_test().passes():
            return "no_gain"
        if claims_met and not self.targets_pass():
            return "not_met"
        return "blocking_regression" if claims_met and any(each.blocking for each in worse) else "confirmed"

    def holdout_drops(self) -> bool:
        return any(test.passes() for test in self.means.holdout_tests())

    def is_complete(self, group: Group) -> bool:
        """Whether every rollout that was fixed in advance has been bought."""
        experiment = self._fresh.holdout if group == "holdout" else self._experiment
        return all(
            len(samples.rollouts[case]) >= depth or case in samples.dropped
            for samples in (experiment.base, experiment.candidate)
            for case, depth in self.means.depths(group).items()
        )

    def base_drifted(self) -> bool:
        earlier, now = self._fresh.search.base.values, self._fresh.visible.base.values
        pairs = [list(map(Pair, earlier[case], now[case])) for case in now if earlier[case] and now[case]]
        return abs(z_score(pairs)) >= DRIFT_Z


def _blocks(drop: Drop | None) -> bool:
    return drop is not None and drop.blocking


def verify(fresh: FreshSamples, design: Design, out_of_budget: bool = False) -> ConfirmationResult:
    """If the budget ended it, nothing is confirmed, but what was measured in full is reported."""
    findings = Findings(fresh, design)
    result = ConfirmationResult(
        verifier=VERSION,
        design=design,
        rollouts=fingerprint(fresh.rollouts),
        reason="out_of_budget",
        bought=sum(rollout.paid for rollout in fresh.rollouts),
        flaky=tuple(findings.flaky[:MAX_NAMES]),
        never_varied=not design.terms.deterministic
        and bool(fresh.rollouts)
        and not fresh.varying_cases(with_noisy=True),
    )
    if fresh.search.is_baseline:
        return result.model_copy(update={"reason": findings.visible_reason()})
    if not findings.is_complete("visible"):
        return result
    reason = findings.visible_reason()
    looked = design.terms.holdout and reason == "confirmed" and findings.is_complete("holdout")
    if looked and findings.holdout_drops():
        reason = "holdout_drop"
    elif (out_of_budget and reason != "no_regression") or (
        design.terms.holdout and reason == "confirmed" and not looked
    ):
        reason = "out_of_budget"
    return result.model_copy(update=_figures(fresh, design, findings, reason, looked))


def _figures(
    fresh: FreshSamples, design: Design, findings: Findings, reason: Reason, looked: bool
) -> dict[str, object]:
    means, exact, rechecks = findings.means, findings.exact, fresh.rechecks
    scores = [figure for group in get_args(Group) if (figure := means.figure(None, group))]
    changed = fresh.changed_cases() if exact else []
    met_as_the_base_does = (design.claim, reason) == ("met", "no_gain")
    return {
        "reason": reason,
        "scores": tuple(figure for figure in scores if looked or figure.group != "holdout"),
        "drops": tuple(findings.drops[:MAX_NAMES]),
        "drop_count": len(findings.drops),
        "regressions": tuple(findings.regressions[:MAX_REGRESSIONS]),
        "regression_count": len(findings.regressions),
        "cost": usage(fresh, means.depths("visible"), exact, "cost"),
        "tokens": usage(fresh, means.depths("visible"), exact, "tokens"),
        "changed": len(changed),
        "rechecked": sum(bool(rechecks.base.rollouts[case] and rechecks.candidate.rollouts[case]) for case in changed),
        "drifted": not exact and (met_as_the_base_does or findings.base_drifted()),
        "looked_at_holdout": looked,
    }
