"""A confirmation in words. `reason` reaches the agent, so it holds no figure of the holdout."""

from collections.abc import Callable, Iterator
from math import floor, log10

from pipeline.core.confirmation.result import Comparison, ConfirmationResult, Drop, Figure, Group, Interval
from pipeline.core.text import one_line, plural

NEVER_VARIED = (
    "No score ever varied between two runs of a case. The evaluator may be deterministic; or it may cache its answers, "
    "and then the repeats proved nothing and this may be one lucky draw. Turn any cache off, or set `deterministic = true`."
)
_NOUNS: dict[Group, str] = {"targets": "target", "others": "other case", "visible": "case", "holdout": "holdout case"}
NumberFormat = Callable[[float], str]


def two_places(value: float) -> str:
    return f"{value:z.2f}"


def dollars(value: float) -> str:
    """To the cent, or to two significant digits where those are smaller."""
    places = max(2, 1 - floor(log10(abs(value)))) if value else 2
    return f"{'-' if value < 0 else ''}${abs(value):,.{places}f}"


def whole(value: float) -> str:
    return f"{value:z,.0f}"


def cases(figure: Figure) -> str:
    return plural(figure.cases, _NOUNS[figure.group])


def level(interval: Interval, form: NumberFormat = two_places) -> str:
    return f"{form(interval.value)} ± {form(interval.margin)}" if interval.margin else form(interval.value)


def change(interval: Interval, form: NumberFormat = two_places) -> str:
    """With half the width of its 95% interval, unless it is exact."""
    text = level(interval, form)
    return text if text.startswith("-") else f"+{text}"


def movement(comparison: Comparison, form: NumberFormat = two_places) -> str:
    """Completes "It went ..."."""
    before, after = form(comparison.before.value), form(comparison.after.value)
    return f"from {before} to {after} ({change(comparison.change, form)})"


def drop_sentence(drop: Drop, name: str) -> str:
    return f"{name} fell {movement(drop)} over {cases(drop)}."


def standing(result: ConfirmationResult) -> str:
    """Completes "Attempt 3 ..."."""
    if result.outcome == "candidate_accepted":
        return "meets the Focus"
    if result.outcome:
        return "was not confirmed"
    return "is a confirmed gain" if result.confirmed else "has no confirmed gain"


def reason(result: ConfirmationResult) -> str:
    return " ".join(filter(None, [_measured(result), _decided(result), *_suite(result)]))


def base_reason(result: ConfirmationResult) -> str:
    said = "pass again" if result.confirmed else "do not pass reliably, so the search begins"
    return " ".join([f"Measured afresh, the targets {said}.", *_suite(result), *([NEVER_VARIED] * result.never_varied)])


def _measured(result: ConfirmationResult) -> str:
    figure = result.score("targets" if result.design.claim == "met" else "visible")
    if not figure:
        return ""
    how = "Measured afresh"
    if result.exact:
        how = "With the changed cases run again" if result.rechecked else "In the search"
    return f"{how}, the score of {cases(figure)} goes {movement(figure)} against the base."


def _decided(result: ConfirmationResult) -> str:
    worse = plural(result.regression_count + result.drop_count, "confirmed regression")
    drops = "".join(f" {drop_sentence(drop, one_line(drop.criterion or '', 80))}" for drop in result.drops[:2])
    return {
        "confirmed": "",
        "no_gain": "That is no gain that could be told from noise.",
        "not_met": "The targets do not pass reliably.",
        "blocking_regression": f"The Focus is blocked by {worse}.{drops}",
        "no_regression": f"`no_regression` refuses it for {worse}.{drops}",
        "holdout_drop": "But it does worse than the base on the holdout, so it is dropped.",
        "out_of_budget": "The budget ended before the confirmation did.",
    }[result.reason]


def _suite(result: ConfirmationResult) -> Iterator[str]:
    if result.flaky:
        yield "A flaky case gave two different results on one commit, so the suite counts as noisy from now on."
    elif result.drifted and not result.confirmed:
        yield "The base no longer scores as it did, so it is measured again before the next attempt."
