"""A few lines of a case's evidence, for an agent that reads no files."""

import re
from collections.abc import Iterator

from pipeline.core.case_evidence import CaseEvidence, fair_shares
from pipeline.core.text import clip

MAX_SEARCHED = 100_000  # characters of a field, from both ends
MIN_SHARE = 60  # characters for a field; fields that would get less are left out
MAX_LINE, LEAD_IN = 200, 30
LABEL = 12  # what a line's label counts for
_NUMBER = re.compile(r"\d+")
_TROUBLE = re.compile(
    r"error|exception|warn|fail|fault|fatal|timed? ?out|fall(?:ing)? ?back|denied|refus|invalid|missing|not found|unknown"
    r"|empty|truncat|stale|skip|\b(?:no|0) (?:result|match|hit|doc|row)",
    re.IGNORECASE,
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
    lines = [piece for line in clip(text, MAX_SEARCHED).split("\n") for piece in _pieces(line.strip()) if piece]
    first_like: dict[tuple[str, bool], int] = {}
    for at, line in enumerate(lines):
        first_like.setdefault((_NUMBER.sub("", line), bool(_TROUBLE.search(line))), at)
    trouble = [at for (_, is_trouble), at in first_like.items() if is_trouble]
    distinct = list(first_like.values())
    chosen: dict[int, str] = {}
    for at in dict.fromkeys([*trouble, *distinct[:1], *distinct[-1:], *distinct]):
        if chosen and len(lines[at]) > limit:
            break
        chosen[at] = clip(lines[at], max(limit, MIN_SHARE))
        limit -= len(chosen[at]) + LABEL
    return [f"… {chosen[at]}" for at in sorted(chosen)]


def _pieces(line: str) -> Iterator[str]:
    """A long line counts as several. One that has trouble in it starts just before that."""
    start = 0
    while len(line) - start > MAX_LINE:
        trouble = _TROUBLE.search(line, start, start + MAX_LINE + LEAD_IN)
        lead_in = trouble.start() - LEAD_IN if trouble else start
        end = lead_in if lead_in > start else start + MAX_LINE
        yield line[start:end]
        start = end
    yield line[start:]
