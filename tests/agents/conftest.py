import os
import subprocess

import pytest

from pipeline.core.errors import SandboxError
from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.programs.agent import can_resume, run_agent
from pipeline.programs.launcher import Launcher
from pipeline.sandbox.job import Checkout
from tests.support.model import ScriptedModel

KEY = "sk-made-up-0f9e8d7c6b5a4938"


class Desk:
    """One repair's workspace and home, and a gateway to a scripted model under names that no tool knows."""

    def __init__(self, folder, model):
        self.model, self.tree, self.home = model, folder / "tree", folder / "home"
        self.backend = "auto"
        self.gateway = {"upstream": model.url, "key_env": "TEAM_PASS", "url_env": "TEAM_URL"}
        self.agent = {"name": "first", "command": ["false"], "timeout_seconds": 180}
        self.tree.mkdir()
        self.git("init", "-q")
        self.commit({"src/route.py": 'TEAM = "sales"\n'})

    def use(self, backend):
        self.backend = backend
        try:
            assert Launcher(self.settings, Secrets()).backend == backend
        except SandboxError as error:
            pytest.skip(str(error))

    def git(self, *args):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *args]
        return subprocess.run(command, cwd=self.tree, check=True, capture_output=True, text=True).stdout

    def commit(self, files):
        for name, text in files.items():
            (self.tree / name).parent.mkdir(parents=True, exist_ok=True)
            (self.tree / name).write_text(text)
        self.git("add", "-f", ".")
        self.git("commit", "-qm", "Add files")

    def changed(self, ignoring=()):
        others = self.git("ls-files", "--others", *(f"--exclude={pattern}" for pattern in ignoring))
        return sorted((others + self.git("diff", "--name-only", "HEAD")).splitlines())

    @property
    def settings(self):
        return Settings.model_validate(
            {
                "forge": {"repo": "forge"},
                "policy": {"allow": ["src/**"]},
                "evaluator": {"preset": "pytest"},
                "agents": [self.agent],
                "gateways": {"model": self.gateway},
                "sandbox": {"backend": self.backend},
            }
        )

    def can_resume(self):
        return can_resume(self.settings.agents[0], self.home)

    def turn(self, brief="Route billing tickets to billing.", resume=False, editable=("src/route.py",), **checkout):
        settings = self.settings
        launcher = Launcher(settings, settings.secrets(os.environ))
        context = {"editable": list(editable), "allow": ["src/**"]}
        return run_agent(
            launcher, settings.agents[0], Checkout(self.tree, **checkout), self.home, brief, context, resume
        )


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.setenv("TEAM_PASS", KEY)
    with ScriptedModel(KEY) as model:
        yield Desk(tmp_path, model)
