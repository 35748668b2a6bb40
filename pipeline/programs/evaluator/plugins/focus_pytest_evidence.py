"""What a failing test shows of its case."""

from __future__ import annotations

import re
from traceback import walk_tb
from typing import Any

# A list or a table may hold every case, held-out ones too. So of an object or a dict, only such members are taken.
ABOUT_ONE_CASE = re.compile(
    r"input|question|prompt|expected|output|answer|response|reply|text|content|trace|log|message|step|context|tool|error"
)
variables: dict[str, Any] = {}  # of the test in progress, when it failed


def note_variables(item: Any, traceback: Any) -> None:
    """The test's own, as they were when it raised. Its frame is found by name, since a decorator may have wrapped it."""
    for frame, _ in walk_tb(traceback):
        if frame.f_code.co_name == getattr(item, "originalname", None):
            variables.update(frame.f_locals)


def telling_part(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if type(value).__module__.startswith("deepeval."):  # its own plugin tells of those
        return None
    members = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    return {name: member for name, member in members.items() if member is not None and ABOUT_ONE_CASE.match(str(name))}


def of_test(item: Any, reports: list[Any]) -> dict[str, Any]:
    sections = dict(section for report in reports for section in report.sections)
    parameters = getattr(getattr(item, "callspec", None), "params", {})
    own = {name: telling_part(value) for name, value in variables.items() if name.isidentifier()}
    found = {
        "input": parameters,
        "variables": {name: part for name, part in own.items() if part and name not in parameters},
        "properties": dict(item.user_properties),
        **{name: sections.get(f"Captured {name} call", "").strip() for name in ("stdout", "stderr", "log")},
    }
    return found if any(found.values()) else {"note": "The test shows no parameters, variables or output."}
