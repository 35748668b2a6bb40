"""What people do on a forge, behind one interface, so that one story can be told on each kind.

Every host starts with an empty repository whose default branch is `main`. `writer` may write to it, `stranger` may not.
"""

import os
import subprocess
from abc import ABC, abstractmethod
from contextlib import contextmanager
from pathlib import Path

from pipeline.forge.base import Comment, PullRequest
from pipeline.forge.local import LocalForge
from pipeline.forge.page import Page, numbered

GIT_ENV = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_TERMINAL_PROMPT": "0",
    **{f"GIT_{role}_NAME": "writer" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "writer@example.invalid" for role in ("AUTHOR", "COMMITTER")},
}


def git(folder, *arguments, **env):
    done = subprocess.run(["git", *arguments], cwd=folder, env=GIT_ENV | env, capture_output=True, text=True)
    assert done.returncode == 0, f"git {arguments[0]}: {done.stdout}{done.stderr}"
    return done.stdout.strip()


def merge(bare, sha):
    """Put a merge commit on `main`, as a forge's merge button does."""
    tree = git(bare, "merge-tree", "--write-tree", "main", sha)
    git(bare, "update-ref", "refs/heads/main", git(bare, "commit-tree", tree, "-p", "main", "-p", sha, "-m", "Merge"))


class Host(ABC):
    settings: dict  # the [forge] table
    env: dict  # the variables that hold the controller's token
    git_url: str  # for the git program, with a writer's credentials
    bare: Path  # only for looking at, with `git --git-dir`, since a server may own it

    @abstractmethod
    def open_issue(self, body, title="Focus", author="writer", labelled=True) -> int: ...

    @abstractmethod
    def edit_issue(self, number, body) -> None: ...

    @abstractmethod
    def close_issue(self, number) -> None: ...

    @abstractmethod
    def comments(self, number) -> list[Comment]: ...

    @abstractmethod
    def post(self, number, body, author="writer") -> int:
        """Comment on an issue or pull request; gives the comment's id."""

    @abstractmethod
    def edit_comment(self, number, id, body) -> None: ...

    @abstractmethod
    def delete_comment(self, number, id) -> None: ...

    @abstractmethod
    def pull_requests(self) -> list[PullRequest]:
        """All of them, oldest first."""

    @abstractmethod
    def close_pr(self, number) -> None: ...

    @abstractmethod
    def merge_pr(self, number) -> None: ...

    @abstractmethod
    def mark_ready(self, number) -> None: ...

    @abstractmethod
    def review(self, number, body, author="writer", lines=(), verdict="comment") -> None:
        """`lines` holds a path, a line and a text for each line comment. Other verdicts: `request_changes`, `approve`."""


class LocalHost(Host):
    """A person with a text editor."""

    def __init__(self, folder):
        self.folder = folder
        self._forge = LocalForge.create(folder)
        (folder / "readers.txt").write_text("stranger\n")
        self.settings = {"kind": "local", "repo": str(folder)}
        self.env = {}
        self.git_url = self._forge.repository().git_url
        self.bare = Path(self.git_url)

    def _edit(self, name, body=None, **fields):
        page = Page.read(self.folder / name)
        Page(page.path, page.fields | fields, page.body if body is None else body).save()

    def open_issue(self, body, title="Focus", author="writer", labelled=True):
        number = self._forge.open_issue(title, body).number
        self._edit(f"issues/{number}.md", author=author, labels="focus" if labelled else "")
        return number

    def edit_issue(self, number, body):
        self._edit(f"issues/{number}.md", body)

    def close_issue(self, number):
        self._edit(f"issues/{number}.md", state="closed")

    def comments(self, number):
        return self._forge.comments(number)

    def post(self, number, body, author="writer", **header):
        thread = self.folder / f"comments/{number}"
        id = max(numbered(thread), default=0) + 1
        Page(thread / f"{id:04}.md", {"author": author, **header}, body).save()
        return id

    def edit_comment(self, number, id, body):
        self._edit(f"comments/{number}/{id:04}.md", body)

    def delete_comment(self, number, id):
        (self.folder / f"comments/{number}/{id:04}.md").unlink()

    def pull_requests(self):
        paths = numbered(self.folder / "pulls").values()
        return self._forge.pull_requests([Page.read(path).fields["head"] for path in paths])

    def close_pr(self, number):
        self._edit(f"pulls/{number}.md", state="closed")

    def merge_pr(self, number):
        merge(self.bare, Page.read(self.folder / f"pulls/{number}.md").fields["head"])

    def mark_ready(self, number):
        self._edit(f"pulls/{number}.md", draft="false")

    def review(self, number, body, author="writer", lines=(), verdict="comment"):
        for path, line, text in lines:
            self.post(number, text, author, path=path, line=str(line))
        self.post(number, body, author, review=verdict)


@contextmanager
def local_host(tmp_path):
    yield LocalHost(tmp_path / "forge")


@contextmanager
def github_host(tmp_path, private=True, token_kind="user", validate=True):
    """The stand-in, for a `user`, `app` or `actions` token. `validate` holds all traffic to GitHub's description."""
    from tests.support.github import GitHubHost
    from tests.support.github_http import serving

    host = GitHubHost(tmp_path, private, token_kind, validate)
    with serving(host.respond) as url:
        host.listen(url)
        yield host
    assert not host.violations, "\n".join(host.violations)


def gitea_server():
    """A context manager. The server takes seconds to start, so share it among tests."""
    from tests.support.gitea import running

    return running()


@contextmanager
def gitea_host(server, organisation=False):
    from tests.support.gitea import GiteaHost

    yield GiteaHost(server, organisation)
