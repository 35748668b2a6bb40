"""Take the text of hidden files out of what a program said."""

import base64
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from pipeline.core.case_records import named_records, names_of
from pipeline.core.letters import LONG, SHORT, Index, Mask, Places, keys_of, letters_of, places_of_letters, unescaped

MARK = b"[hidden]"
_CUT = re.compile(rb"\.\.\.|\xe2\x80\xa6")
_CODE = re.compile(rb"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{8,}")  # such as "zebra-7741"
# Feedback such as "expected 'billing'" reads like a field of a file, but only its value comes from there.
_LABEL = re.compile(rb"^(?:expected(?:output|answer)?|target|gold|label|answer|reference)")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{24,}=*")
_EXCEPTION = re.compile(r"(?<!Assertion)(?:Error|Exception)[:(]")


class HiddenText:
    """Several threads may use it. The files are indexed at the first use."""

    def __init__(self, files: Mapping[str, bytes] = {}, visible: Callable[[], Iterable[bytes]] = tuple) -> None:
        """`visible` gives the files that the agent can read. What they hold too is not hidden."""
        self._files, self._read_visible = files, visible
        self._lock = threading.Lock()

    def remove(self, text: str, case: str = "") -> str:
        """Call it before `text` is clipped. Text about a `case` may quote that case's own record."""
        if not (self._files and text):
            return text
        with self._lock:
            return self._remove(_BASE64.sub(self._unless_hidden, text), case)

    def _remove(self, text: str, case: str) -> str:
        data = text.encode(errors="replace")
        kept: list[bytes] = []
        end = 0
        for start, stop in self._passages(data, "" if _EXCEPTION.search(text) else case):
            start, stop = _whole_words(data, start, stop, end)
            if start > end or not kept:
                kept += [data[end:start], MARK]
            end = max(end, stop)
        return b"".join([*kept, data[end:]]).decode(errors="ignore") if kept else text

    def _unless_hidden(self, found: re.Match[str]) -> str:
        digits = found[0].rstrip("=")
        decoded = base64.b64decode(digits[: len(digits) // 4 * 4])
        is_text = "\ufffd" not in decoded.decode(errors="replace")[:-1]
        return MARK.decode() if is_text and any(self._passages(decoded, "")) else found[0]

    def _passages(self, data: bytes, case: str) -> Iterator[tuple[int, int]]:
        """Where each starts and stops in `data`."""
        plain = unescaped(data)
        letters = letters_of(plain)
        keys = keys_of(letters)
        if not (in_hidden := self._hidden.has(keys, SHORT)).any():
            return
        short, long = in_hidden.copy(), self._hidden.has(keys, LONG)
        for known in (self._visible, Index(self._own_records(case, letters))):
            short &= ~known.has(keys, SHORT)
            long &= ~known.has(keys, LONG)
        places, gone = places_of_letters(plain), np.zeros(len(letters), bool)
        for start, stop in _runs(_covered(long, LONG), places):
            if len(_LABEL.sub(b"", letters[start:stop], count=1)) >= LONG:
                gone[start:stop] = True
        for start, stop in self._short_passages(plain, letters, places, _covered(in_hidden, SHORT)):
            if short[start : stop - SHORT + 1].any():
                gone[start:stop] = True
        for start, stop in _runs(gone, places):
            yield int(places[start]), int(places[stop - 1]) + 1

    def _short_passages(self, plain: bytes, letters: bytes, places: Places, found: Mask) -> Iterator[tuple[int, int]]:
        """A few letters may be any word. They count if they are a code, a whole file, or what a cut left of more."""
        for code in _CODE.finditer(plain):
            start, stop = places.searchsorted(code.span())
            if stop - start >= SHORT and found[start:stop].all():
                yield start, stop
        cuts = {int(places.searchsorted(at)) for cut in _CUT.finditer(plain) for at in cut.span()}
        for start, stop in _runs(found, places):
            if letters[start:stop] in self._tiny_files or not cuts.isdisjoint(range(start, stop + 1)):
                yield start, stop

    def _own_records(self, case: str, letters: bytes) -> list[bytes]:
        """An evaluator quotes the values of a record. Text with all of it, as the file spells it, copies the file."""
        records = [_letters(record.encode(errors="replace")) for record in self._records_of(case)]
        return [record for record in records if record not in letters]

    def _records_of(self, case: str) -> list[str]:
        return [record for name in names_of(case) for record in self._records.get(name, ())] if case else []

    @cached_property
    def _records(self) -> Mapping[str, list[str]]:
        records = defaultdict(list)
        for path, data in self._files.items():
            for name, record in named_records(path, data):
                records[name].append(record)
        return records

    @cached_property
    def _hidden(self) -> Index:
        return Index(map(_letters, self._files.values()))

    @cached_property
    def _visible(self) -> Index:
        return Index(map(_letters, self._read_visible()), most=1 << 40)

    @cached_property
    def _tiny_files(self) -> set[bytes]:
        return {_letters(data) for data in self._files.values() if len(data) < 4 * LONG}


def _letters(data: bytes) -> bytes:
    return letters_of(unescaped(data))


def _covered(starts: Mask, length: int) -> Mask:
    """The letters of the passages that start at these places."""
    return np.convolve(starts, np.ones(length, bool))[: len(starts)]


def _runs(mask: Mask, places: Places) -> Iterator[tuple[int, int]]:
    """Each stretch of marked letters, less a letter or two of a neighbouring word, which match by chance."""

    def is_between_words(at: int) -> bool:
        return at in (0, len(places)) or places[at] - places[at - 1] > 1

    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    for start, stop in zip(edges[::2], edges[1::2], strict=True):
        yield (
            next(filter(is_between_words, range(start, start + 3)), start),
            next(filter(is_between_words, range(stop, stop - 3, -1)), stop),
        )


def _whole_words(data: bytes, start: int, stop: int, earliest: int) -> tuple[int, int]:
    while start > earliest and data[start - 1 : start + 1].isalnum():
        start -= 1
    while data[stop : stop + 1].isalnum():
        stop += 1
    return start, stop
