"""What a baseline fixes for the attempts that rest on it: the contract, the cases and the base's own tests."""

from collections.abc import Collection, Sequence
from functools import cached_property

from pipeline.core.contract import Focus, matching
from pipeline.core.errors import ContractError
from pipeline.core.shape import Shape
from pipeline.core.text import one_line


class BaseTests(Shape):
    failing: tuple[str, ...]
    passing: tuple[str, ...]


class CaseManifest(Shape):
    """What a baseline fixes for the attempts that rest on it."""

    focus: Focus
    deterministic: bool
    free: bool = False  # its rollouts cost nothing
    runs_whole: bool = False  # each launch is known to pay for every case, whatever it is asked for
    cases: dict[str, str]  # id -> version; holdout cases too
    targets: tuple[str, ...]
    holdout: tuple[str, ...]
    scorer: tuple[str, ...]  # files that hold the cases or decide a score
    tests: BaseTests | None = None  # None where the tests write no JUnit

    @cached_property
    def visible_cases(self) -> list[str]:
        """Every case that is not held out."""
        held = set(self.holdout)
        return [case for case in self.cases if case not in held]


def select_cases(focus: Focus, cases: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The targets and the holdout cases. A pattern that matches nothing is an error, never a vacuous pass."""

    def named(key: str, patterns: Sequence[str], among: Collection[str]) -> tuple[str, ...]:
        found: dict[str, None] = {}
        for pattern in patterns:
            if not (hits := dict.fromkeys(matching(pattern, among))):
                held = any(matching(pattern, cases))
                why = "only cases that are held out" if held else "no case. `focus cases` lists the ids"
                raise ContractError(f"`{key}`: {one_line(pattern)} matches {why}. Correct the pattern.")
            found |= hits
        return tuple(found)

    holdout = named("holdout", focus.holdout, cases)
    held = set(holdout)
    visible = dict.fromkeys(case for case in cases if case not in held)
    if not visible:
        raise ContractError("There is no case to measure: the evaluator lists none that is not held out.")
    return named("targets", focus.targets, visible) if focus.targets else tuple(visible), holdout
