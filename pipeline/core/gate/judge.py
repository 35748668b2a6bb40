"""Both verdicts, in the order that costs least."""

from collections.abc import Sequence

from pipeline.core.gate import fixed
from pipeline.core.gate.fixed import Comparison
from pipeline.core.gate.protocol import MAX_LISTED, Finding, Judging, Plan, Regression, Verdict
from pipeline.core.gate.regressions import Regressions
from pipeline.core.gate.tape import Buying, Tape, uncover
from pipeline.core.gate.targets import Targets

VERSION = "5"  # change it with anything that can change a request or a verdict


def judge_base(plan: Plan) -> Judging:
    """Measure the baseline, and say whether it already meets the Focus."""
    base = Tape("base", plan)
    yield from uncover((base, dict.fromkeys(plan.cases, fixed.trials(plan))))
    met = _measured(plan, base) and (yield from Targets(plan, base, base).confirmed())
    finding = _finding(plan, base, met)
    reason = "The base already meets the Focus." if met else "The base does not meet the Focus."
    return Verdict(
        gate=VERSION,
        promoted=False,
        met=met,
        finding=finding,
        gain=0.0,
        margin=0.0,
        regressions=(),
        regression_count=0,
        reason="Too much of the base could not be measured." if finding == "inconclusive" else reason,
    )


def judge_candidate(plan: Plan) -> Judging:
    """Say whether a candidate is better than its parent, and whether it meets the Focus."""
    base, candidate = Tape("base", plan, plan.base), Tape("candidate", plan)
    parent = base if plan.parent is None else Tape("parent", plan, plan.parent)
    comparison = yield from _compare(plan, parent, candidate)
    targets = Targets(plan, base, candidate)
    reached = (yield from targets.plausible()) and (yield from targets.confirmed())
    if reached and not comparison.better:  # the targets' rollouts are news about the gain
        comparison = yield from _compare(plan, parent, candidate)
    regressions: list[Regression] = []
    if reached or comparison.better or plan.deterministic:
        regressions = yield from Regressions(plan, base, candidate).find(decisive=reached or plan.rules.no_regression)
    measured = _measured(plan, candidate)
    vetoed = plan.rules.no_regression and bool(regressions)
    promoted = comparison.better and measured and not vetoed
    met = reached and measured and not vetoed and not any(each.blocking for each in regressions)
    if not measured:
        focus = "too much could not be measured"
    elif met:
        focus = "the Focus is met"
    else:
        focus = _obstacle(regressions, reached, vetoed)
    return Verdict(
        gate=VERSION,
        promoted=promoted,
        met=met,
        finding=_finding(plan, candidate, met),
        gain=round(comparison.gain, 6) + 0.0,
        margin=round(comparison.margin, 6),
        regressions=tuple(regressions[:MAX_LISTED]),
        regression_count=len(regressions),
        reason=f"{'Promoted' if promoted else 'Not promoted'}: {_change(plan, comparison)}; {focus}.",
    )


def _compare(plan: Plan, parent: Tape, candidate: Tape) -> Buying[Comparison]:
    if plan.deterministic or plan.rules.mode != "auto":
        return fixed.compare(plan, parent, candidate)
    from pipeline.core.gate import auto  # numpy

    return auto.compare(plan, parent, candidate)


def _measured(plan: Plan, tape: Tape) -> bool:
    unmeasured = tape.unmeasured()
    return unmeasured.isdisjoint(plan.targets) and 10 * len(unmeasured) <= len(plan.cases)


def _finding(plan: Plan, tape: Tape, met: bool) -> Finding:
    """A gap is a case that fails some criterion in half of its rollouts or more."""
    if not _measured(plan, tape):
        return "inconclusive"
    clean = met and all(
        2 * sum(min(scores.values()) >= plan.rules.pass_score for scores in rollouts) > len(rollouts)
        for rollouts in tape.rollouts.values()
        if rollouts
    )
    return "criteria_met" if clean else "gaps_found"


def _change(plan: Plan, comparison: Comparison) -> str:
    places = 5 if 0 < abs(comparison.gain) < 0.001 and plan.deterministic else 3
    spread = "(exact)" if plan.deterministic else f"± {comparison.margin:.3f}"
    change = f"the mean blocking score moved by {round(comparison.gain, places) + 0.0:+.{places}f} {spread}"
    return f"{change}, {comparison.why}" if comparison.why else change


def _obstacle(regressions: Sequence[Regression], reached: bool, vetoed: bool) -> str:
    count = sum(vetoed or each.blocking for each in regressions)
    confirmed = f"{count} confirmed regression{'s' * (count != 1)}"
    if vetoed:
        return f"no_regression refuses it for {confirmed}"
    return f"the targets pass, but the Focus is blocked by {confirmed}" if reached else "the Focus is not met"
