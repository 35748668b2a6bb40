"""JUnit XML, as test runners really write it."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser

from pipeline.core.errors import ProgramError
from pipeline.core.text import clean
from pipeline.programs.launcher import read_output

MAX_BYTES = 64 << 20
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 100
CHUNK_BYTES = 256 << 10
KEPT = 50_000  # characters at each end of a failure
_UNDECODED = "\ufdd0"  # a noncharacter, standing for bytes that are not UTF-8
_ESCAPE_REFERENCE = re.compile(r"&#(?:27|x0*1[bB]);")
_ILLEGAL = re.compile(r"&#0*(?:[0-8]|1[124-9]|2\d|3[01]|x0*(?:[0-8bcefBCEF]|1[\da-fA-F]));|[\ufffe\uffff]")
# Up to the last place that is inside no colour code and no character reference; the surest kind of place comes first.
_WHOLE = re.compile(rf".*\n|.*(?=(?:\x1b|{_ESCAPE_REFERENCE.pattern})[\[\]])|.*(?=[&\x1b])|.*", re.DOTALL)
_FIRST_WORD = re.compile(r"\A\S{1,8000}")
_IN_LONG_MESSAGE = re.compile(rf'<\w+\s[^<>]*message="[^"<]{{{KEPT},}}+\Z')


class Outcome(IntEnum):
    """Of several outcomes under one id the highest counts, so a pass hides nothing."""

    PASSED = 0
    SKIPPED = 1
    FAILED = 2
    ERROR = 3


class JUnitResult(NamedTuple):
    outcome: Outcome
    message: str = ""


_CHILDREN = {"skipped": Outcome.SKIPPED, "failure": Outcome.FAILED, "error": Outcome.ERROR}
_STATUSES = {  # GoogleTest and CTest say it in an attribute
    **dict.fromkeys(("notrun", "disabled", "skipped"), Outcome.SKIPPED),
    **dict.fromkeys(("fail", "failed"), Outcome.FAILED),
}


def read_junit(path: Path) -> dict[str, JUnitResult]:
    """The verdict of each test in the report at `path`, in order. Empty if nothing was written."""
    return parse_junit(read_output(path, MAX_BYTES) or b"")


def parse_junit(data: bytes) -> dict[str, JUnitResult]:
    report = _Collector()
    parser = DefusedXMLParser(target=report)
    try:
        begun = False
        for piece in _without_middles(map(_legal, _pieces(data))):
            if text := piece if begun else piece.lstrip():
                parser.feed(text)
                begun = True
        if begun:
            parser.close()
    except DefusedXmlException:
        raise _refusal("declares XML entities, which can expand without limit", "Remove its DOCTYPE") from None
    except ParseError as error:
        raise _refusal(f"is not well-formed UTF-8 XML ({error})", "Write one whole report, as UTF-8") from None
    return report.verdicts


def _pieces(data: bytes) -> Iterator[str]:
    """Never the whole text at once: one emoji makes each copy of it take four bytes a character."""
    decoder, text = codecs.getincrementaldecoder("utf-8-sig")("surrogateescape"), ""
    for start in range(0, len(data), CHUNK_BYTES):
        held, last = len(text), start + CHUNK_BYTES >= len(data)
        text += decoder.decode(data[start : start + CHUNK_BYTES], last)
        if not last and (whole := _WHOLE.match(text, held)):
            yield text[: whole.end()]
            text = text[whole.end() :]
    yield text


def _legal(text: str) -> str:
    """Runners copy a test's output into the report as it came, and one stray byte must not cost every result."""
    text = re.sub("[\udc80-\udcff]+", _UNDECODED, text)
    return _ILLEGAL.sub("", clean(_ESCAPE_REFERENCE.sub("\x1b", text)))


def _without_middles(pieces: Iterable[str]) -> Iterator[str]:
    """The parser holds an attribute whole, so of the pieces that lie deep inside a `message` only the last goes on."""
    inside, before, last = False, "", ""
    for piece in pieces:
        if inside and '"' not in piece and "<" not in piece:
            last = piece
            continue
        yield last + piece
        inside, before, last = bool(_IN_LONG_MESSAGE.search(before + piece)), piece, ""


def _ends(text: str) -> str:
    return text if len(text) <= 2 * KEPT else f"{text[:KEPT]} … {text[-KEPT:]}"


def _whole_words_at_ends(text: str) -> str:
    """As `_ends`, but the words beside the cut go too, since each may be half of a secret."""
    if len(text) <= 2 * KEPT:
        return text
    head, tail = _FIRST_WORD.sub("", text[:KEPT][::-1])[::-1], _FIRST_WORD.sub("", text[-KEPT:])
    return f"{head} … {tail}"


def _refusal(problem: str, fix: str) -> ProgramError:
    return ProgramError(f"The JUnit report {problem}. {fix}.")


class _Collector:
    """The parser's target. It builds no tree, so captured output takes no memory."""

    def __init__(self) -> None:
        self.verdicts: dict[str, JUnitResult] = {}
        self._open: list[tuple[str, dict[str, str]]] = []
        self._elements = 0
        self._text = io.StringIO()
        self._found: list[JUnitResult] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        self._elements += 1
        if self._elements > MAX_ELEMENTS or len(self._open) >= MAX_DEPTH:
            raise _refusal(f"has over {MAX_ELEMENTS:,} elements or {MAX_DEPTH} levels", "Run fewer tests")
        if not self._open and tag not in ("testsuites", "testsuite"):
            raise _refusal("starts with neither <testsuites> nor <testsuite>", "Ask the runner for JUnit XML")
        if tag == "testcase":
            self._found = [JUnitResult(_STATUSES.get(attributes.get("status", ""), Outcome.PASSED))]
        self._open.append((tag, attributes))

    def data(self, text: str) -> None:
        if self._open[-1][0] in _CHILDREN:
            self._text.write(text)
            if self._text.tell() > 4 * KEPT:
                kept, self._text = _ends(self._text.getvalue()), io.StringIO()
                self._text.write(kept)

    def end(self, _tag: str) -> None:
        tag, attributes = self._open.pop()
        if tag in _CHILDREN:
            summary, detail = _ends(attributes.get("message", "")).strip(), self._text.getvalue().strip()
            message = detail if summary in detail else f"{summary}\n{detail}".strip()
            self._found.append(JUnitResult(_CHILDREN[tag], _whole_words_at_ends(message).replace(_UNDECODED, "\ufffd")))
            self._text = io.StringIO()
        elif tag == "testcase":
            name = self._name(attributes)
            self.verdicts[name] = max(self.verdicts.get(name, JUnitResult(Outcome.PASSED)), *self._found)

    def _name(self, attributes: dict[str, str]) -> str:
        name, owner = attributes.get("name", ""), attributes.get("classname", "")
        if not name.strip():
            raise _refusal("has a <testcase> with no name", "Give every test a name")
        # Node's runner calls every class "test"; Jest repeats the name.
        owners = [suite.get("name", "") for _, suite in self._open[1:]] if owner in ("", "test") else [owner]
        parts = [*(part for part in owners if part.strip() and part != name), name]
        case = "::".join(re.sub(r"[\t\n\r]+", " ", part).strip() for part in parts)
        if _UNDECODED in case:
            raise _refusal("has a test name that is not UTF-8", "Write the report as UTF-8")
        return case
