"""The `/focus` commands in a comment, and the rest of its text."""

import re
from collections.abc import Iterator
from typing import Literal

from pipeline.core.issue import markdown_lines

Word = Literal["pause", "resume", "offer", "revise", "unknown"]
_WORDS: dict[str, Word] = {"pause": "pause", "resume": "resume", "offer": "offer", "revise": "revise"}
_COMMAND = re.compile(r"\s*/focus(?::\s*|\s+|$)(\S*)(.*)", re.I)
_PUNCTUATION = ".,:;!\u3002\uff0c\uff1a\uff01"
_OUR_MARKER = re.compile(r"^<!-- focus-(checkpoint|status|reply) ", re.M)
_HTML_QUOTE = re.compile(r"\s*<(pre|code|blockquote)[\s>]", re.I)


def is_the_controllers(comment: str) -> bool:
    """Told by its text and not by its author, since the controller may run with a person's token."""
    return bool(_OUR_MARKER.search(comment))


def command_words(comment: str) -> tuple[Word, ...]:
    """In the order written, each once."""
    if "/focus" not in comment.lower() or is_the_controllers(comment):
        return ()
    return tuple(dict.fromkeys(word for word, _ in _lines(comment) if word))


def without_commands(comment: str) -> str:
    """What a person says in it. The text after `/focus revise` is kept."""
    if is_the_controllers(comment):
        return ""
    return "\n".join(text for word, text in _lines(comment) if word in (None, "revise")).strip("\n").rstrip()


def _lines(comment: str) -> Iterator[tuple[Word | None, str]]:
    """Each line that a reader sees. For a command: its word, and the text after that."""
    closing_tag = ""  # of the HTML quote or code that the line is in
    in_paragraph = False
    for line in markdown_lines(comment):
        if line.is_hidden:
            continue
        if not line.block and not closing_tag and (opened := _HTML_QUOTE.match(line.text)):
            closing_tag = f"</{opened[1].lower()}>"
        is_indented_code = not in_paragraph and line.text.expandtabs(4).startswith("    ")
        is_quoted = bool(line.block or closing_tag) or is_indented_code
        if not is_quoted and (command := _COMMAND.fullmatch(line.text)):
            yield _WORDS.get(command[1].lower().rstrip(_PUNCTUATION), "unknown"), command[2].strip()
        else:
            yield None, line.text
        in_paragraph = bool(line.text.strip()) and not is_quoted
        if closing_tag in line.text.lower():
            closing_tag = ""
