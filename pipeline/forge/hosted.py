"""What GitHub and Gitea do alike."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import ClassVar
from urllib.parse import quote

from pipeline.core.errors import ForgeError, SettingsError
from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.forge import wire
from pipeline.forge.api import Api, Body, Query, Refused, origin
from pipeline.forge.base import Comment, Issue, PullRequest, Remark, Repository, is_person
from pipeline.forge.token import Token

MAX_BYTES = 262_144  # GitHub's limit for a comment; far above it, Gitea hangs


class Hosted(ABC):
    HEADERS: ClassVar[Mapping[str, str]]
    PAGE: ClassVar[Query]  # asks for the largest page
    ISSUES: ClassVar[Query]

    def __init__(
        self, settings: Settings, secrets: Secrets, before_write: Callable[[], None], root: str, pace: float = 0
    ) -> None:
        self._settings = settings.forge
        if not re.fullmatch(r"[\w-][\w.-]*/(?!\.+$)[\w.-]+", self._settings.repo, re.ASCII):
            raise SettingsError('`repo` under [forge] must be the owner and the name alone, as in "acme/support".')
        self._token = Token(settings, secrets)
        self._api = Api(root, self._token, secrets, before_write, self.HEADERS, pace)
        self._login = ""
        self._writers: dict[str, bool] = {}
        self._newest: dict[int, int] = {}  # by issue, the highest comment id seen

    @abstractmethod
    def _is_writer(self, login: str) -> bool: ...

    @abstractmethod
    def _pulls(self, heads: Sequence[str]) -> list[wire.PullRequest]:
        """At least those from `heads`."""

    @abstractmethod
    def _draft(self, title: str) -> Body:
        """The fields that open a pull request as a draft with this title."""

    @abstractmethod
    def _conversation(self, number: int) -> list[wire.Comment]:
        """Comments and reviews, oldest first."""

    @abstractmethod
    def _line_comments(self, number: int, conversation: list[wire.Comment]) -> list[wire.Comment]: ...

    def repository(self) -> Repository:
        repo = self._repo
        can_push = False if repo.archived else self._can_push()
        return Repository(self._git_url(), self._settings.base or repo.default_branch, repo.private, can_push)

    def git_token(self) -> str:
        return self._token.get()

    def login(self) -> str:
        self._login = self._login or self._who()
        return self._login

    def can_write(self, login: str) -> bool:
        if login not in self._writers:
            self._writers[login] = is_person(login) and self._is_writer(login)
        return self._writers[login]

    def issues(self) -> list[Issue]:
        label = self._settings.label
        narrowed = {} if "," in label else {"labels": label}  # the filter would read a comma as "and"
        found = self._api.every(wire.Issue, f"{self._path}/issues", {**self.PAGE, **self.ISSUES, **narrowed})
        wanted = {issue.number: issue.value() for issue in found if self._wanted(issue)}
        return [wanted[number] for number in sorted(wanted)]

    def issue(self, number: int) -> Issue | None:
        path = f"{self._path}/issues/{number}"
        try:
            found = self._api.get(wire.Issue, path)
        except Refused as error:
            if error.status not in (404, 410):
                raise
            self._read_repo()  # a token that has lost its access gets the same answer
            return None
        home = found.html_url.removesuffix(f"/issues/{number}")  # a transferred issue answers from another repository
        wanted = self._wanted(found) and (home == self._repo.html_url or home == self._read_repo().html_url)
        return found.value() if wanted else None

    def comments(self, number: int) -> list[Comment]:
        return [comment.value() for comment in self._comments(number)]

    def comment(self, number: int, body: str) -> Comment:
        if number not in self._newest:
            self._comments(number)
        newest = self._newest[number]

        def stored() -> wire.Comment | None:
            fresh = (found for found in self._comments(number) if found.id > newest)
            same = (found for found in fresh if (found.body or "").strip() == body.strip())
            return next((found for found in same if found.author == self.login()), None)

        path = f"{self._path}/issues/{number}/comments"
        posted = self._api.write(wire.Comment, "POST", path, {"body": _bounded(body)}, stored)
        self._newest[number], self._login = posted.id, posted.author
        return posted.value()

    def edit_comment(self, number: int, comment_id: int, body: str) -> bool:
        path = f"{self._path}/issues/comments/{comment_id}"
        try:
            self._api.write(wire.Comment, "PATCH", path, {"body": _bounded(body)}, lambda: None)
        except Refused as error:
            if error.status != 404:
                raise
            return False
        return True

    def pull_requests(self, heads: Sequence[str]) -> list[PullRequest]:
        return [pull.value() for pull in self._own_pulls(heads)]

    def open_draft(self, head: str, title: str, body: str) -> PullRequest:
        def stored() -> wire.PullRequest | None:
            return next((pull for pull in self._own_pulls([head]) if pull.state == "open"), None)

        if pull := stored():
            return pull.value()
        fields = {**self._draft(title), "head": head, "base": self.repository().base, "body": _bounded(body)}
        try:
            pull = self._api.write(wire.PullRequest, "POST", f"{self._path}/pulls", fields, stored)
        except Refused as error:
            if error.status not in (409, 422) or not (pull := stored()):  # a duplicate is refused without its number
                raise
        return self._opened(pull).value()

    def update(self, number: int, title: str, body: str) -> None:
        fields = {"title": title, "body": _bounded(body)}
        # Sent twice, an edit does no harm, so there is nothing to look for.
        self._api.write(wire.PullRequest, "PATCH", f"{self._path}/pulls/{number}", fields, lambda: None)

    def conversation(self, number: int) -> list[Remark]:
        return [each.remark() for each in self._sent(number)]

    def reviews(self, number: int) -> list[Remark]:
        sent = self._sent(number)
        review_places = {each.id: place for place, each in enumerate(sent) if each.state}

        def place_of(line: wire.Comment) -> int:
            by_time = sum(each.at <= line.at for each in sent)
            return review_places.get(line.pull_request_review_id or 0, by_time)

        lines = [(place_of(line), line) for line in self._line_comments(number, sent)]
        return [each.remark() for _, each in sorted([*lines, *enumerate(sent)], key=lambda placed: placed[0])]

    def commit_url(self, sha: str) -> str:
        return f"{self._repo.html_url}/commit/{sha}"

    @cached_property
    def _repo(self) -> wire.Repository:
        return self._read_repo()

    def _read_repo(self) -> wire.Repository:
        return self._api.get(wire.Repository, f"/repos/{self._settings.repo.removesuffix('.git')}")

    @property
    def _path(self) -> str:
        """Under the repository's present name, so that a renamed one costs a single redirect."""
        return f"/repos/{self._repo.full_name}"

    def _git_url(self) -> str:
        """Git is handed the token too, so only the operator can send it to another host, and never in the clear."""
        api, chosen = origin(self._api.root), self._settings.git_url
        if chosen and chosen.lower().startswith("http://") and origin(chosen) != api:
            raise SettingsError("`git_url` under [forge] must use https://, since plain http would expose the token.")
        if not chosen and origin(self._repo.clone_url) not in (api, api.replace("://api.", "://")):
            raise SettingsError(
                f"The forge at {api} names a git server elsewhere, {origin(self._repo.clone_url)}. "
                "If that one may have the token, set `git_url` under [forge]."
            )
        return chosen or self._repo.clone_url

    def _can_push(self) -> bool | None:
        rights = self._repo.permissions
        return rights.push if rights.pull else None  # a list that lacks the right just used says nothing

    def _who(self) -> str:
        return self._api.get(wire.User, "/user").login

    def _opened(self, pull: wire.PullRequest) -> wire.PullRequest:
        return pull

    def _has_write_permission(self, login: str) -> bool:
        path = f"{self._path}/collaborators/{quote(login, safe='')}/permission"
        try:
            return self._api.get(wire.Permission, path).permission in ("owner", "admin", "write")
        except Refused as error:
            if error.status != 404:
                raise
            return False

    def _wanted(self, issue: wire.Issue) -> bool:
        """Checked here too, since Gitea drops a filter whose label it does not know."""
        labelled = self._settings.label.casefold() in (label.name.casefold() for label in issue.labels or ())
        return labelled and issue.state == "open" and issue.pull_request is None

    def _sent(self, number: int) -> list[wire.Comment]:
        return [each for each in self._conversation(number) if each.state.upper() not in ("PENDING", "REQUEST_REVIEW")]

    def _comments(self, number: int) -> list[wire.Comment]:
        found = self._api.every(wire.Comment, f"{self._path}/issues/{number}/comments", self.PAGE)
        by_id = {comment.id: comment for comment in found}
        self._newest[number] = max([self._newest.get(number, 0), *by_id])
        return [by_id[key] for key in sorted(by_id)]

    def _own_pulls(self, heads: Sequence[str]) -> list[wire.PullRequest]:
        found = self._pulls(heads) if heads else []
        own = {pull.number: pull for pull in found if pull.head.repo and pull.head.repo.id == self._repo.id}
        return [own[number] for number in sorted(own) if own[number].head.ref in heads]


def _bounded(body: str) -> str:
    if len(body.encode(errors="replace")) > MAX_BYTES:
        raise ForgeError(f"A text of over {MAX_BYTES:,} bytes is too long for the forge. Shorten it.")
    return body
