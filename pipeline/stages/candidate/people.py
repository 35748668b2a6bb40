"""What people with write access have said, for the brief."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from pipeline.core.commands import without_commands
from pipeline.core.issue import prose
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Revision
from pipeline.core.text import clip, one_line
from pipeline.forge.base import Comment, Forge, Remark

# In characters
MAX_PROSE, MAX_COMMENT = 12_000, 4000
ROOM, REVISION_ROOM, EARLIER_ROOM = 12_000, 30_000, 6000  # for each list of comments
PER_COMMENT = 40  # what its heading counts for


def people_facts(state: IssueState, forge: Forge, issue: int, tidy: Callable[[str], str]) -> dict[str, Any]:
    """`tidy` takes out of a text what the agent must not read."""
    writers, found, comments = _Writers(forge, tidy), forge.issue(issue), forge.comments(issue)
    on_closed_prs = [remark for number in state.prs.closed[-3:] for remark in forge.reviews(number)]
    revision = state.graph.revision
    return {
        "issue_text": clip(tidy(prose(found.body)), MAX_PROSE) if found else "",
        "hints": writers.newest(comments, ROOM),
        "reviews": [_as_text(each) for each in writers.newest(on_closed_prs, ROOM)],
        "revision": _revision(revision, state, forge, comments, writers) if revision else None,
    }


@dataclass(frozen=True)
class _Writers:
    forge: Forge
    tidy: Callable[[str], str]

    def newest(self, comments: Sequence[Comment], room: int) -> list[dict[str, Any]]:
        """As many of the writers' latest comments as fit, oldest first."""
        kept = []
        for comment in reversed(comments):
            if (text := without_commands(comment.body)) and self.forge.can_write(comment.author):
                entry = {
                    "author": one_line(comment.author, 80),
                    "text": clip(self.tidy(text), MAX_COMMENT),
                    **self._place(comment),
                }
                room -= len(entry["text"]) + len(entry.get("path", "")) + PER_COMMENT
                if room < 0:
                    break
                kept.append(entry)
        return kept[::-1]

    def _place(self, comment: Comment) -> dict[str, Any]:
        if isinstance(comment, Remark) and comment.path:
            return {"path": one_line(self.tidy(comment.path), 500), "line": comment.line}
        return {}


def _as_text(entry: dict[str, Any]) -> str:
    place = ":".join(str(entry[key]) for key in ("path", "line") if entry.get(key))
    return f"{place}: {entry['text']}" if place else str(entry["text"])


def _revision(
    revision: Revision, state: IssueState, forge: Forge, on_issue: Iterable[Comment], writers: _Writers
) -> dict[str, Any]:
    """What was written up to the last request that was carried out is `earlier`. The rest is still to do."""
    remarks = forge.reviews(revision.pr)
    done = {request.source for request in state.requests.revised if request.thread == revision.pr}
    start = max((place + 1 for place, remark in enumerate(remarks) if remark.name in done), default=0)
    asked_on_issue = {request.source for request in revision.requests if request.thread != revision.pr}
    to_do = [*remarks[start:], *(comment for comment in on_issue if comment.name in asked_on_issue)]
    return {
        "pr": revision.pr,
        "comments": writers.newest(to_do, REVISION_ROOM),
        "earlier": writers.newest(remarks[:start], EARLIER_ROOM),
    }
