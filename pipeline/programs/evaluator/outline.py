"""A result's `evidence` as plain text. Strings stay as they were written, so that they can be read and searched."""

import json
from collections.abc import Iterator
from typing import Any

from pipeline.core.case_evidence import MAX_EVIDENCE, CaseEvidence, size_of

MAX_FIELDS = 50
MAX_PATH = 100  # characters
MAX_DEPTH = 30


def evidence_fields(evidence: Any) -> CaseEvidence:
    """Anything but an object with a few fields becomes one field."""
    if evidence is None:
        return {}
    if not isinstance(evidence, dict) or len(evidence) > MAX_FIELDS:
        evidence = {"evidence": evidence}
    outlines = {name: "\n".join(_lines(value, "", 0)) for name, value in evidence.items()}
    if size_of(outlines) <= MAX_EVIDENCE:
        return outlines
    # An outline repeats its paths, which must not be the reason for a cut.
    compact = {name: as_text(value, separators=(",", ":")) for name, value in evidence.items()}
    return compact if size_of(compact) <= MAX_EVIDENCE else outlines


def as_text(value: Any, separators: tuple[str, str] | None = None) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else as_json(value, separators)


def as_json(value: Any, separators: tuple[str, str] | None = None) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=float, separators=separators)
    except RecursionError:
        return "(nested too deeply to show)"


def _lines(value: Any, path: str, depth: int) -> Iterator[str]:
    """An object's short members share a line, so a record that names a holdout case is left out with its line."""
    label = f"{path[-MAX_PATH:]}: " if path else ""
    if _fits_a_line(value) or depth == MAX_DEPTH:
        yield label + as_text(value)
    elif isinstance(value, str):
        yield f"{label.rstrip()}\n{value}" if label else value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _lines(item, f"{path}[{index}]", depth + 1)
    else:
        if short := [f"{key}={as_text(item)}" for key, item in value.items() if _fits_a_line(item)]:
            yield label + " | ".join(short) if path else "\n".join(short)
        for key, item in value.items():
            if not _fits_a_line(item):
                yield from _lines(item, f"{path[-MAX_PATH:]}.{key}" if path else key, depth + 1)


def _fits_a_line(value: Any) -> bool:
    if isinstance(value, str):
        return "\n" not in value
    if isinstance(value, list):
        return not any(isinstance(item, str | list | dict) for item in value)
    return not (isinstance(value, dict) and value)
