import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.settings import Prices
from pipeline.gateway.meter import Meter, worst_case
from pipeline.gateway.rules import Redactor

PRICES = Prices(input=1e6, output=1e8, cache_read=1e4, cache_write=2e6)  # a token costs 1, 100, 0.01 or 2
ANTHROPIC = {"input_tokens": 7, "cache_read_input_tokens": 3, "cache_creation_input_tokens": 10, "output_tokens": 5}
CHAT = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 3}}
RESPONSES = {"input_tokens": 10, "output_tokens": 5, "input_tokens_details": {"cached_tokens": 3}}
GEMINI = {"promptTokenCount": 10, "cachedContentTokenCount": 3, "candidatesTokenCount": 1, "thoughtsTokenCount": 4}
STREAMS = {
    "anthropic": [
        {"type": "message_start", "message": {"usage": ANTHROPIC | {"output_tokens": 1}}},
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 5}},
    ],
    "chat": [{"choices": [{}], "usage": None}, {"choices": [], "usage": CHAT}],
    "responses": [{"response": {"usage": None}}, {"type": "response.completed", "response": {"usage": RESPONSES}}],
    "gemini": [
        {"candidates": [{}], "usageMetadata": {"promptTokenCount": 10}},
        {"candidates": [{"finishReason": "STOP"}], "usageMetadata": GEMINI},
    ],
}
quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def events(items):
    return "".join(f"event: e\r\ndata: {json.dumps(item)}\r\n\r\n" for item in items).encode()


def metered(reply, size=7):
    meter = Meter(PRICES)
    for at in range(0, len(reply), size):
        meter.feed(reply[at : at + size])
    meter.close()
    return meter.usd


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_is_priced_only_once_it_gives_its_final_count(name):
    assert metered(events(STREAMS[name])) == pytest.approx(527.03 if name == "anthropic" else 507.03)
    assert metered(events(STREAMS[name][:1])) is None


@pytest.mark.parametrize("name", STREAMS)
def test_tokens_are_counted_without_prices(name):
    meter = Meter(None)
    meter.feed(events(STREAMS[name][:1]))
    assert meter.tokens is None
    meter.feed(events(STREAMS[name][1:]))
    assert meter.tokens == (25 if name == "anthropic" else 15)


@pytest.mark.parametrize(
    ("reply", "usd"),
    [
        ({"usage": ANTHROPIC}, 527.03),
        ({"usage": CHAT}, 507.03),
        ({"usage": RESPONSES}, 507.03),
        ({"usageMetadata": GEMINI}, 507.03),
        (STREAMS["gemini"], 507.03),
        ({"usage": {"prompt_tokens": 0, "completion_tokens": 0}}, None),
        ({"content": [{"input": {"usage": CHAT}}]}, None),
    ],
)
def test_a_whole_reply_is_priced(reply, usd):
    assert metered(json.dumps(reply, indent=1).encode()) == pytest.approx(usd)


@pytest.mark.parametrize(
    ("path", "request_", "written"),
    [
        ("/v1/messages", {"max_tokens": 9}, 9),
        ("/v1/chat/completions", {"max_completion_tokens": 9, "n": 3}, 27),
        ("/v1/chat/completions", {"max_output_tokens": 9}, 128_000),
        ("/v1/responses", {"max_output_tokens": 9}, 9),
        ("/v1/responses", {"max_output_tokens": -1}, 128_000),
        ("/v1beta/models/m:generateContent", {"generationConfig": {"maxOutputTokens": 9}}, 9),
        ("/v1/embeddings", {"input": "x"}, 0),
    ],
)
def test_the_worst_case_follows_the_requests_own_limit(path, request_, written):
    body = json.dumps(request_).encode()
    assert worst_case(PRICES, "POST", path, body) == len(body) + 100 * written


def test_input_by_reference_is_reserved_as_a_whole_context():
    assert worst_case(PRICES, "POST", "/responses", b'{"previous_response_id": "r", "max_output_tokens": 1}') > 1e6


names = st.sampled_from(["usage", "usageMetadata", "message", "candidates", "max_tokens", "n", *CHAT, *GEMINI])
values = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(names, inner, max_size=3),
)


@quick
@given(values)
def test_no_document_is_free_or_breaks_the_meter(value):
    body = json.dumps(value).encode()
    assert 0 < worst_case(PRICES, "POST", "/v1/messages", body) < float("inf")
    assert all(usd is None or usd > 0 for usd in (metered(body), metered(events([value]))))


@quick
@given(st.lists(st.sampled_from([b"key-key-1", b"key-", b"k", b"\n"])), st.integers(1, 12))
def test_the_key_is_removed_however_a_reply_is_split(parts, size):
    reply, redactor = b"".join(parts), Redactor("key-key-1")
    passed = b"".join(redactor.feed(reply[at : at + size]) for at in range(0, len(reply), size)) + redactor.close()
    assert passed == reply.replace(b"key-key-1", b"[secret]")
