"""From the comments and reviews on the forge to what writers ask for."""

import heapq
from collections.abc import Iterator, Sequence

from pipeline.core.artifacts import Request
from pipeline.core.commands import Word, command_words
from pipeline.core.state import IssueState
from pipeline.core.step import ObservedPR
from pipeline.core.text import one_line
from pipeline.forge.base import Comment, Forge, Remark

Written = tuple[float, Request]  # with its time


def open_requests(
    forge: Forge, state: IssueState, issue: int, comments: Sequence[Comment], prs: Sequence[ObservedPR]
) -> list[Request]:
    """In the order written. The forge is asked about an author's rights only for a request that has no answer."""
    threads = [[written for comment in comments for written in _requests(issue, comment, command_words(comment.body))]]
    threads += [list(_on_pr(pr, forge.conversation(pr.number))) for pr in prs if _is_listened_to(pr, state)]
    return [
        request
        for at, request in heapq.merge(*threads, key=lambda written: written[0])
        if at >= state.requests.read_since and state.requests.is_open(request) and forge.can_write(request.author)
    ]


def _is_listened_to(pr: ObservedPR, state: IssueState) -> bool:
    """A closed PR counts until the work is resumed, since people write that where they closed it."""
    if pr.state != "closed":
        return pr.state == "open"
    triage = state.controls.triage
    return state.prs.state_of(pr.number) == "open" or (triage is not None and triage.pr == pr.number)


def _on_pr(pr: ObservedPR, conversation: Sequence[Remark]) -> Iterator[Written]:
    last_approval = {each.author: place for place, each in enumerate(conversation) if each.kind == "approved"}
    for place, remark in enumerate(conversation):
        words = command_words(remark.body)
        still_objects = remark.kind == "changes_requested" and place > last_approval.get(remark.author, -1)
        if still_objects and "revise" not in words:
            words = (*words, "revise")
        for at, request in _requests(pr.number, remark, words):
            if request.word != "revise" or pr.state == "open":
                yield at, request


def _requests(thread: int, comment: Comment, words: tuple[Word, ...]) -> Iterator[Written]:
    for word in words:
        yield (
            comment.at,
            Request(thread=thread, source=comment.name, author=one_line(comment.author, 100), word=word, words=words),
        )
