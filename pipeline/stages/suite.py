"""The `tests` stage, and the base's own test run."""

import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath

from pipeline.core.checkpoint import LISTED, Tests
from pipeline.core.decide import Step
from pipeline.core.errors import ContractError
from pipeline.core.evidence import BaseTests, Roster
from pipeline.core.lease import InProgress
from pipeline.core.settings import Program
from pipeline.core.shape import digest
from pipeline.core.spend import BudgetSpent, Need, Spend
from pipeline.core.text import clip, one_line, plural
from pipeline.core.trouble import Trouble
from pipeline.programs.suite import SuiteRun
from pipeline.stages.context import Context
from pipeline.stages.failure import record_error

RUNS = 3  # a failure counts when it shows in each
WHOLE_RUN = "(the test command itself)"
ABSENT = "It passes on the base, but was skipped or did not run."


def run_within_budget(ctx: Context, program: Program, sha: str, base: str, scorer: Collection[str] = ()) -> SuiteRun:
    cap = ctx.focus.budget.usd
    if cap is not None and program.gateways and not ctx.settings.is_metered(program):
        raise ContractError(
            "`budget.usd` cannot be kept: give the tests' and probe's gateways `prices`, and no `network`."
        )
    run = ctx.workshop.run(program, sha, base, scorer, ctx.usd_left)
    if run.exit.usd:
        ctx.journal.note(None, Spend(usd=run.exit.usd))
    if run.exit.over_budget:
        raise BudgetSpent("usd", Need(usd_over=cap))
    return run


def _failures(run: SuiteRun, known: BaseTests | None) -> dict[str, str]:
    """What went wrong, beyond what is `known` of the base."""
    if run.exit.timed_out or not (run.exit.ok or run.failing):
        return {WHOLE_RUN: run.exit.ending}
    if not known:
        return dict(run.failing or {})
    if run.failing is None:
        return {WHOLE_RUN: "exited with 0 but wrote no report"}
    red = set(known.failing)
    absent = {test: ABSENT for test in known.passing if test not in run.passing}
    return absent | {test: why for test, why in run.failing.items() if test not in red}


def _repeated(
    ctx: Context, sha: str, base: str, scorer: Collection[str], known: BaseTests | None
) -> tuple[SuiteRun, dict[str, str], bool]:
    """The last run, the new failures that every run showed, and whether some did not repeat."""
    assert ctx.settings.tests
    # A patch that is allowed to edit a test file may rename or remove its tests.
    edited = {PurePosixPath(path).stem for path in ctx.repo.changes(base, sha) if re.search("test|spec", path, re.I)}
    failing: dict[str, str] = {}
    for number in range(RUNS):
        ctx.progress.doing(f"Testing {'the base' if sha == base else 'the candidate'}{' again' * bool(number)}")
        run = run_within_budget(ctx, ctx.settings.tests, sha, base, scorer)
        new = {
            test: why
            for test, why in _failures(run, known).items()
            if why != ABSENT or not any(s in test for s in edited)
        }
        failing = {test: why for test, why in new.items() if not number or test in failing}
        if not failing or (number and run.exit.timed_out):
            break
    return run, failing, bool(number and not failing)


def test_base(ctx: Context, base: str, scorer: Collection[str]) -> BaseTests | None:
    """How the base's own tests go; None where the command names no tests."""
    if not ctx.settings.tests:
        return None
    memo = ctx.folder / f"base-tests-{digest([base, ctx.settings.programs_digest()])[:16]}.json"
    if not memo.exists():
        run, failing, _ = _repeated(ctx, base, base, scorer, None)
        if run.exit.code in (126, 127) and not run.exit.timed_out:
            raise Trouble(
                "tests_unavailable",
                f"The tests {run.exit.ending}: a program is missing. Check `[tests]`.",
                log=run.exit.log,
            )
        if WHOLE_RUN in failing or (failing and not run.passing and run.exit.code > 1):  # as when pytest cannot collect
            fix = (
                "Make them run"
                if run.failing
                else "Make them pass, or have the command write JUnit to the file FOCUS_RESULTS"
            )
            raise Trouble(
                "red_base",
                f"On the base, the tests {run.exit.ending}. {fix}, so that new failures show.",
                log=run.exit.log,
            )
        known = (
            None
            if run.failing is None
            else BaseTests(failing=tuple(sorted(failing)), passing=tuple(sorted(run.passing)))
        )
        for old in ctx.folder.glob("base-tests-*"):
            old.unlink()
        memo.with_suffix(".new").write_text(known.model_dump_json() if known else "", encoding="utf-8")
        memo.with_suffix(".new").replace(memo)
    return BaseTests.model_validate_json(text) if (text := memo.read_bytes()) else None


