"""Older checkpoints, as today's models read them. The record keeps its bytes: a migration happens in memory only."""

import re
from typing import Any


def migrated(fields: dict[str, Any]) -> dict[str, Any]:
    if fields["v"] == 1:
        fields = _from_version_1(fields)
    return _from_version_2(fields) if fields["v"] == 2 else fields


def _from_version_2(fields: dict[str, Any]) -> dict[str, Any]:
    """A baseline did not say what is kept back for a confirmation, so it gets what a deterministic suite's costs."""
    artifact: Any = fields.get("artifact")
    match artifact:
        case {"kind": "baseline", "cases": int(cases), "held_out": int(held_out)}:
            artifact = {**artifact, "reserved": cases + 2 * held_out}
    return {**fields, "v": 3, "artifact": artifact}


def _from_version_1(fields: dict[str, Any]) -> dict[str, Any]:
    """A verdict's `reason` was a sentence, where version 2 has a code. The sentence is kept, to be shown."""
    artifact = fields.get("artifact")
    if isinstance(artifact, dict) and isinstance(verdict := artifact.get("verdict"), dict):
        sentence = re.sub("^(Not promoted|Promoted): the ", "The ", str(verdict.get("reason")))
        reason = "met" if verdict.get("met") else "not_met"
        artifact = {**artifact, "verdict": {**verdict, "reason": reason, "sentence": sentence}}
    return {**fields, "v": 2, "artifact": artifact}
