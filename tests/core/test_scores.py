"""The one meaning of a pass and a mean, and of a holdout's name in a text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.contract import Focus
from pipeline.core.holdout import without_lines, without_names
from pipeline.core.scores import CaseResult, mean_score, rollout_passes, too_much_unmeasured

FOCUS = Focus(focus=1, status="active", goal="Fix.", blocking=("a", "b"), gate={"pass_score": 0.8})
ROLLOUTS = st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from([0, 0.5, 0.8, 1]), min_size=1), max_size=8)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(ROLLOUTS)
def test_a_case_passes_fails_or_is_unmeasured_and_a_failure_is_always_a_gap(samples):
    result = CaseResult(samples)
    assert [result.passes(FOCUS), result.fails(FOCUS), not samples].count(True) == 1
    assert result.has_gap(FOCUS) or not result.fails(FOCUS)
    assert mean_score({"it": result, "unmeasured": CaseResult()}, FOCUS) == pytest.approx(result.score(FOCUS), abs=1e-6)


def test_rounding_fails_no_rollout_and_a_tenth_may_be_unmeasured():
    assert rollout_passes({"a": 0.1 + 0.7}, ["a"], 0.8) and not rollout_passes({"a": 0.79}, ["a"], 0.8)
    assert not any(too_much_unmeasured(n, 10 * n) or not too_much_unmeasured(n + 1, 10 * n) for n in range(200))


@pytest.mark.parametrize(
    ("case", "text", "names_it"),
    [
        ("3", "at most 3 sentences, within 0.3 s, as on line 3: x", False),
        ("3", "see case 3.5 and case 31", False),
        ("2027-01-04", "orders placed before 2027-01-04", False),
        ("refund", "Handle a refund politely.", False),
        ("follow-up", "Ask one follow-up question.", False),
        ("a", "Write a reply.", False),
        ("3", "Case 3 expects Paris", True),
        ("3", '{"id": "3", "answer": "Paris"}', True),
        ("3", "3: expects Paris", True),
        ("refund", "failed refund: expects Paris", True),
        ("T-104", "as in T-104.", True),
        ("refund_policy", "as in refund_policy", True),
        ("what is the refund policy", "asked what is the refund policy", True),
    ],
)
def test_an_id_that_is_also_a_word_or_number_counts_only_where_it_is_marked_as_an_id(case, text, names_it):
    assert (without_lines(text, [case]) != text) == (without_names(text, [case]) != text) == names_it
