"""A real luigid on loopback."""

import socket
import time
from contextlib import contextmanager
from pathlib import Path

from tests.support.forked import Forked


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def luigid(folder, port=None):
    """Gives its URL. It reads `folder`/luigi.cfg if there is one, and keeps its state in `folder`."""
    folder, port = Path(folder), port or free_port()
    folder.mkdir(parents=True, exist_ok=True)
    server = Forked("luigid", ["--address", "127.0.0.1", "--port", port, "--state-path", "luigid.pickle"], folder, {})
    try:
        deadline = time.monotonic() + 120
        while "Scheduler starting up" not in server.output:  # said once it holds the port
            assert server.poll() is None and time.monotonic() < deadline, server.output
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
