"""The parts of GitHub's and Gitea's answers that the controller reads."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, ConfigDict

from pipeline.forge import base

_VERDICTS: dict[str, base.RemarkKind] = {
    "CHANGES_REQUESTED": "changes_requested",
    "REQUEST_CHANGES": "changes_requested",
    "APPROVED": "approved",
}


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
    created_at: datetime | None = None
    # Of a review
    state: str = ""
    submitted_at: datetime | None = None
    dismissed: bool = False
    comments_count: int = 0
    # Of a comment on a line
    pull_request_review_id: int | None = None
    path: str = ""
    line: int | None = None
    original_line: int | None = None  # GitHub has only this one once the line has changed

    @property
    def at(self) -> float:
        written = self.submitted_at or self.created_at
        return written.timestamp() if written else 0.0

    @property
    def kind(self) -> base.RemarkKind:
        if not self.state:
            return "line" if self.path else "comment"
        return "review" if self.dismissed else _VERDICTS.get(self.state.upper(), "review")

    def value(self) -> base.Comment:
        return base.Comment(self.id, self.body or "", self.author, self.html_url, self.at)

    def remark(self) -> base.Remark:
        return base.Remark(**vars(self.value()), kind=self.kind, path=self.path, line=self.line or self.original_line)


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
    comments: int = 0  # only Gitea's lists have these two counts
    review_comments: int = 0

    def value(self) -> base.PullRequest:
        state: Literal["open", "merged", "closed"] = "merged" if self.merged_at else self.state
        return base.PullRequest(
            self.number, self.head.ref, self.head.sha, state, self.draft, self.title, self.body or "", self.html_url
        )
