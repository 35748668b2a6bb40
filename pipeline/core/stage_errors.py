"""The kinds of `run_error`, and what follows each. This table is the only place that says so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pipeline.core.errors import ContractError, FocusError, ForgeError, ProgramError

ErrorKind = Literal[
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
class ErrorRule:
    title: str
    resume: bool = False  # the same repair gets another turn; otherwise the same stage is tried again
    new_attempt: bool = False
    probe: bool = True
    needs_person: bool = False  # trying again is unlikely to help, so `--until-done` stops
    one_case_first: bool = False  # try one case before paying for all, and count the failure if it cost rollouts


ERROR_RULES: dict[ErrorKind, ErrorRule] = {
    "agent_failed": ErrorRule("The agent did not finish", resume=True),
    "agent_lost": ErrorRule("The agent's turn was interrupted", resume=True),
    "policy_violation": ErrorRule("The patch breaks the policy", resume=True),
    "tests_broken": ErrorRule("The candidate breaks the tests", resume=True, new_attempt=True),
    "conflict": ErrorRule("The patch conflicts with a newer base", resume=True, probe=False),
    "inconclusive": ErrorRule("The evaluation was inconclusive", one_case_first=True),
    "target_vanished": ErrorRule("A target is gone, so the evaluation is inconclusive", probe=False, needs_person=True),
    "tests_unavailable": ErrorRule("The tests could not run"),
    "red_base": ErrorRule("The tests fail on the base", needs_person=True),
    "environment": ErrorRule("A program could not run", needs_person=True),
    "forge": ErrorRule("The forge could not be reached"),
    "interrupted": ErrorRule("The run was interrupted"),
    "contract": ErrorRule("The Focus cannot be measured as written", probe=False, needs_person=True),
}


@dataclass(eq=False)
class StageError(FocusError):
    """A stage could not finish."""

    kind: ErrorKind
    message: str
    log: str = ""  # a program's own text
    names: Sequence[str] = ()  # the paths, tests or cases at fault
    paid: bool = False  # it cost rollouts

    def __str__(self) -> str:
        return self.message


def as_stage_error(error: FocusError) -> StageError:
    if isinstance(error, StageError):
        return error
    if isinstance(error, ContractError):
        return StageError("contract", str(error))
    if isinstance(error, ForgeError):
        return StageError("forge", str(error))
    return StageError("environment", str(error), log=error.log if isinstance(error, ProgramError) else "")
