"""Find each case's own record in a file of cases: a line, an entry of a JSON document, or an item of a YAML list."""

import json
import re
from collections.abc import Iterator
from typing import Any

MAX_RECORD = 1 << 20  # characters
_FIRST_FIELD = re.compile(r"""[\s(\[{-]*(?:"([^"\n]+)"|'([^'\n]+)'|([^,:;|\t\n]+))""")
_NAME_FIELD = re.compile(
    r"""(?:id|case|name|description)\b["']?: *(?:"([^"\n]+)"|'([^'\n]+)'|([^,}\n]+))""", re.IGNORECASE
)
_YAML_ITEM = re.compile(r"^ *- ", re.MULTILINE)


def named_records(path: str, data: bytes) -> Iterator[tuple[str, str]]:
    """Each record, under its first field and under its first field with a name such as `id`."""
    for record in _records(path, data.decode("utf-8-sig", "replace")):
        if len(record) <= MAX_RECORD:
            fields = filter(None, (_FIRST_FIELD.match(record), _NAME_FIELD.search(record)))
            for name in {"".join(field.groups("")).strip() for field in fields}:
                yield name, record


def names_of(case: str) -> set[str]:
    """What a file may call the case: its id, the parameter of a pytest id, or the sample of an Inspect id."""
    if case.endswith("]"):
        return {case, case.partition("[")[2][:-1]}
    return {case, case.partition("/")[2]} - {""}


def _records(path: str, text: str) -> list[str]:
    if path.endswith(".json"):
        try:
            return [json.dumps(entry, ensure_ascii=False) for entry in _entries(json.loads(text))]
        except (ValueError, RecursionError):
            return []
    if path.endswith((".yaml", ".yml")) and (item := _YAML_ITEM.search(text)):
        return f"\n{text}".split(f"\n{item[0]}")
    return text.split("\n")


def _entries(document: Any) -> Iterator[Any]:
    if isinstance(document, list):
        yield from document
    elif isinstance(document, dict):
        for key, value in document.items():
            is_table = isinstance(value, list) and all(isinstance(row, dict) for row in value)
            yield from value if is_table else [{key: value}]
