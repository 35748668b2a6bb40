"""One POST to a chat service. A webhook's address is a credential, so no error may quote it."""

import os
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
from pipeline.retry import RetryPolicy, TransientError

T = TypeVar("T")

RETRY = RetryPolicy(tries=3, first_wait=0.5, factor=4, max_wait=10)  # a longer rate limit is left to the next run
TIMEOUT = (5, 15)  # seconds to connect, and to wait for an answer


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
    try:
        return RETRY.call(lambda: read(_ask(url, body, token)), repeatable=repeatable)
    except TransientError as failure:
        doubt = ", so the message may or may not have arrived" if failure.maybe_stored else ""
        raise ChatError(
            f"Chat at {urlsplit(url).hostname} {failure}{doubt}. "
            "Check that the service is up and reachable; the next run sends it again."
        ) from None


def throttled(response: requests.Response) -> TransientError:
    wait = response.headers.get("Retry-After") or response.headers.get("x-ogw-ratelimit-reset") or ""
    return TransientError("is limiting the rate of messages", wait=float(wait) if wait.isdecimal() else 0)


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
            raise TransientError("could not be reached") from None
        raise TransientError(f"gave no answer ({type(error).__name__})", maybe_stored=True) from None
    if response.status_code == 429:
        raise throttled(response)
    if response.status_code >= 500 or response.status_code == 408:
        raise TransientError(f"answered with HTTP {response.status_code}", maybe_stored=True)
    if response.is_redirect:
        raise ChatError(
            f"Chat at {urlsplit(url).hostname} redirects elsewhere. Use the address that the service gave you."
        )
    return response
