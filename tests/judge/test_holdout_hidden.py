"""A turn says that the holdout was hidden only where that is shown."""

import sys

import pytest

from pipeline.core.whereabouts import CaseFinder
from tests.support.story import Act, fixes

LOOK = "grep -r sealed . ; git cat-file --batch-all-objects --batch | grep -a sealed; git status -s"
TEST = "from shop import total\ndef test_total(): assert total == 2  # {}\n"


def shown(story):
    story.run()
    return [each["artifact"]["turn"]["holdout_hidden"] for each in story.checkpoints("candidate")]


@pytest.mark.parametrize(
    ("hidden", "files", "expected"),
    [
        (["evals/cases.txt"], {}, True),
        ([], {}, False),
        (["evals/other"], {"evals/other": ""}, False),
        (["evals/cases.txt"], {"notes/H-1.json": "{}"}, False),
    ],
)
def test_only_cases_in_hidden_files_count_as_hidden(tell, hidden, files, expected):
    story = tell(files={"evals/cases.txt": "T-1\nH-1\n", **files}, holdout=["H-*"])
    story.settings["policy"]["hidden"] = hidden
    story.script = [fixes("T-1")]
    assert shown(story) == [expected]


def test_a_copy_that_the_agent_may_read_is_not_hidden(tell):
    story = tell(files={"evals/cases.txt": "T-1\nH-1\n"}, holdout=["H-*"])
    story.settings["policy"]["hidden"] = ["evals/cases.txt"]
    story.settings["agents"][0]["read"].append(str(story.clone))
    assert shown(story) == [False]


@pytest.mark.parametrize(("holdout", "expected"), [("tests/test_held.py::*", True), ("*::test_other", False)])
def test_a_test_file_of_holdout_cases_is_hidden_unasked(tell, holdout, expected):
    held = TEST.format("sealed") + "def test_other(): ...\n"
    files = {"shop.py": "total = 1\n", "tests/test_open.py": TEST.format(""), "tests/test_held.py": held}
    story = tell(cases={}, files=files, blocking=["pass"], holdout=[holdout])
    story.settings["policy"] = {"allow": ["shop.py"]}
    command = [sys.executable, "-m", "pytest", "tests"]
    story.settings["evaluator"] = {
        "preset": "pytest",
        "command": command,
        "env": {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
    }
    story.script = [Act({"shop.py": "total = 2\n"}, shell=LOOK)]
    assert shown(story) == [expected]
    assert (story.saw[0].output == " M shop.py\n") == ("test_held" not in story.turns[0].brief) == expected
    assert story.git("diff", "--name-only", "main", story.host.pull_requests()[0].head) == "shop.py"


@pytest.mark.parametrize(
    ("case", "hidden", "visible", "placed"),
    [
        ("tests/test_a.py::test_route[H-1]", '{"id": "H-1"}', "def test_route", True),
        ("tests/test_a.py::test_route[H-1]", '{"id": "H-12"}', "def test_route", False),
        ("tests/test_a.py::test_route", "test_route", "def test_route", False),
        ("route/late-parcel", '{"id": "late-parcel"}', "def route", True),
        ("route/17", '{"id": 17}', "def route(): return 17", True),
        ("route/17", '{"price": 17}', "def route", False),
        ("route/17", '{"id": 17}', '{"id": 17}', False),
        ("held/1", "def held():", "", True),
        ("A late parcel #0123456789", "description: A late parcel", "", True),
        ("Router::routes a late parcel", "it('routes a late parcel')", "", True),
        ("refund", "refund", "refund", False),
    ],
)
def test_where_a_case_is(case, hidden, visible, placed):
    files = {"hidden.txt": hidden, "tests/test_a.py": visible}
    assert any(CaseFinder([case], files, ["hidden.txt"]).whereabouts(files.items())) != placed
