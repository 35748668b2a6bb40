"""What a controller and a worker say about a shard. Anyone can read and write luigid, so all of it is sealed.

Each message restates where its sender stands, so one that is lost, repeated or late does no harm.
"""

import base64
import hashlib
import os
from typing import TypeVar

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pipeline.core.errors import SettingsError
from pipeline.core.result import Result
from pipeline.core.settings import Settings, WorkerSettings
from pipeline.core.shape import Shape, digest
from pipeline.evaluation.runner import Order, Receipt

MIN_SECRET = 32  # characters
_NONCE = 12  # bytes
M = TypeVar("M", bound=Shape)


class Badge(Shape):
    """Shows that a worker has the secret."""


class Ending(Shape):
    receipts: tuple[Receipt, ...] = ()
    failure: str = ""  # the worker's own, which says nothing about the commit
    cut_short: bool = False  # a program may have been killed, and then its cost is unknown


class ShardStatus(Shape):
    """From the worker."""

    taker: str  # new each time that a shard is taken, so that an old reply starts nothing
    number: int
    granted: bool = False
    start: int = 0  # how many results came before these
    results: tuple[Result, ...] = ()
    ending: Ending | None = None


class Grant(Shape):
    """What to measure. It holds no command."""

    order: Order
    refs: tuple[str, ...]  # they reach the order's commits
    terms: str


class Reply(Shape):
    """From the controller, to the report with this `number`."""

    taker: str
    number: int
    have: int = 0  # results so far
    grant: Grant | None = None
    stop: bool = False


def terms(settings: Settings) -> str:
    """What two machines must agree on for their scores to be comparable."""
    return digest([settings.programs_digest(), settings.policy.forbid, settings.policy.hidden, settings.policy.add])


class Seal:
    """Encrypts a message, and binds it to its kind and to the shard or worker that it is `about`."""

    def __init__(self, table: WorkerSettings) -> None:
        secret = os.environ.get(table.secret_env, "").strip()
        if len(secret) < MIN_SECRET:
            raise SettingsError(
                f"{table.secret_env} is not set, or has under {MIN_SECRET} characters. "
                "Give the controller and every worker the same output of `openssl rand -hex 32`."
            )
        self._cipher = AESGCM(hashlib.sha256(b"focus workers 1\n" + os.fsencode(secret)).digest())

    def close(self, message: Shape, about: str) -> str:
        nonce, label = os.urandom(_NONCE), f"{type(message).__name__} {about}".encode()
        return base64.b64encode(nonce + self._cipher.encrypt(nonce, message.model_dump_json().encode(), label)).decode()

    def open(self, kind: type[M], text: object, about: str) -> M | None:
        """None for anything but a `kind` that a holder of the secret sealed for `about`."""
        try:
            data, label = base64.b64decode(str(text)), f"{kind.__name__} {about}".encode()
            return kind.model_validate_json(self._cipher.decrypt(data[:_NONCE], data[_NONCE:], label))
        except (InvalidTag, ValueError):
            return None
