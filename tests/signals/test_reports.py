"""Reports from end to end: a real checkout, sandbox, evaluator and database."""

import os
import shutil
import sys
import threading

import pytest

from pipeline.core.errors import ChatError, FocusError, ProgramError
from pipeline.core.settings import load_settings
from pipeline.signals.produce import finished
from tests.support.github_http import act_then_drop
from tests.support.hosts import git

DAY, NEXT = "2025-03-03", "2025-03-04"
ERROR = {"error": "429 from the judge"}


def titles(team):
    return [message.splitlines()[0] for message in team.chat.messages]


def test_two_days_are_stored_compared_and_sent_once_with_the_forge_down(team, each_database):
    team.report(DAY)
    team.cases = {"T-1": 0.5, "T-2": 1, "T-3": 1, "T-4": 1}
    for day in (NEXT, NEXT, DAY):
        team.report(day)
    assert len(team.paid) == 7
    first, second = team.chat.messages
    assert "Nothing to compare with: the day before has no report." in first
    assert second.splitlines()[:-1] == [
        "acme/support: report for 2025-03-04 (UTC)",
        "3 of 4 cases passed: 75% (was 66.7%). Mean score 0.875 (was 0.667).",
        "Failing, lowest score first (1): T-1.",
        "Of 3 cases shared with the day before, 2 changed, which chance could explain.",
        "Lower (1): T-1.",
        "Higher (1): T-3.",
        f"Measured on {team.head[:12]}. Reported cost: $0.04.",
    ]
    assert second.splitlines()[-1].startswith("Key: day-2025-03-04-")
    of_next = f"join focus_reports on id = report_id where first_day = '{NEXT}'"
    assert team.sql(f"select case_id, passed, score from focus_report_cases {of_next} order by 1")[:2] == [
        ("T-1", 0, 0.5),
        ("T-2", 1, 1.0),
    ]
    assert team.sql(f"select value, previous from focus_report_metrics {of_next} and name = 'pass_rate'") == [
        (0.75, 2 / 3)
    ]
    assert team.sql("select * from focus_report_rollouts") == []


def test_feedback_and_secrets_reach_neither_chat_nor_the_database(team):
    team.cases = {'<at user_id="all">': {"scores": {"sk-made-up-model-key": 0, "b": 1}, "feedback": "private feedback"}}
    team.report(DAY)
    kept = team.chat.messages[0].encode() + (team.folder / "focus-reports.db").read_bytes()
    assert b"[secret] 0.000" in kept
    assert b"private feedback" not in kept
    assert b"sk-made-up" not in kept
    assert team.chat.pings == []


def test_odd_and_long_names_are_stored_as_they_are(team, each_database):
    names = ["'); drop table focus_reports; --", "".join(map(chr, range(0x4E00, 0x4E00 + 2000))), "100%s :x"]
    team.cases = {name: {"scores": {name: 0}} for name in names}
    team.report(DAY)
    assert sorted(team.sql("select case_id from focus_report_cases")) == sorted((name,) for name in names)
    assert len(team.chat.messages) == 1


def test_a_day_without_cases_says_so(team):
    team.by_day[DAY] = {}
    team.report(DAY)
    team.report(NEXT)
    assert "No cases: the evaluator listed none for this day." in team.chat.messages[0]
    assert "the day before had no cases" in team.chat.messages[1]
    assert team.sql("select value, previous from focus_report_metrics where name = 'pass_rate'") == [(2 / 3, None)]


def test_a_chat_outage_keeps_the_report_and_the_next_days_run_sends_it(team, each_database):
    team.chat.down = True
    with pytest.raises(ChatError, match="stored, but not sent"):
        team.report(DAY)
    assert finished(load_settings(), "day") == set()
    team.chat.down = False
    team.report(NEXT)
    assert titles(team) == [f"acme/support: report for {day} (UTC)" for day in (DAY, NEXT)]
    assert len(team.paid) == 6
    assert len(finished(load_settings(), "day")) == 2


def test_a_lost_answer_repeats_the_same_message_and_key(team):
    team.chat.faults = [act_then_drop()]
    with pytest.raises(ChatError):
        team.report(DAY)
    team.report(DAY)
    first, second = team.chat.messages
    assert (first, len(team.paid)) == (second, 3)


def test_turning_chat_on_does_not_send_the_past(team):
    team.configure(notify=None)
    team.report(DAY)
    team.configure(notify=team.chat.settings)
    team.report(NEXT)
    assert titles(team) == [f"acme/support: report for {NEXT} (UTC)"]


