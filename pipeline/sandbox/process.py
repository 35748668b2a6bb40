"""Run a backend's command under the reaper, and follow it to its end."""

import marshal
import os
import selectors
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.core.errors import SandboxError
from pipeline.core.text import Secrets
from pipeline.sandbox.job import Exit, Job
from pipeline.sandbox.output import Lines, Tail, log

TICK_SECONDS = 0.2
PYTHON = (os.path.realpath(sys.executable), "-I", "-S")


@dataclass(frozen=True)
class Start:
    """How a backend starts a program."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    fds: Sequence[int] = ()
    listeners: socket.socket | None = None  # brings the gateways' sockets out of the sandbox's own network


def script(name: str) -> list[str]:
    """The command for one of this package's stand-alone scripts."""
    return [*PYTHON, str(Path(__file__).resolve().with_name(name))]


def memory_file(data: bytes, stack: ExitStack) -> int:
    """A descriptor from which a child reads `data`, which so reaches neither a disk nor a command line."""
    file = stack.enter_context(os.fdopen(os.memfd_create("focus"), "w+b"))
    file.write(data)
    file.seek(0)
    return file.fileno()


def supervise(
    start: Start, job: Job, timeout: float, secrets: Secrets, on_listeners: Callable[[list[int]], None] | None
) -> Exit:
    """Returns, or raises what a callback raised, only when no process of the program is left."""
    stdout, stderr = Tail(), Tail()
    out_lines, error_lines = ([Lines(take, secrets)] if take else [] for take in (job.on_line, job.on_error_line))
    with ExitStack() as stack:
        reaper = stack.enter_context(_spawn(start, job, stack))
        stack.callback(_stop, reaper)
        selector = stack.enter_context(selectors.DefaultSelector())
        for pipe, readers in ((reaper.stdout, [stdout, *out_lines]), (reaper.stderr, [stderr, *error_lines])):
            assert pipe
            selector.register(pipe, selectors.EVENT_READ, readers)
        if start.listeners:
            selector.register(start.listeners, selectors.EVENT_READ)
        ended = os.pidfd_open(reaper.pid)
        stack.callback(os.close, ended)
        selector.register(ended, selectors.EVENT_READ, [])

        def pump(seconds: float) -> bool:
            events = selector.select(seconds)
            for key, _ in events:
                if on_listeners and start.listeners and key.fileobj is start.listeners:
                    selector.unregister(key.fd)
                    on_listeners(socket.recv_fds(start.listeners, 1, 253)[1])
                elif key.data and (chunk := os.read(key.fd, 1 << 16)):
                    for reader in key.data:
                        reader.feed(chunk)
                else:
                    selector.unregister(key.fd)
            return bool(events)

        tick = time.monotonic()
        deadline = tick + timeout
        while reaper.poll() is None and (now := time.monotonic()) < deadline:
            if now >= tick:
                job.checkout.on_tick()
                tick = time.monotonic() + TICK_SECONDS
            pump(min(tick, deadline) - time.monotonic())
        timed_out = reaper.poll() is None
        _stop(reaper)
        for _ in range(64):  # more than the pipes hold; a wrapper's daemon may keep them open and go on writing
            if not pump(0):
                break
    if timed_out:
        stdout.interrupt()
        stderr.interrupt()
    else:
        for lines in (*out_lines, *error_lines):
            lines.close()
    return Exit(reaper.returncode, timed_out, log(stdout, stderr, secrets, job.checkout.hidden), usd=None)


def _spawn(start: Start, job: Job, stack: ExitStack) -> subprocess.Popen[bytes]:
    arguments_fd = memory_file(marshal.dumps((os.getpid(), list(start.argv), dict(start.env))), stack)
    try:
        return subprocess.Popen(
            [*script("reaper.py"), str(arguments_fd)],
            stdin=memory_file(job.stdin, stack),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=[arguments_fd, *start.fds],
            cwd=job.checkout.tree,
            env={},
            start_new_session=True,
        )
    except OSError as error:
        raise SandboxError(f"Cannot start the sandbox: {error}.") from None


def _stop(reaper: subprocess.Popen[bytes]) -> None:
    reaper.terminate()
    reaper.wait()
