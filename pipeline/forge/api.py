"""JSON over HTTP to one host: paging, redirects, rate limits and bounded retries."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar
from urllib.parse import urljoin, urlsplit

import requests
from pydantic import BaseModel, RootModel, ValidationError

from pipeline.core.errors import ForgeError
from pipeline.core.text import Secrets, one_line
from pipeline.forge.token import Token
from pipeline.retry import RetryPolicy, TransientError, WaitTooLong

T = TypeVar("T", bound=BaseModel)
Query = Mapping[str, str | int]
Body = Mapping[str, str | bool]

RETRY = RetryPolicy(tries=5, first_wait=0.1, factor=4, max_wait=300)  # a longer rate limit is left to the next run
TIMEOUT = (10, 60)  # seconds to connect, and to wait for an answer
MAX_PAGES = 1000
MAX_REDIRECTS = 3

_log = logging.getLogger(__name__)
_RIGHTS = "Give the token write access to the repository's contents, issues and pull requests."
_FIXES = {  # by words in the forge's own message
    "not permitted to create or approve": "Allow it under the repository's Settings > Actions > General.",
    "draft pull requests are not supported": "Use a plan or server that has draft pull requests.",
    "commenting is disabled": "Close this issue and open a new one with the same contract.",
    "locked": "Unlock the conversation.",
    "archived": "Unarchive the repository.",
    "scope": "Make a token that has that scope.",
}


class Refused(ForgeError):
    """The forge understood the request and said no, so trying again cannot help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def origin(url: str) -> str:
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


