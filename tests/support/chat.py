"""Loopback stand-ins for Feishu and Slack. They check what the services' documents say that the services check."""

import base64
import hashlib
import hmac
import html
import json
import re
import threading
import time
from contextlib import contextmanager

from tests.support.github_http import Response, json_response, serving

KINDS = ("feishu", "feishu-app", "slack")
HOOK_TOKEN = "made-up-hook-5d1c0a77"
SECRET = "made-up-chat-secret-91b3"
TENANT_TOKEN = "t-made-up-tenant-40e2"
HOOKS = {"feishu": f"/open-apis/bot/v2/hook/{HOOK_TOKEN}", "slack": f"/services/T0/B0/{HOOK_TOKEN}"}


def feishu(code, msg, status=200, **more):
    return json_response(status, {"code": code, "msg": msg, **more})


class Chat:
    """`settings` is the [notify] table and `env` the variables that it names; `messages` are the delivered texts.

    While `down`, every request gets a 503. Each of `faults` (see `github_http.Fault`) strikes one message request.
    """

    def __init__(self, kind, signed):
        self.kind, self.signed = kind, signed
        self.down = False
        self.messages, self.pings, self.requests, self.faults = [], [], [], []
        self._uuids = set()
        self._lock = threading.Lock()

    def listen_at(self, url):
        if self.kind == "feishu-app":
            self.settings = {"app_id": "cli_focus", "chat_id": "oc_team", "api_url": url, "secret_env": "CHAT_SECRET"}
            self.env = {"CHAT_SECRET": SECRET}
        else:
            self.settings, self.env = {"webhook_env": "CHAT_WEBHOOK"}, {"CHAT_WEBHOOK": url + HOOKS[self.kind]}
        if self.kind == "feishu" and self.signed:
            self.settings["secret_env"], self.env["CHAT_SECRET"] = "CHAT_SECRET", SECRET
        self.settings["kind"] = self.kind

    def respond(self, request):
        if self.down:
            return Response(503, b"Service Unavailable")
        if (self.kind, request.path) == ("feishu-app", "/open-apis/auth/v3/tenant_access_token/internal"):
            if json.loads(request.body) != {"app_id": "cli_focus", "app_secret": SECRET}:
                return feishu(10014, "app secret invalid")
            return feishu(0, "ok", tenant_access_token=TENANT_TOKEN, expire=7200)
        with self._lock:
            self.requests.append(request)
            if not self.faults:
                return self._take(request)
            fault = self.faults.pop(0)
            if fault.act:
                self._take(request)
        fault.callback()
        return fault.response

    def _take(self, request):
        if request.method != "POST" or request.headers.get_content_type() != "application/json":
            return Response(400, b"invalid_payload")
        take = {"feishu": self._bot, "feishu-app": self._app, "slack": self._slack}[self.kind]
        return take(request, json.loads(request.body))

    def _slack(self, request, body):
        if request.path != HOOKS["slack"]:
            return Response(404, b"no_service")
        if not (text := body.get("text")):
            return Response(400, b"no_text")
        self.pings += re.findall(r"<[!@#][^>]*>", text)
        self.messages.append(html.unescape(text[:4000]))  # a longer text is not sure to arrive whole
        return Response(200, b"ok")

    def _bot(self, request, body):
        if request.path != HOOKS["feishu"]:
            return feishu(19001, "param invalid: incoming webhook access token invalid")
        if len(request.body) > 20_000 or body["msg_type"] != "post":
            return feishu(9499, "Bad Request", 400)
        if self.signed:
            stamp = body.get("timestamp", "0")
            mac = hmac.new(f"{stamp}\n{SECRET}".encode(), digestmod=hashlib.sha256).digest()
            if body.get("sign") != base64.b64encode(mac).decode() or abs(time.time() - int(stamp)) > 3600:
                return feishu(19021, "sign match fail or timestamp is not within one hour from current time")
        return self._show(body["content"]["post"])

    def _app(self, request, body):
        if (request.path, request.query) != ("/open-apis/im/v1/messages", "receive_id_type=chat_id"):
            return Response(404, b"404 page not found")
        if request.headers["Authorization"] != f"Bearer {TENANT_TOKEN}":
            return feishu(99991663, "Invalid access token for authorization", 400)
        if body["receive_id"] != "oc_team":
            return feishu(230002, "The bot can not be outside the group", 400)
        if len(request.body) > 30_000:
            return feishu(230025, "The length of the message content reaches its limit", 400)
        if not isinstance(body["content"], str) or len(body.get("uuid", "")) > 50 or body["msg_type"] != "post":
            return feishu(230001, "Your request contains an invalid request parameter", 400)
        if body.get("uuid") in self._uuids:
            return feishu(0, "success")
        if "uuid" in body:
            self._uuids.add(body["uuid"])
        return self._show(json.loads(body["content"]))

    def _show(self, post):
        (page,) = post.values()
        parts = [part for row in page["content"] for part in row]
        lines = [f"{part['text']}: {part['href']}" if part["tag"] == "a" else part["text"] for part in parts]
        self.messages.append("\n".join([page["title"], *lines]))
        self.pings += re.findall(r"<\s*at\b[^>]*>", self.messages[-1])
        return feishu(0, "success", data={"message_id": f"om_{len(self.messages)}"})


@contextmanager
def chat_server(kind, *, signed=True):
    chat = Chat(kind, signed)
    with serving(chat.respond) as url:
        chat.listen_at(url)
        yield chat
