"""The chat message about a checkpoint."""

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.contract import Focus
from pipeline.forge.base import Issue
from pipeline.notify import Message
from pipeline.render.headline import headline
from pipeline.render.summary import IssueSummary


def chat_message(news: Checkpoint, summary: IssueSummary, issue: Issue, focus: Focus, reminder: bool) -> Message:
    title, sentence = headline(news)
    lines = [sentence, "This has lasted over a day."] if reminder else [sentence]
    lines += [f"Goal: {focus.goal}", f"Spent: {summary.spend}."]
    links = {"Issue": issue.url}
    if summary.draft:
        links["PR"] = summary.draft.url
    return Message(news.id[:12], f"Focus {issue.number} · {title}", lines, links)
