"""A verdict in words."""

from pipeline.core.gate.verdict import Method, Verdict
from pipeline.core.text import plural


def standing(verdict: Verdict, outcome: str | None) -> str:
    """Completes "Attempt 3 ...", in words that stay true once other attempts have followed."""
    if not outcome:
        return "is due to be confirmed"
    if outcome == "candidate_accepted":
        return "meets the Focus"
    return "was promoted" if verdict.promoted else "was rejected"


def base_reason(verdict: Verdict) -> str:
    if verdict.finding == "inconclusive":
        return "Too much of the base could not be measured."
    return "The base seems to meet the Focus." if verdict.met else "The base does not meet the Focus."


def candidate_reason(verdict: Verdict) -> str:
    if not verdict.method:
        return verdict.sentence
    estimated = "" if verdict.method.deterministic else "an estimated "
    moved = f"The mean blocking score moved by {estimated}{gain(verdict)}"
    return f"{moved}{_test_result(verdict, verdict.method)}; {_focus(verdict)}."


def gain(verdict: Verdict) -> str:
    """With half the width of its 95% interval, unless it is exact."""
    exact = verdict.method.deterministic if verdict.method else not verdict.margin
    places = 5 if exact and 0 < abs(verdict.gain) < 0.001 else 3
    return f"{verdict.gain:+z.{places}f} {'(exact)' if exact else f'± {verdict.margin:.3f}'}"


def _test_result(verdict: Verdict, method: Method) -> str:
    if method.promotion == "sequential":
        return ", more than noise explains" if verdict.better else ", which is no gain that could be told from noise"
    if verdict.bar is None:
        return ""
    return f", {'above' if verdict.better else 'not above'} the {method.promotion} bar of {verdict.bar:.3f}"


def _focus(verdict: Verdict) -> str:
    blocking = plural(verdict.blocking_count, "confirmed regression")
    return {
        "met": "the targets pass",
        "not_met": "the Focus is not met",
        "unmeasured": "too much could not be measured",
        "blocking_regression": f"the targets pass, but the Focus is blocked by {blocking}",
        "no_regression": f"no_regression refuses it for {plural(verdict.regression_count, 'confirmed regression')}",
    }[verdict.reason]
