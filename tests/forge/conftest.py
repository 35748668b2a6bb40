import pytest

from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.forge import open_forge
from tests.support.hosts import git, gitea_server


@pytest.fixture(scope="session")
def gitea():
    with gitea_server() as server:
        yield server


@pytest.fixture
def secrets():
    return Secrets()


@pytest.fixture
def connect(monkeypatch, secrets):
    """Open a host's forge as a new run would, with changes to the [forge] table."""

    def connect(host, before_write=lambda: None, **changes):
        for name, value in host.env.items():
            monkeypatch.setenv(name, value)
        tables = {"forge": host.settings | changes, "policy": {"allow": ["*"]}, "evaluator": {"preset": "pytest"}}
        return open_forge(Settings.model_validate(tables), secrets, before_write=before_write)

    return connect


@pytest.fixture
def push(tmp_path):
    """Push one more commit to each branch; gives the last one's SHA."""
    work = tmp_path / "work"
    git(tmp_path, "init", "-q", "work")

    def push(host, *branches):
        for branch in branches:
            with (work / "notes.txt").open("a") as file:
                file.write(f"{branch}\n")
            git(work, "add", ".")
            git(work, "commit", "-qm", branch)
            git(work, "push", "-q", host.git_url, f"HEAD:refs/heads/{branch}")
        return git(work, "rev-parse", "HEAD")

    return push
