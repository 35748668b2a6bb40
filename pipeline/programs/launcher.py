"""Launch programs in the sandbox. Nothing here ever runs one without it."""

import functools
import hashlib
import os
import select
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path
from secrets import token_hex

from pipeline.core.errors import SandboxError
from pipeline.core.settings import Program, Settings
from pipeline.core.text import Secrets, one_line
from pipeline.gateway.server import Gateways
from pipeline.gateway.spend_limiter import SpendLimiter
from pipeline.sandbox import bubblewrap, landlock, wrapper
from pipeline.sandbox.files import open_output, read_output, temporary
from pipeline.sandbox.job import Checkout, Exit, Job
from pipeline.sandbox.plan import Access, plan
from pipeline.sandbox.policy import SandboxPolicy
from pipeline.sandbox.process import PYTHON, Start, supervise

__all__ = ["Launcher", "open_output", "read_output"]

_FIXES = {"bubblewrap": bubblewrap.FIX, "landlock": landlock.FIX, "wrapper": wrapper.FIX}  # in order of choice
_CONNECT = "import socket, sys; print('tried'); socket.create_connection(('127.0.0.1', int(sys.argv[1])), 5)"
_SEARCH = """
import glob, hashlib, os, sys
print("tried")
seen = set(os.environ)
for path in glob.glob("/proc/[0-9]*/environ"):
    try:
        data = open(path, "rb").read()
        seen.add(data and hashlib.sha256(data).hexdigest())
    except OSError:
        pass
print("visible" if seen & set(sys.argv[1:]) else "hidden")
"""


class Launcher:
    """Several threads may launch at once."""

    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self.secrets = secrets
        self.settings = settings
        self._backend: str | None = None
        self._choosing = threading.Lock()
        self._starts: dict[str, Callable[[SandboxPolicy, ExitStack], Start]] = {
            "bubblewrap": bubblewrap.start,
            "landlock": landlock.start,
            "wrapper": functools.partial(wrapper.start, settings.sandbox.wrapper, settings.file.absolute().parent),
        }

    @property
    def backend(self) -> str:
        with self._choosing:
            self._backend = self._backend or self._choose()
            return self._backend

    def run(self, program: Program, job: Job) -> Exit:
        """Returns, or raises what a callback raised, only when no process of the program is left."""
        return self._run(self.backend, program, job)

    def scratch(self) -> AbstractContextManager[Path]:
        """A private temporary folder."""
        return temporary()

    def check(self) -> list[tuple[str, bool, str]]:
        """What was checked, whether it holds, and a detail or the fix."""
        try:
            backend = self.backend
        except SandboxError as error:
            return [("sandbox", False, str(error))]
        rows = [("sandbox", True, backend)]
        for name, holds, what in (
            ("hides files", self._hides_file, "a file outside the checkout"),
            ("hides variables", self._hides_variable, "the controller's environment"),
            ("blocks the network", self._blocks_loopback, "a server on loopback"),
        ):
            try:
                fault = "" if holds(backend) else f"A program reached {what}"
            except SandboxError as error:
                fault = f"The trial did not run ({error})"
            detail = f"{fault}. To fix it, {_FIXES[backend]}." if fault else f"{what} is out of reach"
            rows.append((f"sandbox {name}", not fault, detail))
        return rows

    def _run(self, backend: str, program: Program, job: Job) -> Exit:
        with ExitStack() as stack:
            gateways, access = None, Access()
            if program.gateways:
                given = job.checkout
                limiter = SpendLimiter(given.usd_limit, given.on_spend, given.on_refusal, given.shared_limit)
                gateways = Gateways(self.settings, program.gateways, limiter)
                stack.callback(gateways.close)
                access = gateways.open()
            policy = plan(self.settings, program, job, stack.enter_context(temporary()), access)
            start = self._starts[backend](policy, stack)
            ended = supervise(start, job, program.timeout_seconds, self.secrets, gateways.adopt if gateways else None)
        usd = gateways.limiter.close() if gateways else 0.0
        refused = gateways.limiter.refused if gateways else False
        tokens = gateways.limiter.tokens if gateways and not program.network else None
        return replace(
            ended, usd=usd if self.settings.is_metered(program) else None, over_budget=refused, tokens=tokens
        )

    def _choose(self) -> str:
        wanted, faults = self.settings.sandbox.backend, []
        for backend in _FIXES if wanted == "auto" else [wanted]:
            try:
                if self._hides_file(backend):
                    return backend
                cause = "it lets a program read files outside the checkout"
            except SandboxError as error:
                cause = str(error)
            faults.append(f"- {backend}: {cause}. To use it, {_FIXES[backend]}.")
        head = "No sandbox works here" if wanted == "auto" else "The sandbox in `[sandbox] backend` does not work here"
        raise SandboxError("\n".join([f"{head}, and programs never run without one.", *faults]))

    def _try(self, backend: str, *command: str) -> Exit:
        """Run one of our own commands, which first prints "tried", by the same recipe as any program."""
        with temporary() as tree, temporary() as scratch:
            ended = self._run(backend, Program(command=command, timeout_seconds=60), Job(Checkout(tree), scratch))
        if "tried" not in ended.log.splitlines():
            raise SandboxError(one_line(ended.log, 300).rstrip(".") or f"a trial {ended.ending}")
        return ended

    def _hides_file(self, backend: str) -> bool:
        with temporary() as folder:
            (folder / "canary").write_text("canary\n")
            return not self._try(backend, "/bin/sh", "-c", 'echo tried; read _ < "$0"', str(folder / "canary")).ok

    def _hides_variable(self, backend: str) -> bool:
        """A variable set now shows only by inheritance, so /proc is searched for those that we started with."""
        started = hashlib.sha256(Path("/proc/self/environ").read_bytes()).hexdigest()
        name = f"FOCUS_CANARY_{token_hex(8)}"
        os.environ[name] = "canary"
        try:
            return "hidden" in self._try(backend, *PYTHON, "-c", _SEARCH, name, started).log.splitlines()
        finally:
            del os.environ[name]

    def _blocks_loopback(self, backend: str) -> bool:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._try(backend, *PYTHON, "-c", _CONNECT, str(listener.getsockname()[1]))
            return not select.select([listener], [], [], 0)[0]
