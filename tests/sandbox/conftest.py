import json
import os
import shutil
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pipeline.core.errors import SandboxError
from pipeline.core.settings import Program, load_settings
from pipeline.programs.launcher import Launcher
from pipeline.sandbox.job import Checkout, Job
from tests.support import tools

SETTINGS = """
[forge]
kind = "local"
repo = "forge"
[policy]
allow = ["*"]
[evaluator]
preset = "pytest"
[sandbox]
backend = "{backend}"
"""


class Box:
    """An operator's home, with a checkout in it, the state folder in that, and a program's tree in there."""

    def __init__(self, root, backend):
        self.root, self.backend = root, backend
        self.home = root / "home"
        self.checkout = self.home / "checkout"
        self.state = self.checkout / ".focus"
        self.tree, self.scratch = self.state / "trees/one", root / "scratch"
        for folder in (self.tree, self.scratch, self.checkout / "forge"):
            folder.mkdir(parents=True)
        self.configure()

    def configure(self, more=""):
        file = self.write(self.checkout / "focus.toml", SETTINGS.format(backend=self.backend) + more)
        settings = load_settings(file)
        self.launcher = Launcher(settings, settings.secrets())

    def write(self, path, text="private", mode=0o644):
        path = self.tree / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def run(self, *command, checkout=None, job=None, **program):
        job = replace(Job(Checkout(self.tree, **checkout or {}), self.scratch), **job or {})
        return self.launcher.run(Program(command=tuple(map(str, command)), **{"timeout_seconds": 60, **program}), job)

    def sh(self, script, **options):
        return self.run("sh", "-c", script, **options)

    def python(self, code, *args, **options):
        return self.run(sys.executable, "-c", code, *args, **options)


@pytest.fixture(params=["bubblewrap", "landlock"])
def box(request, tmp_path, monkeypatch):
    if request.param == "bubblewrap" and not shutil.which("bwrap"):
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{tools.conda('bubblewrap') / 'bin'}")
    box = Box(tmp_path.resolve(), request.param)
    monkeypatch.setenv("HOME", str(box.home))
    try:
        assert box.launcher.backend == request.param
    except SandboxError as error:
        tools.unavailable(str(error))
    return box


@pytest.fixture
def upstream():
    """A loopback server that keeps each request in `seen`, and lets `answer` reply to it."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
            server.seen.append(self)
            server.answer(self)

        do_GET = do_POST = do_DELETE = respond

        def reply(self, body=b"", status=200, headers=()):
            self.send_response(status)
            for header in dict(headers).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.answer = [], lambda request: request.reply(b"hello")
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def node():
    return shutil.which("node") or tools.conda("nodejs") / "bin/node"
