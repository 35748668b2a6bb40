"""`focus doctor` and `focus cases`."""

import re

import pytest

from pipeline.programs.agent import PRESETS
from tests.agents.programs import table
from tests.support import tools
from tests.support.github_http import answer
from tests.support.story import KEY, contract


@pytest.fixture
def begin(tell):
    def told(**options):
        story = tell(**options)
        story.judge = lambda case, value: story.score(case, value if value in ("0", "1") else "error")
        return story

    return told


def rows(story, ok):
    """Each row's mark and text, by its name."""
    output = story.focus("doctor", ok=ok)
    assert KEY not in output
    found = re.findall(r"(?m)^(ok|warn|FAIL|skip) +(.{27}) (.*(?:\n +.*)*)", output)
    return {name.strip(): f"{mark} {text}" for mark, name, text in found}


def failed(story):
    return {name: text for name, text in rows(story, ok=False).items() if text.startswith("FAIL")}


def test_a_sound_set_up_passes_for_two_rollouts_and_leaves_nothing(begin):
    story = begin(on="github", targets=["T-*"])
    found = rows(story, ok=True)
    for name in (
        "token",
        "push",
        "Focus issue",
        "sandbox blocks the network",
        "agent first",
        "broken files",
        "targets",
    ):
        assert found[name].startswith("ok"), found
    assert story.paid == (0, 2) and "may cost" in found["evaluator"]
    assert not [request for request in story.host.requests if request.is_write]
    assert not (story.folder / ".focus/work").exists() and not (story.folder / "focus-reports.db").exists()


def test_one_failure_hides_no_other(begin):
    story = begin(on="github", targets=["X-*"], budget={"usd": 5})
    story.host.rights[story.host.login] = "read"
    story.add("tests")
    story.settings["tests"] = {"command": ["sh", "-c", "echo no database; exit 3"]}
    story.settings["agents"] += [
        {"name": "absent", "command": ["no-such-agent"]},
        {"name": "closed", "command": ["sh", str(story.clone / "evals/run.py")]},
        {"name": "codex", "preset": "codex", "command": ["true"], "gateways": ["story"]},
    ]
    story.settings["gateways"]["spare"] = {**story.settings["gateways"]["story"], "key_env": "SPARE_KEY"}
    story.settings |= {"notify": {"kind": "slack", "webhook_env": "HOOK"}, "reports": {"database_env": "DB"}}
    fixes = {
        "push": "write access",
        "gateway spare": "SPARE_KEY",
        "tests": "no database",
        "agent absent": "Install it",
        "agent closed": "`read`",
        "targets": "X-*",
        "budget": "agent codex",
        "chat": "HOOK",
        "reports' database": "DB is not set",
    }
    found = failed(story)
    assert found.keys() == fixes.keys()
    assert all(fix in found[name] for name, fix in fixes.items()), found


def test_a_token_that_only_git_refuses(begin):
    story = begin(on="github")
    story.host.intercept = lambda request: answer(403) if "receive-pack" in request.query else None
    assert list(failed(story)) == ["push"]


def test_a_criterion_that_is_never_scored(begin):
    assert "Choose from right" in failed(begin(blocking=["rihgt"]))["targets"]


def test_one_paid_case_that_fails_either_way_is_no_proof_of_a_fault(begin):
    story = begin()
    story.judge = lambda case, value: story.score(case, "0")
    assert rows(story, ok=True)["broken files"].startswith("warn")


def test_holdout_cases_must_be_out_of_the_agents_sight(begin):
    story = begin(holdout=["H-*"], files={"evals/cases.txt": "T-1\nH-1\n", "notes/H-1.json": "{}", "NEWS": "SH-1 H-12"})
    assert "in evals/cases.txt, notes/H-1.json." in failed(story)["holdout"]
    story.settings["policy"]["hidden"] = ["evals/cases.txt", "notes/"]
    assert rows(story, ok=True)["holdout"].startswith("ok")
    (story.clone / "notes").rename(story.folder / "notes")
    story.settings["agents"][0]["read"].append("notes")
    assert "Narrow its `read`" in failed(story)["holdout"]
    assert "H-1" not in story.rollouts


def test_bad_settings_are_a_row(team):
    assert re.search(r"FAIL +settings .*Run `focus init`", team.focus("doctor", ok=False))


def test_cases_are_marked_by_the_focus_and_listed_without_one(begin):
    story = begin(targets=["T-1"], holdout=["K-2"])
    story.settings["policy"]["hidden"] = ["src/K-2"]
    output = story.focus("cases")
    assert "  target   T-1\n           T-2\n           K-1\n  holdout  K-2\n" in output
    assert "Protected paths:\n  evals/\n  src/K-2  (hidden)\n" in output
    story.edit(targets=["nothing"])
    assert "  T-1\n" in (output := story.focus("cases")) and "does not fit" in output
    story.host.close_issue(story.issue)
    assert "\n  T-1\n  T-2\n" in story.focus("cases")
    assert story.paid == (0, 0)


def test_an_install_from_the_operators_checkout_is_caught(team):
    team.has_venv()
    test = "from shop import total\ndef test_sum(): assert total\n"
    team.commit({"src/shop.py": "total = 1\n", "src/unused.py": "", "tools/x.py": "", "tests/test_shop.py": test})
    team.focus("init")
    assert "ok " in rows(team, ok=False)["broken files"]
    team.configure(policy={"allow": ["src/**", "tools/**"]})
    assert re.match("warn .* in src/, but not in tools/", rows(team, ok=False)["broken files"])
    # This is what an editable install does: it puts the checkout's own folder on the path.
    evaluator = {**team.settings["evaluator"], "env": {"PYTHONPATH": str(team.root / "src")}}
    team.configure(evaluator=evaluator)
    assert "pip install -e" in failed(team)["evaluator"]
    team.configure(evaluator={**evaluator, "read": ["src"]})
    assert "another copy" in failed(team)["broken files"]


@pytest.mark.presets
@pytest.mark.parametrize("preset", PRESETS)
def test_real_agents_start_without_reaching_the_model(begin, preset):
    story = begin()
    story.settings["agents"] = [{**table(preset), "name": "real", "gateways": ["story"]}]
    story.env["PATH"] += f":{tools.bubblewrap()}"
    assert rows(story, ok=True)["agent real"].startswith("ok")
    assert not story.turns


def test_a_held_out_pytest_file_must_be_hidden(team):
    team.has_venv()
    test = "import shop\ndef test_total_is_two(): assert shop.total == 2\n"
    team.commit(
        {"shop.py": "total = 1\n", "tests/test_open.py": test, "tests/late/test_a.py": test + "def test_b(): ..."}
    )
    team.focus("init")
    (team.root / ".focus-forge/issues/1.md").write_text(contract(blocking=["pass"], holdout=["tests/late/*two"]))
    team.configure(agents=[{"name": "idle", "command": ["true"]}])
    assert "in tests/late/test_a.py." in failed(team)["holdout"]
    team.configure(policy={**team.settings["policy"], "hidden": ["tests/late/"]})
    assert rows(team, ok=True)["holdout"].startswith("ok")
