"""Run `[tests]` or `[probe]` within the budget, and tell which failures are new and repeat."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Protocol

from pipeline.core.contract import Budget
from pipeline.core.errors import ContractError
from pipeline.core.manifest import BaseTests
from pipeline.core.settings import Program
from pipeline.core.spend import OutOfBudget, Spend, usd_left
from pipeline.programs.checkouts import Checkouts
from pipeline.programs.suite import SuiteRun, run_suite
from pipeline.progress import Progress
from pipeline.stages.renamed_tests import RenamedTests

RUNS = 3  # a failure counts when it shows in each


class SuiteFailure(NamedTuple):
    """failed: a test did. not_run: the base passes a test that was skipped or is gone. command: no test is to blame."""

    kind: Literal["failed", "not_run", "command"]
    test: str


COMMAND = SuiteFailure("command", "(the test command itself)")
Failures = Mapping[SuiteFailure, str]  # each with its message


class Tested(NamedTuple):
    last_run: SuiteRun
    failures: Failures  # the new ones that every run showed
    flaky: bool  # some did not repeat


class Spending(Protocol):
    @property
    def spend(self) -> Spend: ...

    def add_spend(self, spend: Spend) -> None: ...


@dataclass(frozen=True)
class SuiteRunner:
    checkouts: Checkouts
    budget: Budget
    spending: Spending
    progress: Progress

    def run(self, program: Program, sha: str, base: str, scorer: Collection[str] = ()) -> SuiteRun | OutOfBudget:
        launcher = self.checkouts.launcher
        if self.budget.usd is not None and program.gateways and not launcher.settings.is_metered(program):
            raise ContractError(
                "`budget.usd` cannot be kept: give the tests' and probe's gateways `prices`, and no `network`."
            )
        checkout = self.checkouts.protected(sha, base, scorer)
        run = run_suite(launcher, program, replace(checkout, usd_limit=usd_left(self.budget, self.spending.spend)))
        if run.exit.usd:
            self.spending.add_spend(Spend(usd=run.exit.usd))
        return OutOfBudget.at_gateway(self.budget) if run.exit.over_budget else run

    def test(
        self, tests: Program, sha: str, base: str, scorer: Collection[str], known: BaseTests | None
    ) -> Tested | OutOfBudget:
        """Run the tests until no new failure is left that has shown every time."""
        renamed, what = RenamedTests(self.checkouts.repo, base, sha), "the base" if sha == base else "the candidate"
        failures: Failures = {}
        for number in range(RUNS):
            self.progress.doing(f"Testing {what} again" if number else f"Testing {what}")
            run = self.run(tests, sha, base, scorer)
            if isinstance(run, OutOfBudget):
                return run
            failures = {
                failure: message
                for failure, message in new_failures(run, known).items()
                if (not number or failure in failures)
                and not (failure.kind == "not_run" and renamed.explains(failure.test, run))
            }
            tested = Tested(run, failures, flaky=number > 0 and not failures)
            if not failures or (number and run.exit.timed_out):
                break
        return tested


def new_failures(run: SuiteRun, known: BaseTests | None) -> Failures:
    """What went wrong, beyond what is `known` of the base."""
    if run.exit.timed_out or not (run.exit.ok or run.failing):
        return {COMMAND: run.exit.ending}
    if known and run.failing is None:
        return {COMMAND: "exited with 0 but wrote no report"}
    known, failing = known or BaseTests(failing=(), passing=()), run.failing or {}
    not_run = (test for test in known.passing if test not in run.passing and test not in failing)
    why = "It passes on the base, but was skipped or did not run."
    failed_on_base = set(known.failing)
    return {
        **{SuiteFailure("not_run", test): why for test in not_run},
        **{SuiteFailure("failed", test): message for test, message in failing.items() if test not in failed_on_base},
    }
