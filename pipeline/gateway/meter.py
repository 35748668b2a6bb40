"""What a model request can cost at worst, and what its reply says that it did cost. No I/O."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pipeline.core.settings import Prices

MAX_OUTPUT = 128_000  # tokens assumed where a request sets no limit
MAX_CONTEXT = 1_050_000  # tokens assumed where a request points at input that it does not carry
_TOOL_PREAMBLE = 2_000  # tokens that providers add to describe tool use
_MAX_PARSED = 32 << 20
_FREE = re.compile(r"(/count_tokens|:countTokens|/input_tokens)$")
_EMBEDDING = re.compile(r"(/embeddings|[eE]mbedContents?)$")
_GEMINI = re.compile(r":\w+$")
_CHOICES = ("n", "best_of", "candidateCount", "candidate_count")
_STORED = ("previous_response_id", "conversation", "cachedContent", "cached_content")
_FETCHED = re.compile(rb'"(file_id|file_url|file_uri|fileUri)":\s*"|"(image_url|url)":\s*"https?:')


def worst_case(prices: Prices, method: str, path: str, body: bytes) -> float:
    """In dollars. A token is at least one byte long, so the body's size bounds the input."""
    if method != "POST" or _FREE.search(path):
        return 0.0
    request = _table(_parse(body))
    input_price = prices.input
    if b'"cache_control"' in body:
        input_price = max(prices.input, prices.cache_read or 0, _write_price(prices, hour=b'"1h"' in body))
    return (_max_input_tokens(request, body) * input_price + _max_output_tokens(request, path) * prices.output) / 1e6


def _max_input_tokens(request: dict[str, Any], body: bytes) -> int:
    tokens = len(body) + (_TOOL_PREAMBLE if request.get("tools") else 0)
    if any(request.get(name) for name in _STORED) or _FETCHED.search(body):
        return max(tokens, MAX_CONTEXT)
    return tokens


def _max_output_tokens(request: dict[str, Any], path: str) -> int:
    if _EMBEDDING.search(path):
        return 0
    options, limits = request, ["max_tokens", "max_completion_tokens"]  # another API's name would limit nothing
    if _GEMINI.search(path):
        options = _table(request.get("generationConfig") or request.get("generation_config"))
        limits = ["maxOutputTokens", "max_output_tokens"]
    elif "/responses" in path:
        limits = ["max_output_tokens"]
    limit = max(_count(options, name) for name in limits) or MAX_OUTPUT
    return limit * max(1, *(_count(options, name) for name in _CHOICES))


class Meter:
    """Reads the usage in one reply, as it streams: server-sent events, or one JSON document."""

    def __init__(self, prices: Prices | None) -> None:
        self._prices = prices or Prices(input=0, output=0)
        self._usage: dict[str, Any] = {}
        self._final = False
        self._pending = bytearray()
        self._events: bool | None = None

    def feed(self, chunk: bytes) -> None:
        if self._events is None and (start := chunk.lstrip()[:1]):
            self._events = start not in b"{["
        if len(self._pending) <= _MAX_PARSED:
            self._pending += chunk
        if self._events and b"\n" in chunk:
            *lines, self._pending = self._pending.split(b"\n")
            for line in lines:
                if line.startswith(b"data:") and (b'"usage' in line or b'"finishReason"' in line):
                    self._read(_table(_parse(line[5:])))

    def close(self) -> None:
        """The reply came to its proper end."""
        if self._events:
            self.feed(b"\n")
            return
        document = _parse(self._pending)
        for item in document if isinstance(document, list) else [document]:
            self._read(_table(item))
        self._final = True

    @property
    def usd(self) -> float | None:
        """None until the reply has given its final count."""
        return sum(count * price for count, price in self._priced()) / 1e6 if self.tokens else None

    @property
    def tokens(self) -> int | None:
        """Read and written, cached ones too. None until the reply has given its final count."""
        if not self._final:
            return None
        return sum(count for count, _ in self._priced()) or None

    def _read(self, event: dict[str, Any]) -> None:
        holder = _table(event.get("message") or event.get("response"))
        usage = _table(event.get("usage") or event.get("usageMetadata") or holder.get("usage"))
        self._usage |= {name: value for name, value in usage.items() if value}  # later counts are running totals
        candidates = event.get("candidates")
        if isinstance(candidates, list):
            self._final |= any(_table(candidate).get("finishReason") for candidate in candidates)
        elif usage and event.get("type") != "message_start":
            self._final = True

    def _priced(self) -> Iterator[tuple[int, float]]:
        usage, prices = self._usage, self._prices
        details = _table(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
        read = _count(usage, "input_tokens") or _count(usage, "prompt_tokens")
        read += _count(usage, "promptTokenCount") + _count(usage, "toolUsePromptTokenCount")
        # OpenAI and Gemini count cached tokens within the input; Anthropic counts them beside it.
        cached = min(read, _count(details, "cached_tokens") + _count(usage, "cachedContentTokenCount"))
        yield read - cached, prices.input
        yield (
            cached + _count(usage, "cache_read_input_tokens"),
            prices.input if prices.cache_read is None else prices.cache_read,
        )
        stored = _count(usage, "cache_creation_input_tokens")
        for_an_hour = min(stored, _count(_table(usage.get("cache_creation")), "ephemeral_1h_input_tokens"))
        yield stored - for_an_hour, _write_price(prices, hour=False)
        yield for_an_hour, _write_price(prices, hour=True)
        written = _count(usage, "output_tokens") or _count(usage, "completion_tokens")
        yield written + _count(usage, "candidatesTokenCount") + _count(usage, "thoughtsTokenCount"), prices.output


def _write_price(prices: Prices, hour: bool) -> float:
    """Anthropic charges 1.25 times the input price to cache for five minutes, and twice it for an hour."""
    usual = 1.25 * prices.input if prices.cache_write is None else prices.cache_write
    return max(usual, 2 * prices.input) if hour else usual


def _parse(data: bytes | bytearray) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _count(table: dict[str, Any], name: str) -> int:
    value = table.get(name)
    return int(min(value, 10**12)) if isinstance(value, int | float) and value > 0 else 0
