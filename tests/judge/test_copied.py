"""A patch that repeats the cases is measured, with a warning."""

import json
import textwrap
from itertools import product

import pytest

from pipeline.core.copied import Source, copied_ids, copied_passages, judge_text
from tests.support.story import Act, fixes

THINGS = ("card", "parcel", "invoice", "café voucher", "password", "laptop")
TROUBLES = ("never came", "was charged twice", "isn't working", "looks wrong", "has expired")
TICKETS = [f"My {thing} {trouble} {when}" for thing, trouble, when in product(THINGS, TROUBLES, ("today", "again"))]
HOMES = {
    "evals/a.jsonl": "\n".join(json.dumps({"text": text, "queue": "billing"}) for text in TICKETS),
    "evals/a.json": json.dumps(TICKETS),
    "evals/a.csv": "\n".join(f"{number},{text},billing" for number, text in enumerate(TICKETS)),
    "evals/a.yaml": "\n".join(f"- text: {text}" for text in TICKETS),
    "tests/test_a.py": "\n".join(f"assert route({text!r}) == 'billing'" for text in TICKETS),
}
PASTES = {
    "table": repr(dict.fromkeys(TICKETS, "billing")),
    "escaped": json.dumps(sorted(text.upper() for text in TICKETS), indent=1),
    "wrapped": textwrap.fill(". ".join(reversed(TICKETS)), 30, initial_indent="# ", subsequent_indent="# "),
}


def passages(added, known, own=()):
    return sum(entry.count for entry in copied_passages({"a.py": added}, [Source("judge_files", [known], own)]))


@pytest.mark.parametrize(("home", "paste"), list(product(HOMES, PASTES)))
def test_pasted_tickets_are_found_in_any_format(home, paste):
    assert passages(PASTES[paste], judge_text(home, HOMES[home])) == 60


@pytest.mark.parametrize("shape", ["refund order{}", "lost parcel {}", "我的第{}个包裹丢了"])
def test_short_tickets_are_found(shape):
    tickets = [shape.format(number) for number in range(9)]
    assert passages(repr(tickets), json.dumps(tickets)) == 9


def test_keywords_a_few_quotes_and_the_codes_own_text_are_no_copy():
    known = HOMES["evals/a.jsonl"]
    assert not passages(repr([*THINGS, "charged twice", "never came", *TICKETS[:2]]), known)
    assert not passages(PASTES["table"], known, own=[PASTES["wrapped"]])


@pytest.mark.parametrize("shape", ["T-{}", "tests/test_a.py::test_route[T-{}]", "route/T-{}"])
def test_several_ids_are_a_warning_and_one_is_not(shape):
    cases = [shape.format(number) for number in range(20)]
    assert copied_ids({"a.py": "'T-1', 'T-12'", "b.py": "'T-3'"}, "", cases)[0].count == 2
    assert not copied_ids({"a.py": "# See T-12, and 1, 2 and 3"}, "", cases)


def test_the_warning_reaches_the_next_brief_and_outlasts_a_rebase(tell):
    story = tell(files={"evals/tickets.json": json.dumps(TICKETS[:40])})
    story.judge = lambda case, value: {**story.score(case, value), "feedback": "\n".join(TICKETS[40:])}
    pasted = {"src/table.py": PASTES["table"], "src/ids.py": "SEEN = ['T-1', 'T-2', 'K-1']"}
    story.script = [Act(fixes("T-1").write | pasted), fixes("T-2")]
    story.edit(budget={"attempts": 1})
    story.run()
    story.push({"README": "main moves"})
    story.edit(goal="Route them all.")
    story.run()
    assert "`src/table.py` repeats 40 passages" in story.turns[1].brief and "Warning" not in story.turns[0].brief
    expected = [
        {"path": "src/table.py", "what": "judge_files", "count": 40},
        {"path": "src/table.py", "what": "evidence", "count": 20},
        {"path": "src/ids.py", "what": "case_ids", "count": 3},
    ]
    assert [each["artifact"]["copied"] for each in story.checkpoints("candidate")] == [expected] * 3
