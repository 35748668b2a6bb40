"""Markdown in which outside text stays text: it cannot close an issue, mention anyone or forge a checkpoint."""

import re
from collections.abc import Iterable, Sequence

from pipeline.core.text import clean, clip, one_line

_ACTIVE = re.compile(
    r"[#!](?=\d)|@(?=\w)|<(?=!--)|\bGH-(?=\d)|/(?:issues|pulls?)/(?=\d)|\[(?=\w+[ -](?:ci|skip|actions)\])", re.I
)

_OPENS_BLOCK = re.compile(r"^(\d*)([#+=.)-])(?=[ #=-]|$)")  # a heading, a list or a rule


def defuse(text: str) -> str:
    """Break what a forge acts on with an invisible joiner. This holds in commit messages too, where nothing quotes."""
    return _ACTIVE.sub("\\g<0>\u2060", text)


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(text: str, limit: int = 160) -> str:
    text = one_line(text, limit)
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return f"{ticks}{pad}{text}{pad}{ticks}" if text else ""


def fenced(text: str, limit: int, language: str = "text") -> str:
    text = clip(clean(text).strip("\n"), limit)
    ticks = _ticks(text, 3)
    return f"{ticks}{language}\n{text}\n{ticks}"


def inert(text: str, limit: int = 160) -> str:
    """One line of outside text, for a comment or a PR."""
    return defuse(code(text, limit))


def quoted(text: str, limit: int) -> str:
    """A block of outside text, for a comment or a PR."""
    return defuse(fenced(text, limit))


def prose(text: str, limit: int = 1000) -> str:
    """Our own sentence, which may quote outside text. Only plain code spans keep their meaning."""
    pieces = re.split(r"(`[\w ./:=\[\]-]+`)", defuse(one_line(text, limit)))
    escaped = (
        piece if at % 2 else re.sub(r"[\\`*_\[\]<>&~$]|:(?=//)|(?<=www)\.", r"\\\g<0>", piece)
        for at, piece in enumerate(pieces)
    )
    return _OPENS_BLOCK.sub(r"\1\\\2", "".join(escaped))


def listed(names: Sequence[str], total: int) -> str:
    return ", ".join(inert(name, 120) for name in names) + (
        f" and {total - len(names):,} more" if total > len(names) else ""
    )


def table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(f"| {' | '.join(_cell(str(cell)) for cell in line)} |" for line in lines)


def _cell(text: str) -> str:
    """A backslash before a bar would cancel the bar's own escape, and so end the cell inside a code span."""
    return text.replace("\\|", "\\\u2060|").replace("|", "\\|")


def folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def link(text: str, url: str) -> str:
    """For our own text, and an address that the forge gave."""
    return f"[{text}]({url.replace(' ', '%20')})"


def commit(sha: str, url: str | None) -> str:
    return link(f"`{sha[:12]}`", url) if url else f"`{sha[:12]}`"


def score(value: float | None) -> str:
    return "unmeasured" if value is None else f"{value:.2f}"


def within(parts: Iterable[str], room: int, total: int) -> list[str]:
    """As many of `parts` as fit, and a word about the rest."""
    kept = []
    for part in parts:
        if (room := room - len(part)) < 0:
            break
        kept.append(part)
    return [*kept, f"… and {total - len(kept):,} more."] if total > len(kept) else kept
