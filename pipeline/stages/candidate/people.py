"""What people with write access have said, for the brief."""

from collections.abc import Callable
from typing import Any

from pipeline.core.state import IssueState
from pipeline.core.text import clip
from pipeline.forge.base import Forge


def people_facts(state: IssueState, forge: Forge, issue: int, tidy: Callable[[str], str]) -> dict[str, Any]:
    """`tidy` takes out of a text what the agent must not read."""
    comments = [comment for number in state.prs.closed[-3:] for comment in forge.reviews(number)]
    by_writers = [comment.body for comment in comments if comment.body.strip() and forge.can_write(comment.author)]
    return {"reviews": [clip(tidy(body), 3000) for body in by_writers[-20:]]}
