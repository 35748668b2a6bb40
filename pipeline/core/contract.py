"""The Focus contract: one quality goal, as a team states it."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, StringConstraints

from pipeline.core.settings import Pattern
from pipeline.core.shape import Typed, digest


def _unquoted(name: str) -> str:
    if name[0] in "\u201c\u2018" and name[-1] in "\u201d\u2019":
        raise ValueError('has typographic quotes around it; use straight ones (")')
    return name


Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000), AfterValidator(_unquoted)
]
Count = Annotated[int, Field(ge=0, strict=True)]  # strict, since `1.000` may mean a thousand
Share = Annotated[float, Field(gt=0, le=1)]


class GateRules(Typed):
    """How a candidate is judged."""

    mode: Literal["auto", "paired", "significant", "strict", "threshold"] = "auto"
    pass_score: Share = Field(default=1.0, description="The score at which a criterion passes on a case.")
    pass_rate: Share = Field(default=1.0, description="The share of the targets that must pass.")
    no_regression: bool = Field(default=False, description="Any confirmed regression blocks both verdicts.")
    draft_on_improvement: bool = Field(default=False, description="A search that stops offers its best, as partial.")
    trials: int = Field(default=1, ge=1, le=100, description="Rollouts a case, in the fixed modes.")
    k_se: NonNegativeFloat = Field(default=1.0, description="Standard errors, for `paired` and `significant`.")
    threshold: float = Field(default=0.0, ge=0, lt=1, description="The gain to exceed, for `threshold`.")


class Budget(Typed):
    """Caps on the whole issue's spend."""

    attempts: Count = 10
    stall: Count = Field(default=8, ge=1, description="Rejections in a row after which the search stops.")
    rollouts: Count | None = Field(default=None, description="Default: 50 a case, at least 1,000.")
    usd: NonNegativeFloat | None = None

    def rollout_cap(self, cases: int) -> int:
        return max(1000, 50 * cases) if self.rollouts is None else self.rollouts


class Focus(Typed):
    """The fenced YAML or JSON block of a Focus issue."""

    focus: Literal[1]
    status: Literal["active", "blocked", "ready_to_close"]
    goal: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
    blocking: tuple[Name, ...] = Field(min_length=1, max_length=32, description="Criterion ids.")
    targets: tuple[Name, ...] | None = Field(default=None, min_length=1, description="Case ids or globs.")
    holdout: tuple[Name, ...] = Field(default=(), description="Cases that the agent never sees.")
    allow: tuple[Pattern, ...] | None = Field(default=None, min_length=1, description="Narrows `policy.allow`.")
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
