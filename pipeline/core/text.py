"""Untrusted text: bound it, strip its secrets, and keep it from acting as markup."""

import base64
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
MIN_SECRET = 8  # shorter values would match ordinary words


def clean(text: str) -> str:
    """Drop colour codes, control characters and lone surrogates."""
    return _CONTROLS.sub("", _ESCAPES.sub("", text))


def clip(text: str, limit: int) -> str:
    """At most `limit` characters. Both ends are kept, since a failure is named at the top and explained at the bottom.

    An emoji counts as two, as in JSON's escapes, so that a checkpoint needs at most six bytes for each.
    """
    units = text.encode("utf-16-le", "surrogatepass")
    if len(units) <= 2 * limit:
        return text
    head = (limit - 3) // 2
    ends = units[: 2 * head], units[len(units) - 2 * (limit - 3 - head) :]
    return " … ".join(end.decode("utf-16-le", "ignore") for end in ends)


def one_line(text: str, limit: int = 200) -> str:
    return clip(" ".join(clean(text).split()), limit)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    every = list(names)
    shown = ", ".join(one_line(name, 120) for name in every[:limit])
    return shown + (f" and {len(every) - limit:,} more" if len(every) > limit else "")


def without_paths(text: str, trees: Iterable[Path], named: Mapping[Path, str]) -> str:
    """Makes paths in `trees` relative, and calls each folder in `named` by its name."""
    short = {f"{tree}{end}": name for tree in trees for end, name in (("/", ""), ("", "."))}
    short |= {str(folder): name for folder, name in named.items()}
    for path in sorted(short, key=len, reverse=True):
        text = text.replace(path, short[path])
    return text


class Secrets:
    """The secret values known to this process, with the spellings in which they commonly leak."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        self._forms: tuple[str, ...] = ()
        for value in values:
            self.add(value)

    def add(self, value: str) -> None:
        value = clean(value).strip()
        if len(value) >= MIN_SECRET and value not in self._forms:
            encoded = base64.b64encode(value.encode()).decode()
            forms = {value, quote(value, safe=""), json.dumps(value)[1:-1], encoded[: len(value.encode()) // 3 * 4]}
            self._forms = tuple(sorted({*self._forms, *forms}, key=len, reverse=True))

    def scrub(self, text: str) -> str:
        """`text`, cleaned and without secrets. Scrub before clipping, so that no half of a secret is left."""
        text = clean(text)
        for form in self._forms:
            text = text.replace(form, "[secret]")
        return text

    def found_in(self, text: str) -> bool:
        return any(form in clean(text) for form in self._forms)

    def added(self, before: bytes, after: bytes) -> bool:
        """Whether `after` holds a secret that `before` did not."""
        return any(form in after and form not in before for form in map(str.encode, self._forms))
