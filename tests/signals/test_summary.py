from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.signals.summary import Fact, summarize
from pipeline.signals.window import Window

DAY = Window("day", date(2025, 3, 3), "UTC")
ZONES = ["UTC", "America/New_York", "America/Sao_Paulo", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu"]
seeded = settings(derandomize=True, deadline=None, database=None)


def report(scores, before=None, *, version="", evaluation="same", deterministic=False):
    facts = [
        Fact.of_day(f"T-{at}", version, None if score is None else {"route": score}, None, "c0ffee")
        for at, score in enumerate(scores)
    ]
    return summarize(DAY, facts, evaluation, before, deterministic=deterministic)


def text(*arguments, **options):
    return "\n".join(report(*arguments, **options).findings)


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        ("America/New_York", date(2025, 3, 9), 23),
        ("America/New_York", date(2025, 11, 2), 25),
        ("America/Sao_Paulo", date(2018, 11, 4), 23),  # it had no midnight
        ("America/Havana", date(2025, 11, 2), 25),  # it had two
    ],
)
def test_a_day_follows_the_clocks(zone, day, hours):
    window = Window("day", day, zone)
    assert window.end.timestamp() - window.start.timestamp() == hours * 3600
    assert window.start.date() == day


@seeded
@given(
    st.sampled_from(["day", "week"]),
    st.sampled_from(ZONES),
    st.datetimes(datetime(2015, 1, 1), datetime(2035, 1, 1), timezones=st.just(UTC)),
)
def test_the_last_whole_window_has_ended_and_the_next_has_not(period, zone, now):
    window = Window.last_whole(period, zone, now)
    following = Window(period, window.first + timedelta(len(window.days)), zone)
    assert window.end.timestamp() == following.start.timestamp() <= now.timestamp() < following.end.timestamp()
    assert period == "day" or window.first.weekday() == 0


def test_one_failure_among_thousands_is_not_rounded_away():
    assert "4,999 of 5,000 cases passed: 99.9%" in text([0] + [1] * 4999)


def test_only_a_lopsided_change_is_called_more_than_chance():
    before = report([1] * 20)
    assert "5 changed, which chance could explain" in text([0] * 5 + [1] * 15, before)
    assert "6 changed, more one-sidedly than chance explains" in text([0] * 6 + [1] * 14, before)
    assert "chance" not in text([0] + [1] * 19, before, deterministic=True)


def test_what_is_not_comparable_is_not_compared():
    before = report([1, 1])
    assert "No case is shared" in text([0, 0], before, version="2")
    assert "Of 1 case shared with the day before, 0 changed." in text([1, None], before)
    assert "settings differ" in text([1, 1], before, evaluation="other")


SCORES = st.lists(st.none() | st.floats(0, 1), max_size=40).map(lambda scores: [1.0, *scores])


@seeded
@given(SCORES, SCORES)
def test_unmeasured_cases_move_no_score_and_findings_stay_short(scores, earlier):
    whole, known = report(scores, report(earlier)), report([score for score in scores if score is not None])
    assert [whole.metrics[name] for name in ("pass_rate", "mean_score")] == [
        known.metrics[name] for name in ("pass_rate", "mean_score")
    ]
    assert whole.metrics["unmeasured"] == scores.count(None)
    assert "cost" not in whole.metrics
    assert len("\n".join(whole.findings)) < 700
