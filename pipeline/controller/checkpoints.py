"""From results to checkpoints. Nothing else makes one."""

import time
from collections.abc import Callable, Sequence

from pipeline.core.artifacts import LISTED, Control, Notification, RunError
from pipeline.core.checkpoint import Checkpoint, Scope
from pipeline.core.errors import ProgramError
from pipeline.core.lease import InProgress
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.core.stage_errors import ERROR_RULES, ErrorKind
from pipeline.core.text import clip, one_line
from pipeline.log import log
from pipeline.record.store import RecordStore
from pipeline.render.headline import error_headline, headline
from pipeline.stages.results import Completed, Failed, Output

MAX_LOG = 40_000


class RunFailed(ProgramError):
    """A `run_error` that the record has, as the run's last word."""

    def __init__(self, kind: ErrorKind, message: str, log: str) -> None:
        super().__init__(message, log)
        self.kind = kind


class CheckpointWriter:
    def __init__(self, record: RecordStore) -> None:
        self.last_line = ""  # of the log
        self._record = record

    def completed(self, step: InProgress, result: Completed, *, hold: bool = False) -> None:
        if result.candidate_sha:
            step = step.model_copy(update={"candidate_sha": result.candidate_sha})
        if result.evaluation_digest:
            step = step.model_copy(update={"scope": step.scope._replace(evaluation_digest=result.evaluation_digest)})
        self._append(step, result.outputs, result.spend, result.keep, hold)

    def failed(self, step: InProgress, result: Failed, lost_rollouts: Spend, tidy: Callable[[str], str]) -> RunFailed:
        """Record the error, unless it is a free repeat. `tidy` takes secrets and paths out of a text."""
        error, ledger = result.error, self._record.ledger
        paid = error.paid or bool(lost_rollouts.rollouts)
        is_repeat = not paid and self._repeats_last_error(step, error.kind)
        artifact = RunError(
            error=error.kind,
            during=step.stage,
            message=one_line(tidy(error.message), 1000),
            names=tuple(one_line(tidy(name), 240) for name in error.names[:LISTED]),
            log=ledger.put_text(clip(tidy(error.log), MAX_LOG)) if error.log.strip() and not is_repeat else None,
            paid=paid,
            turn=result.turn,
            rebased_from=result.rebased_from,
            saved_sha=result.saved_sha,
            in_revision=self._record.state.graph.revision is not None,
            notes=result.notes,
        )
        if is_repeat:
            ledger.end()
        else:
            own = Output(artifact, "inconclusive" if error.kind in ("inconclusive", "target_vanished") else "run_error")
            spend = lost_rollouts + (Spend.of_turn(result.turn_usd) if result.turn else NO_SPEND)
            self._append(step, [result.after, own] if result.after else [own], spend, result.saved_sha)
        lines = [str(error_headline(step.attempt, artifact)), *(f"  {name}" for name in artifact.names)]
        return RunFailed(error.kind, "\n".join(lines), error.log)

    def _repeats_last_error(self, step: InProgress, kind: ErrorKind) -> bool:
        failures = self._record.state.failures
        if not (failures.last and failures.error) or failures.resumed_by_user or ERROR_RULES[kind].resume:
            return False
        last = failures.error.error, failures.error.during, failures.last.attempt, failures.last.focus_digest
        return last == (kind, step.stage, step.attempt, step.scope.focus_digest)

    def note(self, scope: Scope, artifact: Control | Notification, about: Checkpoint | None) -> None:
        self._append(_beside(scope, artifact, about), [Output(artifact)])

    def note_without_lease(self, scope: Scope, control: Control, about: Checkpoint | None = None) -> None:
        [checkpoint] = self._checkpoints(_beside(scope, control, about), [Output(control)], NO_SPEND)
        self._record.append_without_lease(checkpoint)

    def _append(
        self,
        step: InProgress,
        outputs: Sequence[Output],
        spend: Spend = NO_SPEND,
        keep: str | None = None,
        hold: bool = False,
    ) -> None:
        checkpoints = self._checkpoints(step, outputs, spend)
        self._record.append(checkpoints, spend, [keep] if keep else [], hold=hold)
        for checkpoint in filter(_is_worth_a_line, checkpoints):
            self.last_line = str(headline(checkpoint))
            log.info("%s", self.last_line)

    def _checkpoints(self, step: InProgress, outputs: Sequence[Output], spend: Spend) -> list[Checkpoint]:
        """Each is stamped with the time and the issue's total spend. The first rests on the step's inputs, the rest on it."""
        stamp = {"at": time.time(), "spend": self._record.spend + spend}
        made: list[Checkpoint] = []
        for artifact, outcome in outputs:
            inputs = [made[0].id] if made else step.inputs
            stamped = artifact.model_copy(update=stamp)
            made.append(Checkpoint.make(step.scope, stamped, step.attempt, inputs, step.candidate_sha, outcome))
        return made


def _beside(scope: Scope, artifact: Control | Notification, about: Checkpoint | None) -> InProgress:
    attempt, inputs = (about.attempt, (about.id,)) if about else (0, ())
    return InProgress(scope=scope, stage=artifact.kind, attempt=attempt, inputs=inputs)


def _is_worth_a_line(checkpoint: Checkpoint) -> bool:
    if checkpoint.stage == "candidate":
        return checkpoint.outcome is not None
    return checkpoint.stage in ("baseline", "candidate_gate", "confirmation", "draft_pr", "control")
