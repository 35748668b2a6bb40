"""The pytest preset, with a real pytest that cannot import this package."""

from collections import Counter

import pytest

from pipeline.core.errors import ProgramError
from tests.support import tools

PASS, FAIL = {"pass": 1.0}, {"pass": 0.0}


@pytest.fixture
def project(project):
    project.install(tools.venv("pytest==9.2.0"))
    project.configure(preset="pytest")
    return project


def test_outcomes(project):
    project.write({
        "pytest.ini": "[pytest]\n",
        "conftest.py": """
            import pytest
            @pytest.fixture
            def database(): raise ConnectionError("database is down")
            @pytest.fixture
            def litter():
                yield
                raise OSError("cannot clean up")
        """,
        "app.py": "def route(): return 'sales'",
        "tests/test_a.py": """
            import unittest, pytest, app
            def test_pass(): pass
            def test_fail(): assert app.route() == "billing"
            def test_fixture(database): pass
            def test_teardown(litter): pass
            def test_fail_then_teardown(litter): assert False
            @pytest.mark.skip
            def test_marked(): pass
            @pytest.mark.skipif(1 < 2, reason="")
            def test_marked_if(): pass
            @pytest.mark.skipif(1 > 2, reason="")
            def test_not_marked_if(): pass
            def test_skips_itself(): pytest.skip()
            @pytest.mark.xfail
            def test_known_bug(): assert False
            @pytest.mark.xfail
            def test_xfail_fixture(database): pass
            @pytest.mark.xfail(strict=True)
            def test_fixed_bug(): pass
            @pytest.mark.xfail(run=False)
            def test_never_run(): pass
            def test_worded_like_a_pass(): pytest.fail("Unexpected status", pytrace=False)
            def test_gives_up(): pytest.xfail("no")
            class TestOld(unittest.TestCase):
                @unittest.expectedFailure
                def test_fixed(self): pass
                def test_parts(self):
                    for n in range(3):
                        with self.subTest(n): assert n != 1
        """,
    })  # fmt: skip
    listing = project.list()
    assert (listing.files, listing.results) == (("conftest.py", "pytest.ini", "tests/test_a.py"), [])
    assert {case.rpartition("::test_")[2]: scores for case, scores in project.scores(listing.cases).items()} == {
        **dict.fromkeys(["pass", "not_marked_if", "fixed_bug", "fixed"], PASS),
        **dict.fromkeys(["fail", "fail_then_teardown", "known_bug", "gives_up", "parts"], FAIL),
        **dict.fromkeys(["skips_itself", "never_run", "worded_like_a_pass"], FAIL),
        **dict.fromkeys(["fixture", "teardown", "xfail_fixture"], None),
    }
    skipped = [result.case for result in project.results if result.skipped]
    assert skipped == ["tests/test_a.py::test_skips_itself", "tests/test_a.py::test_never_run"]
    assert "'sales' == 'billing'" in project.feedback("tests/test_a.py::test_fail")
    assert "database is down" in project.feedback("tests/test_a.py::test_fixture")
    assert {result.cost for result in project.results} == {0.0}


def test_awkward_ids_subsets_repeats_and_a_vanished_case(project):
    project.write({"tests/my test_账单.py": "", "tests/a b/test_账单.py": """
        import pytest
        @pytest.mark.parametrize("text", ["a b", "x::y", "[1]", "é", "1", "a\\nb", "z" * 5000, "z" * 5001])
        def test_路由(text): assert text != "x::y"
    """})  # fmt: skip
    cases = list(project.list().cases)
    assert cases[:6] == [f"tests/a b/test_账单.py::test_路由[{p}]" for p in ("a b", "x::y", "[1]", r"\xe9", 1, r"a\nb")]
    assert project.scores(cases) == {case: FAIL if "x::y" in case else PASS for case in cases}
    asked = [cases[1], cases[3], cases[1], cases[1]]
    assert Counter(r.case for r in project.run([*asked, "tests/test_gone.py::test_a", f"{cases[0]}x"])) == Counter(
        asked
    )


def test_a_bad_patch_costs_only_the_cases_that_it_breaks(project):
    test = "def test_a(): pass\ndef test_b(): pass"
    names = ["test_syntax.py", "test_exits.py", "test_skips.py", "test_well.py", "deep/test_below.py"]
    project.write(dict.fromkeys(names, test))
    cases = project.list().cases
    project.write({
        "test_syntax.py": "import (",
        "test_exits.py": "import os; os._exit(0)",
        "test_skips.py": "import pytest; pytest.importorskip('absent')",
        "deep/conftest.py": "import absent",
    })  # fmt: skip
    expected = {"test_skips.py": FAIL, "test_well.py": PASS}
    assert project.scores(cases) == {case: expected.get(case.partition("::")[0]) for case in cases}
    assert "SyntaxError" in project.feedback("test_syntax.py::test_b")
    assert project.skipped("test_skips.py::test_a")
    project.write({"conftest.py": "import absent_at_root"})
    assert project.run(cases) == []
    assert not project.exit.ok and "absent_at_root" in project.exit.log


