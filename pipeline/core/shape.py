"""What all parsed shapes share: strictness, a canonical digest, and errors that a person can act on."""

import difflib
import hashlib
import json
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import PydanticCustomError

Location = Sequence[str | int]


class Shape(BaseModel):
    """An immutable value that refuses unknown fields. A field's alias is the key that it is stored under."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class Typed(Shape):
    """A shape that people type by hand, so an unknown field gets a suggestion."""

    @model_validator(mode="before")
    @classmethod
    def _suggest(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"Did you mean `{close[0]}`?" if close else f"The fields are: {', '.join(cls.model_fields)}."
                raise PydanticCustomError("unknown_field", "unknown field. {hint}", {"hint": hint, "key": str(key)})
        return data


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


_PLAIN = {
    "missing": "is required; add it",
    "tuple_type": 'must be a list, such as ["a", "b"]',
    "model_type": "must be a table of fields",
    "dict_type": "must be a table of fields",
    "too_short": "must not be empty",
    "string_too_short": "must not be empty",
}


def explain(error: ValidationError) -> str:
    """Say what is wrong with each field. Values are left out, since they may be secret."""
    problems: list[str] = []
    for item in error.errors()[:10]:
        where = item["loc"]
        if item["type"] == "too_short" and problems:  # a list whose only items were refused
            continue
        if item["type"] == "unknown_field":
            where = (*where, item["ctx"]["key"])
        field = f"`{'.'.join(map(str, where))}`: " if where else ""
        message = _PLAIN.get(item["type"], item["msg"].removeprefix("Value error, "))
        problems.append(f"{field}{message}")
    return "; ".join(problems)
