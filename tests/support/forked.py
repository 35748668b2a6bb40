"""Runs `focus`, `luigi` or `luigid` as a real process of its own, forked from an interpreter that has already done the imports.

Most of a short command's time is importing. A test of start-up itself, or of what /proc shows of the controller's first
environment, starts a new interpreter instead.
"""

import multiprocessing
import os
import random
import runpy
import secrets
import subprocess
import sys
import tempfile
import threading
from multiprocessing.connection import wait
from pathlib import Path

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.warm", __name__])
_EXIT_CODES = threading.RLock()  # multiprocessing reads each child's once, and not safely from two threads


def _main(program, arguments, cwd, env, output, new_interpreter):
    multiprocessing.set_start_method("fork", force=True)  # as in a new interpreter
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    log = os.open(output, os.O_WRONLY | os.O_APPEND)
    for stream in (1, 2):
        os.dup2(log, stream)
    os.close(log)
    if new_interpreter:
        os.execve(sys.executable, [sys.executable, "-m", "pipeline", *arguments], env)
    if "STORY_SECONDS_LATER" in env:
        runpy.run_path(f"{env['PYTHONPATH']}/sitecustomize.py")
    if "STORY_SEED" in env:  # for an evaluator that seeds on FOCUS_SEED
        secrets.randbelow = random.Random(env["STORY_SEED"]).randrange
    sys.argv = [program, *arguments]
    sys.modules["tests.support.warm"].run(program, arguments)


class Forked:
    """As much of `subprocess.Popen` as the tests use. Standard output and error are one text."""

    def __init__(self, program, arguments, cwd, env, new_interpreter=False):
        self.returncode = None
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115 (it lasts as long as this object)
        given = program, list(map(str, arguments)), str(cwd), dict(env), self._output.name, new_interpreter
        self._process = _CONTEXT.Process(target=_main, args=given)
        with _EXIT_CODES:
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        with _EXIT_CODES:
            self.returncode = self._process.exitcode
        return self.returncode

    def wait(self, timeout=None):
        if self.poll() is None and not wait([self._process.sentinel], timeout):
            raise subprocess.TimeoutExpired(self._process.name, timeout)
        return self.poll()

    def communicate(self, timeout=None):
        self.wait(timeout)
        return self.output, None

    @property
    def output(self):
        return Path(self._output.name).read_text()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self._process.terminate()

    def kill(self):
        self._process.kill()
