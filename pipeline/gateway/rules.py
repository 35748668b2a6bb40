"""Which requests pass, where the key goes in them, and how it is kept out of replies. No I/O."""

import base64
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote, urlsplit

from pipeline.core.settings import GatewaySettings

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_AUTH = ("x-api-key", "authorization", "x-goog-api-key", "api-key")
_PER_HOP = r"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|content-length"
# These could pick another host, path or method than the one checked, or a reply in which the key cannot be seen.
_NOT_SENT = re.compile(
    rf"{_PER_HOP}|host|expect|accept-encoding|range|forwarded|x-(forwarded|original|rewrite|http-method|method)\b.*"
)
NOT_RETURNED = re.compile(rf"{_PER_HOP}|content-encoding|set-cookie|alt-svc", re.IGNORECASE)


class Refusal(Exception):
    """The gateway answers this request itself."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Request:
    method: str
    path: str  # decoded, as it was checked
    url: str
    headers: dict[str, str]


def admit(gateway: GatewaySettings, key: str, method: str, target: str, sent: Iterable[tuple[str, str]]) -> Request:
    """The request to make upstream, with the key."""
    raw, _, query = target.partition("?")
    raw = re.sub("/+", "/", raw)
    path = unquote(raw)
    if not re.fullmatch(r"/[!-~]*", target) or "#" in target or re.search(r"/\.\.?(/|$)|[\\;%?#\x00-\x1f]", path):
        raise Refusal(400, "Give a plain path, with no host, dot segment, backslash or double encoding.")
    _check_allowed(gateway, method, path)
    headers, query = _with_key(gateway, key, _forwarded_headers(sent), query)
    url = gateway.upstream + raw + (f"?{query}" if query else "")
    return Request(method, path, url, headers | {"accept-encoding": "identity"})


def _check_allowed(gateway: GatewaySettings, method: str, path: str) -> None:
    if method not in _METHODS or (gateway.methods and method not in map(str.upper, gateway.methods)):
        raise Refusal(403, f"{method} is not among this gateway's `methods`.")
    spellings = (path, urlsplit(gateway.upstream).path + path)
    if gateway.paths and not any(_matches(text, pattern) for text in spellings for pattern in gateway.paths):
        raise Refusal(403, f"{path} is not among this gateway's `paths`.")
    if gateway.prices and method == "POST" and re.search(r"/batches|:batchGenerate|/fine_tuning", path):
        raise Refusal(403, "A batch or training job is billed later, so a gateway with `prices` cannot meter it.")


def _forwarded_headers(sent: Iterable[tuple[str, str]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for name, value in ((name.lower(), " ".join(value.split())) for name, value in sent):
        if name == "upgrade" and value.lower() == "websocket":
            raise Refusal(426, "WebSockets are not carried. Use plain HTTP.")
        if not _NOT_SENT.fullmatch(name.replace("_", "-")):
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    return headers


def _with_key(gateway: GatewaySettings, key: str, sent: dict[str, str], query: str) -> tuple[dict[str, str], str]:
    """The headers and the query, with the real key in place of whatever the program sent as one."""
    fields = list(filter(None, query.split("&")))
    kept = [field for field in fields if unquote(field.partition("=")[0]) != "key"]
    headers = {name: value for name, value in sent.items() if name not in _AUTH}
    key_headers = [name for name in _AUTH if name in sent]
    if gateway.header:
        key_headers = [gateway.header.lower()]
    elif kept != fields:
        kept.append(f"key={quote(key, safe='')}")
    elif not key_headers:
        key_headers = [_usual_header(gateway.upstream, headers)]
    for name in key_headers:
        headers[name] = f"Bearer {key}" if name == "authorization" and " " not in key else key
    return headers, "&".join(kept)


def _matches(path: str, pattern: str) -> bool:
    return fnmatchcase(path, "/" + pattern.lstrip("/") + ("*" if pattern.endswith("/") else ""))


def _usual_header(upstream: str, headers: dict[str, str]) -> str:
    host = urlsplit(upstream).hostname
    if host == "api.anthropic.com" or "anthropic-version" in headers:
        return "x-api-key"
    return "x-goog-api-key" if host == "generativelanguage.googleapis.com" else "authorization"


class Redactor:
    """Takes the key out of a stream. It holds back only an ending that could be the key's start, so events flow."""

    def __init__(self, key: str) -> None:
        escaped = json.dumps(key)[1:-1]
        forms = {key, quote(key, safe=""), escaped, escaped.replace("/", "\\/")}
        forms.add(base64.b64encode(key.encode()).decode().rstrip("="))
        self._forms = sorted((form.encode() for form in forms), key=len, reverse=True)
        self._held = b""

    def whole(self, data: bytes) -> bytes:
        for form in self._forms:
            data = data.replace(form, b"[secret]")
        return data

    def feed(self, chunk: bytes) -> bytes:
        data = self.whole(self._held + chunk)
        starts = range(max(0, len(data) - len(self._forms[0])), len(data))
        cut = next((at for at in starts if any(form.startswith(data[at:]) for form in self._forms)), len(data))
        self._held = data[cut:]
        return data[:cut]

    def close(self) -> bytes:
        return self._held
