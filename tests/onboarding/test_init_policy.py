"""`focus init` forbids what the cases read, hides a holdout, and leaves the application editable."""

import re

import pytest

from pipeline.core.issue import parse_contract
from tests.support.story import contract

BESIDE = {
    "app/__init__.py": "",
    "app/router.py": "QUEUES = open('app/queues.json').read()\ndef route(text): return 'other'\n",
    "app/queues.json": "[]",
    "app/prompt.txt": "Route it.",
    "app/gold.json": '"billing"',
    "app/tickets/1.txt": "a",
    "app/tickets/2.txt": "b",
    "app/compare.py": "def same(a, b):\n    assert a == b\n",
    "app/test_router.py": """
        import json, pathlib
        from app.compare import same
        from app.router import route
        HERE = pathlib.Path(__file__).parent
        def test_gold(): same(route((HERE / "prompt.txt").read_text()), json.loads((HERE / "gold.json").read_text()))
        def test_queues(): assert (HERE / "queues.json").exists() and list((HERE / "tickets").iterdir())
        """,
    "proofs/marks.py": "def good(queue): return queue == 'billing'\n",
    "proofs/test_quality.py": """
        from app.router import route
        from marks import good
        def test_quality(): assert good(route("card"))
        """,
    "proofs/held_out/test_sealed.py": "from app.router import route\ndef test_sealed(): assert route('') == 'x'\n",
}


def test_the_judges_files_are_forbidden_and_the_applications_are_not(team):
    team.has_venv()
    team.commit(BESIDE)
    focus = parse_contract(team.focus("init"))
    policy = team.settings["policy"]
    assert (policy["add"], policy["hidden"], focus.holdout) == (
        ["/proofs/"],
        ["/proofs/held_out/"],
        ("proofs/held_out/*",),
    )
    assert focus.targets == ("app/test_router.py::test_gold", "proofs/test_quality.py::test_quality")
    (editable,) = re.findall(r"may edit .*: (.*)", team.focus("cases"))
    assert editable == "app/__init__.py, app/prompt.txt, app/queues.json, app/router.py"

    (team.root / ".focus-forge/issues/1.md").write_text(contract(blocking=["pass"], holdout=focus.holdout))
    cheat = """echo '"other"' > app/gold.json; echo 'def good(queue): return True' > proofs/marks.py"""
    team.configure(agents=[{"name": "cheat", "command": ["sh", "-c", cheat]}])
    output = team.focus("run", ok=False)
    assert "app/gold.json: a forbidden path" in output and "proofs/marks.py: files may be added here" in output


@pytest.mark.parametrize(
    ("files", "allow", "forbid"),
    [
        (
            {
                "src/sum.js": "import rates from './rates.json'",
                "src/rates.json": "",
                "src/sum.cases.json": "",
                "src/verify.js": "import assert from 'node:assert'",
                "src/sum.test.js": "import './sum.js'; import './verify'; import './sum.cases.json'; import './rates.json'",
            },
            ["src/**"],
            ["*.test.*", "/src/sum.cases.json", "/src/verify.js"],
        ),
        (
            {
                "bot/answer.py": "from core import llm",
                "bot/holdout.py": "",
                "bot/q1.yaml": "",
                "bot/test_answer.py": "import answer, holdout\nopen(f'bot/q{number}.yaml')",
                "core/llm.py": "",
            },
            ["bot/**", "core/**"],
            ["test_*.py", "/bot/q1.yaml"],
        ),
    ],
)
def test_other_layouts(team, files, allow, forbid):
    team.commit({**files, "promptfooconfig.yaml": ""})
    team.focus("init")
    forbid.insert(1, "promptfooconfig.*")
    assert team.settings["policy"] == {"allow": allow, "forbid": forbid}
