"""The last error, and how much failing has cost."""

from dataclasses import dataclass

from pipeline.core.artifacts import RunError
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.stage_errors import ERROR_RULES, MAX_PAID_FAILURES
from pipeline.core.state.events import completes_stage, gives_up_revision, is_resume, restarts_search, turn_in
from pipeline.core.state.graph import CandidateGraph


@dataclass
class Failures:
    last: Checkpoint | None = None  # the last `run_error`, if no stage has finished since
    resumed_by_user: bool = False  # since `last`
    paid_in_a_row: int = 0  # evaluations that failed, and cost rollouts
    wasted_baselines: int = 0  # bought while a candidate was stuck on an error

    @property
    def error(self) -> RunError | None:
        return self.last.of(RunError) if self.last else None

    @property
    def too_costly(self) -> bool:
        stuck_bases = self.wasted_baselines + 1 if self.last else 0
        return max(self.paid_in_a_row, stuck_bases) >= MAX_PAID_FAILURES

    def add(self, checkpoint: Checkpoint, graph: CandidateGraph) -> None:
        self._count_wasted_baselines(checkpoint, graph)
        if isinstance(error := checkpoint.artifact, RunError):
            self.last = checkpoint
            self.resumed_by_user = False
            if error.paid and ERROR_RULES[error.error].one_case_first:
                self.paid_in_a_row += 1
        elif completes_stage(checkpoint) or gives_up_revision(checkpoint):
            self.last = None
            self.resumed_by_user = False
            self.paid_in_a_row = 0
        elif restarts_search(checkpoint):
            self.last = None
        elif is_resume(checkpoint):
            self.resumed_by_user = True
            self.paid_in_a_row = 0

    def _count_wasted_baselines(self, checkpoint: Checkpoint, graph: CandidateGraph) -> None:
        if turn_in(checkpoint) or checkpoint.stage == "draft_pr" or is_resume(checkpoint):
            self.wasted_baselines = 0
        elif self.last and graph.changes_scope(checkpoint) and any(each.has_candidate for each in graph.open_attempts):
            self.wasted_baselines += 1