def test_an_evaluator_outage_is_a_failure_and_paid_rollouts_outlive_it(team, each_database):
    team.cases = {"T-1": 1, "T-2": ERROR, "T-3": 0}
    with pytest.raises(ProgramError, match="1 of 3 cases could not be measured") as caught:
        team.report(DAY)
    assert "429 from the judge" in caught.value.log
    assert (team.sql("select * from focus_reports"), team.chat.messages) == ([], [])
    shutil.rmtree(team.folder / ".focus")
    moved = team.commit({"README": "main moved on"})
    team.cases["T-2"] = 1
    team.report(DAY)
    assert team.paid == ["T-1", "T-2", "T-3", "T-2", "T-2"]
    commits = team.sql("select commit_sha from focus_report_cases order by case_id")
    assert commits == [(team.head,), (moved,), (team.head,)]


def test_rollouts_of_another_evaluator_are_not_reused(team):
    team.cases["T-2"] = ERROR
    with pytest.raises(ProgramError):
        team.report(DAY)
    team.cases["T-2"] = 1
    team.configure(evaluator={"args": ["--judge=other"]})
    team.report(DAY)
    assert team.paid.count("T-1") == 2


def test_a_tenth_may_stay_unmeasured_and_is_no_zero(team):
    team.cases = {f"T-{number}": 1 for number in range(9)} | {"T-9": ERROR}
    team.report(DAY)
    assert "9 of 9 cases passed: 100%" in team.chat.messages[0]
    assert "Unmeasured, and left out of the scores (1): T-9." in team.chat.messages[0]
    assert team.sql("select measured, score from focus_report_cases where case_id = 'T-9'") == [(0, None)]


@pytest.mark.parametrize(
    ("evaluator", "cause"),
    [
        ({"command": ["sh", "-c", "exit 3"]}, "3 of 3 cases .* exited with 3"),
        ({"command": ["true"]}, "gave no result"),
        ({"command": ["sh", "-c", 'echo nonsense > "$FOCUS_RESULTS"']}, "not a JSON object"),
        ({"list_command": ["false"]}, "`list_command` exited with 1"),
    ],
)
def test_a_broken_evaluator_gives_no_report(team, evaluator, cause):
    team.configure(evaluator=evaluator)
    with pytest.raises(ProgramError, match=cause):
        team.report(DAY)
    assert team.chat.messages == []


def test_workers_measure_side_by_side(team):
    team.configure(evaluator={"workers": 3})
    together = threading.Barrier(3, timeout=60)
    team.before_answer = lambda _: together.wait()
    team.report(DAY)
    assert sorted(team.paid) == ["T-1", "T-2", "T-3"]


def test_a_junit_suite_is_run_once_and_a_skipped_test_is_no_case(team):
    tests = '<testcase name="a"/><testcase name="b"><failure/></testcase><testcase name="c"><skipped/></testcase>'
    script = f"""\
import os, urllib.request
urllib.request.urlopen(os.environ["MODEL_URL"] + "/ask", b'{{"start": "", "case": "T-1"}}')
open(os.environ["FOCUS_RESULTS"], "w").write('<testsuite>{tests}</testsuite>')
"""
    team.commit({"evals/run.py": script})
    team.configure(evaluator={"format": "junit", "list_command": None})
    team.report(DAY)
    assert "1 of 2 cases passed" in team.chat.messages[0]
    assert len(team.paid) == 1


def test_a_junit_suite_is_not_listed_again_after_an_outage(team):
    script = """\
import json, os, urllib.request
tests = ""
for case in open(os.environ["FOCUS_CASES"]).read().split() or ["T-1", "T-2"]:
    answer = urllib.request.urlopen(os.environ["MODEL_URL"] + "/ask", json.dumps({"start": "", "case": case}).encode())
    tests += f'<testcase name="{case}">{"<error/>" * ("error" in json.load(answer))}</testcase>'
open(os.environ["FOCUS_RESULTS"], "w").write(f"<testsuite>{tests}</testsuite>")
"""
    team.commit({"evals/run.py": script})
    team.configure(evaluator={"format": "junit", "list_command": None})
    team.cases["T-2"] = ERROR
    with pytest.raises(ProgramError):
        team.report(DAY)
    team.cases["T-2"] = 1
    team.report(DAY)
    assert "2 of 2 cases passed" in team.chat.messages[0]
    assert team.paid.count("T-1") == 1


def test_the_pytest_preset_sees_the_window_and_skips_are_no_cases(team):
    source = f"""\
import os, pytest
def test_window(): assert os.environ["FOCUS_WINDOW_START"] == "{DAY}T00:00:00+00:00"
def test_red(): assert False
def test_not_today(): pytest.skip()
"""
    team.commit({"test_day.py": source})
    command = [sys.executable, "-m", "pytest"]
    team.configure(evaluator={"preset": "pytest", "command": command, "list_command": None, "gateways": None})
    team.report(DAY)
    assert "1 of 2 cases passed" in team.chat.messages[0]
    assert "(1): test_day.py::test_red." in team.chat.messages[0]


