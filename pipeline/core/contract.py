"""The Focus contract: one quality goal, as a team states it.

These are only its types and defaults. `schemas/focus.v1.json` holds the rules, and describes each field.
"""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pipeline.core.settings import normalize_pattern
from pipeline.core.shape import Shape, digest


class GateRules(Shape):
    """How a candidate is judged."""

    mode: Literal["auto", "paired", "significant", "strict", "threshold"] = "auto"
    pass_score: float = 1.0
    pass_rate: float = 1.0
    no_regression: bool = False
    draft_on_improvement: bool = False
    trials: int = 1
    k_se: float = 1.0
    threshold: float = 0.0


class Budget(Shape):
    """Caps on the whole issue's spend."""

    attempts: int = 10
    stall: int = 8
    rollouts: int | None = None
    usd: float | None = None

    def rollout_cap(self, cases: int) -> int:
        return max(1000, 50 * cases) if self.rollouts is None else self.rollouts


class Focus(Shape):
    """The fenced YAML or JSON block of a Focus issue."""

    focus: Literal[1]
    status: Literal["active", "blocked", "ready_to_close"]
    goal: str
    blocking: tuple[str, ...]
    targets: tuple[str, ...] | None = None
    holdout: tuple[str, ...] = ()
    allow: tuple[Annotated[str, AfterValidator(normalize_pattern)], ...] | None = None
    schedule: Literal["all", "cyclic", "hardest-first"] = "all"
    gate: GateRules = Field(default_factory=GateRules)
    budget: Budget = Field(default_factory=Budget)

    @cached_property
    def digest(self) -> str:
        """Defaults are left out, so that spelling one out, or a field added by a later release, changes nothing."""
        fields = self.model_dump(mode="json", exclude={"status", "budget", "gate"}, exclude_defaults=True)
        return digest({**fields, "gate": self.gate.model_dump(mode="json", exclude_defaults=True)})


def matching(pattern: str, cases: Collection[str]) -> Iterable[str]:
    """The cases that an id or a glob names. Only `*` and `?` are special, since ids often hold brackets."""
    if pattern in cases:
        return [pattern]
    pieces = [re.escape(piece).replace(r"\?", ".") for piece in pattern.split("*")]
    middle = "".join(f"(?>.*?{piece})" for piece in pieces[1:-1])  # atomic, so many stars cannot backtrack
    expression = pieces[0] + (f"{middle}.*{pieces[-1]}" if len(pieces) > 1 else "")
    return filter(re.compile(expression, re.S).fullmatch, cases)
