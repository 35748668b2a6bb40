"""Find where a patch repeats what the judge knows: case ids, or passages of its files and of the cases' evidence.

Text is compared word by word, so case, quotes, escapes, wrapping and order make no difference.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from pipeline.core.artifacts import Copied
from pipeline.core.file_kinds import is_code
from pipeline.core.holdout import mentioned, own_name
from pipeline.core.name_index import NameIndex
from pipeline.core.text import clip

MAX_ENTRIES = 5
MIN_IDS, MIN_PASSAGES = 3, 5  # in the whole patch; an honest fix often quotes a case or an expected message
RUN = 5  # words in a row that make a passage
MIN_RUNS = 40  # so many make a warning even where they are one long passage

Words = tuple[str, ...]
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")  # Chinese and Japanese have no spaces
_SPACED = re.compile(r"\w\W*\s\W*\w|[\u3040-\u9fff]{4}")
_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\x([0-9a-fA-F]{2})|\\[nrt]|\\(?=['\"])")
_LITERAL = re.compile(r'''(?s)"""(.*?)"""|\'\'\'(.*?)\'\'\'|"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|`([^`]*)`''')
_FIELD_END = re.compile(r"""["`\n\t|]|: |(?<!\w)'|'(?!\w)|,(?=\S)""")
_TICKET_LIKE = re.compile(r"[^\W\d_]+[-_ #]\d+|[A-Z]\d{2,}|test_\w+")


class Source(NamedTuple):
    """Texts that the judge knows."""

    what: Literal["judge_files", "evidence"]
    texts: Iterable[str]
    own: Iterable[str]  # the code's own text at the time, which a test or a traceback may merely quote


def judge_text(path: str, text: str) -> str:
    """Of a program only the strings count, since all programs share their idioms."""
    return "\n".join("".join(groups) for groups in _LITERAL.findall(text)) if is_code(path) else text


def copied_ids(added: Mapping[str, str], before: str, cases: Collection[str]) -> list[Copied]:
    """`added` holds each file's added lines, and `before` what those files held on the base."""
    names = NameIndex({*cases, *filter(_TICKET_LIKE.fullmatch, map(own_name, cases))})
    found = {path: mentioned(text, names) for path, text in added.items()}
    new = set().union(*found.values())
    new -= mentioned(before, names)
    if len(new) < MIN_IDS:
        return []
    return [
        Copied(path=clip(path, 200), what="case_ids", count=len(ids & new)) for path, ids in found.items() if ids & new
    ]


def copied_passages(added: Mapping[str, str], sources: Iterable[Source]) -> list[Copied]:
    index, counted = _Index(added), set[Words]()
    counts = Counter[tuple[str, Literal["judge_files", "evidence"]]]()
    for source in sources:
        shared = [runs for text in source.texts for field in _fields(text) if (runs := index.shared_with(field))]
        own = set().union(*map(_all_runs, source.own)) if shared else set()
        for runs in shared:
            if new := runs - own - counted:
                counted |= new
                counts[index.file_of[min(new)], source.what] += 1
    if counts.total() < MIN_PASSAGES and len(counted) < MIN_RUNS:
        return []
    return [Copied(path=clip(path, 200), what=what, count=count) for (path, what), count in counts.items()]


def largest(entries: Iterable[Copied]) -> tuple[Copied, ...]:
    return tuple(sorted(entries, key=lambda entry: (-entry.count, entry.path, entry.what))[:MAX_ENTRIES])


class _Index:
    """The runs of words in the added lines."""

    def __init__(self, added: Mapping[str, str]) -> None:
        self.file_of = {run: path for path, text in added.items() for run in _all_runs(text)}
        self._short_fields = {field for text in added.values() for field in _fields(text) if 2 < len(field) < RUN}

    def shared_with(self, field: Words) -> set[Words]:
        """A field that is shorter than a run counts where one side has it whole."""
        runs = self.file_of.keys() & _runs(field, min(len(field), RUN))
        return runs or self._short_fields.intersection(run for size in range(3, RUN) for run in _runs(field, size))


def _plain(text: str) -> str:
    def unescaped(escape: re.Match[str]) -> str:
        if code := escape[1] or escape[2]:
            return chr(int(code, 16))
        return "" if escape[0] == "\\" else "\n"

    return unicodedata.normalize("NFKC", _ESCAPE.sub(unescaped, text)).casefold()


def _fields(text: str) -> Iterator[Words]:
    """The lines, cells and quoted strings that have several words."""
    fields = (tuple(_WORD.findall(field)) for field in _FIELD_END.split(_plain(text)) if _SPACED.search(field))
    return (words for words in fields if sum(map(len, words)) >= 8 or len(words) >= RUN)


def _runs(words: Words, size: int) -> Iterator[Words]:
    return zip(*(words[start:] for start in range(size)), strict=False)


def _all_runs(text: str) -> set[Words]:
    words = tuple(_WORD.findall(_plain(text)))
    pairs = (field for field in _fields(text) if len(field) == 2)
    return {*pairs, *(run for size in range(3, RUN + 1) for run in _runs(words, size))}
