"""A scripted model on loopback, which real coding agents can talk to. Each request takes the next step."""

import json
import re
import threading
from collections import deque
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.support.model_wire import ROUTES, Reply

# What each agent calls its shell tool, and the argument that holds the command.
_SHELLS = {"Bash": "command", "bash": "command", "run_shell_command": "command", "exec_command": "cmd"}


@dataclass(frozen=True)
class Say:
    text: str


@dataclass(frozen=True)
class Shell:
    """Call the shell tool that the request offers."""

    command: str


@dataclass(frozen=True)
class Hang:
    """Set `hanging`, and never answer."""


def _tools(holder):
    """The tools on offer, however the format groups them."""
    for group in ("input", "tools", "functionDeclarations", "function_declarations"):
        for item in holder.get(group) or ():
            yield item.get("function", item)
            yield from _tools(item) if item.get("type") in (None, "additional_tools", "namespace") else ()


def _reply(step, request):
    if isinstance(step, Say):
        return Reply(step.text)
    shell = next(tool for tool in _tools(request) if tool.get("name") in (*_SHELLS, "exec"))
    if shell["name"] == "exec":  # Codex gives its newer models one tool, which runs JavaScript
        return Reply(
            "Running a command.", "exec", f"text(await tools.exec_command({json.dumps({'cmd': step.command})}))"
        )
    arguments = {_SHELLS[shell["name"]]: step.command}
    if "description" in shell.get("parameters", {}).get("required", ()):
        arguments["description"] = "Run a command"
    return Reply("Running a command.", shell["name"], arguments)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        wire = next((wire for route, wire in ROUTES.items() if re.fullmatch(route, path)), None)
        if not wire:
            return self._refuse(404, "not_found_error", f"No route for {path}")
        keys = [self.headers.get(name, "") for name in ("x-api-key", "x-goog-api-key", "Authorization")]
        if model.key not in (key.removeprefix("Bearer ") for key in keys):
            return self._refuse(401, "authentication_error", "Wrong key")
        request = json.loads(body)
        model.requests.append(request)
        if not model.steps:
            return self._refuse(400, "invalid_request_error", "The script has ended")
        step = model.steps.popleft()
        if isinstance(step, Hang):
            model.hanging.set()
            return model.closing.wait()
        return self._send(200, wire(_reply(step, request), request))

    def _refuse(self, status, kind, message):
        self._send(status, {"type": "error", "error": {"type": kind, "code": status, "message": message}})

    def _send(self, status, answer):
        streams = isinstance(answer, list)
        body = ("".join(map(_event, answer)) if streams else json.dumps(answer)).encode()
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _event(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


class ScriptedModel(ThreadingHTTPServer):
    """Answers only requests that carry `key`. Once the steps run out, every request fails with HTTP 400."""

    def __init__(self, key):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.key = key
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.hanging, self.closing = threading.Event(), threading.Event()
        self.play()

    def play(self, *steps):
        """Start a new script, and forget the requests so far."""
        self.steps = deque(steps)
        self.requests = []
        self.hanging.clear()

    @property
    def heard(self):
        """Everything that was sent to the model since `play`."""
        return json.dumps(self.requests, ensure_ascii=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
