"""Deliver a short message to a Feishu or Slack group."""

from pipeline.core.settings import NotifySettings
from pipeline.core.text import Secrets
from pipeline.notify import feishu, slack
from pipeline.notify.message import Message

__all__ = ["Message", "send"]

_KINDS = {"feishu": feishu.send_by_webhook, "feishu-app": feishu.send_as_app, "slack": slack.send}


def send(settings: NotifySettings, secrets: Secrets, message: Message) -> None:
    """Return once the service has confirmed the message, else raise `ChatError`. One call never delivers twice."""
    _KINDS[settings.kind](settings, secrets, message)
