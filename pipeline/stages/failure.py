"""The one way in which a failure becomes a `run_error`."""

from pipeline.core.checkpoint import LISTED, Checkpoint, Outcome, RunError, Stored
from pipeline.core.errors import ContractError, FocusError, ForgeError, ProgramError
from pipeline.core.gate.protocol import Finding
from pipeline.core.headline import headline
from pipeline.core.lease import InProgress
from pipeline.core.spend import Spend
from pipeline.core.text import clip, one_line, without_paths
from pipeline.core.trouble import RULES, Kind, Trouble
from pipeline.stages.context import Context

MAX_LOG = 40_000


class Recorded(ProgramError):
    """A `run_error` that the record has. It ends the run."""

    def __init__(self, message: str, trouble: Trouble) -> None:
        super().__init__(message, trouble.log)
        self.kind = trouble.kind


def as_trouble(error: FocusError) -> Trouble:
    if isinstance(error, Trouble):
        return error
    kind: Kind = (
        "contract" if isinstance(error, ContractError) else "forge" if isinstance(error, ForgeError) else "environment"
    )
    return Trouble(kind, str(error), log=error.log if isinstance(error, ProgramError) else "")


def record_error(
    ctx: Context,
    at: InProgress,
    trouble: Trouble,
    *,
    first: Checkpoint | None = None,
    usd: float | None = None,
    notes: Stored | None = None,
    carried_from: str | None = None,
) -> Recorded:
    """Record `trouble`, with the turn and the rollouts in flight that `at` names, unless it is a free repeat.
    Raise the result to end the run."""
    spend = Spend.of_rollouts([0.0 if at.rollouts and ctx.workshop.evaluator.free else None] * at.rollouts)
    spend += Spend.of_turn(usd) if at.turn else Spend()
    paid, last = trouble.paid or bool(at.rollouts), ctx.history.error
    was = last and (last.of(RunError).error, last.of(RunError).during, last.attempt, last.focus_digest)
    repeat = was == (trouble.kind, at.stage, at.attempt, at.scope.focus_digest) and not (
        paid or RULES[trouble.kind].resume or ctx.history.overruled
    )

    tree = ctx.workshop.sites.workspace.tree if trouble.log else ctx.settings.state

    def tidy(text: str) -> str:
        return without_paths(ctx.secrets.scrub(text), [tree], {ctx.settings.state: "state_dir"})

    artifact = RunError(
        error=trouble.kind,
        during=at.stage,
        message=one_line(tidy(str(trouble)), 1000),
        names=tuple(one_line(tidy(name), 240) for name in trouble.names[:LISTED]),
        log=ctx.journal.put(clip(tidy(trouble.log), MAX_LOG)) if trouble.log.strip() and not repeat else None,
        paid=paid,
        turn=at.turn,
        carried_from=carried_from,
        saved_sha=trouble.saved_sha,
        notes=notes,
    )
    outcome: Outcome | Finding = "inconclusive" if trouble.kind in ("inconclusive", "target_vanished") else "run_error"
    checkpoint = ctx.checkpoint(at, artifact, outcome, after=first, spend=spend)
    if repeat:
        ctx.journal.note(None)
    else:
        ctx.record([*filter(None, [first]), checkpoint], spend, [trouble.saved_sha])
    names = "".join(f"\n  {name}" for name in artifact.names)
    return Recorded("{}. {}".format(*headline(checkpoint)) + names, trouble)
