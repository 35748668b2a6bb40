"""Work from an earlier baseline that waits to be rebased onto the latest."""

from dataclasses import dataclass

from pipeline.core.artifacts import Candidate, Confirmation, Control, Draft, Gate, RunError
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.gate.verdict import Verdict
from pipeline.core.state.attempt import Attempt, Rebase, Work
from pipeline.core.state.controls import Controls
from pipeline.core.state.graph import CandidateGraph
from pipeline.core.state.pull_requests import PullRequests
from pipeline.core.state.repair import Repair


@dataclass
class RebaseQueue:
    unfinished: Work | None = None  # goes first
    best: Work | None = None  # follows, unless the unfinished work turns out as good

    def taken_by(self, checkpoint: Checkpoint, repair: Repair) -> Rebase | None:
        """The rebase that `checkpoint` is the result of."""
        artifact = checkpoint.artifact
        sha = artifact.rebased_from if isinstance(artifact, Candidate | RunError) else None
        unfinished, best = (work if work and work.sha == sha else None for work in (self.unfinished, self.best))
        if work := best or unfinished:
            return Rebase(work, bool(unfinished), bool(best), during_repair=bool(repair.error))
        return None

    def add(
        self, checkpoint: Checkpoint, graph: CandidateGraph, repair: Repair, prs: PullRequests, controls: Controls
    ) -> None:
        if graph.changes_scope(checkpoint):
            self._leave_scope(graph, repair)
        elif rebase := self.taken_by(checkpoint, repair):
            self._remove(rebase)
        match artifact := checkpoint.artifact:
            case Gate() | Confirmation() if graph.revision:  # it changes nothing until its PR is updated
                pass
            case Gate() if artifact.offer_sha and checkpoint.outcome:  # one that awaits its confirmation may yet fall
                if not _falls_short(graph.attempts[checkpoint.attempt], artifact.verdict, graph.best_to_offer):
                    self.best = None
            case Confirmation() if checkpoint.outcome == "candidate_accepted":
                self.best = None
            case Draft():  # a PR of an earlier baseline's attempt is rebased if it conflicts
                offered = graph.attempts[checkpoint.attempt]
                self.unfinished = None
                self.best = None if offered is graph.best else offered.work
            case Control(pr=int(number)):
                self.unfinished = None
                self.best = prs.offered[number].work if artifact.action == "reopened" else None
            case Control(action="resume") if controls.triage_cause == "work_gone":
                self.unfinished = None

    def _leave_scope(self, graph: CandidateGraph, repair: Repair) -> None:
        candidates = [attempt.work for attempt in graph.open_attempts if attempt.has_candidate]
        self.unfinished = candidates[-1] if candidates else repair.before_conflict or repair.saved or self.unfinished
        if best := graph.best:
            self.best = best.work

    def _remove(self, rebase: Rebase) -> None:
        if rebase.was_unfinished:
            self.unfinished = None
        if rebase.was_best:
            self.best = None


def _falls_short(promoted: Attempt, verdict: Verdict, earlier_best: Attempt | None) -> bool:
    """Half-finished work may beat the base and still be clearly worse than the best before it."""
    gain = verdict.gain + (promoted.parent.gain_over_base if promoted.parent else 0.0)
    return earlier_best is not None and gain + verdict.margin < earlier_best.gain_over_base - 1e-6
