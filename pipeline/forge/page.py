"""The local forge's one file format: `name: value` lines between two `---` lines, then Markdown."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pipeline.core.errors import ForgeError
from pipeline.core.text import clean, one_line

MAX_BYTES = 1 << 20
_RULE = re.compile(r"^---[ \t]*(?:\n|\Z)", re.M)
_FIELDS = ("title", "state", "labels", "author", "draft", "head", "commit", "review", "path", "line")


@contextmanager
def touching(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ForgeError(f"Cannot use {path}: {error.strerror}. Check the folder, its rights and the disk.") from None


def read_text(path: Path) -> str:
    with touching(path):
        if path.stat().st_size > MAX_BYTES:
            raise ForgeError(f"{path} is over 1 MiB. Shorten it.")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise ForgeError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


@dataclass
class Page:
    path: Path
    fields: dict[str, str]
    body: str

    @classmethod
    def read(cls, path: Path) -> Self:
        text = read_text(path)
        if not _RULE.match(text.lstrip()):
            return cls(path, {}, text.removesuffix("\n"))
        _, header, *rest = _RULE.split(text.lstrip(), maxsplit=2)
        if not rest:
            raise ForgeError(f"{path}: the header has no end. Put a line with `---` after it.")
        fields: dict[str, str] = {}
        for line in filter(str.strip, header.split("\n")):
            name, colon, value = line.partition(":")
            name = name.strip().lower()
            if not colon or name not in _FIELDS or name in fields:
                raise ForgeError(
                    f"{path}: cannot read the header line `{one_line(line)}`. "
                    f"Write `name: value`, using each of these names at most once: {', '.join(_FIELDS)}."
                )
            fields[name] = value.strip()
        return cls(path, fields, rest[0].removesuffix("\n"))

    def choice(self, name: str, *allowed: str) -> str:
        """The field's value; the first of `allowed` where the field is left out."""
        value = self.fields.get(name, allowed[0]).lower()
        if value not in allowed:
            raise ForgeError(f"{self.path}: `{name}` is `{one_line(value)}`. Use one of: {', '.join(allowed)}.")
        return value

    def save(self) -> None:
        """All or nothing, even if the process is killed. The caller holds the forge's lock."""
        header = "".join(f"{name}: {' '.join(clean(value).split())}\n" for name, value in self.fields.items())
        data = f"---\n{header}---\n{self.body}\n".encode(errors="replace")
        if len(data) > MAX_BYTES:
            raise ForgeError(f"{self.path} would be over 1 MiB. Shorten the text.")
        unfinished = self.path.with_name(".unfinished")
        with touching(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with unfinished.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self.path)


def numbered(folder: Path) -> dict[int, Path]:
    """The folder's pages by number, lowest first. Editors' backups and hidden files are not pages."""
    with touching(folder):
        paths = sorted(folder.iterdir()) if folder.exists() else []
    found: dict[int, Path] = {}
    for path in paths:
        if path.name.startswith(".") or not path.name.lower().endswith((".md", ".md.txt")):
            continue
        digits = re.match(r"[0-9]+", path.name)
        if not digits or found.setdefault(int(digits[0]), path) != path:
            raise ForgeError(f"{path} needs a number of its own at the start of its name, as in `12.md`. Rename it.")
    return dict(sorted(found.items()))
