"""The GitHub stand-in's wire: a threaded HTTP server that logs requests, injects faults and serves real git."""

import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps

from tests.support.hosts import GIT_ENV


@dataclass
class Request:
    method: str
    path: str
    query: str
    headers: Message = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def is_git(self):
        return self.path.endswith(("/info/refs", "/git-upload-pack", "/git-receive-pack"))

    @property
    def is_write(self):
        if self.is_git:  # git probes without credentials, or with an empty request, before it pushes
            return self.path.endswith("/git-receive-pack") and "Authorization" in self.headers and self.body != b"0000"
        return self.method != "GET" and not self.path.endswith("/graphql")


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def json_response(status, value, headers=None):
    return Response(status, dumps(value).encode(), {"Content-Type": "application/json", **(headers or {})})


@dataclass
class Fault:
    """What happens instead of the usual: act or not, call `callback`, then give `response` or drop the connection."""

    act: bool
    response: Response | None = None
    callback: Callable[[], object] = lambda: None


def answer(status, message="Injected", headers=None):
    """Answer without acting."""
    return Fault(False, json_response(status, {"message": message}, headers))


def act_then_answer(status=502):
    return Fault(True, Response(status, b"<html>Unicorn!</html>", {"Content-Type": "text/html"}))


def drop(callback=lambda: None):
    """Call back, then drop the connection without acting."""
    return Fault(False, None, callback)


def act_then_drop(callback=lambda: None):
    return Fault(True, None, callback)


def rate_limit(seconds=0, *, primary=False, status=403):
    if primary:
        headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time() + seconds)}
        return answer(status, "API rate limit exceeded", headers)
    return answer(status, "You have exceeded a secondary rate limit", {"Retry-After": seconds})


def git_backend(bare, request):
    """Answer one smart-HTTP request with git's own CGI program."""
    service = "info/refs" if request.method == "GET" else request.path.rpartition("/")[2]
    env = GIT_ENV | {
        "GIT_PROJECT_ROOT": str(bare),
        "GIT_HTTP_EXPORT_ALL": "1",
        "GIT_PROTOCOL": request.headers.get("Git-Protocol", ""),
        "GIT_CONFIG_PARAMETERS": "'receive.autogc=false' 'core.fsync=none'",
        "REMOTE_USER": "stand-in",
        "REQUEST_METHOD": request.method,
        "PATH_INFO": f"/{service}",
        "QUERY_STRING": request.query,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
    }
    output = subprocess.run(["git", "http-backend"], input=request.body, env=env, capture_output=True).stdout
    head, _, body = output.partition(b"\r\n\r\n")
    headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return Response(int(headers.pop("Status", "200")[:3]), body, headers)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, EOFError):  # tests kill their clients
            super().handle()

    def _exactly(self, size):
        data = self.rfile.read(size)
        if len(data) < size:
            raise EOFError
        return data

    def _body(self):
        # libgit2 sends a push in small writes, each of which would wait 40 ms for a delayed acknowledgement.
        self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self._exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline() or b"0", 16):
            chunks.append(self._exactly(size + 2)[:-2])
        self._exactly(2)
        return b"".join(chunks)

    def _serve(self):
        path, _, query = self.path.partition("?")
        response = self.server.respond(Request(self.command, path, query, self.headers, self._body()))
        if response is None:
            self.close_connection = True
            return
        self.send_response(response.status)
        for name, value in (response.headers | {"Content-Length": len(response.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def serving(respond):
    """Serve `respond(request) -> Response | None` on loopback; gives the address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.respond = respond
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
            thread.join()
