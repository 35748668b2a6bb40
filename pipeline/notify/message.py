"""A message, and how it is cut to fit a service's limit."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from urllib.parse import quote

from pipeline.core.text import Secrets, one_line, plural

MAX_LINES = 200


@dataclass(frozen=True)
class Message:
    """All of it is plain text. `key` names the message, so that a reader can tell a repeat; `links` maps label to URL."""

    key: str
    title: str
    lines: Sequence[str] = ()
    links: Mapping[str, str] = field(default_factory=dict)


def encode(payload: object) -> bytes:
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).encode()


def fit(message: Message, secrets: Secrets, payload: Callable[[Message], object], limit: int) -> bytes:
    """The request body, of at most `limit` bytes. The last lines go first, then the last links; title and key stay."""

    def text(raw: str, most: int) -> str:
        return one_line(secrets.scrub(raw), most)

    lines = [text(line, 500) for line in message.lines[:MAX_LINES]]
    links: list[tuple[str, str]] = []
    for label, raw in message.links.items():
        url = secrets.scrub(raw).strip()
        if re.match("https?://", url):
            links.append((text(label, 80), quote(url, safe="%/:?#[]@!$&'()*+,;=")))
        else:  # a local forge has paths, which chat cannot open
            lines.append(text(f"{label}: {url}", 500))
    total = len(lines) + max(len(message.lines) - MAX_LINES, 0) + len(links)
    head = Message(text(message.key, 100), text(message.title, 200))

    def body(kept: int) -> bytes:
        shown = lines[: max(kept - len(links), 0)]
        note = [f"… and {plural(total - kept, 'more line')}"] if kept < total else []
        return encode(payload(replace(head, lines=shown + note, links=dict(links[:kept]))))

    most = len(lines) + len(links)
    whole = body(most)
    if len(whole) <= limit:
        return whole
    return body(bisect_right(range(1, most), limit, key=lambda kept: len(body(kept))))
