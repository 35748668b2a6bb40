"""The files of a record, and how to read them."""

import hashlib
from collections.abc import Callable, Iterator

from pydantic import ValidationError

from pipeline.core.artifacts import Baseline, StoredObject
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.errors import RecordError
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import Rollout
from pipeline.core.shape import explain

STATE = "state.json"
Read = Callable[[str], bytes | None]  # a path in the record -> its content


def ref_name(issue: int) -> str:
    return f"refs/focus/{issue}/record"


def pr_branch(issue: int, k: int) -> str:
    return f"focus/{issue}/pr-{k}"


def numbered(folder: str, index: int) -> str:
    """Folders of a hundred keep each commit small, however long the record grows."""
    return f"{folder}/{index // 100:04}/{index % 100:02}.jsonl"


def rollouts_folder(round_name: str) -> str:
    return f"rollouts/{round_name}"


def object_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def object_path(name: str) -> str:
    return f"objects/{name[:2]}/{name[2:]}"


def series(read: Read, folder: str, start: int = 0) -> Iterator[list[str]]:
    """The lines of each numbered file from `start` on."""
    while (data := read(numbered(folder, start))) is not None:
        yield data.decode(errors="replace").rstrip("\n").split("\n")
        start += 1


def read_object(read: Read, stored: StoredObject) -> bytes:
    data = read(object_path(stored.id))
    if data is None or object_id(data) != stored.id:
        raise RecordError(f"Object {stored.id[:12]} is missing from the record, or altered. Restore the record ref.")
    return data


def read_rollouts(read: Read, round_name: str) -> list[Rollout]:
    try:
        return [
            Rollout.model_validate_json(line) for lines in series(read, rollouts_folder(round_name)) for line in lines
        ]
    except ValidationError as error:
        raise RecordError(f"A stored rollout is damaged ({explain(error)}). Restore the record ref.") from None


def read_manifest(read: Read, baseline: Checkpoint) -> CaseManifest:
    try:
        return CaseManifest.model_validate_json(read_object(read, baseline.of(Baseline).manifest))
    except ValidationError as error:
        raise RecordError(f"A stored case list cannot be read ({explain(error)}). Upgrade focus-optimizer.") from None
