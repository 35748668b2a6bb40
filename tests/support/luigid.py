"""A real luigid on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def luigid(folder, port=None):
    """Gives its URL. It reads `folder`/luigi.cfg if there is one, and keeps its log and state in `folder`."""
    folder, port = Path(folder), port or free_port()
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-c", "from luigi.cmdline import luigid; luigid()"]
    command += ["--address", "127.0.0.1", "--port", str(port), "--state-path", "luigid.pickle"]
    log = folder / "luigid.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, cwd=folder, env={}, stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 120
        while "Scheduler starting up" not in log.read_text():  # said once it holds the port
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}"
    finally:
        server.kill()
        server.wait()
