# mypy: disable-error-code="import-not-found"
"""A pytest plugin: each test is a case, named by its node id."""

from __future__ import annotations

import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Generator
from os import pwrite  # bound early, since a test may patch its module
from pathlib import Path
from typing import Any

import focus_pytest_controls as controls
import focus_pytest_evidence as evidence
import pytest
from focus_protocol import (
    ASKED,
    GIVE_EVIDENCE,
    LISTING,
    OUTPUT,
    RESULTS,
    case_id,
    cases_in,
    with_evidence,
    write_listing,
    write_result,
)

SKIPPED = {"scores": {"pass": 0}, "feedback": "The test was skipped.", "skipped": True}
# A project's `addopts` may stop early, shuffle, hand tests to other processes, or share a folder between launches.
OPTIONS = {
    "maxfail": 0,
    "stepwise": False,
    "usepdb": False,
    "basetemp": None,
    "continue_on_collection_errors": True,
    "dist": "no",
    "randomly_reorganize": False,
    "random_order_enabled": False,
}

wanted: set[str] = set()  # the cases that this process has still to report
wanted_files: set[str] = set()
reports: list[Any] = []  # of the test in progress
uncollected: list[Any] = []
amendments: list[Callable[[dict[str, Any]], dict[str, Any]]] = []  # other plugins refine a test's result


def within(node_id: str, cases: set[str]) -> list[str]:
    """The cases in a folder, file or class, or the one that is this test."""
    node = case_id(node_id)
    return sorted(c for c in cases if node in ("", ".", c) or c.startswith((f"{node}::", f"{node}/")))


def supervise() -> None:
    """Return in a child process, again and again, until each rollout has been tried.

    So a test that kills its process costs one result, and a repeat starts clean. No project code is loaded yet,
    which makes it safe to fork.
    """
    left = ASKED
    while True:
        wanted.update(left)
        os.ftruncate(PROGRESS, 0)
        start = os.fstat(OUTPUT).st_size
        child = os.fork()
        if not child:
            wanted_files.update(case.partition("::")[0] for case in wanted)
            return
        status = os.waitpid(child, 0)[1]
        code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        with Path(RESULTS).open("rb") as results:
            results.seek(start)
            done = cases_in(results)
        phase, _, node = os.pread(PROGRESS, 1 << 20, 0).decode().partition("\n")[0].partition(" ")
        crashed = within(node, wanted - done) if node else []
        text = f"The process ended with exit code {code} during {phase}."
        # SIGKILL comes from outside, for example when the machine is out of memory.
        failed = phase == "call" and code != 128 + signal.SIGKILL
        for case in crashed:
            write(case, {"scores": {"pass": 0}, "feedback": text} if failed else {"error": text})
        left -= Counter({*done, *crashed})
        if not crashed:  # whatever is still unreported does not exist
            left = Counter({case: count for case, count in left.items() if case in done})
        if not left:
            os._exit(code)
        wanted.clear()


def write(case: str, result: dict[str, Any]) -> None:
    wanted.discard(case)
    write_result(case, result)


def entering(phase: str, node_id: str) -> None:
    pwrite(PROGRESS, f"{phase} {case_id(node_id)}\n".encode(), 0)


def verdict() -> dict[str, Any]:
    def expected_to_fail(report: Any) -> bool:
        return bool(report.skipped and hasattr(report, "wasxfail") and not report.wasxfail.startswith("[NOTRUN]"))

    def passed_unexpectedly(report: Any) -> bool:
        text = report.longreprtext
        return bool(text.startswith("[XPASS(strict)]") or text in ("Unexpected success", "Failed: Unexpected success"))

    broken = [r for r in reports if (r.failed and not passed_unexpectedly(r)) or expected_to_fail(r)]
    calls = [report for report in reports if report.when == "call"]
    if broken and broken[0].when == "call":
        return {"scores": {"pass": 0}, "feedback": broken[0].longreprtext}
    if broken:
        return {"error": f"Error in {broken[0].when}:\n{broken[0].longreprtext}"}
    return SKIPPED if not calls or calls[-1].skipped else {"scores": {"pass": 1}}


def amended(result: dict[str, Any]) -> dict[str, Any]:
    for amend in amendments:
        result = amend(result)
    return result


def is_case(item: Any) -> bool:
    """Not a test that is marked to be skipped, nor a doctest in a source file, which a patch could rewrite."""
    conditions = [c for mark in item.iter_markers("skipif") for c in mark.args or [mark.kwargs.get("condition", True)]]
    return not (
        item.get_closest_marker("skip")
        or any(condition is True for condition in conditions)
        or (type(item).__name__ == "DoctestItem" and item.path.suffix == ".py")
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    vars(config.option).update(OPTIONS, collectonly=False)
    if config.option.tbstyle in ("auto", "no"):
        config.option.tbstyle = "short"


def pytest_ignore_collect(collection_path: Path, config: Any) -> bool | None:
    if LISTING or not collection_path.is_file() or config.rootpath not in collection_path.parents:
        return None
    name = collection_path.relative_to(config.rootpath).as_posix()
    return True if name not in wanted_files and collection_path.name != "__init__.py" else None


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Generator[None, Any, None]:
    entering("collection", collector.nodeid)
    report = (yield).get_result()
    entering("", "")
    if report.failed:
        uncollected.append(report)
    for case in () if report.passed else within(report.nodeid, wanted):
        write(case, SKIPPED if report.skipped else {"error": f"Error in collection:\n{report.longreprtext}"})


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    items[:] = [item for item in items if (is_case(item) if LISTING else case_id(item.nodeid) in wanted)]


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: Any) -> bool | None:
    if not LISTING:
        controls.add_to(session.items)
        return None
    plugins = [Path(getattr(plugin, "__file__", None) or "") for plugin in session.config.pluginmanager.get_plugins()]
    files = {session.config.inipath, *(item.path for item in session.items)}
    files |= {path for path in plugins if path.name == "conftest.py"}
    problems = [f"{report.nodeid}\n{report.longreprtext}" for report in uncollected]
    write_listing([case_id(item.nodeid) for item in session.items], files, problems)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any, nextitem: Any) -> Generator[None, Any, None]:
    reports.clear()
    evidence.variables.clear()
    entering("setup", item.nodeid)
    failures = item.session.testsfailed
    outcome = yield
    if controls.is_control(item):
        write_result(case_id(item.nodeid), amended(verdict()), "control")
        controls.leave_no_trace(item, nextitem, outcome, reports, failures)
        entering("", "")
    elif not outcome.excinfo:
        write(case_id(item.nodeid), with_evidence(amended(verdict()), lambda: evidence.of_test(item, reports)))
        entering("", "")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> None:
    if GIVE_EVIDENCE and call.when == "call" and call.excinfo:
        evidence.note_variables(item, call.excinfo.tb)


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "setup":  # a plugin may run a test again; the last time counts
        reports.clear()
    reports.append(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, Any, None]:
    entering("call", item.nodeid)
    yield
    entering("teardown", item.nodeid)


sys.path.append(str(Path.cwd()))  # what `python -m pytest` can import, `pytest` can too
PROGRESS = os.open(f"{RESULTS}.progress", os.O_RDWR | os.O_CREAT, 0o600)  # what the child is doing
if not LISTING:
    supervise()
