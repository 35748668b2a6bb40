"""The agent's own report on its turn."""

import json
import re
from typing import Any, Literal

from pydantic import ConfigDict, ValidationError, field_validator

from pipeline.core.errors import ProgramError
from pipeline.core.shape import Shape
from pipeline.core.text import clean

MAX_BYTES = 1 << 20
_SPOKEN = re.compile(r"[\s`*]*FOCUS_REPORT[\s`*:=]+(\{.*\})[\s`*]*")

HOW_TO_WRITE = """
To report or to give up, use a shell command that writes to the path in the variable, which changes with each turn:

    cat > "$FOCUS_REPORT" <<'END'
    {"status": "done", "summary": "..."}
    END
"""
HOW_TO_REPLY = """
You cannot write the file FOCUS_REPORT, so do not create it. End your reply with one line instead: `FOCUS_REPORT`
and then the report's JSON. To give up, make no edits and let its status be "give_up".
"""


class AgentReport(Shape):
    model_config = ConfigDict(extra="ignore")

    status: Literal["done", "give_up"]
    summary: str = ""
    process: str = ""
    journal: str = ""
    insights: str = ""
    cost: float | None = None

    @field_validator("summary", "process", "journal", "insights", mode="before")
    @classmethod
    def _as_text(cls, note: Any) -> str:
        """Models often write a note as a list, and a paid turn is not lost for that."""
        lines = note if isinstance(note, list) else [] if note is None else [note]
        return clean("\n".join(map(str, lines)))

    @field_validator("cost", mode="before")
    @classmethod
    def _known(cls, cost: Any) -> Any:
        return cost if type(cost) in (int, float) and 0 <= cost < 1e9 else None


def report_in_line(line: str) -> bytes | None:
    """The report in a line of a reply, with or without the Markdown that models put around it."""
    match = _SPOKEN.fullmatch(line)
    return match[1].encode() if match else None


def parse_report(data: bytes | None) -> AgentReport | None:
    text = (data or b"").decode("utf-8-sig", "replace")
    if not text.strip():
        return None
    try:
        return AgentReport.model_validate(json.loads(text, strict=False))  # line breaks may be left unescaped
    except ValidationError:
        raise ProgramError('The agent\'s report must be a JSON object whose `status` is "done" or "give_up".') from None
    except (ValueError, RecursionError):
        raise ProgramError("The agent's report is not valid JSON in UTF-8.") from None
