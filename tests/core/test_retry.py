"""The retry policy by itself. The forge's and the chat's tests show it at work."""

from types import SimpleNamespace

import pytest

from pipeline import retry
from pipeline.git.remote import Moved, Unreachable
from pipeline.retry import RetryPolicy, TransientError, WaitTooLong

POLICY = RetryPolicy(tries=4, first_wait=1, factor=2, max_wait=100, retry_at_once=(Moved,))


@pytest.fixture(autouse=True)
def sleeps(monkeypatch):
    sleeps = []
    monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=sleeps.append))
    return sleeps


def failing(*errors):
    left = list(errors)

    def action():
        if left:
            raise left.pop(0)
        return "done"

    return action


def test_each_wait_fits_its_failure(sleeps):
    assert POLICY.call(failing(Moved("moved"), Unreachable("down"), TransientError("busy", wait=30))) == "done"
    assert sleeps == [0, 2, 30]


def test_the_last_failure_is_raised_as_it_is(sleeps):
    with pytest.raises(Unreachable, match="try 3"):
        POLICY.call(failing(*(Unreachable(f"try {number}") for number in range(9))))
    assert sleeps == [1, 2, 4]


def test_a_rate_limit_with_no_end_is_waited_out_up_to_the_cap(sleeps):
    limit = TransientError("limited", wait=None)
    with pytest.raises(WaitTooLong, match="limited") as error:
        POLICY.call(failing(limit, limit))
    assert (sleeps, error.value.wait) == ([60], 120)


def test_what_may_be_stored_is_repeated_only_where_that_is_safe():
    with pytest.raises(Unreachable):
        POLICY.call(failing(TransientError("not sent"), Unreachable("no answer")), repeatable=False)


def test_a_failure_between_tries_ends_them():
    with pytest.raises(Unreachable, match="fetch"):
        POLICY.call(failing(Moved("moved")), before_retry=failing(Unreachable("fetch")))
