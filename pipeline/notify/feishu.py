"""Feishu and Lark, through a group's custom bot or as an app."""

import base64
import hmac
import re
import time
from functools import partial
from typing import Any

import requests

from pipeline.core.errors import ChatError
from pipeline.core.settings import NotifySettings
from pipeline.core.shape import digest
from pipeline.core.text import Secrets
from pipeline.notify import wire
from pipeline.notify.message import Message, encode, fit
from pipeline.retry import TransientError

MAX_WEBHOOK_BYTES = 20_000
MAX_APP_BYTES = 30_000

_THROTTLED = {11232, 230020, 99991400}
_STILL_SENDING = 230049
_FIXES = {
    19021: "Set `secret_env` to the variable that holds the bot's signing secret, and check this machine's clock.",
    19022: "Add this machine's address to the bot's IP list.",
    19024: "Add the keyword `Key` to the bot's security settings; every message holds it.",
    230002: "Add the app's bot to the group.",
    230006: "Turn on the app's bot feature, and publish the app.",
    99991672: "Give the app the scope `im:message:send_as_bot`, and publish it.",
}


def send_by_webhook(settings: NotifySettings, secrets: Secrets, message: Message) -> None:
    url = wire.webhook(settings.webhook_env, secrets)
    signature = _signature(wire.credential(settings.secret_env, secrets)) if settings.secret_env else {}

    def payload(shown: Message) -> object:
        return {**signature, "msg_type": "post", "content": {"post": _post(shown)}}

    read = partial(_answer, secrets, f"Check that {settings.webhook_env} holds a live Feishu bot's webhook.")
    wire.post(url, fit(message, secrets, payload, MAX_WEBHOOK_BYTES), read, repeatable=False)


def send_as_app(settings: NotifySettings, secrets: Secrets, message: Message) -> None:
    login = {"app_id": settings.app_id, "app_secret": wire.credential(settings.secret_env, secrets)}
    fix = f"Check `app_id`, `api_url` and the app secret in {settings.secret_env}."
    url = f"{settings.api_url}/open-apis/auth/v3/tenant_access_token/internal"
    token = wire.post(url, encode(login), partial(_answer, secrets, fix), repeatable=True).get("tenant_access_token")
    if not isinstance(token, str) or not re.fullmatch("[!-~]+", token):
        raise ChatError(f"Feishu gave no access token. {fix}")
    secrets.add(token)
    uuid = digest([settings.chat_id, message.key])[:48]  # Feishu takes 50 characters, and remembers them for an hour

    def payload(shown: Message) -> object:
        content = encode(_post(shown)).decode()
        return {"receive_id": settings.chat_id, "msg_type": "post", "content": content, "uuid": uuid}

    url = f"{settings.api_url}/open-apis/im/v1/messages?receive_id_type=chat_id"
    read = partial(_answer, secrets, "Check `chat_id`, and that the app's bot may write in that group.")
    wire.post(url, fit(message, secrets, payload, MAX_APP_BYTES), read, repeatable=True, token=token)


def _signature(secret: str) -> dict[str, str]:
    now = str(int(time.time()))
    mac = hmac.digest(f"{now}\n{secret}".encode(), b"", "sha256")  # the secret is part of the key; the message is empty
    return {"timestamp": now, "sign": base64.b64encode(mac).decode()}


def _inert(text: str) -> str:
    """Feishu documents no escape for its tags, such as `<at>`, so their opening bracket becomes a full-width one."""
    return re.sub(r"<(?=\s*/?[A-Za-z])", "\N{FULLWIDTH LESS-THAN SIGN}", text)


def _post(message: Message) -> object:
    def row(text: str, tag: str = "text", **more: str) -> list[dict[str, str]]:
        return [{"tag": tag, "text": _inert(text) or " ", **more}]

    links = [row(label, "a", href=url) for label, url in message.links.items()]
    rows = [*map(row, message.lines), *links, row(f"Key: {message.key}")]
    return {"zh_cn": {"title": _inert(message.title), "content": rows}}


def _answer(secrets: Secrets, fix: str, response: requests.Response) -> dict[str, Any]:
    """Feishu's verdict is in the body, whatever the HTTP status."""
    try:
        answer: dict[str, Any] = response.json()
        code = int(answer["code"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise ChatError(
            f"The chat address did not answer as Feishu does (HTTP {response.status_code}). {fix}"
        ) from None
    if code in _THROTTLED:
        raise wire.throttled(response)
    if code == _STILL_SENDING:
        raise TransientError("is still sending", maybe_stored=True)
    if code:
        cause = wire.quoted(f"code {code}: {answer.get('msg')}", secrets)
        raise ChatError(f"Feishu refused the message ({cause}). {_FIXES.get(code, fix)}")
    return answer
