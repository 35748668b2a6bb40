"""Keep the names of holdout cases out of text that an agent reads, and leave all other text whole.

An id such as `T-104` names its case wherever it stands. One such as `3` or `refund` is also an ordinary number or word,
so it counts only where the text marks it as an id: "case 3", "#3", "refund: ..." or a line that starts with "3:".
"""

import re
from collections.abc import Iterable
from functools import cache

from pipeline.core.name_index import NameIndex

_NUMBER = re.compile(r"[+-]?\d+([.,:/-]\d+)*%?")
_LETTERS = re.compile(r"[^\W\d_]+")
_LABEL = r"(?:\b(?i:case|test|sample|ticket|id)s?[ \t:=#\"'`]{1,4}|#)"
_START, _END = r"(?<![A-Za-z0-9])", r"(?![A-Za-z0-9])"


def without_names(text: str, holdout: Iterable[str]) -> str:
    return _mentions(text, holdout).sub("[held out]", text)


def without_lines(text: str, holdout: Iterable[str]) -> str:
    """Drops each line that names one of these cases, since the rest of the line may tell what the case holds."""
    mentions = _mentions(text, holdout)
    return "\n".join("[a line was left out]" if mentions.search(line) else line for line in text.split("\n"))


def mentioned(text: str, cases: NameIndex) -> set[str]:
    """The ids that stand in `text` as ids."""

    def is_marked(case: str, start: int) -> bool:
        around = text[max(start - 16, 0) : start + len(case) + 2]
        return bool(re.search(_mention(case), around, re.M))

    is_ordinary = cache(lambda case: bool(_NUMBER.fullmatch(case)) or _is_plain_words(case))
    return {case for case, start in cases.find(text) if not is_ordinary(case) or is_marked(case, start)}


def own_name(case: str) -> str:
    """A runner composes an id from a file, a test or task, and parameters. Only the last is spelled out with the case."""
    if parameters := re.fullmatch(r"[^\[]*::[^\[]*\[(.+)\]", case):
        return parameters[1]
    return case.rpartition("::")[2] if "::" in case else re.sub(r"^\S*/| #[0-9a-f]{10}$", "", case)


def _mentions(text: str, holdout: Iterable[str]) -> re.Pattern[str]:
    present = sorted((case for case in holdout if case in text), key=len, reverse=True) if text else []
    return re.compile("|".join(map(_mention, present)) or "(?!)")


def _mention(case: str) -> str:
    name = re.escape(case)
    if _NUMBER.fullmatch(case):
        return rf"{_LABEL}{name}(?![.,]?\d){_END}|^[ \t]*{name}(?=:\s|\t)"
    if _is_plain_words(case):
        return rf"{_LABEL}{name}{_END}|{_START}{name}(?=:\s|\t)"
    return f"{_START}{name}{_END}"


def _is_plain_words(case: str) -> bool:
    """One or two words as a sentence would spell them, such as `a`, `Billing` or `follow-up`."""
    words = re.split("[ -]", case)
    if len(words) > 2 or (len(words) == 2 and min(map(len, words)) < 2):
        return False
    return all(_LETTERS.fullmatch(word) and word[1:] in (word[1:].lower(), word[1:].upper()) for word in words)
