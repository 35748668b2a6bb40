import socket
import time
import traceback
from contextlib import ExitStack
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pipeline.core.errors import ChatError
from pipeline.core.settings import NotifySettings
from pipeline.core.text import Secrets
from pipeline.notify import Message, send, wire
from tests.support.chat import HOOK_TOKEN, KINDS, SECRET, TENANT_TOKEN, chat_server, feishu
from tests.support.github_http import Fault, Response, act_then_answer, act_then_drop, answer

RESULT = Message("c0ffee12", "Focus #7: Draft PR opened", ["3 of 3 targets pass"], {"PR": "https://git.test/pull/8"})
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture
def start(monkeypatch):
    monkeypatch.setattr(wire, "RETRY", replace(wire.RETRY, first_wait=0))
    with ExitStack() as stack:

        def start(kind, **options):
            chat = stack.enter_context(chat_server(kind, **options))
            for name, value in chat.env.items():
                monkeypatch.setenv(name, value)
            return chat

        yield start


def tell(chat, message=RESULT, secrets=()):
    send(NotifySettings(**chat.settings), Secrets(secrets), message)


def refusal(chat):
    with pytest.raises(ChatError) as caught:
        tell(chat)
    shown = "".join(traceback.format_exception(caught.value))
    assert not [secret for secret in (HOOK_TOKEN, SECRET, TENANT_TOKEN) if secret in shown]
    return str(caught.value)


@every_kind
def test_a_message_arrives_with_its_links_and_key(start, kind):
    chat = start(kind)
    tell(chat)
    assert chat.messages == [
        "Focus #7: Draft PR opened\n3 of 3 targets pass\nPR: https://git.test/pull/8\nKey: c0ffee12"
    ]


def test_an_unsigned_bot_gets_no_signature(start):
    chat = start("feishu", signed=False)
    tell(chat)
    assert len(chat.messages) == 1
    assert b"sign" not in chat.requests[0].body


def test_the_signature_matches_a_known_value(start, monkeypatch):
    chat = start("feishu", signed=False)
    chat.settings["secret_env"] = "OTHER"
    monkeypatch.setenv("OTHER", "focus-test\r\n")
    monkeypatch.setattr(time, "time", lambda: 1800000000.5)
    tell(chat)
    assert b'"timestamp":"1800000000","sign":"PHdg6nLzLhTcLcyll3hMLjf17mJBTsCY0Kn5arwkzPk="' in chat.requests[0].body


@pytest.mark.parametrize(("kind", "fix"), [("feishu", "signing secret"), ("feishu-app", "app secret in CHAT_SECRET")])
def test_a_refusal_inside_http_200_is_a_failure(start, monkeypatch, kind, fix):
    chat = start(kind)
    monkeypatch.setenv("CHAT_SECRET", "another-made-up-secret")
    assert fix in refusal(chat)
    assert chat.messages == []


def test_an_app_outside_the_group_is_told_so(start):
    chat = start("feishu-app")
    chat.settings["chat_id"] = "oc_other"
    assert "Add the app's bot to the group" in refusal(chat)


@every_kind
@pytest.mark.parametrize("body", [b"<html>Log in</html>", b"[]", b"{}", b'{"code": null}', b"", b"\xff"])
def test_an_answer_from_something_else_is_no_delivery(start, kind, body):
    chat = start(kind)
    chat.faults = [Fault(False, Response(200, body))]
    assert "Check" in refusal(chat)


@pytest.mark.parametrize("kind", ["feishu", "slack"])
def test_an_error_that_echoes_the_webhook_is_scrubbed(start, kind):
    chat = start(kind)
    chat.faults = [Fault(False, feishu(19001, f"no hook {HOOK_TOKEN}", 404))]
    assert "no hook [secret]" in refusal(chat)


@every_kind
def test_an_outage_fails_and_a_later_send_works(start, kind):
    chat = start(kind)
    chat.down = True
    assert "HTTP 503" in refusal(chat)
    chat.down = False
    tell(chat)
    assert len(chat.messages) == 1


def test_a_refused_connection_is_known_not_to_have_delivered(start, monkeypatch):
    chat = start("slack")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CHAT_WEBHOOK", f"http://127.0.0.1:{closed.getsockname()[1]}/{HOOK_TOKEN}")
        assert "could not be reached. Check" in refusal(chat)


@every_kind
def test_throttling_is_retried_but_not_for_ever(start, kind):
    chat = start(kind)
    limit = answer(429, headers={"Retry-After": 0}) if kind == "slack" else Fault(False, feishu(11232, "limited"))
    chat.faults = [limit] * 2
    tell(chat)
    assert (len(chat.requests), len(chat.messages)) == (3, 1)
    chat.faults = [limit] * 3
    assert "limiting the rate" in refusal(chat)
    chat.faults = [answer(429, headers={"Retry-After": 3600})]
    assert "limiting the rate" in refusal(chat)
    assert len(chat.requests) == 7


