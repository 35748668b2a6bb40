"""A few lines of a case's evidence, for an agent that reads no files."""

import re

from pipeline.core.case_evidence import CaseEvidence, fair_shares
from pipeline.core.text import clip

MIN_SHARE = 60  # characters for a field; fields that would get less are left out
LABEL = 12  # what a line's label counts for
_LINE = re.compile(r"\S[^\n]{0,238}(?=\s|\Z)|\S{1,239}")  # a long line counts as several
_NUMBER = re.compile(r"\d+")
_TROUBLE = re.compile(
    r"error|exception|warn|fail|fault|fatal|timed? ?out|fall(?:ing)? ?back|denied|refus|invalid|missing|not found|unknown"
    r"|empty|truncat|stale|skip|\b(?:no|0) (?:result|match|hit|doc|row)"
)


def excerpt(evidence: CaseEvidence, limit: int) -> str:
    """About `limit` characters. Short fields stay whole. Each line starts with its field's name."""
    names = list(evidence)[: limit // MIN_SHARE]
    shares = fair_shares({name: len(evidence[name]) for name in names}, limit)
    return "\n".join(f"{name}: {line}" for name in names for line in _telling_lines(evidence[name], shares[name]))


def _telling_lines(text: str, limit: int) -> list[str]:
    """Those that sound like trouble, then both ends. Of lines that differ only in their numbers, the first."""
    if len(text) + LABEL * text.count("\n") <= limit:
        return [line for line in text.split("\n") if line.strip()]
    lines = _LINE.findall(text)
    first_like: dict[tuple[str, bool], int] = {}
    for at, line in enumerate(lines):
        first_like.setdefault((_NUMBER.sub("", line), bool(_TROUBLE.search(line.lower()))), at)
    trouble = [at for (_, is_trouble), at in first_like.items() if is_trouble]
    distinct = list(first_like.values())
    chosen: dict[int, str] = {}
    for at in dict.fromkeys([*trouble, *distinct[:1], *distinct[-1:], *distinct]):
        if chosen and len(lines[at]) > limit:
            break
        chosen[at] = clip(lines[at], max(limit, MIN_SHARE))
        limit -= len(chosen[at]) + LABEL
    return [f"… {chosen[at]}" for at in sorted(chosen)]
