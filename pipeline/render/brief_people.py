"""The brief's sections on what people have said. Their words are instructions, so they are quoted and not fenced."""

from collections.abc import Iterator
from typing import Any

from pipeline.render.markdown import code


def people_sections(facts: dict[str, Any]) -> Iterator[str]:
    if revision := facts["revision"]:
        yield from _revision(revision)
    if facts["issue_text"]:
        yield f"## What the issue says\n\n{_quote(facts['issue_text'])}"
    if facts["hints"]:
        yield "## The team's comments on the issue, oldest first\n\nFollow them. Where two disagree, the later one holds."
        yield from map(_comment, facts["hints"])
    if facts["reviews"]:
        yield "## Reviewers closed an earlier PR\n\nThat patch will not be offered again. Take their comments into account."
        yield from map(_quote, facts["reviews"])


def _revision(revision: dict[str, Any]) -> Iterator[str]:
    yield f"## Your task: revise PR {revision['pr']}"
    yield (
        "The workspace holds the patch of that PR, and reviewers ask for the changes below. Make those changes and no others. "
        "The score need not rise, but every case that passes now must keep passing. You have this one turn. Your summary "
        "answers the reviewers: say what you changed, and why you left anything as it was."
    )
    yield from map(_comment, revision["comments"])
    if not revision["comments"]:
        yield "They wrote no details. If nothing else in this brief says what they want, change nothing and ask in your summary."
    if revision["earlier"]:
        yield "### Asked before the last revision\n\nDo not undo these, unless a comment above says so."
        yield from map(_comment, revision["earlier"])


def _comment(comment: dict[str, Any]) -> str:
    place = f" on {code(comment['path'], 500)}" if comment.get("path") else ""
    line = f", line {comment['line']}" if comment.get("line") else ""
    return f"{code(comment['author'])}{place}{line}:\n\n{_quote(comment['text'])}"


def _quote(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())
