"""From an issue's body to its contract and its prose."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.events import AliasEvent, CollectionEndEvent, CollectionStartEvent
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from pipeline.core.contract import Focus
from pipeline.core.contract_schema import FieldPath, find_problems
from pipeline.core.errors import ContractError
from pipeline.core.scalars import read_scalar
from pipeline.core.text import one_line

MAX_BODY = 300_000  # characters; above any forge's own limit
MAX_DEPTH = 8
MAX_PROBLEMS = 10  # named in one message
_FENCE = re.compile(r"( *)(`{3,}|~{3,})[ \t]*([^`]*)")
_KEY = re.compile(r"""(^|[{,])[ \t]*(["']?)focus\2[ \t]*[:：]""", re.M | re.I)  # noqa: RUF001


class Line(NamedTuple):
    number: int
    text: str
    block: int  # in a fenced block, fences included: the number of its first line. Otherwise 0
    is_fence: bool
    is_hidden: bool  # in an HTML comment, where an issue template keeps its example


def markdown_lines(body: str) -> Iterator[Line]:
    block, opening, hidden = 0, "", False
    for number, text in enumerate(re.split(r"\r\n|\r|\n", body.removeprefix("\ufeff")), 1):
        fence = _FENCE.fullmatch(text.rstrip())
        if not block and (hidden or text.lstrip().startswith("<!--")):
            hidden = "-->" not in text
            yield Line(number, text, 0, is_fence=False, is_hidden=True)
        elif fence and not block:
            block, opening = number, fence[2]
            yield Line(number, text, block, is_fence=True, is_hidden=False)
        elif fence and not fence[3] and fence[2].startswith(opening):
            yield Line(number, text, block, is_fence=True, is_hidden=False)
            block = 0
        else:
            yield Line(number, text, block, is_fence=False, is_hidden=False)


def _blocks(body: str) -> Iterator[tuple[int, str]]:
    """Each fenced YAML, JSON or unlabelled block, with the number of the line before its first."""
    # Browsers and chat tools turn indentation into no-break spaces.
    body = re.sub(r"(?m)^[ \xa0\u3000]+|(?<=[:,-])\xa0", lambda found: " " * len(found[0]), body)
    for block, (first, *rest) in groupby(markdown_lines(body), lambda line: line.block):
        fence = _FENCE.fullmatch(first.text.rstrip()) if block else None
        if fence and fence[3].lower().partition(" ")[0] in ("", "yaml", "yml", "json"):
            yield block, "\n".join(line.text.removeprefix(fence[1]) for line in rest if not line.is_fence)


def prose(body: str) -> str:
    """What the body shows outside its contract."""
    contracts = {block for block, text in _blocks(body) if _KEY.search(text)}
    lines = (line.text for line in markdown_lines(body) if not line.is_hidden and line.block not in contracts)
    return "\n".join(lines).strip()


def _compose(text: str, offset: int) -> Node | None:
    """The block's nodes. Aliases and deep nesting are refused from the event stream, before anything can multiply."""
    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs; YAML may not
    try:
        depth = 0
        for event in YAML(typ="safe", pure=True).parse(text):
            depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
            if isinstance(event, AliasEvent) or depth > MAX_DEPTH:
                why = (
                    "is nested too deep"
                    if depth > MAX_DEPTH
                    else 'has a YAML alias. Quote a pattern that starts with *, as in "*-1"'
                )
                raise ContractError(f"line {offset + event.start_mark.line + 1} {why}.")
        node: Node | None = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        line = offset + (error.problem_mark.line if error.problem_mark else 0) + 1
        fix = "Indent with spaces, and quote text that holds a colon or starts with *"
        raise ContractError(f"line {line} is not valid YAML: {one_line(str(error.problem))}. {fix}.") from None
    except YAMLError as error:
        raise ContractError(f"the block is not valid YAML: {one_line(str(error))}. Retype that character.") from None
    return node


def _value(node: Node, at: FieldPath, lines: dict[FieldPath, int], offset: int) -> Any:
    """Plain data. The line of each field is noted in `lines`."""
    lines.setdefault(at, offset + node.start_mark.line + 1)
    if isinstance(node, SequenceNode):
        return [_value(item, (*at, index), lines, offset) for index, item in enumerate(node.value)]
    if isinstance(node, MappingNode):
        fields = {}
        for key, item in node.value:
            name, line = one_line(str(key.value), 80), offset + key.start_mark.line + 1
            if name in fields:
                raise ContractError(
                    f"line {line}: `{name}` is already set on line {lines[*at, name]}. Keep one of them."
                )
            lines[*at, name] = line
            fields[name] = _value(item, (*at, name), lines, offset)
        return fields
    assert isinstance(node, ScalarNode)
    return read_scalar(str(node.value), at, quoted=bool(node.style))


def _explain(problems: dict[FieldPath, str], lines: dict[FieldPath, int]) -> str:
    sentences = []
    for path, message in list(problems.items())[:MAX_PROBLEMS]:
        line = lines.get(path) or lines[path[:-1]]  # a missing field has only the line of its table
        sentences.append(f"line {line}: `{'.'.join(map(str, path))}`: {message}")
    return "; ".join(sentences)


def parse_contract(body: str) -> Focus:
    if len(body) > MAX_BODY:
        raise ContractError(f"the body is over {MAX_BODY:,} characters. Shorten it.")
    found = []
    for offset, text in _blocks(body):
        node = _compose(text, offset) if _KEY.search(text) else None
        if isinstance(node, MappingNode) and any(str(key.value).lower() == "focus" for key, _ in node.value):
            found.append((offset, node))
    if not found:
        raise ContractError(
            "there is no fenced YAML or JSON block with the key `focus`. `focus init` prints one to paste."
        )
    if len(found) > 1:
        raise ContractError(f"the blocks on lines {found[0][0]} and {found[1][0]} both have the key `focus`. Keep one.")
    lines: dict[FieldPath, int] = {}
    fields = _value(found[0][1], (), lines, found[0][0])
    if problems := find_problems(fields):
        raise ContractError(_explain(problems, lines))
    return Focus.model_validate(fields)
