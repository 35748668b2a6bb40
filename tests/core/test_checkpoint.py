"""A checkpoint's line, and the pure helpers around it."""

import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.artifacts import RunError
from pipeline.core.checkpoint import Checkpoint, Scope, checkpoint_lines
from pipeline.core.errors import RecordError
from pipeline.core.spend import Spend
from pipeline.core.text import Secrets, clip
from tests.support.schemas import published

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
SCHEMA = jsonschema.Draft202012Validator(published("checkpoint.v3.json"))
SCOPE = Scope(7, "a" * 64, "b" * 40, "c" * 64)
HOSTILE = st.lists(
    st.sampled_from(["-->", "<!--", "--!>", "\n", "@all", "#1", "\\", '"', "é", "\u2028"]) | st.text()
).map("".join)


@seeded
@given(HOSTILE)
def test_any_text_stays_inside_its_one_line(text):
    checkpoint = Checkpoint.make(SCOPE, RunError(error="forge", during="tests", message=text), outcome="run_error")
    [carried] = checkpoint_lines(f"Summary\r\n\r\n{checkpoint.line()}\r\n")
    assert Checkpoint.parse(carried) == checkpoint and Checkpoint.parse(carried).text() == carried
    assert carried.isascii() and not any(active in carried for active in ("--", "<", ">", "@", "#"))
    SCHEMA.validate(json.loads(carried))


@pytest.mark.parametrize("text", ["", "[]", "{}", "[" * 100_000, '{"id": 1}'], ids=range(5))
def test_junk_is_a_record_error(text):
    with pytest.raises(RecordError):
        Checkpoint.parse(text)


@seeded
@given(st.lists(st.none() | st.floats(0, 10)), st.integers(0, 20))
def test_spend_adds_up_however_it_is_batched_and_unknown_is_never_zero(costs, cut):
    whole, parts = Spend.of_rollouts(costs), Spend.of_rollouts(costs[:cut]) + Spend.of_rollouts(costs[cut:])
    assert parts.model_dump() == pytest.approx(whole.model_dump(), abs=1e-8)
    assert ("unknown" in str(whole)) == (None in costs)
    highest = max(filter(None, costs), default=0)
    assert whole.estimated_usd() == pytest.approx(sum(highest if cost is None else cost for cost in costs), abs=1e-8)


@seeded
@given(st.text(), st.text(), st.integers(5, 80))
def test_a_secret_is_scrubbed_even_through_colour_codes(before, after, limit):
    scrubbed = Secrets(["made-up-secret"]).scrub(f"{before} made-up\x1b[1m-secret {after}")
    assert "made-up-secret" not in scrubbed and len(clip(scrubbed, limit)) <= limit
