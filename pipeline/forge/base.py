"""The little that the controller needs from a forge. A failure raises `ForgeError`, and is never an empty list."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

RemarkKind = Literal["comment", "review", "changes_requested", "approved", "line"]


@dataclass(frozen=True)
class Repository:
    git_url: str
    base: str  # the branch to improve
    private: bool
    can_push: bool | None  # None where the forge does not say


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    author: str
    url: str


@dataclass(frozen=True)
class Comment:
    id: int
    body: str
    author: str
    url: str
    at: float = field(default=0.0, compare=False)  # when it was written, in seconds since 1970

    @property
    def name(self) -> str:
        """Unique within its issue or pull request."""
        return f"comment {self.id}"


@dataclass(frozen=True)
class Remark(Comment):
    """On a pull request. A review that was dismissed, or that takes no side, is of the kind `review`."""

    kind: RemarkKind = "comment"
    path: str = ""
    line: int | None = None

    @property
    def name(self) -> str:
        """A forge numbers comments, reviews and line comments apart."""
        noun = {"comment": "comment", "line": "line comment"}.get(self.kind, "review")
        return f"{noun} {self.id}"


@dataclass(frozen=True)
class PullRequest:
    number: int
    head: str  # the branch
    head_sha: str
    state: Literal["open", "merged", "closed"]
    draft: bool
    title: str
    body: str
    url: str


def is_person(login: str) -> bool:
    """A bot may pass on anyone's words, and every workflow of a repository shares one account."""
    return bool(login) and not login.endswith("[bot]")


class Forge(Protocol):
    def repository(self) -> Repository:
        """The repository's facts, with the operator's `git_url` and `base` applied. Read once."""

    def git_token(self) -> str | None:
        """The password for git over HTTP. Ask before each use, since tokens expire."""

    def login(self) -> str:
        """The account that the controller's comments appear under."""

    def can_write(self, login: str) -> bool: ...

    def issues(self) -> list[Issue]:
        """Open issues that carry the label, oldest first; never pull requests."""

    def issue(self, number: int) -> Issue | None:
        """The issue, read afresh; None once it is closed, unlabelled or gone."""

    def comments(self, number: int) -> list[Comment]:
        """All of them, oldest first."""

    def comment(self, number: int, body: str) -> Comment:
        """Post `body` once: after a write that failed, look for it before writing again."""

    def edit_comment(self, number: int, comment_id: int, body: str) -> bool:
        """Rewrite one of our own comments on this issue. False if it is gone."""

    def pull_requests(self, heads: Sequence[str]) -> list[PullRequest]:
        """Pull requests in every state from these branches of this repository, not of forks; oldest first."""

    def open_draft(self, head: str, title: str, body: str) -> PullRequest:
        """Open a draft from `head` into the base, or return the open one from `head`. Never opens two."""

    def update(self, number: int, title: str, body: str) -> None:
        """Rewrite a pull request's text. A draft stays a draft, and one that is ready stays ready."""

    def conversation(self, number: int) -> list[Remark]:
        """The comments and sent reviews of a pull request that `pull_requests` has just given, oldest first.

        An idle run asks for it, so it takes as few requests as the forge allows.
        """

    def reviews(self, number: int) -> list[Remark]:
        """The conversation with its line comments, each just before the review that it belongs to."""

    def commit_url(self, sha: str) -> str | None:
        """Where a person can see a commit; None where the forge has no pages."""
