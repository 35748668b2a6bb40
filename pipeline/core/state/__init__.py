"""What an issue's checkpoints, read in order, say about it. Each part is a small fold of its own."""

from collections.abc import Iterable

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.state.confirmations import Confirmations
from pipeline.core.state.controls import Controls
from pipeline.core.state.failures import Failures
from pipeline.core.state.graph import CandidateGraph
from pipeline.core.state.news import News
from pipeline.core.state.pull_requests import PullRequests
from pipeline.core.state.rebase import RebaseQueue
from pipeline.core.state.repair import Repair
from pipeline.core.state.requests import Requests


class IssueState:
    def __init__(self) -> None:
        self.checkpoints: dict[str, Checkpoint] = {}  # by id, oldest first
        self.graph = CandidateGraph()
        self.repair = Repair()
        self.to_rebase = RebaseQueue()
        self.prs = PullRequests()
        self.controls = Controls()
        self.confirmations = Confirmations()
        self.failures = Failures()
        self.news = News()
        self.requests = Requests()

    def add(self, checkpoint: Checkpoint) -> None:
        """A fold that is handed another reads it as it was before `checkpoint`, so the order below matters."""
        if checkpoint.id in self.checkpoints:
            return
        self.checkpoints[checkpoint.id] = checkpoint
        if self.requests.is_repeated_by(checkpoint):
            return
        self.requests.add(checkpoint, self.graph)
        rebase = self.to_rebase.taken_by(checkpoint, self.repair)
        self.failures.add(checkpoint, self.graph)
        self.to_rebase.add(checkpoint, self.graph, self.repair, self.prs, self.controls)
        self.repair.add(checkpoint, self.graph, self.controls, rebase)
        self.graph.add(checkpoint, rebase, earlier_best_waits=self.to_rebase.best is not None)
        self.prs.add(checkpoint, self.graph)
        self.controls.add(checkpoint)
        self.confirmations.add(checkpoint)
        self.news.add(checkpoint)


def fold(checkpoints: Iterable[Checkpoint]) -> IssueState:
    state = IssueState()
    for checkpoint in checkpoints:
        state.add(checkpoint)
    return state
