"""The kinds of `run_error`, and what follows each. This table is the only place that says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.core.errors import FocusError

Kind = Literal[
    "agent_failed",
    "agent_lost",
    "policy_violation",
    "tests_broken",
    "conflict",
    "inconclusive",
    "target_vanished",
    "tests_unavailable",
    "red_base",
    "environment",
    "forge",
    "interrupted",
    "contract",
]
MAX_PAID_FAILURES = 3


@dataclass(frozen=True)
class Rule:
    title: str
    resume: bool = False  # the same repair gets another turn; otherwise the same stage is tried again
    new_attempt: bool = False
    probe: bool = True
    person: bool = False  # trying again is unlikely to help, so `--until-done` stops
    canary: bool = False  # try one case before paying for all, and count the failure if it cost rollouts


RULES: dict[Kind, Rule] = {
    "agent_failed": Rule("The agent did not finish", resume=True),
    "agent_lost": Rule("The agent's turn was interrupted", resume=True),
    "policy_violation": Rule("The patch breaks the policy", resume=True),
    "tests_broken": Rule("The candidate breaks the tests", resume=True, new_attempt=True),
    "conflict": Rule("The patch conflicts with a newer base", resume=True, probe=False),
    "inconclusive": Rule("The evaluation was inconclusive", canary=True),
    "target_vanished": Rule("A target is gone, so the evaluation is inconclusive", probe=False, person=True),
    "tests_unavailable": Rule("The tests could not run"),
    "red_base": Rule("The tests fail on the base", person=True),
    "environment": Rule("A program could not run", person=True),
    "forge": Rule("The forge could not be reached"),
    "interrupted": Rule("The run was interrupted"),
    "contract": Rule("The Focus cannot be measured as written", probe=False, person=True),
}


@dataclass(eq=False)
class Trouble(FocusError):
    """A stage could not finish."""

    kind: Kind
    message: str
    log: str = ""  # a program's own text
    saved_sha: str | None = None  # the work that a resume starts from
    names: Sequence[str] = ()
    paid: bool = False

    def __str__(self) -> str:
        return self.message
