import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from textwrap import dedent

import pytest

from pipeline.core.errors import SandboxError
from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.programs.launcher import Launcher
from tests.support import tools
from tests.support.forked import Forked
from tests.support.hosts import git
from tests.support.story import toml


class Team:
    """A checkout, and a shell in it that has no key, no token and no agent."""

    def __init__(self, folder):
        self.root, self.bin = folder / "my project", folder / "bin"
        for path in (self.root, self.bin, folder / "home"):
            path.mkdir()
        (self.bin / "python3").symlink_to(os.path.realpath(sys.executable))
        for name in ("git", "node", "npm", "bwrap"):
            if found := shutil.which(name):
                (self.bin / name).symlink_to(found)
        # With these, `[setup]` is written without a network.
        offline = {"PIP_NO_INDEX": "1", "npm_config_offline": "true"}
        self.env = {"PATH": f"{self.bin}:/usr/bin:/bin", "HOME": str(folder / "home"), **offline}
        self.git("init", "-qb", "main")

    def git(self, *arguments):
        return git(self.root, *arguments)

    def commit(self, files=()):
        for name, text in dict(files).items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(dedent(text))
        self.git("add", "-A")
        self.git("commit", "-qm", "Change")

    def has_venv(self):
        self.env["VIRTUAL_ENV"] = sys.prefix

    def installs(self, program):
        (self.bin / program).write_text("#!/bin/sh\n")
        (self.bin / program).chmod(0o755)

    def focus(self, *arguments, ok=True, cwd="."):
        done = Forked("focus", arguments, self.root / cwd, self.env)
        output = done.communicate(timeout=600)[0]
        assert not re.search("(?m)^Traceback", output), output
        assert (done.returncode == 0) == ok, output
        return output

    def follow(self, output, program):
        """Type the one command of this program that the output gives."""
        (line,) = re.findall(rf"(?m)^ +({program} .*)$", output)
        subprocess.run(line, shell=True, cwd=self.root, env=self.env, check=True, capture_output=True)

    @property
    def settings(self):
        return tomllib.loads((self.root / "focus.toml").read_text())

    def configure(self, **tables):
        merged = {**self.settings, **tables}
        (self.root / "focus.toml").write_text("".join(f"{k} = {toml(v)}\n" for k, v in merged.items() if v is not None))


@pytest.fixture
def team(tmp_path):
    return Team(tmp_path)


@pytest.fixture(params=["bubblewrap", "landlock"])
def backend(request, team, monkeypatch):
    if request.param == "bubblewrap":
        for environ in (team.env, os.environ):
            monkeypatch.setitem(environ, "PATH", f"{environ['PATH']}:{tools.bubblewrap()}")
    else:
        (team.bin / "bwrap").unlink(missing_ok=True)
        team.installs("bwrap")  # one that does not work
    tables = {"forge": {"repo": "forge"}, "policy": {"allow": ["*"]}, "evaluator": {"preset": "pytest"}}
    try:
        return Launcher(Settings.model_validate({**tables, "sandbox": {"backend": request.param}}), Secrets()).backend
    except SandboxError as error:
        tools.unavailable(str(error))


@pytest.fixture
def fetch():
    """`fetch.wheels(...)` and `fetch.npm(...)` give a folder from which an installer can work with no network."""

    class Fetch:
        def wheels(self, *arguments):
            pip = str(tools.venv("pip") / "bin/pip")
            return tools.installed("wheels", arguments, lambda to: [[pip, "download", "-qd", to, *arguments]])

        def npm(self, *packages):
            def commands(to):
                options = ["--ignore-scripts", "--omit-lockfile-registry-resolved=false"]
                return [["npm", "install", *options, "--prefix", to, "--cache", f"{to}/cache", *packages]]

            return Path(tools.installed("npm-cache", packages, commands))

    return Fetch()
