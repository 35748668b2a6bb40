"""The plain protocol's two kinds of line: a listed case, and a result."""

import json
import sys
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from pipeline.core.errors import ProgramError
from pipeline.core.result import Result
from pipeline.core.text import clean, one_line
from pipeline.programs.evaluator.outline import as_json, as_text, evidence_fields

MAX_CASES = 200_000
MAX_ID = 2000  # characters, for a case, a version or a criterion
MAX_CRITERIA = 100
MAX_TOKENS = 10**12
EXAMPLE = '{"case": "T-1", "scores": {"pass": 1}}'


class Malformed(ValueError):
    """What is wrong with a line, and the fix. It quotes nothing from the line, unless the line's case is known."""


def parse_listing(lines: Iterable[str]) -> list[tuple[str, str]]:
    """Ids and versions from what a `list_command` printed."""
    pairs = []
    for line in lines:
        case, _, version = clean(line).lstrip("\ufeff").strip().partition("\t")
        if "\ufffd" in case:
            raise ProgramError("The evaluator listed a case id that is not UTF-8. Print the list as UTF-8.", line)
        if case:
            pairs.append((case.strip(), version.strip()))
    return pairs


def checked_cases(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Ids with their versions, once each is known to fit on a line and to name one case."""
    cases: dict[str, str] = {}
    for case, version in pairs:
        if case in cases:
            raise ProgramError("The evaluator has two cases with one id. Give each case its own.", one_line(case))
        if not case or case != clean(case).strip() or "\n" in case or max(len(case), len(version)) > MAX_ID:
            problem = f"A case id or version is empty, has control characters, or is over {MAX_ID:,} characters"
            raise ProgramError(f"{problem}. Give the case a short name on one line.", one_line(case))
        if len(cases) == MAX_CASES:
            raise ProgramError(f"The evaluator has over {MAX_CASES:,} cases. List fewer.")
        cases[case] = version
    return cases


def parse_result(line: bytes, number: int) -> Result:
    """The result in the line with this `number`. If only its case can be read, an error that says what to fix."""
    row = _object(line)
    case = row.get("case")
    if type(case) not in (str, int, Decimal):
        raise Malformed(f'has no "case". Name it in every line, as in {EXAMPLE}')
    case, cost, tokens = str(case).strip(), None, _tokens(row.get("tokens"))
    evidence = evidence_fields(row.get("evidence"))
    try:
        if row.get("cost") is not None:
            cost = _number(row["cost"], sys.float_info.max, '"cost" must be a number of US dollars, 0 or more')
        if row.get("error"):
            return Result(case, None, _text(row["error"]), cost, tokens=tokens, evidence=evidence)
        scores, skipped = _scores(row.get("scores")), row.get("skipped") is True
        return Result(case, scores, _text(row.get("feedback")), cost, skipped, tokens, evidence=evidence)
    except Malformed as problem:
        return Result(case, None, f"Line {number:,} of the results: {problem}.", cost, tokens=tokens)


def _tokens(value: Any) -> int | None:
    """Anything but a count is dropped, like any other field of the evaluator's own."""
    return round(value) if type(value) in (int, Decimal) and 0 <= value <= MAX_TOKENS else None


def _object(line: bytes) -> dict[str, Any]:
    try:
        # Decimal keeps an id such as 1.10 as it was written.
        row = json.loads(line.decode("utf-8-sig", "replace"), parse_float=Decimal, strict=False)
    except (ValueError, ArithmeticError, RecursionError):
        row = None
    if not isinstance(row, dict):
        raise Malformed(f"is not a JSON object in UTF-8. Write each result on one line, such as {EXAMPLE}")
    return row


def _scores(scores: Any) -> dict[str, float]:
    if not isinstance(scores, dict) or not 0 < len(scores) <= MAX_CRITERIA:
        raise Malformed(f'it needs an "error", or "scores" with 1 to {MAX_CRITERIA} criteria, as in {EXAMPLE}')
    if not all(name.strip() and len(name) <= MAX_ID for name in scores):
        raise Malformed(f"a criterion's name must have 1 to {MAX_ID:,} characters")
    return {
        name.strip(): _number(score, 1, f'the score "{name}" must be true, false or a number from 0 to 1')
        for name, score in scores.items()
    }


def _number(value: Any, most: float, rule: str) -> float:
    if not isinstance(value, int | Decimal) or not 0 <= value <= most:  # NaN and Infinity arrive as floats
        raise Malformed(f"{rule}, but is {value if isinstance(value, Decimal) else as_json(value)}")
    return float(value)


def _text(value: Any) -> str:
    return "" if value is None else as_text(value)
