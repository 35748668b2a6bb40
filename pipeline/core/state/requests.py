"""Which of people's requests have been answered, and which replies a PR is still owed."""

from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.core.artifacts import Control, Draft, Notification, Request
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.state.graph import CandidateGraph


class Reply(NamedTuple):
    pr: int
    about: Checkpoint
    attempt: int = 0  # of a revision


@dataclass
class Requests:
    answered: dict[tuple[int, str], list[Request]] = field(default_factory=dict)  # by thread and source
    revised: list[Request] = field(default_factory=list)  # those whose revision updated its PR
    replies: list[Reply] = field(default_factory=list)  # owed, oldest first
    read_since: float = 0.0  # the last checkpoint of a release that read no commands; older ones never count

    def is_open(self, request: Request) -> bool:
        answered = self.answered.get((request.thread, request.source), [])
        return all(each.words == request.words and each.word != request.word for each in answered)

    def is_repeated_by(self, checkpoint: Checkpoint) -> bool:
        """A run and a command in a terminal may answer one request at the same moment. The first answer counts."""
        return isinstance(checkpoint.artifact, Control) and not all(map(self.is_open, checkpoint.artifact.requests))

    def add(self, checkpoint: Checkpoint, graph: CandidateGraph) -> None:
        if checkpoint.stored_version < 3:
            self.read_since = checkpoint.artifact.at
        revision = graph.revision
        match checkpoint.artifact:
            case Notification(replied_on=int(), key=key):
                self.replies = [reply for reply in self.replies if reply.about.id != key]
            case Control(requests=requests) as control if requests:
                self._add_answer(checkpoint, control, graph.next_number)
            case Draft() if revision:
                self.revised += revision.requests
                self._owe_news(Reply(revision.pr, checkpoint, revision.attempt))
            case Control(action="stop" | "not_revised") if revision:
                self._owe_news(Reply(revision.pr, checkpoint, revision.attempt))
            case Control(pr=int()) if revision:
                self.replies = [reply for reply in self.replies if reply.attempt != revision.attempt]

    def _add_answer(self, checkpoint: Checkpoint, control: Control, next_attempt: int) -> None:
        for request in control.requests:
            self.answered.setdefault((request.thread, request.source), []).append(request)
        if control.revises:
            self.replies.append(Reply(control.revises, checkpoint, next_attempt))
        else:
            prs = {request.thread for request in control.requests} - {checkpoint.issue}
            self.replies += [Reply(pr, checkpoint) for pr in prs]

    def _owe_news(self, news: Reply) -> None:
        """It replaces older news of the same revision that was never posted."""
        self.replies = [*(reply for reply in self.replies if reply.attempt != news.attempt), news]
