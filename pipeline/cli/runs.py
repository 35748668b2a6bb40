"""`focus run`, once, again and again, or on a local copy."""

import time

from pipeline.core.errors import ChatError, ForgeError
from pipeline.core.trouble import RULES
from pipeline.log import describe, log
from pipeline.tasks.dag import execute
from pipeline.tasks.run import Run

FAILED = 30  # as Luigi's `task_failed`
MAX_BACKOFF = 900


def once() -> int:
    return 0 if execute(Run()) else FAILED


def until_done(backoff: float) -> int:
    delay, finished = backoff, 0
    while True:
        run = Run()
        worked = execute(run)
        if not _worth_repeating(run, worked):
            return 0 if worked else FAILED
        results = (
            sum(c.stage in ("baseline", "candidate_gate") for c in run.opened.history.checkpoints.values())
            if run.opened
            else 0
        )
        delay, finished = backoff if results > finished else delay, results
        log.info("The next run begins in %g s.", delay)
        time.sleep(delay)
        delay = min(MAX_BACKOFF, 4 * delay)


def _worth_repeating(run: Run, worked: bool) -> bool:
    from pipeline.record.writer import LeaseLost
    from pipeline.stages.failure import Recorded

    if run.opened and run.opened.interrupted.is_set():
        return False
    if worked:
        return run.next_step().state in ("working", "waiting")
    if isinstance(run.failure, Recorded):
        return not RULES[run.failure.kind].person and run.next_step().do != "rest"
    return isinstance(run.failure, ForgeError | ChatError | LeaseLost)


def dry_run() -> int:
    from pipeline.stages.failure import Recorded

    try:
        _rehearse()
    except Recorded as error:
        log.error("%s", describe(error))
        return FAILED
    return 0


def _rehearse() -> None:
    """No PR is opened even on the copy, so the holdout stays sealed."""
    from pipeline.cli.rehearsal import rehearsal

    with rehearsal(attempts=1) as settings, (run := Run(settings)).leased() as ctx:
        try:
            while (step := ctx.next_step()).do not in ("rest", "control", "draft_pr"):
                run.advance()
        finally:
            log.info("This is a dry run: nothing was written outside. It used %s.", ctx.journal.spend)
        if (attempt := ctx.history.attempts.get(1)) and attempt.candidate:
            print(ctx.repo.patch(attempt.baseline.base_sha, attempt.sha))
        elif step.control:
            log.info("%s", step.says)
