import gzip
import json
import os
import socket
import ssl
import subprocess
import threading

import pytest

from pipeline.core.errors import SettingsError

KEY = "made-up/key+0123456789abcdef"
PRICES = "prices = {input = 1000, output = 2000}"
USAGE = {"usage": {"input_tokens": 10, "output_tokens": 20}}  # $0.05 at these prices
CLIENT = """
import http.client, json, os
PLACEHOLDER = os.environ["MODEL_KEY"]
def connect():
    return http.client.HTTPConnection(os.environ["MODEL_URL"].removeprefix("http://"))
def ask(method="POST", path="/v1/messages", body='{"max_tokens": 100}', headers={"x-api-key": PLACEHOLDER}):
    connection = connect()
    connection.request(method, path, body, headers)
    reply = connection.getresponse()
    return reply.status, reply.read().decode(), reply.getheaders()
"""


@pytest.fixture
def call(box, upstream, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", KEY)

    def call(code, settings="", prefix="", **options):
        table = f'upstream = "{upstream.url}{prefix}"\nkey_env = "MODEL_KEY"\nurl_env = "MODEL_URL"\n{settings}'
        box.configure(f"[gateways.model]\n{table}")
        return box.python(CLIENT + code, gateways=["model"], **options)

    return call


def test_the_key_takes_the_placeholders_place(call, upstream):
    ended = call(
        """
for name in ("x-api-key", "x-goog-api-key", "api-key"):
    ask(headers={name: PLACEHOLDER})
ask(headers={"Authorization": "Bearer " + PLACEHOLDER})
ask(headers={})
print(ask(path="/v1/m?alt=sse&key=" + PLACEHOLDER, headers={})[:2], PLACEHOLDER[:17])
""",
        prefix="/api",
    )
    assert ended.log == "(200, 'hello') focus-placeholder\n"
    names = ["x-api-key", "x-goog-api-key", "api-key", "authorization"]
    assert [{name: seen.headers[name] for name in names if name in seen.headers} for seen in upstream.seen] == [
        *({name: KEY} for name in names[:3]),
        *[{"authorization": f"Bearer {KEY}"}] * 2,
        {},
    ]
    assert upstream.seen[0].path == "/api/v1/messages"
    assert upstream.seen[-1].path == "/api/v1/m?alt=sse&key=made-up%2Fkey%2B0123456789abcdef"
    assert ended.usd is None


def test_header_forces_where_the_key_goes(call, upstream):
    assert call("ask(body=iter([b'in ', b'chunks']))", 'header = "X-Token"').ok
    [seen] = upstream.seen
    assert (seen.headers["x-token"], seen.headers["x-api-key"], seen.body) == (KEY, None, b"in chunks")


def test_only_listed_methods_and_paths_pass(call, upstream):
    paths = ["/admin", "/v1/../admin", "/v1/%2e%2e/admin", "/v1/%252e%252e/admin", "/v1/..;/admin", "/v1/..\\admin"]
    ended = call(
        f"""
print(*[ask(path=path)[0] for path in {[*paths, upstream.url + "/v1/x", "@127.0.0.1/v1/x"]!r}], ask("DELETE")[0])
print(ask(path="/v1//x", headers={{"Host": "other.invalid", "X-HTTP-Method-Override": "DELETE"}})[0])
""",
        'methods = ["post"]\npaths = ["/v1/*"]',
    )
    assert ended.log == "403 400 400 400 400 400 400 400 403\n200\n"
    [seen] = upstream.seen
    assert (seen.path, f"http://{seen.headers['host']}") == ("/v1/x", upstream.url)
    assert "x-http-method-override" not in seen.headers


def test_a_redirect_is_not_followed_and_the_upstream_is_closed_to_the_program(call, upstream):
    upstream.answer = lambda request: request.reply(status=307, headers={"Location": f"{upstream.url}/elsewhere"})
    ended = call(f"print(ask()[0]); http.client.HTTPConnection('127.0.0.1', {upstream.server_port}).connect()")
    assert ended.log.startswith("307\n") and not ended.ok
    assert len(upstream.seen) == 1


@pytest.mark.parametrize("compressed", [False, True])
def test_an_echoed_key_does_not_come_back(call, upstream, box, compressed):
    body = f"Incorrect API key: {KEY}.".encode()
    headers = {"X-Echo": KEY, **({"Content-Encoding": "gzip"} if compressed else {})}
    upstream.answer = lambda request: request.reply(gzip.compress(body) if compressed else body, 401, headers)
    assert call("open('seen', 'w').write(repr([ask(), os.environ]))").ok
    seen = (box.tree / "seen").read_text()
    assert "Incorrect API key: [secret]." in seen and KEY not in seen


def test_a_reply_streams(call, upstream):
    heard = threading.Event()

    def answer(request):
        request.reply(b"data: one\n")
        request.wfile.write(b"data: two\n" if heard.wait(30) else b"data: too late\n")

    upstream.answer = answer
    code = "c = connect(); c.request('GET', '/')\nfor line in c.getresponse(): print(line.decode().strip(), flush=True)"
    assert call(code, job={"on_line": lambda _: heard.set()}).log == "data: one\ndata: two\n"


def test_usage_is_metered_and_errors_are_free(call, upstream):
    upstream.answer = lambda request: request.reply(USAGE, 429 if request.path == "/busy" else 200)
    ended = call("ask(); ask(); ask(path='/busy'); ask(path='/v1/messages/count_tokens')", PRICES)
    assert (ended.usd, ended.over_budget) == (pytest.approx(0.1), False)
    assert call("ask()", PRICES, network=True).usd is None


def test_a_reply_without_usage_costs_its_worst_case(call):
    assert call("ask()", PRICES).usd == pytest.approx(0.219)  # 19 bytes in, 100 tokens out


def test_a_request_cut_off_by_the_programs_end_costs_its_worst_case(call, upstream):
    done = threading.Event()
    upstream.answer = lambda request: (request.reply(b"data: {}\n"), done.wait(30))
    ended = call("""c = connect(); c.request("POST", "/", '{"max_tokens": 100}'); c.getresponse()""", PRICES)
    done.set()
    assert ended.usd == pytest.approx(0.219)


def test_parallel_requests_never_pass_the_limit(call, upstream):
    upstream.answer = lambda request: request.reply(USAGE)
    code = """
from concurrent.futures import ThreadPoolExecutor
print(sorted(ThreadPoolExecutor(12).map(lambda _: ask()[0], range(12))))
"""
    ended = call(code, PRICES, checkout={"usd_limit": 0.5})
    assert json.loads(ended.log) == [200] * 6 + [402] * 6  # a seventh could have cost 0.219, with 0.2 left
    assert (ended.usd, ended.over_budget, len(upstream.seen)) == (pytest.approx(0.3), True, 6)


def test_an_upstream_that_is_down_costs_nothing(call, upstream):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        upstream.url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        ended = call("print(ask()[:2])", PRICES)
    assert "502" in ended.log and "No reply from" in ended.log and ended.usd == 0


def test_a_private_certificate_needs_its_ca_file(call, upstream, box):
    cert, key = box.root / "cert.pem", box.root / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext"
    command = [*request.split(), "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert, key)
    upstream.get_request = lambda: (context.wrap_socket(upstream.socket.accept()[0], server_side=True), None)
    upstream.url = upstream.url.replace("http", "https")
    assert "CERTIFICATE_VERIFY_FAILED" in call("print(ask())").log
    assert call("print(ask()[1])", f'ca_file = "{cert}"').log == "hello\n"


def test_another_local_user_cannot_borrow_the_key(call, upstream, box):
    if os.geteuid():
        pytest.skip("only root can act as a second user")
    answers = []

    def borrow(url):
        fetch = f"exec 3<>/dev/tcp/127.0.0.1/{url.rpartition(':')[2]}; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3"
        answers.append(subprocess.run(["/bin/bash", "-c", fetch], user=65534, env={}, capture_output=True).stdout)
        box.write("done")

    code = "print(os.environ['MODEL_URL'], flush=True)\nwhile not os.path.exists('done'): __import__('time').sleep(.01)"
    assert call(code, job={"on_line": borrow}).ok
    assert answers[0].startswith(b"HTTP/1.1 401") and not upstream.seen


def test_node_reaches_the_gateway(call, box, node):
    call("")
    fetch = "fetch(process.argv[1]).then(reply => reply.text()).then(console.log)"
    assert box.run(node, "-e", fetch, "${MODEL_URL}/v1", gateways=["model"]).log == "hello\n"


def test_a_request_that_cannot_be_carried_or_priced_is_refused(call, upstream):
    code = """
for header in ({"Content-Length": str(1 << 30)}, {"Content-Length": "x"}, {"Upgrade": "websocket"}):
    print(ask(body=None, headers=header)[0])
print(ask(headers={"Content-Encoding": "zstd"})[0], ask(path="/v1/messages/batches")[0])
"""
    ended = call(code, PRICES)
    assert (ended.log.split(), ended.usd, upstream.seen) == (["413", "400", "426", "415", "403"], 0, [])


def test_a_missing_key_is_named(call, monkeypatch):
    monkeypatch.delenv("MODEL_KEY")
    with pytest.raises(SettingsError, match="MODEL_KEY, which is not set"):
        call("")
