"""What is said about a void launch."""

from collections.abc import Sequence
from typing import NamedTuple

from pipeline.core.result import Void
from pipeline.core.stage_errors import StageError


class _Wording(NamedTuple):
    cause: str
    fix: str  # where no patch is to blame


_WORDING: dict[Void, _Wording] = {
    "control_passed": _Wording(
        "a control, which must fail, passed",
        "Remove the plugin, hook or import that turns failures into passes.",
    ),
    "control_missing": _Wording(
        "cases passed, but the control, which must fail, never ran",
        "Remove the plugin, hook or option that leaves out tests that it does not know.",
    ),
    "foreign_line": _Wording(
        "the results hold a line that the preset did not write",
        "Remove the code that writes to the results file.",
    ),
    "disagreement": _Wording(
        "a case got more results than were asked for, and they disagree",
        "Have the evaluator write one result for each line of FOCUS_CASES: after retries or trials, only the final one.",
    ),
    "rewritten": _Wording(
        "a result that had been written was then changed or removed",
        "Have the evaluator only append to FOCUS_RESULTS, and write each result once it is final.",
    ),
}


def violation(why: Void, names: Sequence[str]) -> StageError:
    """The candidate's launch was void, and its parent's was not."""
    message = (
        f"With this patch the evaluation is void: {_WORDING[why].cause}. That does not happen without it. "
        "Remove whatever changes the test runner or touches its results, and fix the code under test instead."
    )
    return StageError("policy_violation", message, names=names, paid=True)


def inconclusive(why: Void, names: Sequence[str], where: str) -> StageError:
    cause, fix = _WORDING[why]
    message = f"A launch on {where} is void, so none of its results count: {cause}. {fix}"
    return StageError("inconclusive", message, names=names, paid=True)
