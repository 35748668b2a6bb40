"""JUnit XML, as test runners really write it."""

import re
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
_UNDECODED = "\ufdd0"  # a noncharacter, standing for bytes that are not UTF-8
_ESCAPE_REFERENCE = re.compile(r"&#(?:27|x0*1[bB]);")
_ILLEGAL = re.compile(r"&#0*(?:[0-8]|1[124-9]|2\d|3[01]|x0*(?:[0-8bcefBCEF]|1[\da-fA-F]));|[\ufffe\uffff]")


class Outcome(IntEnum):
    """Of several outcomes under one id the highest counts, so a pass hides nothing."""

    PASSED = 0
    SKIPPED = 1
    FAILED = 2
    ERROR = 3


class Verdict(NamedTuple):
    outcome: Outcome
    message: str = ""


_CHILDREN = {"skipped": Outcome.SKIPPED, "failure": Outcome.FAILED, "error": Outcome.ERROR}
_STATUSES = {  # GoogleTest and CTest say it in an attribute
    **dict.fromkeys(("notrun", "disabled", "skipped"), Outcome.SKIPPED),
    **dict.fromkeys(("fail", "failed"), Outcome.FAILED),
}


def read_junit(path: Path) -> dict[str, Verdict]:
    """The verdict of each test in the report at `path`, in order. Empty if nothing was written."""
    return parse_junit(read_output(path, MAX_BYTES) or b"")


def parse_junit(data: bytes) -> dict[str, Verdict]:
    # Runners copy a test's output into the report as it came, and one stray byte must not cost every result.
    text = re.sub("[\udc80-\udcff]+", _UNDECODED, data.decode("utf-8-sig", "surrogateescape"))
    text = _ILLEGAL.sub("", clean(_ESCAPE_REFERENCE.sub("\x1b", text))).strip()
    report = _Report()
    parser = DefusedXMLParser(target=report)
    try:
        if text:
            parser.feed(text)
            parser.close()
    except DefusedXmlException:
        raise _refusal("declares XML entities, which can expand without limit", "Remove its DOCTYPE") from None
    except ParseError as error:
        raise _refusal(f"is not well-formed UTF-8 XML ({error})", "Write one whole report, as UTF-8") from None
    return report.verdicts


def _refusal(problem: str, fix: str) -> ProgramError:
    return ProgramError(f"The JUnit report {problem}. {fix}.")


class _Report:
    """The parser's target. It builds no tree, so captured output takes no memory."""

    def __init__(self) -> None:
        self.verdicts: dict[str, Verdict] = {}
        self._open: list[tuple[str, dict[str, str]]] = []
        self._elements = 0
        self._text: list[str] = []
        self._found: list[Verdict] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition("}")[2]
        self._elements += 1
        if self._elements > MAX_ELEMENTS or len(self._open) >= MAX_DEPTH:
            raise _refusal(f"has over {MAX_ELEMENTS:,} elements or {MAX_DEPTH} levels", "Run fewer tests")
        if not self._open and tag not in ("testsuites", "testsuite"):
            raise _refusal("starts with neither <testsuites> nor <testsuite>", "Ask the runner for JUnit XML")
        if tag == "testcase":
            self._found = [Verdict(_STATUSES.get(attributes.get("status", ""), Outcome.PASSED))]
        self._open.append((tag, attributes))

    def data(self, text: str) -> None:
        if self._open[-1][0] in _CHILDREN:
            self._text.append(text)

    def end(self, _tag: str) -> None:
        tag, attributes = self._open.pop()
        if tag in _CHILDREN:
            summary, detail = attributes.get("message", "").strip(), "".join(self._text).strip()
            message = detail if summary in detail else f"{summary}\n{detail}".strip()
            self._found.append(Verdict(_CHILDREN[tag], message.replace(_UNDECODED, "\ufffd")))
            self._text = []
        elif tag == "testcase":
            name = self._name(attributes)
            self.verdicts[name] = max(self.verdicts.get(name, Verdict(Outcome.PASSED)), *self._found)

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
