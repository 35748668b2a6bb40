"""The repair: one agent's line of work, and what its next turn resumes from."""

from dataclasses import dataclass, field

from pipeline.core.artifacts import Candidate, Cause, Draft, Gate, RunError, Turn
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.core.state.attempt import Rebase, Work
from pipeline.core.state.controls import Controls
from pipeline.core.state.events import gives_up_revision, is_resume, restarts_search, turn_in
from pipeline.core.state.graph import CandidateGraph


@dataclass
class Repair:
    last_turn: Turn | None = None  # None: the next turn begins a new repair
    begun: int = 0  # repairs so far
    resumes: int = 0  # in a row
    error: RunError | None = None  # what the next turn resumes from
    saved: Work | None = None  # the work that it resumes from, if that is on the latest baseline
    before_conflict: Work | None = None  # the same before it got conflict markers, until an agent has touched it
    given_up: set[str] = field(default_factory=set)  # agents

    def add(self, checkpoint: Checkpoint, graph: CandidateGraph, controls: Controls, rebase: Rebase | None) -> None:
        if turn := turn_in(checkpoint):
            self._add_turn(turn)
        artifact = checkpoint.artifact
        if isinstance(artifact, Candidate):
            self._add_candidate(checkpoint, artifact, rebase)
        elif isinstance(artifact, RunError):
            self._add_error(checkpoint, artifact, rebase)
        elif isinstance(artifact, Gate) and checkpoint.attempt:
            self._add_verdict(checkpoint, artifact)
        elif isinstance(artifact, Draft) or restarts_search(checkpoint) or gives_up_revision(checkpoint):
            self._forget_error()
        elif is_resume(checkpoint):
            self._resume(controls.triage_cause)
        elif graph.changes_scope(checkpoint):  # the saved work now waits to be rebased
            self.saved = self.before_conflict = None

    def _forget_error(self) -> None:
        self.error = self.saved = self.before_conflict = None

    def _add_turn(self, turn: Turn) -> None:
        if not self.last_turn or self.last_turn.repair != turn.repair:
            self.begun += 1
        self.last_turn = turn
        self.resumes = turn.resume
        self._forget_error()

    def _add_candidate(self, checkpoint: Checkpoint, candidate: Candidate, rebase: Rebase | None) -> None:
        if rebase and rebase.was_unfinished and self.error and checkpoint.candidate_sha:
            self.saved = Work(
                checkpoint.candidate_sha, checkpoint.base_sha
            )  # unless it is promoted, the repair goes on
        if candidate.gave_up and candidate.turn:
            self.given_up.add(candidate.turn.agent)
            self.last_turn = None
            self.resumes = 0

    def _add_error(self, checkpoint: Checkpoint, error: RunError, rebase: Rebase | None) -> None:
        if ERROR_RULES[error.error].resume:
            self.error = error
            self.saved = Work(error.saved_sha, checkpoint.base_sha) if error.saved_sha else None
            self.before_conflict = rebase.work if rebase and error.error == "conflict" else None

    def _add_verdict(self, checkpoint: Checkpoint, gate: Gate) -> None:
        if self.saved and self.saved.sha == checkpoint.candidate_sha:
            if gate.offer_sha:
                self.error = self.saved = None
            elif gate.verdict.gain + gate.verdict.margin < 0:  # the repair goes on, but from the best
                self.saved = None
        if not self.error:
            self.resumes = 0

    def _resume(self, cause: Cause | None) -> None:
        self.resumes = 0
        if cause == "no_agent_left":
            self.given_up = set()
        elif cause == "agent_gone":
            self.last_turn = None
        elif cause == "work_gone":
            self._forget_error()
