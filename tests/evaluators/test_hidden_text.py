import base64
import html
import json
import random
import textwrap
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.hidden_text import HiddenText
from pipeline.core.letters import LONG, Index, keys_of

ROWS = [
    {"id": "T-1", "input": "Where has my parcel gone today?", "expected": "shipping"},
    {"id": "H-1", "input": 'The "zeppelin" déjà\tvu\nquokka & 账单没有收到退款 😀 marmalade', "expected": "billing"},
    {"id": "H-2", "input": "Use voucher zebra-7741 at the checkout", "expected": "marketing"},
]
FILES = {
    "cases.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "cases.json": json.dumps({"cases": ROWS}, indent=2, ensure_ascii=False),
    "by_id.json": json.dumps({row["id"]: [row["input"], row["expected"]] for row in ROWS}),
    "cases.csv": "".join(",".join(row.values()) + "\r\n" for row in ROWS),
    "cases.yaml": "tests:\n" + "".join(f"  - input: {json.dumps(row['input'])}\n    id: {row['id']}\n" for row in ROWS),
}
SPELLINGS = {
    "plain": str,
    "repr": repr,
    "ascii": lambda text: ascii(text).replace("\\xe9", "é").replace("\\xe0", "à"),
    "bytes": lambda text: repr(text.encode()),
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "pytest": lambda text: textwrap.indent("\n".join(textwrap.wrap(text, 12, break_long_words=False)), "E   "),
    "url": quote,
    "html": html.escape,
    "capitals": lambda text: text.replace("zeppelin", "ZEPPELIN"),
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
}


def hiding(name="cases.jsonl"):
    return HiddenText({name: FILES[name].encode()})


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", ["cases.jsonl", "cases.csv"])
def test_a_passage_goes_however_it_is_spelt(name, spelling):
    left = hiding(name).remove(f"Got:\n{SPELLINGS[spelling](ROWS[1]['input'])} (line 3)")
    assert "".join(filter(str.isalnum, left)) in ("Gothiddenline3", "GotEhiddenline3", "Gotbhiddenline3"), left


@pytest.mark.parametrize(
    ("said", "left"),
    [
        ("assert 'Where has my...the checkout' == ''", "assert '[hidden]' == ''"),
        ("KeyError: 'zebra-7741'", "KeyError: '[hidden]'"),
        ("expected 'shipping', got 'marketing'", "expected 'shipping', got 'marketing'"),
        ("", ""),
    ],
)
def test_short_passages_go_only_if_they_are_no_ordinary_words(said, left):
    assert hiding().remove(said) == left


def test_a_file_of_one_word_goes():
    assert HiddenText({"answer": b"swordfish\n"}).remove("read 'swordfish\\n'") == "read '[hidden]\\n'"


def test_what_a_visible_file_holds_too_stays():
    shared = "import pytest\nfrom router import route\n"
    files = {"test_held.py": f"{shared}def test_it(): assert route('lost marmalade') == 'pantry'".encode()}
    hidden = HiddenText(files, lambda: [shared.encode()])
    assert hidden.remove(shared) == shared
    assert "marmalade" not in hidden.remove(files["test_held.py"].decode())


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("case", ["T-1", "test_a.py::test_route[T-1]", "routing/T-1"])
def test_feedback_may_quote_the_values_of_its_own_case(name, case):
    hidden, said = hiding(name), f"{ROWS[0]['input']!r} went to sales"
    assert hidden.remove(said, case) == said
    for text, about in ((said, "H-2"), (said, ""), (f"ValueError: {said}", case), (FILES[name], case)):
        left = hidden.remove(text, about)
        assert "parcel" not in left and "zeppelin" not in left


@pytest.mark.parametrize("most", [10**9, 500_000])
def test_a_large_index_finds_passages_across_its_chunks(most):
    letters = random.Random(1).randbytes(1_200_000).hex().encode()
    index = Index([letters], most)
    for start in (0, (1 << 20) - 9, len(letters) - 20):
        assert index.has(keys_of(letters[start : start + 20]), LONG).any()
    assert not index.has(keys_of(letters[:5000][::-1]), LONG).any()


PIECES = st.sampled_from(["\\", "\\u", "\\ud83d", "\\U99999999", "\\x", "%", "&#x110000;", "\nE ", "...", "zebra-7741"])


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(PIECES | st.text(max_size=4)).map("".join))
def test_any_text_around_a_passage(noise):
    assert "parcel" not in hiding().remove(f"{noise} {ROWS[0]['input']} {noise}")
    assert HiddenText({"other.json": noise.encode()}).remove(ROWS[0]["input"], "T-1") == ROWS[0]["input"]
