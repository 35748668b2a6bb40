"""The `tests` stage, and the base's own test run."""

import re
from collections.abc import Callable, Collection
from pathlib import Path

from pipeline.core.artifacts import LISTED, Tests
from pipeline.core.manifest import BaseTests, CaseManifest
from pipeline.core.settings import Program
from pipeline.core.shape import digest
from pipeline.core.spend import OutOfBudget
from pipeline.core.stage_errors import StageError
from pipeline.core.state.attempt import Attempt
from pipeline.core.text import clip, one_line, plural
from pipeline.programs.suite import SuiteRun
from pipeline.stages.results import Completed, Failed, Output, StageResult
from pipeline.stages.suite import COMMAND, Failures, SuiteRunner, Tested, new_failures


def test_candidate(
    attempt: Attempt,
    manifest: CaseManifest,
    tests: Program | None,
    runner: SuiteRunner,
    push: Callable[[str, str], None],
) -> StageResult:
    """`push` takes a branch and a commit."""
    assert attempt.candidate.branch
    push(attempt.candidate.branch, attempt.sha)
    if not tests:
        return Completed([Output(Tests(status="not_configured"))])
    base = attempt.baseline.base_sha
    tested = _test(tests, runner, attempt.sha, base, manifest)
    if isinstance(tested, OutOfBudget):
        return tested
    failures = tested.failures
    if failures:  # the environment may have broken since the base was tested, or tests may get new names on each run
        on_base = runner.run(tests, base, base, manifest.scorer)
        if isinstance(on_base, OutOfBudget):
            return on_base
        there = new_failures(on_base, manifest.tests)
        failures = {each: why for each, why in failures.items() if not (each.kind == "not_run" and each in there)}
        if failures and {each.test for each in failures} <= {each.test for each in there}:
            message = "The tests now fail on the base too, so the candidate is not to blame. Mend their environment."
            return Failed(StageError("tests_unavailable", message, _described(tested.last_run, failures, manifest)))
    if not failures:
        return Completed([Output(Tests(status="passed", flaky=tested.flaky))])
    return _rejection(attempt, tested.last_run, failures, manifest)


def _rejection(attempt: Attempt, run: SuiteRun, failures: Failures, manifest: CaseManifest) -> Failed:
    names = tuple(clip(failure.test, 200) for failure in list(failures)[:LISTED])
    rejected = Output(Tests(status="failed", failing=names, failing_count=len(failures)), "candidate_rejected")
    message = f"The tests {run.exit.ending}, with {plural(len(failures), 'failure')} that the base does not have."
    error = StageError("tests_broken", message, _described(run, failures, manifest), names)
    return Failed(error, after=rejected, saved_sha=attempt.sha)


def describe_failure(
    tests: Program, runner: SuiteRunner, sha: str, base: str, manifest: CaseManifest
) -> str | OutOfBudget:
    """Measure again a failure whose text stayed on another disk."""
    tested = _test(tests, runner, sha, base, manifest)
    return tested if isinstance(tested, OutOfBudget) else _described(tested.last_run, tested.failures, manifest)


def test_base(
    tests: Program, runner: SuiteRunner, folder: Path, base: str, scorer: Collection[str]
) -> BaseTests | OutOfBudget | None:
    """How the base's own tests go; None where the command names no tests. The answer is kept in `folder`."""
    programs = runner.checkouts.launcher.settings.programs_digest()
    cached = folder / f"base-tests-{digest([base, programs])[:16]}.json"
    if not cached.exists():
        tested = runner.test(tests, base, base, scorer, None)
        if isinstance(tested, OutOfBudget):
            return tested
        known = _base_tests(tested)
        for old in folder.glob("base-tests-*"):
            old.unlink()
        cached.with_suffix(".new").write_text(known.model_dump_json() if known else "", encoding="utf-8")
        cached.with_suffix(".new").replace(cached)
    return BaseTests.model_validate_json(text) if (text := cached.read_bytes()) else None


def _base_tests(tested: Tested) -> BaseTests | None:
    run, ended = tested.last_run, tested.last_run.exit
    if ended.code in (126, 127) and not ended.timed_out:
        message = f"The tests {ended.ending}: a program is missing. Check `[tests]`."
        raise StageError("tests_unavailable", message, ended.log)
    not_collected = tested.failures and not run.passing and ended.code > 1  # as pytest tells it
    if COMMAND in tested.failures or not_collected:
        fix = (
            "Make them run"
            if run.failing
            else "Make them pass, or have the command write JUnit to the file FOCUS_RESULTS"
        )
        raise StageError(
            "red_base", f"On the base, the tests {ended.ending}. {fix}, so that new failures show.", ended.log
        )
    if run.failing is None:
        return None
    return BaseTests(failing=tuple(sorted(each.test for each in tested.failures)), passing=tuple(sorted(run.passing)))


def _test(tests: Program, runner: SuiteRunner, sha: str, base: str, manifest: CaseManifest) -> Tested | OutOfBudget:
    """Holdout cases that the suite runs too play no part."""
    known = manifest.tests
    if known and (held := _held_out(known.passing, manifest)):
        passing = tuple(test for test in known.passing if test not in held)
        known = BaseTests(failing=(*known.failing, *held), passing=passing)
    return runner.test(tests, sha, base, manifest.scorer, known)


def _described(run: SuiteRun, failures: Failures, manifest: CaseManifest) -> str:
    lines = [f"Command: {run.command}", f"Exit code: {run.exit.code}{' (timed out)' if run.exit.timed_out else ''}"]
    lines.append(f"Failing tests ({len(failures)}):")
    lines += [f"- {one_line(each.test, 300)}: {one_line(why, 400)}" for each, why in list(failures.items())[:40]]
    tells_of_holdout = _held_out(run.failing or {}, manifest)
    log = "(left out, since it tells of a holdout case)" if tells_of_holdout else run.exit.log[-8000:]
    return "\n".join([*lines, "End of the log:", log])


def _held_out(tests: Collection[str], manifest: CaseManifest) -> set[str]:
    """JUnit spells `a/b.py::c` as `a.b::c`."""

    def bare(name: str) -> str:
        return re.sub(r"\.py\b|\W", "", name)

    held = set(map(bare, manifest.holdout)) if tests else set()
    return {test for test in tests if bare(test) in held} if held else set()
