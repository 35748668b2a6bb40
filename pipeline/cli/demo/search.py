"""A coding agent with no model: it changes one token at a time, and keeps a change that mends a failing pytest case.

It knows nothing of the project. Lines that failing cases run, and passing ones seldom do, are tried first. This file is
copied and run on its own in the sandbox, so it imports nothing from the package.
"""

import io
import json
import os
import signal
import sys
import time
import tokenize
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from multiprocessing import get_context
from multiprocessing.connection import Connection
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import pytest

FAMILIES = [
    ("<", "<=", ">", ">="),
    ("==", "!="),
    ("+", "-"),
    ("+=", "-="),
    ("*", "/", "//"),
    ("and", "or"),
    ("True", "False"),
    ("min", "max"),
    ("any", "all"),
    ("lower", "upper"),
    ("startswith", "endswith"),
    ("break", "continue"),
    ("not", ""),
]
Line = tuple[str, int]


class Mutant(NamedTuple):
    line: Line
    column: int
    old: str
    new: str


class Watcher:
    """A pytest plugin that runs the chosen cases, and notes which pass and which lines of `files` each one runs."""

    def __init__(self, cases: Sequence[str], files: Sequence[str]) -> None:
        self.cases = set(cases)
        self.passed: set[str] = set()
        self.lines: dict[str, set[Line]] = defaultdict(set)
        self._files = {str(Path(file).absolute()): file for file in files}
        self._case = ""

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid in self.cases]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._case = nodeid
        sys.settrace(self._trace if self._files else None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and report.passed:
            self.passed.add(report.nodeid)

    def _trace(self, frame: FrameType, event: str, arg: object) -> Any:
        if file := self._files.get(frame.f_code.co_filename):
            self.lines[self._case].add((file, frame.f_lineno))
            return self._trace
        return None


def try_cases(cases: Sequence[str], seconds: float, trace: Sequence[str] = ()) -> Watcher:
    """Run pytest in a fork, which is much quicker than a new interpreter and still imports the project afresh."""
    watcher = Watcher(cases, trace)

    def child(pipe: Connection) -> None:
        for stream in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
        signal.setitimer(signal.ITIMER_REAL, seconds)  # a mutant may never end
        files = sorted({case.partition("::")[0] for case in cases})
        pytest.main([*files, "-q", "--tb=no", "--assert=plain", "-p", "no:cacheprovider"], plugins=[watcher])
        pipe.send((watcher.passed, watcher.lines))

    ours, theirs = get_context("fork").Pipe()
    process = get_context("fork").Process(target=child, args=(theirs,))
    process.start()
    theirs.close()
    try:
        watcher.passed, watcher.lines = ours.recv()
    except EOFError:
        watcher.passed = set()
    process.join()
    return watcher


def mutants(file: str) -> Iterator[Mutant]:
    for token in tokenize.generate_tokens(io.StringIO(Path(file).read_text(encoding="utf-8")).readline):
        old = token.string
        others = [new for family in FAMILIES if old and old in family for new in family if new != old]
        if token.type == tokenize.NUMBER and old.isdigit():
            others = [str(int(old) - 1), str(int(old) + 1)]
        yield from (Mutant((file, token.start[0]), token.start[1], old, new) for new in others)


def apply(mutant: Mutant) -> bytes:
    """Write the mutant, and give the file's former content."""
    file = Path(mutant.line[0])
    before = file.read_bytes()
    lines = before.decode().split("\n")
    text = lines[mutant.line[1] - 1]
    lines[mutant.line[1] - 1] = text[: mutant.column] + mutant.new + text[mutant.column + len(mutant.old) :]
    file.write_bytes("\n".join(lines).encode())
    return before


def search(failing: list[str], protect: list[str], files: list[str]) -> dict[str, object]:
    began = time.monotonic()
    runs = try_cases([*failing, *protect], 600, files).lines
    patience = 2 + 2 * (time.monotonic() - began)
    bad, good = (Counter(line for case in cases for line in runs[case]) for cases in (failing, protect))
    suspects = [mutant for file in sorted({file for file, _ in bad}) for mutant in mutants(file) if mutant.line in bad]
    suspects.sort(key=lambda mutant: -bad[mutant.line] / (bad[mutant.line] + good[mutant.line]) ** 0.5)
    for tried, mutant in enumerate(suspects, 1):
        before = apply(mutant)
        aimed, exposed = ([case for case in cases if mutant.line in runs[case]] for cases in (failing, protect))
        mended = try_cases(aimed, patience).passed
        if mended and (not exposed or len(try_cases(exposed, patience).passed) == len(exposed)):
            change = f"{mutant.line[0]} line {mutant.line[1]}: `{mutant.old}` became `{mutant.new}`"
            return {"status": "done", "summary": f"{change}, mending {len(mended)} of {len(failing)} failing cases.",
                    "process": f"Tried {tried} of {len(suspects)} one-token changes.", "journal": change}  # fmt: skip
        Path(mutant.line[0]).write_bytes(before)
    return {"status": "give_up", "summary": f"None of {len(suspects)} one-token changes mends a failing case."}


def main() -> None:
    facts = json.loads(Path(os.environ["FOCUS_CONTEXT"]).read_text(encoding="utf-8"))
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path.cwd()))
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    files = [file for file in facts["editable"] if file.endswith(".py")]
    report = search([entry["case"] for entry in facts["failing"]], facts["protect"], files)
    Path(os.environ["FOCUS_REPORT"]).write_text(json.dumps({**report, "cost": 0}), encoding="utf-8")


if __name__ == "__main__":
    main()