def _whole_failure(run: SuiteRun, failing: Mapping[str, str], roster: Roster) -> str:
    tests = "\n".join(f"- {one_line(test, 300)}: {one_line(why, 400)}" for test, why in list(failing.items())[:40])
    ending = f"Exit code: {run.exit.code}{' (timed out)' * run.exit.timed_out}"
    log = (
        "(left out, since it tells of a holdout case)" if _held_out(run.failing or {}, roster) else run.exit.log[-8000:]
    )
    return f"Command: {run.command}\n{ending}\nFailing tests ({len(failing)}):\n{tests}\nEnd of the log:\n{log}"


def _held_out(tests: Collection[str], roster: Roster) -> set[str]:
    """Holdout cases that the suite runs too. JUnit spells `a/b.py::c` as `a.b::c`."""

    def bare(name: str) -> str:
        return re.sub(r"\.py\b|\W", "", name)

    held = set(map(bare, roster.holdout)) if tests else set()
    return {test for test in tests if bare(test) in held} if held else set()


def _new_failures(ctx: Context, sha: str, base: str, roster: Roster) -> tuple[SuiteRun, dict[str, str], bool]:
    known = roster.tests
    if known and (sealed := _held_out(known.passing, roster)):
        known = BaseTests(failing=(*known.failing, *sealed), passing=tuple(t for t in known.passing if t not in sealed))
    return _repeated(ctx, sha, base, roster.scorer, known)


def describe_failure(ctx: Context, sha: str, base: str, roster: Roster) -> str:
    """Measure again a failure whose text stayed on another disk."""
    run, failing, _ = _new_failures(ctx, sha, base, roster)
    return _whole_failure(run, failing, roster)


def test_candidate(ctx: Context, step: Step, at: InProgress) -> None:
    attempt = ctx.history.attempts[step.attempt]
    ctx.remote.put(f"refs/heads/{attempt.made.branch}", attempt.sha, lambda _: False, ctx.journal.fence)
    if not ctx.settings.tests:
        return ctx.record([ctx.checkpoint(at, Tests(status="not_configured"))])
    roster, base = ctx.evidence(attempt.baseline).roster, at.scope.base_sha
    run, failing, flaky = _new_failures(ctx, attempt.sha, base, roster)
    if failing:  # the environment may have broken since the base was tested, or tests may get new names on each run
        there = _failures(run_within_budget(ctx, ctx.settings.tests, base, base, roster.scorer), roster.tests)
        failing = {test: why for test, why in failing.items() if not why == there.get(test) == ABSENT}
        if failing and failing.keys() <= there.keys():
            message = "The tests now fail on the base too, so the candidate is not to blame. Mend their environment."
            raise Trouble("tests_unavailable", message, log=_whole_failure(run, failing, roster))
    if not failing:
        return ctx.record([ctx.checkpoint(at, Tests(status="passed", flaky=flaky))])
    names = tuple(clip(test, 200) for test in list(failing)[:LISTED])
    tested = ctx.checkpoint(at, Tests(status="failed", failing=names, failing_count=len(failing)), "candidate_rejected")
    message = f"The tests {run.exit.ending}, with {plural(len(failing), 'failure')} that the base does not have."
    trouble = Trouble(
        "tests_broken", message, log=_whole_failure(run, failing, roster), saved_sha=attempt.sha, names=names
    )
    raise record_error(ctx, at, trouble, first=tested)
