"""Slack, through an incoming webhook."""

import html

import requests

from pipeline.core.errors import ChatError
from pipeline.core.settings import NotifySettings
from pipeline.core.text import Secrets
from pipeline.notify import wire
from pipeline.notify.message import Message, fit

MAX_BYTES = 4_000  # Slack advises at most 4,000 characters

_FIXES = {
    "channel_is_archived": "Unarchive the channel, or make a webhook for another one.",
    "action_prohibited": "Ask a workspace admin to let the app post there.",
    "posting_to_general_channel_denied": "Make a webhook for another channel.",
}


def send(settings: NotifySettings, secrets: Secrets, message: Message) -> None:
    def read(response: requests.Response) -> None:
        word = response.text.strip()
        if (response.status_code, word) != (200, "ok"):
            fix = _FIXES.get(word, f"Check that {settings.webhook_env} holds a live Slack incoming webhook.")
            raise ChatError(
                f"Slack refused the message (HTTP {response.status_code}: {wire.quoted(word, secrets)}). {fix}"
            )

    url = wire.webhook(settings.webhook_env, secrets)
    wire.post(url, fit(message, secrets, _payload, MAX_BYTES), read, repeatable=False)


def _payload(message: Message) -> object:
    links = [f"{label}: {url}" for label, url in message.links.items()]
    text = "\n".join([message.title, *message.lines, *links, f"Key: {message.key}"])
    return {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
