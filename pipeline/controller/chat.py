"""Tell chat the latest result, and a PR the replies that it is owed. Each is told once."""

import time

from pipeline.controller import replies
from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.checkpoints import CheckpointWriter
from pipeline.core.artifacts import Notification
from pipeline.core.checkpoint import Checkpoint
from pipeline.notify import send
from pipeline.render.chat import chat_message


def unsent_news(active: ActiveFocus) -> bool:
    return bool(replies.owed(active) or _unsent_to_chat(active))


def send_news(active: ActiveFocus, writer: CheckpointWriter) -> None:
    try:
        replies.post(active, writer)
    finally:  # a locked PR must not silence chat
        _send_to_chat(active, writer)


def _unsent_to_chat(active: ActiveFocus) -> Checkpoint | None:
    state = active.state
    return state.news.unsent(state.controls.wait, time.time()) if active.connection.settings.notify else None


def _send_to_chat(active: ActiveFocus, writer: CheckpointWriter) -> None:
    """Send, then record: a message is never lost, and is repeated only if the run dies between the two."""
    while (news := _unsent_to_chat(active)) and (chat := active.connection.settings.notify):
        reminder = news is active.state.controls.wait
        active.record.check_lease()
        send(chat, active.connection.secrets, chat_message(news, active.summary, active.issue, active.focus, reminder))
        writer.note(active.scope, Notification(key=news.id, reminder=reminder), about=news)
