"""Take the step that `decide` named, and record how it ended."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from pipeline.core.checkpoint import Stage
from pipeline.core.decide import Step, stop, triage
from pipeline.core.errors import FocusError, ForgeError, RecordError
from pipeline.core.lease import InProgress
from pipeline.core.spend import BudgetSpent
from pipeline.core.trouble import RULES, Trouble
from pipeline.log import log
from pipeline.record.writer import LeaseLost
from pipeline.stages import baseline, candidate, controls, draft, judge, suite
from pipeline.stages.context import Context
from pipeline.stages.failure import Recorded, as_trouble, record_error

_WORK: dict[str, tuple[Stage, Callable[[Context, Step, InProgress], None]]] = {
    "baseline": ("baseline", baseline.measure_base),
    "turn": ("candidate", candidate.take_turn),
    "carry": ("candidate", candidate.carry),
    "tests": ("tests", suite.test_candidate),
    "challenger": ("challenger", judge.challenge),
    "candidate_gate": ("candidate_gate", judge.give_verdict),
    "draft_pr": ("draft_pr", draft.offer),
}


def locate(ctx: Context, stage: Stage, number: int = 0) -> InProgress:
    """Where a stage stands: its scope, and the checkpoint that it rests on."""
    history = ctx.history
    if stage in ("baseline", "candidate"):
        scope = ctx.scope._replace(evaluation_digest=None) if stage == "baseline" else ctx.scope
        return InProgress(
            scope=scope, stage=stage, attempt=number, inputs=(history.baseline.id,) if history.baseline else ()
        )
    attempt = history.attempts[number]
    before = attempt.gate or attempt.challenger or attempt.tests or attempt.candidate
    assert before
    return InProgress(scope=before.scope, stage=stage, attempt=number, inputs=(before.id,), candidate_sha=attempt.sha)


def perform(ctx: Context, step: Step) -> None:
    start = step.turn.start_sha if step.turn else step.work and step.work.sha
    if start and not ctx.repo.has(start):
        step = triage("work_gone", "The saved work is gone from the record. Accept its loss")
    if step.control:
        return controls.note(ctx, step.control)
    ctx.overdue &= not step.turn
    stage, work = _WORK[step.do]
    at = locate(ctx, stage, step.attempt)
    ctx.journal.require_room()
    try:
        return work(ctx, step, at)
    except BudgetSpent as spent:
        return perform(ctx, stop(spent.cap, spent.need))
    except Recorded as error:
        # Were the run to end here, a base that moves between runs would keep the repair from ever getting its turn.
        if not (ctx.overdue and RULES[error.kind].resume and not step.turn):
            raise
        log.info("%s", error)
        ctx.overdue, ctx.observed = False, replace(ctx.observed, probed=True)
    except (LeaseLost, RecordError):
        raise
    except FocusError as error:
        at = ctx.journal.step or at
        if not at.turn:  # a turn that is still open stays in the lease, and the next run saves its workspace
            with suppress(ForgeError):  # the forge may be the trouble; the first error is the one to show
                raise record_error(ctx, at, as_trouble(error)) from None
        raise


def record_interruption(ctx: Context) -> None:
    """The lease that this run took over may name a step that its holder never finished."""
    if at := ctx.journal.step:
        if at.turn:
            candidate.record_lost_turn(ctx, at)
        else:
            record_error(
                ctx, at, Trouble("interrupted", "The controller died. The rollouts that it had saved are kept.")
            )