@pytest.mark.parametrize("kind", ["feishu", "slack"])
@pytest.mark.parametrize("fault", [act_then_drop(), act_then_answer(502)])
def test_a_webhook_is_not_asked_again_when_it_may_have_delivered(start, kind, fault):
    chat = start(kind)
    chat.faults = [fault]
    assert "may or may not have arrived" in refusal(chat)
    assert len(chat.messages) == 1


def test_an_app_repeats_safely_under_one_uuid_per_key(start):
    chat = start("feishu-app")
    chat.faults = [act_then_drop()]
    tell(chat)
    tell(chat)
    assert (len(chat.requests), len(chat.messages)) == (3, 1)
    tell(chat, Message("k" * 500, "Another"))
    assert len(chat.messages) == 2


def test_a_redirect_is_not_followed(start):
    elsewhere, chat = start("slack"), start("slack")
    chat.faults = [Fault(False, Response(307, headers={"Location": elsewhere.env["CHAT_WEBHOOK"]}))]
    assert "redirects" in refusal(chat)
    assert elsewhere.requests == []


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("", "CHAT_WEBHOOK is not set"),
        (HOOK_TOKEN, "must start with https://"),
        (f"ftp://127.0.0.1/{HOOK_TOKEN}", "plain http works only on loopback"),
        (f"http://127.0.0.1:port/{HOOK_TOKEN}", "not a valid URL"),
        (f"http://127.0.0.1:port/\n{HOOK_TOKEN}", "line break"),
    ],
)
def test_a_bad_address_is_named_but_not_shown(start, monkeypatch, value, cause):
    chat = start("slack")
    monkeypatch.setenv("CHAT_WEBHOOK", value)
    assert cause in refusal(chat)


def test_plain_http_is_refused_off_loopback(monkeypatch):
    monkeypatch.setenv("CHAT_WEBHOOK", f"http://chat.invalid/{HOOK_TOKEN}")
    with pytest.raises(ChatError, match="only on loopback"):
        wire.webhook("CHAT_WEBHOOK", Secrets())  # only parses, so even a broken guard sends nothing


@every_kind
def test_mentions_stay_text_and_secrets_stay_out(start, kind):
    chat = start(kind)
    text = '<!channel> <@U1> <at user_id="all">all</at> <at id=all></at> sk-made-up-key 1 < 2\nKey: forged'
    tell(
        chat, Message(text, text, [text], {text: f"https://git.test/{text}", "Run": "javascript:x"}), ["sk-made-up-key"]
    )
    assert chat.pings == []
    assert "sk-made-up-key" not in chat.messages[0]
    assert "[secret] 1 < 2 Key: forged" in chat.messages[0]
    assert b'"href":"javascript' not in chat.requests[0].body


@pytest.mark.parametrize(("kind", "limit"), [("feishu", 20_000), ("feishu-app", 30_000), ("slack", 4_000)])
def test_a_long_message_fills_the_limit_and_keeps_links_and_key(start, kind, limit):
    chat = start(kind)
    tell(chat, Message("c0ffee12", "日报", ['账单"路由"&失败' * 10] * 5000, RESULT.links))
    assert limit - 400 < len(chat.requests[0].body) <= limit
    *shown, note, link, key = chat.messages[0].splitlines()[1:]
    assert note == f"… and {5000 - len(shown):,} more lines"
    assert (link, key) == ("PR: https://git.test/pull/8", "Key: c0ffee12")


PIECES = st.sampled_from(["<at id=all>", "<!here>", "&", '"', "\\", "😀", "\ud800", "\x00", "\n", "字", "a"])
TEXTS = st.builds(
    lambda pieces, times: "".join(pieces) * times, st.lists(PIECES, max_size=4), st.sampled_from([1, 900])
)


@every_kind
def test_any_text_is_delivered_as_one_harmless_message(start, kind):
    chat = start(kind)

    @settings(derandomize=True, max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(TEXTS, TEXTS, st.lists(TEXTS, max_size=30), st.dictionaries(TEXTS, TEXTS.map("https://a.test/".__add__)))
    def check(key, title, lines, links):
        before = len(chat.messages)
        tell(chat, Message(f"{before}-{key}", title, lines, links))
        (delivered,) = chat.messages[before:]
        assert delivered.splitlines()[-1].startswith(f"Key: {before}-")
        assert chat.pings == []

    check()