@pytest.mark.parametrize("shape", ["plain", "shallow", "worktree", "subfolder"])
def test_the_evaluator_sees_head_and_nothing_else_of_the_checkout(team, monkeypatch, shape):
    head = team.commit({"prompt.txt": "committed"})
    root = team.folder.with_name(shape) if shape in ("shallow", "worktree") else team.folder
    if shape == "shallow":
        git(team.folder, "clone", "-q", "--depth=1", team.folder.as_uri(), str(root))
    if shape == "worktree":
        git(team.folder, "worktree", "add", "-q", "--detach", str(root))
    git(root, "config", "http.extraheader", "operators-own")
    (root / ".env").write_text("operators-own")
    (root / "prompt.txt").write_text("operators-own")
    monkeypatch.chdir(root / "evals" if shape == "subfolder" else root)
    team.report(DAY)
    files = team.listings[0]["files"]
    assert {name for name in files if not name.startswith(".git/")} == {
        "evals/run.py",
        "evals/holdout/cases.txt",
        "prompt.txt",
    }
    assert "operators-own" not in str(files)
    assert head[:12] in team.chat.messages[0]


def test_a_folder_that_is_no_checkout_is_named(team):
    shutil.rmtree(team.folder / ".git")
    with pytest.raises(FocusError, match="not in a git checkout"):
        team.report(DAY)
    git(team.folder, "init", "-q")
    with pytest.raises(FocusError, match="has no commit"):
        team.report(DAY)


def test_a_newer_schema_is_refused_untouched(team, each_database):
    team.report(DAY)
    team.sql("update focus_report_schema set version = 2")
    with pytest.raises(FocusError, match=r"schema version 2.*Upgrade"):
        team.report(NEXT)
    assert len(team.paid) == 3


def test_a_deleted_report_is_made_afresh(team, each_database):
    team.report(DAY)
    team.sql("delete from focus_reports")
    team.report(DAY)
    team.report(NEXT)
    assert team.sql("select count(*) from focus_report_cases join focus_reports on id = report_id") == [(6,)]


def test_repositories_share_a_database_without_sharing_reports(team, each_database):
    team.report(DAY)
    team.configure(forge={"repo": "acme/billing"})
    team.report(DAY)
    assert len({message.splitlines()[-1] for message in team.chat.messages}) == 2


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "REPORTS_URL is not set"),
        ("reports.db", "sqlite:///FILE"),
        ("sqlite://", "sqlite:///FILE"),
        ("sqlite:///:memory:", "sqlite:///FILE"),
        ("sqlite:///focus.toml", "not a database"),
        ("sqlite:///focus.toml/inside.db", "Cannot write"),
        ("mysql://focus:made-up@127.0.0.1:port/x", "postgresql://"),
        ("postgresql://focus:made-up@pw@127.0.0.1:port/x", "percent-encoded"),
    ],
)
def test_an_unusable_database_is_named_before_anything_is_paid(team, monkeypatch, url, cause):
    monkeypatch.setenv("REPORTS_URL", url)
    team.configure(reports={"database_env": "REPORTS_URL"})
    with pytest.raises(FocusError, match=cause) as caught:
        team.report(DAY)
    assert "made-up" not in str(caught.value)
    assert team.paid == []


def test_a_wrong_password_is_not_shown(team, on_postgres, monkeypatch):
    monkeypatch.setenv("REPORTS_URL", os.environ["REPORTS_URL"].replace("made-up-db", "made-up-wrong"))
    with pytest.raises(FocusError, match="password authentication failed") as caught:
        team.report(DAY)
    assert "made-up" not in str(caught.value)


def test_a_run_that_loses_its_connection_stops_and_stores_no_report(team, on_postgres):
    others = "datname = current_database() and pid <> pg_backend_pid()"
    team.before_answer = lambda _: team.sql(f"select pg_terminate_backend(pid) from pg_stat_activity where {others}")
    with pytest.raises(FocusError, match="database"):
        team.report(DAY)
    assert (team.sql("select * from focus_reports"), team.chat.messages) == ([], [])


def test_a_void_launch_gives_no_report_and_leaves_no_score(team):
    honest = (team.folder / "evals/run.py").read_text()
    forged = """open(os.environ["FOCUS_RESULTS"], "a").write('{"case": "T-3", "scores": {"route": 1}}\\n')"""
    wait = "import time; time.sleep(0.5)"
    team.commit({"evals/run.py": honest.replace("else:\n", f"else:\n    {forged}; {wait}\n")})
    with pytest.raises(FocusError, match="is void"):
        team.report(DAY)
    team.commit({"evals/run.py": honest})
    team.report(DAY)
    assert team.sql("select score from focus_report_cases where case_id = 'T-3'") == [(0,)]
