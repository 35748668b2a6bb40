"""A forge that is only a folder: a bare repository, and a Markdown file for each issue, pull request and comment."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import pygit2
from pygit2.enums import RepositoryOpenFlag

from pipeline.core.errors import ForgeError
from pipeline.forge.base import Comment, Issue, PullRequest, Remark, RemarkKind, Repository, is_person
from pipeline.forge.page import Page, numbered, read_text, touching
from pipeline.lock import take_lock

CONTROLLER = "focus"
OWNER = "owner"  # the author of a page that names none
_REVIEWS: dict[str, RemarkKind] = {"comment": "comment", "request_changes": "changes_requested", "approve": "approved"}


class LocalForge:
    def __init__(
        self,
        folder: Path,
        *,
        bare: Path | None = None,
        base: str | None = None,
        label: str = "focus",
        before_write: Callable[[], None] = lambda: None,
    ) -> None:
        self.folder = folder.absolute()
        self._bare = bare or self.folder / "repo.git"
        self._base = base
        self._label = label
        self._before_write = before_write

    @classmethod
    def create(cls, folder: Path, base: str = "main") -> Self:
        """A forge with an empty repository. What the folder already holds is kept."""
        with touching(folder):
            (folder / "issues").mkdir(parents=True, exist_ok=True)
            if not (folder / "repo.git").exists():
                pygit2.init_repository(folder / "repo.git", bare=True, initial_head=base)
        return cls(folder)

    def open_issue(self, title: str, body: str, number: int | None = None) -> Issue:
        with self._writing():
            taken = self._numbers()
            if number in taken:
                raise ForgeError(f"{self.folder} already has a number {number}. Choose another.")
            number = number or max(taken, default=0) + 1
            page = Page(self.folder / "issues" / f"{number}.md", {"title": title, "state": "open"}, body)
            page.save()
            return _issue(number, Page.read(page.path))

    def repository(self) -> Repository:
        return self._repository

    def git_token(self) -> None:
        return None

    def login(self) -> str:
        return CONTROLLER

    def can_write(self, login: str) -> bool:
        readers = self.folder / "readers.txt"
        names = read_text(readers).casefold().split("\n") if readers.exists() else []
        return is_person(login) and login.casefold() not in map(str.strip, names)

    def issues(self) -> list[Issue]:
        pages = {number: Page.read(path) for number, path in self._pages("issues").items()}
        return [_issue(number, page) for number, page in pages.items() if self._wanted(page)]

    def issue(self, number: int) -> Issue | None:
        path = self._pages("issues").get(number)
        return _issue(number, page) if path and self._wanted(page := Page.read(path)) else None

    def comments(self, number: int) -> list[Comment]:
        return [_comment(key, Page.read(path)) for key, path in numbered(self._thread(number)).items()]

    def comment(self, number: int, body: str) -> Comment:
        with self._writing():
            thread = self._thread(number)
            key = max(numbered(thread), default=0) + 1
            page = Page(thread / f"{key:04}.md", {"author": CONTROLLER}, body)
            page.save()
            return _comment(key, Page.read(page.path))

    def edit_comment(self, number: int, comment_id: int, body: str) -> bool:
        with self._writing():
            if path := numbered(self._thread(number)).get(comment_id):
                Page(path, {"author": CONTROLLER}, body).save()
            return path is not None

    def pull_requests(self, heads: Sequence[str]) -> list[PullRequest]:
        pages = {number: Page.read(path) for number, path in self._pages("pulls").items()}
        return [self._pull(number, page) for number, page in pages.items() if page.fields.get("head") in heads]

    def open_draft(self, head: str, title: str, body: str) -> PullRequest:
        with self._writing():
            for pull in self.pull_requests([head]):
                if pull.state == "open":
                    return pull
            tip = self._tip(head)
            if not tip or self._merged(tip):
                raise ForgeError(f"The branch {head} is missing or adds nothing to the base. Push a commit to it.")
            number = max(self._numbers(), default=0) + 1
            fields = {"title": title, "state": "open", "draft": "true", "head": head, "commit": tip}
            page = Page(self.folder / "pulls" / f"{number}.md", fields, body)
            page.save()
            return self._pull(number, Page.read(page.path))

    def update(self, number: int, title: str, body: str) -> None:
        with self._writing():
            path = self._pages("pulls").get(number)
            if not path:
                raise ForgeError(f"{self.folder} has no pull request {number}. Restore its file.")
            page = Page.read(path)
            Page(path, page.fields | {"title": title, "commit": self._pull(number, page).head_sha}, body).save()

    def conversation(self, number: int) -> list[Remark]:
        return [remark for remark in self.reviews(number) if remark.kind != "line"]

    def reviews(self, number: int) -> list[Remark]:
        return [_remark(key, Page.read(path)) for key, path in numbered(self._thread(number)).items()]

    def commit_url(self, sha: str) -> None:
        return None

    @cached_property
    def _git(self) -> pygit2.Repository:
        try:
            return pygit2.Repository(self._bare, RepositoryOpenFlag.NO_SEARCH)
        except pygit2.GitError as error:
            raise ForgeError(
                f"Cannot open the local forge's repository: {error}. Run `focus init`, or correct `repo` under "
                '[forge]; a hosted repository needs `kind = "github"` or `"gitea"` there.'
            ) from None

    @cached_property
    def _repository(self) -> Repository:
        default = str(self._git.references["HEAD"].target).removeprefix("refs/heads/")
        return Repository(str(self._bare), self._base or default, private=True, can_push=True)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """One writer at a time; the kernel frees the lock of one that dies."""
        with touching(self.folder):
            lock = take_lock(self.folder / ".lock")
        with lock:
            self._before_write()
            yield

    def _pages(self, kind: Literal["issues", "pulls"]) -> dict[int, Path]:
        self.repository()  # a folder that is no forge must not look like one without issues
        return numbered(self.folder / kind)

    def _numbers(self) -> set[int]:
        """Every number in use. That of a deleted issue counts while its comments are left."""
        threads = (path.name for path in self.folder.glob("comments/*"))
        return {*self._pages("issues"), *self._pages("pulls"), *map(int, filter(str.isdecimal, threads))}

    def _thread(self, number: int) -> Path:
        if number not in self._pages("issues") | self._pages("pulls"):
            raise ForgeError(f"{self.folder} has no issue or pull request {number}. Restore its file.")
        return self.folder / "comments" / str(number)

    def _wanted(self, page: Page) -> bool:
        labels = page.fields.get("labels", self._label).casefold().split(",")
        labelled = self._label.casefold() in (label.strip(" \t[]\"'") for label in labels)
        return page.choice("state", "open", "closed") == "open" and labelled

    def _tip(self, branch: str) -> str | None:
        name = f"refs/heads/{branch}"
        reference = self._git.references.get(name) if pygit2.reference_is_valid_name(name) else None
        return str(reference.resolve().target) if reference else None

    def _merged(self, sha: str) -> bool:
        base = self._tip(self._repository.base)
        if not base or not re.fullmatch("[0-9a-f]{40}", sha) or sha not in self._git:
            return False
        return sha == base or self._git.descendant_of(base, sha)

    def _pull(self, number: int, page: Page) -> PullRequest:
        head, offered = page.fields.get("head", ""), page.fields.get("commit", "")
        tip, written = self._tip(head), page.choice("state", "open", "closed", "merged")
        state: Literal["open", "merged", "closed"] = "open" if tip and written == "open" else "closed"
        if written == "merged" or self._merged(offered) or (tip and self._merged(tip)):
            state = "merged"
        draft = page.choice("draft", "true", "false") == "true"
        title = page.fields.get("title", head)
        return PullRequest(number, head, tip or offered, state, draft, title, page.body, page.path.as_uri())


def _issue(number: int, page: Page) -> Issue:
    title = page.fields.get("title") or f"Issue {number}"
    return Issue(number, title, page.body, page.fields.get("author") or OWNER, page.path.as_uri())


def _comment(key: int, page: Page) -> Comment:
    with touching(page.path):
        written = page.path.stat().st_mtime
    return Comment(key, page.body, page.fields.get("author") or OWNER, page.path.as_uri(), written)


def _remark(key: int, page: Page) -> Remark:
    path, line = page.fields.get("path", ""), page.fields.get("line", "")
    if line and not (path and re.fullmatch("[0-9]{1,9}", line)):
        raise ForgeError(f"{page.path}: `line` needs to be a number, with a `path` beside it. Correct the header.")
    kind = _REVIEWS[page.choice("review", *_REVIEWS)]
    if path and kind == "comment":
        kind = "line"
    return Remark(**vars(_comment(key, page)), kind=kind, path=path, line=int(line) if line else None)
