"""The `tests` stage, the base's own test run, and the probe."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace

from pipeline.core.checkpoint import LISTED, Tests
from pipeline.core.decide import Step
from pipeline.core.errors import ProgramError
from pipeline.core.evidence import Roster
from pipeline.core.lease import InProgress
from pipeline.core.text import clip, one_line, plural
from pipeline.core.trouble import Trouble
from pipeline.programs.suite import SuiteRun
from pipeline.stages.context import Context
from pipeline.stages.failure import record_error

RUNS = 3  # a failure counts when it shows in each
WHOLE_RUN = "(the test command itself)"


def _failures(run: SuiteRun, expect_report: bool) -> Mapping[str, str]:
    if run.exit.code in (126, 127) and not run.exit.timed_out:
        raise Trouble(
            "tests_unavailable",
            f"The tests {run.exit.ending}: a program is missing. Check `[tests]`.",
            log=run.exit.log,
        )
    if run.failing and not run.exit.timed_out and not run.exit.ok:
        return run.failing
    if not run.exit.ok:
        return {WHOLE_RUN: run.exit.ending}
    return (
        {WHOLE_RUN: "exited with 0 but wrote no report"} if expect_report and run.failing is None else run.failing or {}
    )


def _repeated(
    ctx: Context, sha: str, base: str, scorer: Collection[str], known: Collection[str] | None
) -> tuple[SuiteRun, dict[str, str], bool]:
    """The last run, the failures beyond `known` that every run showed, and whether some did not repeat."""
    assert ctx.settings.tests
    failing: dict[str, str] = {}
    excused = set(known or ())
    for number in range(RUNS):
        ctx.progress.doing(f"Testing {'the base' if sha == base else 'the candidate'}{' again' * bool(number)}")
        run = ctx.workshop.run(ctx.settings.tests, sha, base, scorer)
        new = {test: why for test, why in _failures(run, known is not None).items() if test not in excused}
        failing = {test: why for test, why in new.items() if not number or test in failing}
        if not failing or (number and run.exit.timed_out):
            break
    return run, failing, bool(number and not failing)


def base_failures(ctx: Context, base: str, scorer: Collection[str]) -> tuple[str, ...] | None:
    """The tests that the base itself fails; None where the command names no tests."""
    if not ctx.settings.tests:
        return None
    memo, key = ctx.folder / "base-tests.json", [base, ctx.settings.programs_digest()]
    if not memo.exists() or json.loads(memo.read_text())[:2] != key:
        run, failing, _ = _repeated(ctx, base, base, scorer, None)
        if WHOLE_RUN in failing:
            raise Trouble(
                "red_base",
                f"On the base, the tests {run.exit.ending}. Make them pass, or have the command write JUnit to the file "
                "FOCUS_RESULTS, so that only new failures count.",
                log=run.exit.log,
            )
        memo.with_suffix(".new").write_text(json.dumps([*key, None if run.failing is None else sorted(failing)]))
        memo.with_suffix(".new").replace(memo)
    red = json.loads(memo.read_text())[2]
    return None if red is None else tuple(red)


def whole_failure(run: SuiteRun, failing: Mapping[str, str]) -> str:
    tests = "\n".join(f"- {one_line(test, 300)}: {one_line(why, 400)}" for test, why in list(failing.items())[:40])
    ending = f"Exit code: {run.exit.code}{' (timed out)' * run.exit.timed_out}"
    return f"Command: {run.command}\n{ending}\nFailing tests ({len(failing)}):\n{tests}\nEnd of the log:\n{run.exit.log[-8000:]}"


def describe_failure(ctx: Context, sha: str, base: str, roster: Roster) -> str:
    """Measure again a failure whose text stayed on another disk."""
    run, failing, _ = _repeated(ctx, sha, base, roster.scorer, roster.red_tests)
    return whole_failure(run, failing)


def test_candidate(ctx: Context, step: Step, at: InProgress) -> None:
    attempt = ctx.history.attempts[step.attempt]
    ctx.remote.put(f"refs/heads/{attempt.made.branch}", attempt.sha, lambda _: False, ctx.journal.fence)
    if not ctx.settings.tests:
        return ctx.record([ctx.checkpoint(at, Tests(status="not_configured"))])
    roster, base = ctx.evidence(attempt.baseline).roster, at.scope.base_sha
    run, failing, flaky = _repeated(ctx, attempt.sha, base, roster.scorer, roster.red_tests)
    if not failing:
        return ctx.record([ctx.checkpoint(at, Tests(status="passed", flaky=flaky))])
    if failing.keys() <= _failures(ctx.workshop.run(ctx.settings.tests, base, base, roster.scorer), False).keys():
        message = "The tests now fail on the base too, so the candidate is not to blame. Mend their environment."
        raise Trouble("tests_unavailable", message, log=run.exit.log)
    names = tuple(clip(test, 200) for test in list(failing)[:LISTED])
    tested = ctx.checkpoint(at, Tests(status="failed", failing=names, failing_count=len(failing)), "candidate_rejected")
    message = f"The tests {run.exit.ending}, with {plural(len(failing), 'failure')} that the base does not have."
    trouble = Trouble("tests_broken", message, log=whole_failure(run, failing), saved_sha=attempt.sha, names=names)
    raise record_error(ctx, at, trouble, first=tested)


def probe_passes(ctx: Context) -> bool:
    assert ctx.settings.probe
    ctx.progress.doing("Probing the environment")
    base = ctx.observed.base_sha
    try:
        passed = ctx.workshop.run(ctx.settings.probe, base, base).exit.ok
    except ProgramError:  # `[setup]` failed, which is as much a sign of an unready environment
        passed = False
    ctx.observed = replace(ctx.observed, probed=passed)
    return passed
