"""One connection from a program: read each request, pass it upstream, and stream the reply back."""

import hmac
import json
import os
import re
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import requests
import urllib3

from pipeline.core.settings import GatewaySettings
from pipeline.core.text import MIN_SECRET
from pipeline.gateway.meter import Meter, worst_case
from pipeline.gateway.rules import NOT_RETURNED, Redactor, Refusal, Request, admit
from pipeline.gateway.spend_limiter import Reservation, SpendLimiter

MAX_BODY = 64 << 20
_TIMEOUTS = (30, 900)  # to connect, and between two bytes of a reply


@dataclass(frozen=True)
class Route:
    """One gateway, for one launch."""

    name: str
    settings: GatewaySettings
    key: str = field(repr=False)
    placeholder: str
    ca_file: Path | None
    limiter: SpendLimiter


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, connection: socket.socket, route: Route, private: bool) -> None:
        """A `private` connection comes from the sandbox's own network, which nobody else can reach."""
        self.request, self.client_address = connection, connection.getpeername()
        self._route, self._private = route, private
        self._session = requests.Session()
        self._reply: requests.Response | None = None

    def serve(self) -> None:
        self.setup()
        with self._session, suppress(OSError, urllib3.exceptions.HTTPError):  # either side may hang up
            try:
                self.handle()
            finally:
                self.finish()

    def abort(self) -> None:
        """Hang up on both sides, from another thread, so that the upstream stops generating."""
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)
        if reply := self._reply:
            with suppress(OSError, ValueError, RuntimeError):  # it ended meanwhile
                reply.raw.shutdown()

    def log_message(self, format: str, *args: Any) -> None:
        """Request lines are a program's text, and stay out of the controller's log."""

    def _relay(self) -> None:
        route, prices = self._route, self._route.settings.prices
        try:
            if not (self._private or self._has_placeholder() or _same_user(self.request)):
                raise Refusal(401, f"Send the value of {route.settings.key_env} as the API key.")
            body = self._body()
            request = admit(route.settings, route.key, self.command, self.path, self.headers.items())
            reservation = Reservation(0.0, Meter(None))
            if prices:
                if "content-encoding" in request.headers:
                    raise Refusal(415, "A compressed request cannot be priced. Turn request compression off.")
                reservation = Reservation(worst_case(prices, request.method, request.path, body), Meter(prices))
            with route.limiter.reserve(reservation), self._send(request, body, reservation) as self._reply:
                self._return(self._reply, reservation)
        except Refusal as refusal:
            self._refuse(refusal)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _relay

    def _has_placeholder(self) -> bool:
        words = re.split(r"[\s?&=]", " ".join([self.path, *self.headers.values()]))
        return any(hmac.compare_digest(word.encode(), self._route.placeholder.encode()) for word in words)

    def _body(self) -> bytes:
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self._read(self.headers.get("content-length", "0"), 10, MAX_BODY)
        body = bytearray()
        while chunk := self._read(self.rfile.readline(256).partition(b";")[0], 16, MAX_BODY - len(body)):
            body += chunk
            self.rfile.readline(2)
        self.rfile.readline(2)
        return bytes(body)

    def _read(self, length: str | bytes, base: int, limit: int) -> bytes:
        try:
            size = int(length, base)
        except ValueError:
            size = -1
        if size > limit:
            raise Refusal(413, f"The request is over {MAX_BODY >> 20} MiB.")
        if size < 0 or len(data := self.rfile.read(size)) < size:
            raise Refusal(400, "The request's body does not have the length that it states.")
        return data

    def _send(self, request: Request, body: bytes, reservation: Reservation) -> requests.Response:
        route, session = self._route, self._session
        try:
            prepared = requests.Request(request.method, request.url, request.headers, data=body).prepare()
            options: Any = session.merge_environment_settings(
                request.url, {}, True, str(route.ca_file) if route.ca_file else None, None
            )
            if request.url.startswith("http:"):  # on loopback; a proxy would see the key in the clear
                options["proxies"] = {}
            # The adapter, unlike the session, knows nothing of redirects, cookies and .netrc.
            reply = session.get_adapter(request.url).send(prepared, timeout=_TIMEOUTS, **options)
        except requests.RequestException as error:
            cause = error.args[0] if error.args else None
            # Only a failure to connect or to verify the peer shows that the upstream never saw the request.
            reservation.billed = not isinstance(cause, urllib3.exceptions.MaxRetryError | str)
            reason = getattr(cause, "reason", error)
            raise Refusal(502, f"No reply from {route.settings.upstream}: {reason}") from None
        reservation.billed = reply.status_code < 300
        return reply

    def _return(self, reply: requests.Response, reservation: Reservation) -> None:
        if reply.headers.get("content-encoding", "identity").lower() not in ("identity", *reply.raw.CONTENT_DECODERS):
            raise Refusal(502, "The upstream's reply is in an encoding that cannot be checked for the key.")
        redactor = self._redactor()
        self.send_response_only(reply.status_code)
        for name, value in reply.raw.headers.items():
            line = f"{name}: {value}".encode("latin-1")
            if not NOT_RETURNED.fullmatch(name) and redactor.whole(line) == line:
                self.send_header(name, " ".join(value.split()))
        if self.command == "HEAD" or reply.status_code in (204, 304):
            self.end_headers()
            return
        chunked = self.request_version == "HTTP/1.1"
        self.send_header(*(("Transfer-Encoding", "chunked") if chunked else ("Connection", "close")))
        self.end_headers()

        def write(data: bytes) -> None:
            if data:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data) if chunked else data)

        while chunk := reply.raw.read1(1 << 16, decode_content=True):
            reservation.meter.feed(chunk)
            write(redactor.feed(chunk))
        reservation.meter.close()
        write(redactor.close())
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _refuse(self, refusal: Refusal) -> None:
        error = {"type": "gateway_error", "message": f"Gateway `{self._route.name}`: {refusal}"}
        body = self._redactor().whole(json.dumps({"type": "error", "error": error}).encode())
        self.send_response_only(refusal.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def _redactor(self) -> Redactor:
        """Local model servers take a word such as "none" for a key, and replies must keep that word."""
        return Redactor(self._route.key if len(self._route.key) >= MIN_SECRET else self._route.placeholder)


def _same_user(connection: socket.socket) -> bool:
    """Whether the other end of a loopback connection is an open socket of the controller's own user."""
    theirs, ours = (
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (connection.getpeername(), connection.getsockname())
    )
    tables = Path("/proc/net").glob("tcp*")
    rows = (line.split() for table in tables for line in table.read_text().splitlines() if theirs in line)
    # A closed socket is listed as root's, whoever held it; only an open one has an inode.
    return any(
        row[1].endswith(theirs) and row[2].endswith(ours) and row[7] == str(os.geteuid()) and row[9] != "0"
        for row in rows
    )
