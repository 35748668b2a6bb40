"""GitHub's OpenAPI description, cut down to the operations that the stand-in serves.

To renew the copy, unpack the npm package @octokit/openapi and run `python -m tests.support.github_spec FOLDER`.
"""

import json
import re
import sys
from functools import cache
from pathlib import Path

COPY = Path(__file__).with_name("github_openapi.json")
OPERATIONS = {
    "users/get-authenticated",
    "repos/get",
    "repos/get-collaborator-permission-level",
    "issues/list-for-repo",
    "issues/get",
    "issues/list-comments",
    "issues/create-comment",
    "issues/update-comment",
    "issues/list-events-for-timeline",
    "pulls/list",
    "pulls/create",
    "pulls/update",
    "pulls/list-review-comments",
}
_FORMATS = {"date-time": "2027-01-01T00:00:00Z", "uri": "https://example.invalid/", "email": "a@example.invalid"}
_EVENTS = {
    "commented": "timeline-comment-event",
    "reviewed": "timeline-reviewed-event",
    "committed": "timeline-committed-event",
}
_EMPTY = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@cache
def _spec():
    return json.loads(COPY.read_text())


def _follow(node, spec):
    while "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        node = spec["components"][kind][name]
    return node


def _resolve(node):
    return _follow(node, _spec())


def _schema(holder):
    return _resolve(holder).get("content", {}).get("application/json", {}).get("schema")


def route(method, path):
    """The operation for a request, and the values in its path; (None, {}) if there is none."""
    for template, methods in _spec()["paths"].items():
        found = re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), path)
        if found and method.lower() in methods:
            return methods[method.lower()], found.groupdict()
    return None, {}


def _violations(schema, value):
    from openapi_schema_validator import OAS30Validator, oas30_format_checker

    validator = OAS30Validator(schema | {"components": _spec()["components"]}, format_checker=oas30_format_checker)
    return [f"{error.json_path}: {error.message[:200]}" for error in validator.iter_errors(value)]


def check_request(operation, query, body):
    """What is wrong with a request. Stricter than the description, which lets unknown names pass."""
    known = {one["name"]: one["schema"] for one in map(_resolve, operation.get("parameters", []))}
    wrong = [f"unknown parameter {name}" for name in query.keys() - known.keys()]
    for name in query.keys() & known.keys():
        numeric = known[name].get("type") == "integer" and query[name].isdecimal()
        wrong += _violations(known[name], int(query[name]) if numeric else query[name])
    if schema := _schema(operation.get("requestBody", {})):
        wrong += [f"unknown field {name}" for name in (body or {}).keys() - schema["properties"].keys()]
        wrong += _violations(schema, body)
    return wrong


def check_response(operation, status, body):
    described = operation["responses"].get(str(status))
    if described is None:  # many errors are not described
        return [f"status {status} is not described"] if status < 300 else []
    return _violations(schema, body) if (schema := _schema(described)) else []


def complete(operation, status, body):
    """`body`, with placeholders for the required fields that it lacks. A field that GitHub lacks is a KeyError."""
    return _filled(_schema(operation["responses"][str(status)]), body)


def _choice(choices, value):
    if isinstance(value, dict) and "event" in value:
        return {"$ref": f"#/components/schemas/{_EVENTS[value['event']]}"}
    return choices[-1]


def _filled(schema, value=...):
    schema = _resolve(schema)
    if value is None or (value is ... and schema.get("nullable")):
        return None
    if choices := schema.get("oneOf") or schema.get("anyOf"):
        return _filled(_choice(choices, value), value)
    if schema.get("type") == "object":
        given = dict.fromkeys(schema.get("required", []), ...) | ({} if value is ... else value)
        return {name: _filled(schema["properties"][name], item) for name, item in given.items()}
    if value is ...:
        return schema["enum"][0] if "enum" in schema else _FORMATS.get(schema.get("format"), _EMPTY[schema["type"]])
    return [_filled(schema["items"], item) for item in value] if isinstance(value, list) else value


def _trim(package):
    spec = json.loads((package / "generated/api.github.com.json").read_text())
    components = {}

    def keep(node, names=False):
        if isinstance(node, list):
            return [keep(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            _, _, kind, name = node["$ref"].split("/")
            if name not in components.setdefault(kind, {}):
                components[kind][name] = {}
                components[kind][name] = keep(spec["components"][kind][name])
        prose = r"description|summary|title|examples?|externalDocs|tags|headers|discriminator|x-.*"
        kept = {k: keep(v, k == "properties") for k, v in node.items() if names or not re.fullmatch(prose, k)}
        if not names and kept.get("nullable") and "enum" in kept:
            kept["enum"].append(None)  # GitHub sends null there, which OpenAPI 3.0 wants listed
        return kept

    paths = {}
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            if operation["operationId"] in OPERATIONS:
                paths.setdefault(path, {})[method] = keep(operation)
    version = json.loads((package / "package.json").read_text())["version"]
    source = f"GitHub's REST API description, from @octokit/openapi {version}; trimmed by github_spec.py"
    return {"source": source, "license": (package / "LICENSE").read_text(), "paths": paths, "components": components}


if __name__ == "__main__":
    COPY.write_text(json.dumps(_trim(Path(sys.argv[1])), separators=(",", ":")) + "\n")