class Api:
    def __init__(
        self,
        root: str,
        token: Token,
        secrets: Secrets,
        before_write: Callable[[], None],
        headers: Mapping[str, str],
        pace: float,
    ) -> None:
        self.root = root
        self._token = token
        self._secrets = secrets
        self._before_write = before_write
        self._pace = pace  # seconds between writes
        self._next_write = 0.0
        self._session = requests.Session()
        self._session.headers.update({"User-Agent": "focus-optimizer", **headers})

    def get(self, shape: type[T], path: str) -> T:
        return self._parse(shape, self._read("GET", self.root + path))

    def ask(self, shape: type[T], url: str, body: Body) -> T:
        """A POST that changes nothing."""
        return self._parse(shape, self._read("POST", url, body=body))

    def every(self, shape: type[T], path: str, query: Query) -> list[T]:
        """The items of all pages."""
        items: list[T] = []
        url = first = self.root + path
        asked: Query | None = query
        for _ in range(MAX_PAGES):
            response = self._read("GET", url, asked)
            items += self._parse(RootModel[list[shape]], response).root  # type: ignore[valid-type]
            if "next" not in response.links:
                return items
            url, asked = response.links["next"]["url"], None
            if not url.startswith(f"{self.root}/"):  # a server behind a proxy links to its public address
                url = f"{first}?{urlsplit(url).query}"
        raise ForgeError(f"{first} has over {MAX_PAGES:,} pages. Use a repository with a shorter history.")

    def write(self, shape: type[T], method: str, path: str, body: Body, stored: Callable[[], T | None]) -> T:
        """Write once. After a failure that leaves doubt, `stored` looks for the write before it is sent again."""
        maybe_stored = False

        def send_unless_stored() -> T:
            nonlocal maybe_stored
            if maybe_stored and (found := stored()):
                return found
            try:
                return self._parse(shape, self._try(method, self.root + path, None, body, write=True))
            except TransientError as failure:
                maybe_stored = maybe_stored or failure.maybe_stored
                raise

        policy = replace(RETRY, min_wait=3 * self._pace)  # a large service's lists lag behind its writes
        try:
            return policy.call(send_unless_stored, log=_log)
        except WaitTooLong as failure:
            raise self._given_up(failure) from None
        except TransientError as failure:
            if maybe_stored and (found := stored()):  # perhaps by the last try
                return found
            raise self._given_up(failure) from None

    def _read(self, method: str, url: str, query: Query | None = None, body: Body | None = None) -> requests.Response:
        try:
            return RETRY.call(lambda: self._try(method, url, query, body, write=False), log=_log)
        except TransientError as failure:
            raise self._given_up(failure) from None

    def _given_up(self, failure: TransientError) -> ForgeError:
        if isinstance(failure, WaitTooLong):
            return ForgeError(f"{failure}. Run again in {failure.wait / 60:.0f} minutes.")
        return ForgeError(f"{failure}, after {RETRY.tries} tries. Check that {self.root} is up, then run again.")

    def _try(self, method: str, url: str, query: Query | None, body: Body | None, *, write: bool) -> requests.Response:
        what = f"{method} {urlsplit(url).path}"
        for _ in range(MAX_REDIRECTS + 1):
            response = self._send(what, method, url, query, body, write=write)
            if response.status_code == 401:
                refused = self._token.get()
                self._token.forget()
                if self._token.get() != refused:
                    response = self._send(what, method, url, query, body, write=write)
            if not response.is_redirect:
                return self._checked(what, response)
            # `requests` would repeat a redirected POST as a GET, and so report a write that never happened.
            url = urljoin(url, response.headers["Location"])
            query = None if urlsplit(url).query else query
            if origin(url) != origin(self.root):
                break
        raise ForgeError(f"{what} is redirected to {self._quote(origin(url))} and not followed. Correct `api_url`.")

    def _send(
        self, what: str, method: str, url: str, query: Query | None, body: Body | None, *, write: bool
    ) -> requests.Response:
        if write and (early := self._next_write - time.monotonic()) > 0:
            time.sleep(early)
        sign = partial(_sign, self._token.get())  # may take long, so it comes before the last check of the lease
        if write:
            self._before_write()
        try:
            return self._session.request(
                method, url, params=query, json=body, auth=sign, timeout=TIMEOUT, allow_redirects=False
            )
        except OSError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise ForgeError(
                    f"The certificate of {self.root} is not trusted. Name your CA's file in REQUESTS_CA_BUNDLE."
                ) from None
            raise TransientError(f"{what} got no answer ({self._quote(str(error))})", maybe_stored=True) from None
        finally:
            if write:
                self._next_write = time.monotonic() + self._pace

    def _checked(self, what: str, response: requests.Response) -> requests.Response:
        status = response.status_code
        if status < 300:
            return response
        message = self._quote(_message(response))
        cause = f"{what} was answered with {status} ({message})"
        wait = _stated_wait(response)
        if status == 429 or (status == 403 and (wait is not None or "rate limit" in message.lower())):
            raise TransientError(cause, wait=wait)
        if status >= 500 or status == 408:
            raise TransientError(cause, wait=wait or 0, maybe_stored=True)
        by_status = {
            401: f"Renew the token that {self._token.source} gives.",
            403: _RIGHTS,
            404: "Check `repo` and `api_url` under [forge], and that the token may see the repository.",
        }
        fixes = [fix for words, fix in _FIXES.items() if words in message.lower()]
        raise Refused(f"{cause}. {fixes[0] if fixes else by_status.get(status, '')}".strip(), status)

    def _parse(self, shape: type[T], response: requests.Response) -> T:
        try:
            return shape.model_validate_json(response.content)
        except ValidationError as error:
            first = error.errors()[0]
            raise ForgeError(
                f"{urlsplit(response.url).path} did not answer as the forge's API does "
                f"({'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}). Check `kind` and `api_url`."
            ) from None

    def _quote(self, text: str) -> str:
        return one_line(self._secrets.scrub(text), 300)


def _sign(token: str, request: requests.PreparedRequest) -> requests.PreparedRequest:
    """Given as a mere header, the token would lose to ~/.netrc."""
    request.headers["Authorization"] = f"Bearer {token}"
    return request


def _number(response: requests.Response, header: str) -> int | None:
    value = response.headers.get(header, "").strip()
    return int(value) if value.isdecimal() else None


def _stated_wait(response: requests.Response) -> float | None:
    if (seconds := _number(response, "Retry-After")) is not None:
        return seconds
    if _number(response, "X-RateLimit-Remaining") == 0 and (reset := _number(response, "X-RateLimit-Reset")):
        return max(reset - time.time(), 0) + 1
    return None


def _message(response: requests.Response) -> str:
    try:
        answer = response.json()
        details = [
            item if isinstance(item, str) else item.get("message") or f"{item.get('field')} is {item.get('code')}"
            for item in answer.get("errors") or []
        ]
        return "; ".join([answer["message"], *details])
    except (ValueError, KeyError, TypeError, AttributeError):
        return response.reason or "no reason given"
