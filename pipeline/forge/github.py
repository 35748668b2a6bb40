"""GitHub: github.com, Enterprise Cloud and Enterprise Server."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError, model_validator

from pipeline.core.errors import SettingsError
from pipeline.core.settings import Settings, Url
from pipeline.core.text import Secrets
from pipeline.forge import wire
from pipeline.forge.api import Body, Query, Refused
from pipeline.forge.hosted import Hosted


class _Viewer(wire.Wire):
    viewer: wire.User


class _Answer(wire.Wire):
    data: _Viewer


class _Event(wire.Wire):
    """One entry of a timeline. Most kinds, such as commits and labels, hold nothing that a person wrote."""

    written: wire.Comment | None

    @model_validator(mode="before")
    @classmethod
    def _only_written(cls, event: Any) -> dict[str, Any]:
        is_written = isinstance(event, dict) and event.get("event") in ("commented", "reviewed")
        return {"written": event if is_written else None}


def endpoint(api_url: str | None) -> tuple[str, float]:
    """The API's root, and the seconds that it wants between writes."""
    # Actions names its own server, whose token must not go to github.com.
    url = api_url or os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    try:
        parts = urlsplit(url := TypeAdapter(Url).validate_python(url))
    except ValidationError:
        raise SettingsError("GITHUB_API_URL is not an https:// address. Unset it, or set `api_url`.") from None
    host = (parts.hostname or "").removeprefix("api.")
    if host == "github.com" or host.endswith(".ghe.com"):
        return f"https://api.{host}", 1
    return (url if parts.path else f"{url}/api/v3"), 0


class GitHub(Hosted):
    HEADERS: ClassVar[Mapping[str, str]] = {
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }
    PAGE: ClassVar[Query] = {"per_page": 100}
    ISSUES: ClassVar[Query] = {"state": "open", "direction": "asc"}

    def __init__(self, settings: Settings, secrets: Secrets, before_write: Callable[[], None]) -> None:
        super().__init__(settings, secrets, before_write, *endpoint(settings.forge.api_url))

    def _can_push(self) -> bool | None:
        # An App's or a workflow's token is always told no.
        return None if self.git_token().startswith("ghs_") else super()._can_push()

    def _who(self) -> str:
        try:
            return super()._who()
        except Refused as error:
            if error.status != 403:
                raise
        # Only GraphQL tells an App's or a workflow's token its own name.
        url = f"{self._api.root.removesuffix('/v3')}/graphql"
        login = self._api.ask(_Answer, url, {"query": "{ viewer { login } }"}).data.viewer.login
        return f"{login.removesuffix('[bot]')}[bot]"

    def _is_writer(self, login: str) -> bool:
        return self._has_write_permission(login)

    def _pulls(self, heads: Sequence[str]) -> list[wire.PullRequest]:
        owner = self._repo.full_name.partition("/")[0]  # without it, the filter is ignored
        queries = ({**self.PAGE, "state": "all", "head": f"{owner}:{head}"} for head in dict.fromkeys(heads))
        return [pull for query in queries for pull in self._api.every(wire.PullRequest, f"{self._path}/pulls", query)]

    def _draft(self, title: str) -> Body:
        return {"title": title, "draft": True}

    def _conversation(self, number: int) -> list[wire.Comment]:
        events = self._api.every(_Event, f"{self._path}/issues/{number}/timeline", self.PAGE)
        return [event.written for event in events if event.written]

    def _line_comments(self, number: int, conversation: list[wire.Comment]) -> list[wire.Comment]:
        return self._api.every(wire.Comment, f"{self._path}/pulls/{number}/comments", self.PAGE)
