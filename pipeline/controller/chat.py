"""Tell chat the latest result, once."""

import time

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.checkpoints import CheckpointWriter
from pipeline.core.checkpoint import Checkpoint, Notification
from pipeline.notify import send
from pipeline.render.chat import chat_message


def unsent_news(active: ActiveFocus) -> Checkpoint | None:
    state = active.state
    return state.news.unsent(state.controls.wait, time.time()) if active.connection.settings.notify else None


def send_news(active: ActiveFocus, writer: CheckpointWriter) -> None:
    """Send, then record: a message is never lost, and is repeated only if the run dies between the two."""
    while (news := unsent_news(active)) and (chat := active.connection.settings.notify):
        reminder = news is active.state.controls.wait
        active.record.check_lease()
        send(chat, active.connection.secrets, chat_message(news, active.summary, active.issue, active.focus, reminder))
        writer.note(active.scope, Notification(key=news.id, reminder=reminder), about=news)
