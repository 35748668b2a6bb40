"""Checkpoints: the durable result of each stage, and the line that carries one in a comment."""

import json
import re
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from pipeline.core.artifacts import (
    A,
    Artifact,
    Control,
    Digest,
    Notification,
    Sha,
    Stage,
)
from pipeline.core.errors import RecordError
from pipeline.core.gate.verdict import Finding
from pipeline.core.migrations import migrated
from pipeline.core.shape import Shape, canonical, digest, explain

# Each rests on the one before it. The baseline is attempt 0, and serves many attempts.
# Only an attempt that claims something goes on from its gate, and so does a base that seems to meet the Focus.
STAGE_ORDER: tuple[Stage, ...] = (
    "baseline",
    "candidate",
    "tests",
    "challenger",
    "candidate_gate",
    "confirmation",
    "draft_pr",
)
Outcome = Literal["candidate_accepted", "candidate_rejected", "no_candidate", "run_error"]
_LINE = re.compile(r"^<!-- focus-checkpoint (.*) -->[ \t\r]*$", re.M)


class Scope(NamedTuple):
    """What a result is about. Results from different scopes are never compared."""

    issue: int
    focus_digest: str
    base_sha: str
    evaluation_digest: str | None  # None until the cases have been listed

    def unlisted(self) -> "Scope":
        """This scope as it is known before the cases are listed."""
        return self._replace(evaluation_digest=None)


class Checkpoint(Shape):
    v: Literal[3]
    id: Digest = Field(description="SHA-256 of the other fields as compact ASCII JSON with sorted keys.")
    issue: int
    focus_digest: Digest
    base_sha: Sha
    evaluation_digest: Digest | None
    stage: Stage
    attempt: int
    candidate_sha: Sha | None
    outcome: Outcome | Finding | None
    inputs: tuple[Digest, ...]
    artifact: Artifact = Field(discriminator="kind")
    _stored: dict[str, Any]  # the fields as they were written, in that release's format

    @classmethod
    def make(
        cls,
        scope: Scope,
        artifact: Artifact,
        attempt: int = 0,
        inputs: Iterable[str] = (),
        candidate_sha: str | None = None,
        outcome: Outcome | Finding | None = None,
    ) -> "Checkpoint":
        fields = {"v": 3, **scope._asdict(), "stage": artifact.kind, "attempt": attempt, "candidate_sha": candidate_sha}
        fields |= {"outcome": outcome, "inputs": list(inputs), "artifact": artifact.model_dump(mode="json")}
        return cls._from_stored({**fields, "id": digest(fields)})

    @classmethod
    def parse(cls, text: str | bytes) -> "Checkpoint":
        try:
            fields: Any = json.loads(text)
        except (ValueError, RecursionError):
            raise RecordError("it is not JSON") from None
        if not isinstance(fields, dict) or fields.get("id") != digest({k: v for k, v in fields.items() if k != "id"}):
            raise RecordError("its content does not match its id")
        if fields.get("v") not in (1, 2, 3):
            raise RecordError("it is in a format that this release does not know; upgrade focus-optimizer")
        try:
            checkpoint = cls._from_stored(fields)
        except ValidationError as error:
            raise RecordError(explain(error)) from None
        if checkpoint.stage != checkpoint.artifact.kind:
            raise RecordError("its artifact belongs to another stage")
        return checkpoint

    @classmethod
    def _from_stored(cls, fields: dict[str, Any]) -> "Checkpoint":
        checkpoint = cls.model_validate(migrated(fields))
        checkpoint._stored = fields
        return checkpoint

    @property
    def stored_version(self) -> int:
        return int(self._stored["v"])

    @property
    def scope(self) -> Scope:
        return Scope(self.issue, self.focus_digest, self.base_sha, self.evaluation_digest)

    @property
    def needs_comment(self) -> bool:
        match self.artifact:
            case Notification(reminder=reminder, replied_on=replied_on):
                return not (reminder or replied_on)
            case Control(action="decline", requests=requests):  # one that was written on a PR is answered there
                return any(request.thread == self.issue for request in requests)
        return True

    def of(self, kind: type[A]) -> A:
        """The artifact, as the type that the caller knows it to have."""
        if not isinstance(self.artifact, kind):
            raise RecordError(f"Checkpoint {self.id[:12]} is out of place. Run `focus replay` to find the damage.")
        return self.artifact

    def text(self) -> str:
        """The stored JSON, escaped so that it can neither end an HTML comment nor mention anyone or anything."""
        plain = canonical(self._stored)
        return re.sub(r"[<>&@#]|(?<=-)-", lambda found: f"\\u{ord(found[0]):04x}", plain)

    def line(self) -> str:
        return f"<!-- focus-checkpoint {self.text()} -->"


def stage_before(stage: Stage, attempt: int) -> Stage:
    if stage == "confirmation" and not attempt:
        return "baseline"
    return STAGE_ORDER[STAGE_ORDER.index(stage) - 1]


def checkpoint_lines(comment: str) -> list[str]:
    """The text of each checkpoint that a comment claims to hold."""
    return _LINE.findall(comment)
