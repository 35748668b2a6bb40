"""Commands as people type them, and the prose around a contract."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.commands import command_words, without_commands
from pipeline.core.issue import prose
from pipeline.render import markdown as md
from tests.support.story import contract


@pytest.mark.parametrize(
    ("comment", "words"),
    [
        ("/focus pause", "pause"),
        ("  /Focus  PAUSE until Monday\r\n", "pause"),
        ("\ufeff\xa0/focus\u3000resume.", "resume"),
        ("Fixed it.\r\n/focus resume\r\n/focus: offer!\r\n/focus resume", "resume offer"),
        ("> /focus pause\n\n/focus revise: shorter", "revise"),
        ("```\n/focus pause\n```\n/focus offer", "offer"),
        ("Thanks.\n     /focus pause", "pause"),
        ("<pre>x</pre>\n/focus pause", "pause"),
        ("/focus", "unknown"),
        ("/focus paused", "unknown"),
        ("Try /focus pause, or `/focus offer`", ""),
        ("`/focus pause`", ""),
        ("/focused pause\n/focus/1/pr-1 is the branch\n/focus.toml", ""),
        ("~~~~text\n~~~\n/focus pause", ""),
        ("- Like this:\n  ```\n  /focus pause\n  ```", ""),
        ("Like this:\n\n    /focus pause\n\t/focus offer", ""),
        ("<!--\n/focus pause\n-->", ""),
        ("<BLOCKQUOTE>\n/focus pause\n</blockquote>", ""),
        ("<!-- focus-status -->\n/focus pause", ""),
        ("/focus pause\n\n<!-- focus-checkpoint {} -->", ""),
        ("/focus pause\r\n<!-- focus-reply 12 -->", ""),
        ("> **Paused.**\n> <!-- focus-checkpoint {} -->\n\n/focus resume", "resume"),
    ],
)
def test_a_command_starts_a_line_outside_quotes_and_code(comment, words):
    assert command_words(comment) == tuple(words.split())


def test_the_rest_of_a_comment_is_kept():
    comment = "/focus resume now\r\nUse a table.\r\n<!-- draft -->\r\n/focus revise Shorter.\r\n```\r\n/focus x\r\n```"
    assert without_commands(comment) == "Use a table.\nShorter.\n```\n/focus x\n```"
    assert without_commands("**Paused.**\n\n<!-- focus-checkpoint {} -->") == ""


@settings(derandomize=True, database=None, max_examples=60)
@given(st.lists(st.sampled_from(["/focus pause", "\n", "\r", "```", "~~~", " ", "<!--", "-->", "\u2028", "x"])))
def test_text_that_the_controller_quotes_is_no_command_even_without_its_marker(pieces):
    text = "".join(pieces)
    assert not command_words(f"**Title.** {md.prose(text)}\n\n{md.quoted(text, 2000)}\n\n- {md.inert(text)}")


def test_the_prose_is_all_but_the_contract_and_hidden_text():
    example = "```yaml\nqueue: billing\n```"
    body = f"<!-- An example:\n{contract()}-->\n{contract(holdout=['H-*'])}{example}\nKeep it short."
    assert prose(body.replace("\n", "\r\n")) == f"Some prose.\n\n{example}\nKeep it short."
