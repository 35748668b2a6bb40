"""One launch of `[tests]` or `[probe]`."""

import shlex
from dataclasses import dataclass, replace

from pipeline.core.errors import ProgramError
from pipeline.core.settings import Program
from pipeline.programs.evaluator.feedback import tidy
from pipeline.programs.junit import Outcome, read_junit
from pipeline.programs.launcher import Launcher
from pipeline.sandbox.job import Checkout, Exit, Job


@dataclass(frozen=True)
class SuiteRun:
    exit: Exit
    command: str  # for people
    failing: dict[str, str] | None  # test id -> message; None when no report names a test, so only `exit` can tell
    passing: frozenset[str]
    skipped: frozenset[str]


def run_suite(launcher: Launcher, program: Program, checkout: Checkout) -> SuiteRun:
    scrub = launcher.secrets.scrub
    with launcher.scratch() as scratch:
        report = scratch / "results.xml"
        job = Job(checkout, scratch, {"FOCUS_RESULTS": str(report)})
        ended = launcher.run(program, job)
        try:
            verdicts = read_junit(report)
        except ProgramError as error:
            verdicts, ended = {}, replace(ended, log=f"{ended.log}\n{error}")
    failing = {
        scrub(test): tidy(verdict.message, job, launcher.secrets)
        for test, verdict in verdicts.items()
        if verdict.outcome >= Outcome.FAILED
    }
    passing = frozenset(scrub(test) for test, verdict in verdicts.items() if verdict.outcome is Outcome.PASSED)
    skipped = frozenset(scrub(test) for test, verdict in verdicts.items() if verdict.outcome is Outcome.SKIPPED)
    return SuiteRun(ended, scrub(shlex.join(program.command)), failing if verdicts else None, passing, skipped)
