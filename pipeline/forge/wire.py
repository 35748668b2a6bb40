"""The parts of GitHub's and Gitea's answers that the controller reads."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from pipeline.forge import base


class Wire(BaseModel):
    model_config = ConfigDict(defer_build=True)  # a run reads few of these


class User(Wire):
    login: str


class Rights(Wire):
    admin: bool = False
    push: bool = False
    pull: bool = False


class Repository(Wire):
    id: int
    full_name: str
    html_url: str
    clone_url: str
    default_branch: str
    private: bool
    archived: bool = False
    empty: bool = False
    permissions: Rights = Rights()


class Permission(Wire):
    permission: str


class Text(Wire):
    body: str | None = None
    html_url: str
    user: User | None = None
    original_author: str | None = None  # Gitea credits imported text to the account that imported it

    @property
    def author(self) -> str:
        return self.user.login if self.user and not self.original_author else ""


class Label(Wire):
    name: str


class Issue(Text):
    number: int
    title: str
    state: str
    labels: list[Label] | None = None
    pull_request: object = None

    def value(self) -> base.Issue:
        return base.Issue(self.number, self.title, self.body or "", self.author, self.html_url)


class Comment(Text):
    """A comment, a review, or a comment on a line."""

    id: int
    state: str = ""
    path: str = ""
    comments_count: int = 0

    def value(self) -> base.Comment:
        place = f"{self.path}: " if self.path else ""
        return base.Comment(self.id, place + (self.body or ""), self.author, self.html_url)


class Source(Wire):
    id: int


class Head(Wire):
    label: str | None
    ref: str
    sha: str
    repo: Source | None


class PullRequest(Text):
    number: int
    title: str
    state: Literal["open", "closed"]
    draft: bool = False
    merged_at: str | None = None
    head: Head

    def value(self) -> base.PullRequest:
        state: Literal["open", "merged", "closed"] = "merged" if self.merged_at else self.state
        return base.PullRequest(
            self.number, self.head.ref, self.head.sha, state, self.draft, self.title, self.body or "", self.html_url
        )
