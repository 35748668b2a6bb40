"""What a failing test shows of its case."""

from __future__ import annotations

from traceback import walk_tb
from typing import Any

variables: dict[str, str] = {}  # of the test in progress, when it failed


def note_variables(item: Any, traceback: Any) -> None:
    """Only the strings that the test itself made: a fixture or a list may hold every case, held-out ones too."""
    code = getattr(getattr(item, "function", None), "__code__", None)
    name, given = getattr(item, "originalname", None), getattr(item, "funcargs", None) or ()
    for frame, _ in walk_tb(traceback):
        if frame.f_code is code or frame.f_code.co_name == name:  # a decorator may have wrapped it
            own = {key: value for key, value in frame.f_locals.items() if key.isidentifier() and key not in given}
            variables.update({key: value for key, value in own.items() if isinstance(value, str)})


def of_test(item: Any, reports: list[Any]) -> dict[str, Any]:
    sections = dict(section for report in reports for section in report.sections)
    return {
        "test": item.nodeid,
        "input": getattr(getattr(item, "callspec", None), "params", None),
        "variables": variables,
        "properties": dict(item.user_properties),
        **{name: sections.get(f"Captured {name} call") for name in ("stdout", "stderr", "log")},
    }
