"""One POST to a chat service. A webhook's address is a credential, so no error may quote it."""

import os
import time
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import urlsplit

import requests
from pydantic import TypeAdapter, ValidationError
from urllib3.exceptions import MaxRetryError, SSLError

from pipeline.core.errors import ChatError
from pipeline.core.settings import Url
from pipeline.core.shape import explain
from pipeline.core.text import Secrets, one_line

T = TypeVar("T")

BACK_OFF = (0.5, 2.0)  # seconds between tries
TIMEOUT = (5, 15)  # seconds to connect, and to wait for an answer
MAX_WAIT = 10  # a longer rate limit is left to the next run


class Passing(Exception):
    """A failure that may pass. After an `unsure` one, the message may have been delivered."""

    def __init__(self, cause: str, *, wait: float = 0, unsure: bool = False) -> None:
        super().__init__(cause)
        self.wait = wait
        self.unsure = unsure


def credential(name: str | None, secrets: Secrets) -> str:
    value = os.environ.get(name or "", "").strip()
    if not value:
        raise ChatError(f"{name} is not set, but [notify] names it. Export it, or remove [notify].")
    if not value.isprintable():
        raise ChatError(f"{name} holds a line break or another unprintable character. Copy its value again.")
    secrets.add(value)
    return value


def webhook(name: str | None, secrets: Secrets) -> str:
    try:
        url: str = TypeAdapter(Url).validate_python(credential(name, secrets))
    except ValidationError as error:
        raise ChatError(f"The webhook address in {name} {secrets.scrub(explain(error))}.") from None
    secrets.add(url.rpartition("/")[2])
    return url


def quoted(text: object, secrets: Secrets) -> str:
    return one_line(secrets.scrub(str(text)), 200)


def post(url: str, body: bytes, read: Callable[[requests.Response], T], *, repeatable: bool, token: str = "") -> T:
    """What `read` makes of the answer. A request that may have arrived is sent again only if it is `repeatable`."""
    pauses = list(BACK_OFF)
    while True:
        try:
            return read(_ask(url, body, token))
        except Passing as failure:
            if not pauses or failure.wait > MAX_WAIT or (failure.unsure and not repeatable):
                doubt = ", so the message may or may not have arrived" if failure.unsure else ""
                raise ChatError(
                    f"Chat at {urlsplit(url).hostname} {failure}{doubt}. "
                    "Check that the service is up and reachable; the next run sends it again."
                ) from None
            time.sleep(max(pauses.pop(0), failure.wait))


def throttled(response: requests.Response) -> Passing:
    wait = response.headers.get("Retry-After") or response.headers.get("x-ogw-ratelimit-reset") or ""
    return Passing("is limiting the rate of messages", wait=float(wait) if wait.isdecimal() else 0)


def _ask(url: str, body: bytes, token: str) -> requests.Response:
    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:  # a mere header would lose to ~/.netrc
        if token:
            request.headers["Authorization"] = f"Bearer {token}"
        return request

    headers = {"Content-Type": "application/json; charset=utf-8", "User-Agent": "focus-optimizer"}
    try:
        with requests.Session() as session:
            session.trust_env = urlsplit(url).scheme == "https"  # a proxy could read plain http
            response = session.post(url, body, headers=headers, auth=sign, timeout=TIMEOUT, allow_redirects=False)
    except ValueError:
        raise ChatError("The chat address is not a valid URL. Copy it again from the bot's settings.") from None
    except OSError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise ChatError(
                f"The certificate of {urlsplit(url).hostname} is not trusted. Name your CA's file in REQUESTS_CA_BUNDLE."
            ) from None
        cause = error.args[0] if error.args else None
        # Failures to connect come wrapped like this; so do those of TLS, which can also strike after the request left.
        if isinstance(cause, MaxRetryError) and not isinstance(cause.reason, SSLError):
            raise Passing("could not be reached") from None
        raise Passing(f"gave no answer ({type(error).__name__})", unsure=True) from None
    if response.status_code == 429:
        raise throttled(response)
    if response.status_code >= 500 or response.status_code == 408:
        raise Passing(f"answered with HTTP {response.status_code}", unsure=True)
    if response.is_redirect:
        raise ChatError(
            f"Chat at {urlsplit(url).hostname} redirects elsewhere. Use the address that the service gave you."
        )
    return response
