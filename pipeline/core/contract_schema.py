"""The published schema of the contract: what type each field has, and what is wrong with a given contract."""

import difflib
import json
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError

from pipeline.core.settings import check_pattern

Schema = dict[str, Any]
FieldPath = tuple[str | int, ...]

# In a checkout this is a link to `schemas/focus.v1.json`; a wheel holds the file itself.
SCHEMA: Schema = json.loads(files("pipeline.core").joinpath("focus.v1.json").read_text(encoding="utf-8"))

_FORMATS = FormatChecker(formats=())
_TYPE_MESSAGES = {
    "array": 'must be a list, such as ["a", "b"]',
    "object": "must be a table of fields",
    "string": "Input should be a valid string",
    "integer": "Input should be a valid integer",
    "number": "Input should be a valid number",
    "boolean": "Input should be a valid boolean",
}
_LIMIT_MESSAGES = {
    "minimum": "Input should be greater than or equal to {}",
    "maximum": "Input should be less than or equal to {}",
    "exclusiveMinimum": "Input should be greater than {}",
    "exclusiveMaximum": "Input should be less than {}",
    "minItems": "must not be empty",
    "minLength": "must not be empty",
    "maxItems": "must have at most {} items",
    "maxLength": "String should have at most {} characters",
}


@_FORMATS.checks("path-pattern", raises=ValueError)
def _is_path_pattern(value: object) -> bool:
    if isinstance(value, str):
        check_pattern(value)
    return True


def schema_at(path: FieldPath) -> Schema:
    """The rules for one field or list item, with those that it refers to. An unknown field has none."""
    schema = SCHEMA
    for step in path:
        schema = schema.get("items", {}) if isinstance(step, int) else schema.get("properties", {}).get(step, {})
        if "$ref" in schema:
            schema = SCHEMA["$defs"][schema["$ref"].removeprefix("#/$defs/")] | schema
    return schema


def declared_type(schema: Schema) -> str | None:
    """A field that may also be null lists its own type first."""
    declared: str | list[str] | None = schema.get("type")
    return declared[0] if isinstance(declared, list) else declared


def find_problems(fields: object) -> dict[FieldPath, str]:
    """The first thing wrong with each field. Unlike jsonschema's own messages these quote no value, as it may be secret."""
    errors = list(Draft202012Validator(SCHEMA, format_checker=_FORMATS).iter_errors(fields))
    problems: dict[FieldPath, str] = {}
    # A misspelt field is also a missing one, and only the suggestion helps.
    misspelt_in = [error.path for error in errors if error.validator == "additionalProperties"]
    for error in errors:
        if error.validator == "required" and error.path in misspelt_in:
            continue
        for path, message in _describe(error):
            problems.setdefault(path, message)
    return problems


def _describe(error: ValidationError) -> Iterator[tuple[FieldPath, str]]:
    path = tuple(error.path)
    schema = schema_at(path)
    given: Any = error.instance
    if error.validator == "additionalProperties":
        for name in given:
            if name not in schema["properties"]:
                yield (*path, name), f"unknown field. {_suggestion(name, list(schema['properties']))}"
    elif error.validator == "required":
        for name in schema["required"]:
            if name not in given:
                yield (*path, name), "is required; add it"
    else:
        yield path, _message(str(error.validator), schema, error.cause)


def _suggestion(name: str, known: list[str]) -> str:
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"The fields are: {', '.join(known)}."


def _message(keyword: str, schema: Schema, cause: Exception | None) -> str:
    # Where there are fixed choices, naming them also says what type is wanted.
    if "const" in schema:
        return f"Input should be {schema['const']}"
    if "enum" in schema:
        *others, last = map(repr, schema["enum"])
        return f"Input should be {', '.join(others)} or {last}"
    if keyword == "type":
        return _TYPE_MESSAGES[str(declared_type(schema))]
    if keyword == "format":
        return str(cause)
    if keyword == "not":
        return str(schema["not"]["x-error"])
    if keyword in _LIMIT_MESSAGES:
        return _LIMIT_MESSAGES[keyword].format(schema[keyword])
    return f"breaks the schema's rule `{keyword}`"
