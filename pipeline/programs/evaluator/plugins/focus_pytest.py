"""A pytest plugin that speaks the evaluator protocol. It runs in the team's Python, so it imports only pytest.

With `FOCUS_LISTING` set, it writes the cases and their files there and runs nothing.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import signal
import sys
from collections import Counter
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

SKIPPED = {"scores": {"pass": 0}, "feedback": "SKIPPED"}
MAX_ID = 1000
MAX_TEXT = 200_000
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

# Taken out of the environment, which the tests and their subprocesses share.
LISTING, CASES, RESULTS = (os.environ.pop(f"FOCUS_{name}", "") for name in ("LISTING", "CASES", "RESULTS"))
ROOT = Path.cwd()
wanted: set[str] = set()  # the cases that this process has still to report
wanted_files: set[str] = set()
reports: list[Any] = []  # of the test in progress
uncollected: list[Any] = []
details: dict[str, Any] = {}  # what another plugin adds to the result of the test in progress


def case_id(node_id: str) -> str:
    case = re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], node_id)
    if len(case) > MAX_ID:
        return f"{case[: MAX_ID - 13]}~{hashlib.sha256(case.encode()).hexdigest()[:12]}"
    return case.strip()


def within(node_id: str, cases: set[str]) -> list[str]:
    """The cases in a folder, file or class, or the one that is this test."""
    node = case_id(node_id)
    return sorted(c for c in cases if node in ("", ".", c) or c.startswith((f"{node}::", f"{node}/")))


def supervise() -> None:
    """Return in a child process, again and again, until each rollout has been tried.

    So a test that kills its process costs one result, and a repeat starts clean. No project code is loaded yet,
    which makes it safe to fork.
    """
    left = Counter(Path(CASES).read_text(encoding="utf-8").split("\n")[:-1])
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
            done = {json.loads(line)["case"] for line in results}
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


def write(case: str, result: dict[str, Any], _write: Any = os.write, _dumps: Any = json.dumps) -> None:
    """The functions are bound early, since a test may have patched them."""
    wanted.discard(case)
    _write(OUTPUT, f"{_dumps({'case': case, **result})}\n".encode())


def entering(phase: str, node_id: str, _pwrite: Any = os.pwrite) -> None:
    if not LISTING:
        _pwrite(PROGRESS, f"{phase} {case_id(node_id)}\n".encode(), 0)


def explain(report: Any) -> str:
    text = str(report.longreprtext)
    if len(text) > MAX_TEXT:  # cut at white space, so that no half of a secret is left
        text = f"{text[: MAX_TEXT // 2].rpartition(' ')[0]} … {text[-MAX_TEXT // 2 :].partition(' ')[2]}"
    return text


def verdict() -> dict[str, Any]:
    def expected_to_fail(report: Any) -> bool:
        return bool(report.skipped and hasattr(report, "wasxfail") and not report.wasxfail.startswith("[NOTRUN]"))

    def passed_unexpectedly(report: Any) -> bool:
        return bool(report.longreprtext.startswith(("[XPASS(strict)]", "Unexpected success", "Failed: Unexpected s")))

    broken = [r for r in reports if (r.failed and not passed_unexpectedly(r)) or expected_to_fail(r)]
    calls = [report for report in reports if report.when == "call"]
    if broken and broken[0].when == "call":
        return {"scores": {"pass": 0}, "feedback": explain(broken[0])}
    if broken:
        return {"error": f"Error in {broken[0].when}:\n{explain(broken[0])}"}
    return SKIPPED if not calls or calls[-1].skipped else {"scores": {"pass": 1}}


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
        write(case, SKIPPED if report.skipped else {"error": f"Error in collection:\n{explain(report)}"})


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    items[:] = [item for item in items if (is_case(item) if LISTING else case_id(item.nodeid) in wanted)]


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: Any) -> bool | None:
    if not LISTING:
        return None
    plugins = [Path(getattr(plugin, "__file__", None) or "") for plugin in session.config.pluginmanager.get_plugins()]
    files = {session.config.inipath, *(item.path for item in session.items)}
    files |= {path for path in plugins if path.name == "conftest.py"}
    listing = {
        "cases": [case_id(item.nodeid) for item in session.items],
        "files": [str(path) for path in files if path],
        "problem": "\n".join(f"{report.nodeid}\n{explain(report)}" for report in uncollected[:5]),
    }
    Path(LISTING).write_text(json.dumps(listing), encoding="utf-8")
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, Any, None]:
    reports.clear()
    details.clear()
    entering("setup", item.nodeid)
    if not (yield).excinfo:
        write(case_id(item.nodeid), {**verdict(), **details})
        entering("", "")


def pytest_runtest_logreport(report: Any) -> None:
    if report.when == "setup":  # a plugin may run a test again; the last time counts
        reports.clear()
    reports.append(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, Any, None]:
    entering("call", item.nodeid)
    yield
    entering("teardown", item.nodeid)


sys.path.append(str(ROOT))  # what `python -m pytest` can import, `pytest` can too
if not LISTING:
    OUTPUT = os.open(RESULTS, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    PROGRESS = os.open(f"{RESULTS}.progress", os.O_RDWR | os.O_CREAT, 0o600)
    supervise()
