"""Read a contract's YAML scalars by the type that the schema declares, so that an id such as `007` stays text."""

import re
from typing import Any

from pydantic import FiniteFloat, TypeAdapter, ValidationError

from pipeline.core.contract_schema import FieldPath, Schema, declared_type, schema_at

_CONVERTERS: dict[str | None, TypeAdapter[Any]] = {
    "integer": TypeAdapter(int),
    "number": TypeAdapter(FiniteFloat),
    "boolean": TypeAdapter(bool),
}
_KEYWORDS = {"true": True, "false": False, "null": None}
# Unicode's white space. A bare `str.strip` would also take four control characters, and so change an id.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


def read_scalar(text: str, path: FieldPath, *, quoted: bool) -> object:
    """The value of the field at `path`. One that does not fit its type is passed on, for the schema to refuse."""
    schema = schema_at(path)
    kind = declared_type(schema)
    if kind in _CONVERTERS:
        return _convert(text if quoted else _literal(text), schema)
    if text == "" and kind == "array":
        return []
    if text == "" and kind == "object":
        return {}
    is_list_item = isinstance(path[-1], int)
    if text == "null" and not quoted and not is_list_item:
        return None
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # JSON spells some letters as pairs
    return text.strip(_WHITE_SPACE) if schema.get("x-trim") else text


def _literal(text: str) -> object:
    """What unquoted text means beyond doubt."""
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    return _KEYWORDS.get(text.lower(), text)


def _convert(value: object, schema: Schema) -> object:
    """Takes the lax forms too, such as `"0.9"`, `3.0` for 3 and `yes`."""
    if schema.get("x-digits-only"):
        return value
    if "const" in schema:  # no lax form but `true`, which equals 1
        return schema["const"] if value == schema["const"] else value
    try:
        return _CONVERTERS[declared_type(schema)].validate_python(value)
    except ValidationError:
        return value