def test_a_test_that_ends_its_process_takes_no_other_with_it(project):
    project.write({"test_a.py": """
        import os, pytest
        def test_exit(): os._exit(0)
        def test_abort(): os.abort()
        def test_killed(): os.kill(os.getpid(), 9)
        def test_stop(): pytest.exit("enough")
        def test_interrupt(): raise KeyboardInterrupt
        def test_mocks(monkeypatch):
            monkeypatch.setattr(os, "write", None)
            os.chdir("/")
        def test_last(): pass
    """})  # fmt: skip
    scores = project.scores(project.list().cases)
    assert list(scores.values())[:3] == [FAIL, FAIL, None]
    assert PASS not in list(scores.values())[:5]
    assert list(scores.values())[5:] == [PASS, PASS]


def test_a_base_that_cannot_be_collected_is_refused(project):
    project.write({"test_a.py": "import absent", "test_b.py": "def test_b(): pass"})
    with pytest.raises(ProgramError, match="cannot load some of its cases") as refusal:
        project.list()
    assert "No module named 'absent'" in refusal.value.log
    project.configure(preset="pytest", args=["--ignore=test_a.py"])
    assert project.list().cases == {"test_b.py::test_b": ""}
    project.configure(preset="pytest", args=["nowhere"])
    with pytest.raises(ProgramError, match="exited with 4"):
        project.list()


def test_no_tests_is_an_empty_listing(project):
    assert project.list() == ({}, (), [])


@pytest.mark.parametrize(
    "addopts", ["-x --lf --sw", "-n 2 --dist loadgroup -p no:randomly", "--reruns 2 --random-order"]
)
def test_the_projects_options_neither_stop_nor_shuffle_the_run(project, addopts):
    plugins = [
        "pytest-xdist==3.9.0",
        "pytest-randomly==5.1.0",
        "pytest-random-order==1.2.0",
        "pytest-rerunfailures==16.7",
    ]
    project.install(tools.venv("pytest==9.2.0", *plugins))
    project.write({"pytest.ini": f"[pytest]\naddopts = {addopts}", "test_a.py": """
        import pytest
        @pytest.mark.xdist_group("g")
        @pytest.mark.parametrize("n", range(12))
        def test_n(n): assert n % 2
    """})  # fmt: skip
    cases = [f"test_a.py::test_n[{n}]" for n in range(12)]
    assert list(project.list().cases) == cases
    assert [r[:2] for r in project.run(cases)] == [(case, PASS if n % 2 else FAIL) for n, case in enumerate(cases)]
    assert sorted(path.name for path in project.tree.iterdir()) == ["pytest.ini", "test_a.py"]


@pytest.mark.parametrize("version", ["7.0.1", "9.2.0"])
def test_own_command_path_and_root_folder(project, version):
    project.install(tools.venv(f"pytest=={version}"))
    project.write({
        "lib/app.py": "'''\n>>> 1\n1\n'''",
        "backend/pytest.ini": "[pytest]\naddopts = --doctest-modules",
        "backend/helper.py": "'''\n>>> 1\n1\n'''",
        "backend/tests/__init__.py": "",
        "backend/tests/test_a.py": "import app\ndef test_a(): pass\ndef test_b(): assert False",
    })  # fmt: skip
    project.configure(preset="pytest", command=["python", "-m", "pytest"], args=["backend"], env={"PYTHONPATH": "lib"})
    listing = project.list()
    assert listing.files == ("backend/pytest.ini", "backend/tests/test_a.py")
    assert project.scores(listing.cases) == {"tests/test_a.py::test_a": PASS, "tests/test_a.py::test_b": FAIL}


def test_ids_are_not_limited_by_the_size_of_a_command_line(project):
    project.write({"test_a.py": "def test_a(): pass"})
    gone = [f"test_a.py::test_gone[{'x' * 200}{n}]" for n in range(20_000)]
    assert project.scores([*gone, "test_a.py::test_a"]) == {"test_a.py::test_a": PASS}


def test_defaults(project):
    assert project.evaluator.deterministic and project.evaluator.free
    assert not project.configure(preset="pytest", deterministic=False).deterministic
    assert not project.configure(preset="pytest", network=True).free
    paid = project.configure(command=["run"], list_command=["list"])
    assert not paid.free and not paid.deterministic
