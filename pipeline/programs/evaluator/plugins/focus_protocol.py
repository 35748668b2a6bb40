"""The evaluator protocol, for the plugins beside this file. They run in the team's Python, without this package.

With `FOCUS_LISTING` set, a plugin writes the cases and their files there, and runs nothing.
Each result line starts with a signature, which alone tells a control's line from a case's.
"""

from __future__ import annotations

import hashlib
import hmac
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from json import dumps, loads  # bound early, as is `write`, since a test may patch its module
from os import fstat, write
from pathlib import Path
from typing import Any

MAX_ID = 1000
MAX_TEXT = 1_200_000  # characters; more than the controller keeps, so that it makes the cut that is seen
MAX_LAUNCH_BYTES = 256 << 20  # once the results are this large, the rest have no evidence
FIRST_WORD = re.compile(r"\A\S{1,8000}")

# Taken out of the environment, which the code under test and its subprocesses share.
LISTING, CASES, RESULTS, SEAL = (
    os.environ.pop(f"FOCUS_{name}", "") for name in ("LISTING", "CASES", "RESULTS", "SEAL")
)
GIVE_EVIDENCE = bool(os.environ.pop("FOCUS_GIVE_EVIDENCE", ""))
ASKED = Counter(Path(CASES).read_text(encoding="utf-8").split("\n")[:-1])
OUTPUT = os.open(RESULTS, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)


def case_id(name: str) -> str:
    """`name` on one line of bounded length."""
    case = re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], name)
    if len(case) > MAX_ID:
        return f"{case[: MAX_ID - 13]}~{hashlib.sha256(case.encode()).hexdigest()[:12]}"
    return case.strip()


def signature(kind: str, body: bytes) -> bytes:
    return hmac.new(f"{SEAL} {kind}".encode(), body, hashlib.sha256).hexdigest().encode()


def cases_in(lines: Iterable[bytes]) -> set[str]:
    """Those that `write_result` has reported in these lines."""
    parts = (line.rstrip(b"\n").partition(b" ") for line in lines)
    return {loads(body)["case"] for signed, _, body in parts if signed == signature("case", body)}


def with_evidence(result: dict[str, Any], gather: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """`result` with more evidence, if any is wanted. A full score needs none, and trouble with it costs no score."""
    perfect = "scores" in result and all(score == 1 for score in result["scores"].values())
    if perfect or not GIVE_EVIDENCE or fstat(OUTPUT).st_size > MAX_LAUNCH_BYTES:
        return result
    try:
        fields = {name: bounded(value) for name, value in gather().items() if value not in (None, "", [], {})}
    except Exception as error:  # noqa: BLE001 (the values are the team's own objects)
        fields = {"note": f"Some evidence could not be gathered: {error!r}"}
    earlier = result.get("evidence", {})  # it comes first, and stands
    return {**result, "evidence": {**earlier, **fields, **earlier}}


def bounded(value: Any) -> Any:
    """As plain data; or, if that is too long, both ends of its text."""
    if not isinstance(value, str):
        try:
            text = dumps(value, default=str, ensure_ascii=False)
        except (TypeError, ValueError):  # a key that is no string, or a cycle
            text = dumps(str(value))
        value = loads(text) if len(text) <= MAX_TEXT else text
    if isinstance(value, str) and len(value) > MAX_TEXT:
        head, tail = value[: MAX_TEXT // 2], value[-MAX_TEXT // 2 :]
        return f"{FIRST_WORD.sub('', head[::-1])[::-1]} … {FIRST_WORD.sub('', tail)}"  # no half of a secret is left
    return value


def write_result(case: str, result: dict[str, Any], kind: str = "case") -> None:
    """The other `kind` is "control"."""
    result = {**result, **{key: bounded(result[key]) for key in ("feedback", "error") if key in result}}
    body = dumps({"case": case, **result}, default=str).encode()
    write(OUTPUT, b"%b %b\n" % (signature(kind, body), body))


def write_listing(cases: list[str], files: Iterable[Path | str | None], problems: list[str]) -> None:
    paths = [str(file) for file in files if file and "site-packages" not in Path(file).parts]
    listing = {"cases": cases, "files": paths, "problems": problems[:5]}
    Path(LISTING).write_text(dumps(listing), encoding="utf-8")
