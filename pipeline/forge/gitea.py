"""Gitea, where a draft is a title that starts with `WIP:`."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from pipeline.core.errors import ForgeError, SettingsError
from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.forge import wire
from pipeline.forge.api import RETRY, Body, Query, Refused
from pipeline.forge.base import Remark
from pipeline.forge.hosted import Hosted
from pipeline.retry import TransientError

_WIP = re.compile(r"^(WIP:|\[WIP\])\s*", re.I)


class _Team(wire.Wire):
    permission: str
    units_map: dict[str, str] | None = None

    @property
    def pushes(self) -> bool:
        return self.permission in ("owner", "admin") or (self.units_map or {}).get("repo.code") == "write"


class _LineComment(wire.Comment):
    position: int = 0  # the line in the new file,
    original_position: int = 0  # or else in the old one


class Gitea(Hosted):
    HEADERS: ClassVar[Mapping[str, str]] = {"Accept": "application/json"}
    PAGE: ClassVar[Query] = {"limit": 50}
    ISSUES: ClassVar[Query] = {"state": "open", "type": "issues"}

    def __init__(self, settings: Settings, secrets: Secrets, before_write: Callable[[], None]) -> None:
        if not (url := settings.forge.api_url):
            raise SettingsError('kind = "gitea" needs `api_url` under [forge], as in "https://git.example.com".')
        super().__init__(settings, secrets, before_write, f"{url.removesuffix('/api/v1')}/api/v1")
        self._silent_pulls: set[int] = set()  # when they were last listed, nobody had commented on or reviewed these

    def update(self, number: int, title: str, body: str) -> None:
        draft = self._api.get(wire.PullRequest, f"{self._path}/pulls/{number}").draft
        super().update(number, f"WIP: {title}" if draft else title, body)

    def conversation(self, number: int) -> list[Remark]:
        return [] if number in self._silent_pulls else super().conversation(number)

    def _is_writer(self, login: str) -> bool:
        """Only an administrator may ask outright. Others see the assignees: the writers, and every team's members."""
        if self._repo.permissions.admin:
            return self._has_write_permission(login)
        if login.casefold() not in self._assignees:
            return False
        if not all(team.pushes for team in self._teams):
            raise ForgeError(
                f"Gitea does not say whether {login} may write to {self._repo.full_name}, which has a team that "
                "cannot push. Make the token's account an administrator of the repository."
            )
        return True

    @cached_property
    def _assignees(self) -> set[str]:
        return {user.login.casefold() for user in self._api.every(wire.User, f"{self._path}/assignees", {})}

    @cached_property
    def _teams(self) -> list[_Team]:
        try:
            return self._api.every(_Team, f"{self._path}/teams", {})
        except Refused as error:
            if error.status != 405:  # the answer for a repository that a person owns
                raise
            return []

    def _wait_until_not_empty(self) -> None:
        """For seconds after its first push, a repository still counts as empty, and answers 404 for its pull requests."""

        def check() -> None:
            if self._repo.empty:
                raise TransientError("The repository is empty")

        def read_again() -> None:
            self._repo = self._read_repo()

        with suppress(TransientError):  # it may truly be empty
            RETRY.call(check, before_retry=read_again)

    def _pulls(self, heads: Sequence[str]) -> list[wire.PullRequest]:
        self._wait_until_not_empty()
        query = {**self.PAGE, "state": "all", "sort": "oldest"}  # there is no filter by head
        pulls = self._api.every(wire.PullRequest, f"{self._path}/pulls", query)
        self._silent_pulls = {pull.number for pull in pulls if not (pull.comments or pull.review_comments)}
        return [_plain(pull) for pull in pulls]

    def _draft(self, title: str) -> Body:
        return {"title": f"WIP: {title}"}

    def _opened(self, pull: wire.PullRequest) -> wire.PullRequest:
        if not pull.draft:
            raise ForgeError(f"{pull.html_url} is not a draft. Add `WIP:` to Gitea's WORK_IN_PROGRESS_PREFIXES.")
        return _plain(pull)

    def _conversation(self, number: int) -> list[wire.Comment]:
        reviews = self._api.every(wire.Comment, f"{self._path}/pulls/{number}/reviews", self.PAGE)
        return sorted([*self._comments(number), *reviews], key=lambda each: each.at)

    def _line_comments(self, number: int, conversation: list[wire.Comment]) -> list[wire.Comment]:
        paths = (f"{self._path}/pulls/{number}/reviews/{one.id}/comments" for one in conversation if one.comments_count)
        lines = (line for path in paths for line in self._api.every(_LineComment, path, {}))
        return [line.model_copy(update={"line": line.position or line.original_position or None}) for line in lines]


def _plain(pull: wire.PullRequest) -> wire.PullRequest:
    """As GitHub would give it. Once a branch is deleted, only `label` still names it."""
    head = pull.head.model_copy(update={"ref": pull.head.label or ""})
    return pull.model_copy(update={"head": head, "title": _WIP.sub("", pull.title) if pull.draft else pull.title})
