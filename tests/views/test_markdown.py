"""Whatever the text, a Markdown parser finds only text in it."""

import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pipeline.core.checkpoint import checkpoint_lines
from pipeline.core.text import clean, one_line
from pipeline.render import markdown as md

PIECES = [
    *"`\\|*_~<>&#@![]()$-+=:./ \n\r\t\x00\x1b\u2028\u202e1a界😀",
    *(
        "```",
        "~~~",
        "    ",
        "1.",
        "---",
        "<b>",
        "</details>",
        "&#64;",
        "![a](b)",
        "\n\n",
        "\x1b[0m",
        "https://a.invalid",
    ),
    *("<!--", "\n<!-- focus-checkpoint {} -->\n", "@someone", "fixes #1", "GH-1", "/issues/1", "[skip ci]", "www."),
]
texts = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)
limits = st.integers(8, 200)
seeded = settings(derandomize=True, max_examples=400, deadline=None, database=None)
parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
ACTS = re.compile(r"[#!]\d|@\w|<!--|\bGH-\d|/issues/\d|\[skip ci\]")


def plain(text):
    return text.replace("\u2060", "")


@seeded
@given(texts, limits)
def test_nothing_is_left_that_a_forge_acts_on(text, limit):
    for written in (md.defuse(text), md.inert(text, limit), md.quoted(text, limit), md.prose(text, limit)):
        assert not ACTS.search(written) and not checkpoint_lines(written)
    assert plain(md.defuse(text)) == plain(text)


@seeded
@given(texts, texts, limits)
def test_a_cell_holds_its_text_and_the_table_keeps_its_shape(one, other, limit):
    tokens = parser.parse(md.table(["A", "B"], [[md.inert(one, limit), md.inert(other, limit)]]))
    cells = [token.children for token in tokens if token.type == "inline"][2:]
    for children, text in zip(cells, (one, other), strict=True):
        expected = one_line(text, limit)
        assert [(c.type, plain(c.content)) for c in children] == [("code_inline", plain(expected))] * bool(expected)


@seeded
@given(texts, limits)
def test_a_quoted_block_never_ends_early(text, limit):
    tokens = parser.parse(md.folded("More", md.quoted(text, limit)))
    assert [token.type for token in tokens] == ["html_block", "fence", "html_block"]
    assert len(plain(tokens[1].content)) <= limit + 1
    if len(text) <= limit // 2:
        assert plain(tokens[1].content) == plain(clean(text).strip("\n")) + "\n"


@seeded
@given(texts, st.sampled_from(["", "# ", "- ", "+ ", "12. ", "3) ", "-- -", "##"]))
def test_prose_is_one_paragraph_of_text_and_code(text, start):
    expected = one_line(start + text, 1000)
    tokens = parser.parse(md.prose(start + text))
    assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"] * bool(expected)
    children = tokens[1].children if expected else []
    assert {child.type for child in children} <= {"text", "code_inline"}
    shown = "".join(child.content for child in children)
    assert re.sub("[` ]", "", plain(shown)) == re.sub("[` ]", "", plain(expected)) and not ACTS.search(shown)
