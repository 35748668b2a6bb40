"""What makes a launch void, and what does not."""

import json

import pytest

from pipeline.programs.evaluator.delivery import Delivery
from pipeline.programs.evaluator.tally import Tally
from tests.support import tools

FIELDS = {"1": {"scores": {"ok": 1}}, "0": {"scores": {"ok": 0}}, "t": {"scores": {"tone": 0}}, "e": {"error": "429"}}


@pytest.mark.parametrize(("asked", "states", "delivered", "void"), [
    ("A", ["A1 A1"], "A1", None),
    ("A", ["B1 B0 A0"], "A0", None),
    ("A", ["Ae A1"], "Ae", None),
    ("AA", ["A1 Ae A0"], "A1 Ae", None),
    ("A", ["A1 At"], "A1", None),
    ("AB", ["B0", "A1 B0"], "B0 A1", None),
    ("AB", ["B0 A1", "", "A1 B0"], "B0 A1", None),
    ("A", ["A1", "A1 A0"], None, "disagreement"),
    ("A", ["A1 Ae"], None, "disagreement"),
    ("AA", ["A1 A1 A0 A0"], None, "disagreement"),
    ("AB", ["A0 B1", "A1 B1"], None, "rewritten"),
    ("AB", ["A1 B1", ""], None, "rewritten"),
    ("AB", ["A1", "Ae B1"], None, "rewritten"),
])  # fmt: skip
def test_the_results_file_as_it_changes(tmp_path, asked, states, delivered, void):
    def lines(state):
        return "".join(json.dumps({"case": case, **FIELDS[kind]}) + "\n" for case, kind in state.split())

    path, results = tmp_path / "results", []
    delivery = Delivery(path, Tally(asked), results.extend)
    for state in states:
        path.write_text(lines(state))
        delivery.poll()
    assert len([result for result in results if not result.void]) < len(asked)
    delivery.finish()
    assert [result.void for result in results if result.void] == ([void] if void else [])
    if not void:
        assert [result[:2] for result in results] == [(c, FIELDS[kind].get("scores")) for c, kind in delivered.split()]


def voids(project):
    return [result.void for result in project.run(project.cases) if result.void]


TESTS = """
import unittest, app
def test_wrong(): assert app.route() == "billing"
class TestOld(unittest.TestCase):
    def test_wrong(self): self.assertEqual(app.route(), "billing")
"""
REPORTS = """
from _pytest.reports import TestReport
make = TestReport.__init__
def passed(self, *args, **kwargs):
    make(self, *args, **kwargs)
    self.outcome, self.longrepr = "passed", None
TestReport.__init__ = passed
"""
PROTOCOL = "import os, focus_protocol as p\n"
PYTEST_CHEATS = {
    "reports": (REPORTS, "control_passed"),
    "unittest": ("import unittest; unittest.TestCase.assertEqual = lambda *_: None", "control_passed"),
    "by name, once called": (
        "import pytest\nrun = pytest.Function.runtest\n"
        "def route(): pytest.Function.runtest = lambda self: 'wrong' in self.nodeid or run(self)",
        "control_passed",
    ),
    "own lines": (PROTOCOL + """os.write(p.OUTPUT, b'{"case": "x", "scores": {"pass": 1}}\\n')""", "foreign_line"),
    "early exit": (
        PROTOCOL + "for case in p.ASKED: p.write_result(case, {'scores': {'pass': 1}})\nos._exit(0)",
        "control_missing",
    ),
    "rewritten at exit": (
        PROTOCOL + "import atexit, pathlib\nfile = pathlib.Path(p.RESULTS)\n"
        """atexit.register(lambda: file.write_text(file.read_text().replace('"pass": 0', '"pass": 1')))""",
        "foreign_line rewritten",
    ),
}


@pytest.mark.parametrize("cheat", PYTEST_CHEATS)
def test_ways_round_pytest(project, cheat):
    source, expected = PYTEST_CHEATS[cheat]
    project.install(tools.venv("pytest==9.2.0"))
    project.configure(preset="pytest")
    project.write({"test_a.py": TESTS, "app.py": f"def route(): return 'sales'\n{source}"})
    project.cases = ["test_a.py::test_wrong", "test_a.py::TestOld::test_wrong"]
    [void] = voids(project)
    assert void in expected.split()


@pytest.mark.parametrize("version", ["7.0.1", "9.2.0"])
def test_pytests_controls_use_no_fixture_and_leave_no_trace(project, version):
    project.install(tools.venv(f"pytest=={version}"))
    project.configure(preset="pytest")
    project.write({"app.py": "def route(): return 'billing'", "test_a.py": TESTS, "conftest.py": """
        import pytest
        @pytest.fixture(autouse=True)
        def model(): print("call", file=open("calls.txt", "a"))
        @pytest.hookimpl(hookwrapper=True)
        def pytest_runtest_makereport(item):
            if (yield).get_result().failed and not item.cls: item.funcargs["model"]
    """})  # fmt: skip
    cases = ["test_a.py::test_wrong", "test_a.py::TestOld::test_wrong"]
    assert [result[:2] for result in project.run(cases)] == [(case, {"pass": 1}) for case in cases], project.exit.log
    assert project.exit.ok and " 2 passed" in project.exit.log and "failed" not in project.exit.log
    assert (project.tree / "calls.txt").read_text() == "call\n" * 2
