"""The reports as a scheduler runs them: `luigi --module pipeline`."""

import subprocess
import sys
import threading
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.crew import until
from tests.support.github_http import drop

DAILY = ("DailyReport", "--date", "2025-03-03")


def windows(team):
    return [message.splitlines()[0].split(" for ")[1].split(" (")[0] for message in team.chat.messages]


def today(zone):
    return datetime.now(ZoneInfo(zone)).date()


def test_importing_the_tasks_needs_no_settings_and_nothing_heavy(team):
    (team.folder / "focus.toml").unlink()
    code = "import sys, pipeline.tasks.signals; print(*{'sqlalchemy', 'pipeline.signals.produce'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])  # never on the same date
def test_the_default_is_yesterday_in_the_configured_zone(team, zone):
    team.configure(reports={"timezone": zone})
    began = today(zone)
    assert "2 of 3 cases passed" in team.luigi("DailyReport")
    (day,) = windows(team)
    assert day in {str(date - timedelta(1)) for date in (began, today(zone))}
    team.luigi("DailyReport", "--date", day)
    assert (len(team.chat.messages), len(team.listings)) == (1, 1)


@pytest.mark.parametrize("task", ["DailyReport", "WeeklyReport"])
def test_failures_are_plain_and_cost_nothing(team, task):
    assert "has not ended in UTC" in team.luigi(task, "--date", str(today("UTC") + timedelta(1)), ok=False)
    (team.folder / "focus.toml").unlink()
    assert "Run `focus init`" in team.luigi(task, ok=False)
    assert team.listings == []


@pytest.mark.parametrize("date", ["2025-13-01", "0001-01-01", "9999-12-31"])
def test_a_wrong_date_is_named(team, date):
    assert "YYYY-MM-DD" in team.luigi("DailyReport", "--date", date, ok=False)


def test_a_week_is_built_from_its_days_across_a_clock_change(team, each_database):
    team.configure(reports={"timezone": "America/New_York"})
    team.by_day = {"2025-03-04": {}, "2025-03-09": {"T-1": 0}}
    team.report("2025-03-05")
    team.luigi("WeeklyReport", "--date", "2025-03-06")
    assert windows(team) == [*(f"2025-03-0{day}" for day in (5, 3, 4, 6, 7, 8, 9)), "the week of 2025-03-03"]
    assert len(team.paid) == 16
    assert (team.listings[-1]["start"], team.listings[-1]["end"]) == (
        "2025-03-09T00:00:00-05:00",
        "2025-03-10T00:00:00-04:00",
    )
    assert "10 of 16 daily results on 3 cases passed: 62.5%." in team.chat.messages[-1]
    weekly = "focus_report_cases join focus_reports on id = report_id where period = 'week'"
    assert team.sql(f"select case_id, measured, passed from {weekly} order by 1") == [
        ("T-1", 6, 5),
        ("T-2", 5, 5),
        ("T-3", 5, 0),
    ]


def test_an_open_range_fills_the_gaps_in_order_and_leaves_today(team):
    days = [str(today("UTC") - timedelta(back)) for back in (4, 3, 2, 1)]
    team.report(days[1])
    team.luigi("RangeDaily", "--of", "DailyReport", "--start", days[0], "--workers", "2")
    assert windows(team)[:4] == [days[1], days[0], days[2], days[3]]
    assert all("shared with the day before" in message for message in team.chat.messages[2:])


def test_a_range_of_weeks_takes_each_monday_once(team):
    team.cases = {"T-1": 1}
    span = ("--start", "2025-03-01", "--stop", "2025-03-17", "--days-back", "20000", "--task-limit", "2")
    team.luigi("RangeDaily", "--of", "WeeklyReport", *span)
    days = [f"2025-03-{day:02}" for day in range(3, 17)]
    assert windows(team) == [*days[:7], "the week of 2025-03-03", *days[7:], "the week of 2025-03-10"]
    assert "Of 1 case shared with the week before, 0 changed." in team.chat.messages[-1]


def test_two_runs_at_once_measure_and_send_once(team, each_database):
    measuring, go_on = threading.Event(), threading.Event()
    team.before_answer = lambda _: (measuring.set(), go_on.wait(120))
    first = team.start(*DAILY)
    assert measuring.wait(120)
    second = team.start(*DAILY, "--workers", "1")  # Luigi's own lock stops only the very same command line
    until(lambda: "Waiting for another report run" in second.output, lambda: second.output)
    go_on.set()
    assert (first.wait(120), second.wait(120)) == (0, 0)
    assert (len(team.paid), len(team.chat.messages)) == (3, 1)


def test_a_crash_between_storing_and_sending_costs_nothing(team, each_database):
    team.chat.faults = [drop(lambda: team.started[0].kill())]
    assert team.start(*DAILY).wait(120) == -9
    assert team.chat.messages == []
    team.luigi(*DAILY)
    assert (len(team.paid), len(team.listings), len(team.chat.messages)) == (3, 1, 1)


@pytest.mark.parametrize("end", ["kill", "terminate"])
def test_a_run_ended_while_measuring_pays_only_for_the_rest(team, end):
    ended = threading.Event()

    def end_at_the_last_case(question):
        if question["case"] == "T-3" and not ended.is_set():
            while len(team.sql("select * from focus_report_rollouts")) < 2:
                time.sleep(0.05)
            getattr(team.started[0], end)()
            team.started[0].wait()
            ended.set()

    team.before_answer = end_at_the_last_case
    team.start(*DAILY)
    assert ended.wait(120)
    team.luigi(*DAILY)
    assert [team.paid.count(case) for case in ("T-1", "T-2")] == [1, 1]
    assert "2 of 3 cases passed" in team.chat.messages[0]
