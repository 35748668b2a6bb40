"""`focus run`, once, again and again, or on a local copy."""

import sys
import time

from pipeline.cli.dry_run import local_copy
from pipeline.controller.checkpoints import RunFailed
from pipeline.controller.run import Run
from pipeline.core.errors import ChatError, ForgeError
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.log import describe, log
from pipeline.record.writer import LeaseLost
from pipeline.retry import RetryPolicy
from pipeline.tasks.dag import execute

FAILED = 30  # as Luigi's `task_failed`
MAX_BACKOFF = 900


def once() -> int:
    return 0 if execute(Run()) else FAILED


def until_done(backoff: float) -> int:
    policy = RetryPolicy(tries=sys.maxsize, first_wait=backoff, factor=4)
    fruitless, verdicts = 0, 0
    while True:
        run = Run()
        worked = execute(run)
        if not _worth_repeating(run, worked):
            return 0 if worked else FAILED
        fruitless = 1 if _verdicts(run) > verdicts else fruitless + 1
        verdicts = _verdicts(run)
        delay = min(MAX_BACKOFF, policy.back_off(fruitless))
        log.info("The next run begins in %g s.", delay)
        time.sleep(delay)


def _verdicts(run: Run) -> int:
    checkpoints = run.found.state.checkpoints.values() if run.found else ()
    return sum(checkpoint.stage in ("baseline", "candidate_gate") for checkpoint in checkpoints)


def _worth_repeating(run: Run, worked: bool) -> bool:
    if run.interrupted.is_set():
        return False
    if worked:
        return run.next_step().status in ("working", "waiting")
    if isinstance(run.failure, RunFailed):
        return not ERROR_RULES[run.failure.kind].needs_person and not run.next_step().is_rest
    return isinstance(run.failure, ForgeError | ChatError | LeaseLost)


def dry_run() -> int:
    try:
        _one_attempt_on_a_copy()
    except RunFailed as error:
        log.error("%s", describe(error))
        return FAILED
    return 0


def _one_attempt_on_a_copy() -> None:
    """The patch is not confirmed, so the holdout stays sealed."""
    with local_copy(attempts=1) as settings, (run := Run(settings)).leased() as active:
        try:
            while (step := run.next_step()).stage and not (step.stage == "confirmation" and step.attempt):
                run.take(step)
        finally:
            log.info("This is a dry run: nothing was written outside. It used %s.", active.record.spend)
        if (attempt := active.state.graph.attempts.get(1)) and attempt.has_candidate:
            print(active.connection.repo.patch(attempt.baseline.base_sha, attempt.sha))
        elif step.control:
            log.info("%s", step.says)
