"""Find which of many names stand in a text, in one pass over it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

_WORD = re.compile(r"\w+")
_JOINED = re.compile(r"[\w-]")


class NameIndex:
    def __init__(self, names: Iterable[str]) -> None:
        words = {name: list(_WORD.finditer(name)) for name in names}
        uses = Counter(word[0] for each in words.values() for word in each)
        self._by_word: dict[str, list[tuple[str, int]]] = defaultdict(list)  # each name is under its rarest word
        for name, each in words.items():
            if rarest := min(each, key=lambda word: (uses[word[0]], -len(word[0])), default=None):
                self._by_word[rarest[0]].append((name, rarest.start()))

    def find(self, text: str) -> Iterator[tuple[str, int]]:
        """Each place where a name stands whole, with that name. `T-1` does not stand in `T-12` or `ST-1`."""
        if self._by_word.keys().isdisjoint(_WORD.findall(text)):
            return
        for word in _WORD.finditer(text):
            for name, offset in self._by_word.get(word[0], ()):
                start = word.start() - offset
                beside = text[max(start - 1, 0) : start] + text[start + len(name) : start + len(name) + 1]
                if start >= 0 and text.startswith(name, start) and not _JOINED.search(beside):
                    yield name, start
