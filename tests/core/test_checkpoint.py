"""A checkpoint's line, the pure helpers around it, and the target that looks for it."""

import json
from types import SimpleNamespace

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.checkpoint import Checkpoint, RunError, Scope, carried_by
from pipeline.core.checkpoint import Control as Note
from pipeline.core.errors import RecordError
from pipeline.core.history import fold
from pipeline.core.spend import Spend
from pipeline.core.text import Secrets, clip
from pipeline.tasks.target import CheckpointTarget
from tests.support.schemas import published

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
SCHEMA = jsonschema.Draft202012Validator(published("checkpoint.v1.json"))
SCOPE = Scope(7, "a" * 64, "b" * 40, "c" * 64)
HOSTILE = st.lists(
    st.sampled_from(["-->", "<!--", "--!>", "\n", "@all", "#1", "\\", '"', "é", "\u2028"]) | st.text()
).map("".join)


@seeded
@given(HOSTILE)
def test_any_text_stays_inside_its_one_line(text):
    checkpoint = Checkpoint.make(SCOPE, RunError(error="forge", during="tests", message=text), outcome="run_error")
    [carried] = carried_by(f"Summary\r\n\r\n{checkpoint.line()}\r\n")
    assert Checkpoint.parse(carried) == checkpoint and Checkpoint.parse(carried).text() == carried
    assert carried.isascii() and not any(active in carried for active in ("--", "<", ">", "@", "#"))
    SCHEMA.validate(json.loads(carried))


@pytest.mark.parametrize("text", ["", "[]", "{}", "[" * 100_000, '{"id": 1}'], ids=range(5))
def test_junk_is_a_record_error(text):
    with pytest.raises(RecordError):
        Checkpoint.parse(text)


def test_a_target_needs_the_same_digests_base_attempt_and_inputs_and_a_comment():
    made = Checkpoint.make(SCOPE, Note(action="wait", message=""), 2, ["d" * 64])
    journal = SimpleNamespace(history=fold([made]), is_posted=lambda checkpoint: True)
    place = {"scope": SCOPE, "stage": "control", "attempt": 2, "inputs": ("d" * 64,)}
    assert CheckpointTarget(journal, **place).exists()
    others = [
        {"scope": SCOPE._replace(**{name: "e" * 40})} for name in ("focus_digest", "base_sha", "evaluation_digest")
    ]
    for other in [*others, {"attempt": 1}, {"inputs": ()}, {"stage": "tests"}]:
        assert not CheckpointTarget(journal, **place | other).exists()
    journal.is_posted = lambda checkpoint: False
    assert not CheckpointTarget(journal, **place).exists()


@seeded
@given(st.lists(st.none() | st.floats(0, 10)), st.integers(0, 20))
def test_spend_adds_up_however_it_is_batched_and_unknown_is_never_zero(costs, cut):
    whole, parts = Spend.of_rollouts(costs), Spend.of_rollouts(costs[:cut]) + Spend.of_rollouts(costs[cut:])
    assert parts.model_dump() == pytest.approx(whole.model_dump(), abs=1e-8)
    assert ("unknown" in str(whole)) == (None in costs)
    dearest = max(filter(None, costs), default=0)
    assert whole.reckoned() == pytest.approx(sum(dearest if cost is None else cost for cost in costs), abs=1e-8)


@seeded
@given(st.text(), st.text(), st.integers(5, 80))
def test_a_secret_is_scrubbed_even_through_colour_codes(before, after, limit):
    scrubbed = Secrets(["made-up-secret"]).scrub(f"{before} made-up\x1b[1m-secret {after}")
    assert "made-up-secret" not in scrubbed and len(clip(scrubbed, limit)) <= limit
