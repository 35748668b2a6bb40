"""Tests that must fail. Each has the id of a real test in its launch, and uses no fixture."""

from __future__ import annotations

import random
import unittest
from collections.abc import Callable
from typing import Any

import pytest

AT_THE_END = 8
made: list[Any] = []


def false_assertion() -> None:
    raise AssertionError


bodies: list[Callable[[], None]] = [false_assertion]  # another plugin may add its own way to fail


def add_to(items: list[Any]) -> None:
    """One goes first, so that no result precedes it. The others go last, after all that the tests have imported."""
    if items:
        chosen = random.SystemRandom().sample(items, min(len(items), AT_THE_END))
        closing = [control_for(item, body) for item in chosen for body in bodies]
        items[:] = [control_for(items[0], bodies[0]), *items, *closing]


def control_for(item: Any, body: Callable[[], None]) -> Any:
    """It lies in the test's file, so the same `conftest.py` files apply to it."""
    file = item.getparent(pytest.File) or item.session
    if issubclass(getattr(item, "cls", None) or object, unittest.TestCase) and body is false_assertion:
        holder = type(item.parent).from_parent(file, name=item.parent.name)
        holder.obj = type(item.parent.name, (unittest.TestCase,), {item.name: lambda self: self.assertEqual(0, 1)})
        control = type(item).from_parent(holder, name=item.name)
    else:
        control = pytest.Function.from_parent(file, name=item.name, callobj=body)
    control._nodeid = item.nodeid
    control.fixturenames.clear()  # one that is used automatically may call a model
    made.append(control)
    return control


def is_control(item: Any) -> bool:
    return any(item is control for control in made)


def leave_no_trace(control: Any, nextitem: Any, outcome: Any, reports: list[Any], failures_before: int) -> None:
    """Keep a control out of pytest's summary and exit code, and go on if a project's hook could not cope with it."""
    control.session.testsfailed = failures_before
    reporter = control.config.pluginmanager.get_plugin("terminalreporter")
    for kind, listed in list(reporter.stats.items()) if reporter else ():
        listed[:] = [report for report in listed if report not in reports]
        if not listed:
            del reporter.stats[kind]
    if outcome.excinfo:
        outcome.force_result(True)
        control.session._setupstate.teardown_exact(nextitem)
