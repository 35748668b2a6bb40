"""What each tool's events say about a turn. Code that a model wrote can forge them, so their shape is never assumed."""

import json
from collections.abc import Callable
from dataclasses import dataclass

_LIMIT = "stopped at its own limit of cost or steps"
_API = "got no usable answer from its model"


@dataclass
class Tally:
    """A turn as its tool tells it. It is trouble until the tool says that it finished, whatever the exit code."""

    thread: str | None = None
    usd: float | None = None
    tokens: int | None = None
    trouble: str = "stopped before its turn was finished"
    said: bytes = b""  # the report of an agent that cannot write one

    def spend(self, usd: object, *tokens: object) -> None:
        """Tools write 0 for a model whose price they do not know, so 0 is unknown."""
        if isinstance(usd, int | float) and 0 < usd < 1e9:
            self.usd = (self.usd or 0) + usd
        if count := sum(part for part in tokens if isinstance(part, int) and 0 < part < 1e12):
            self.tokens = (self.tokens or 0) + count

    def hear(self, reader: "Reader", text: str | bytes) -> None:
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return
        reader(self, event)


Reader = Callable[[Tally, object], None]


def claude_code(tally: Tally, event: object) -> None:
    match event:
        case {"type": "system", "subtype": "init", "session_id": str(thread)}:
            tally.thread = thread
        case {"type": "result", "is_error": failed, "subtype": subtype, "modelUsage": dict(models)}:
            tally.usd = tally.tokens = None  # a turn may have several results, each with the totals so far
            for usage in (usage for usage in models.values() if isinstance(usage, dict)):
                kinds = ("input", "output", "cacheReadInput", "cacheCreationInput")
                tally.spend(usage.get("costUSD"), *(usage.get(f"{kind}Tokens") for kind in kinds))
            tally.trouble = _LIMIT if subtype in ("error_max_budget_usd", "error_max_turns") else _API if failed else ""


def codex(tally: Tally, event: object) -> None:
    match event:
        case {"type": "thread.started", "thread_id": str(thread)}:
            tally.thread = thread
        case {"type": "turn.completed", "usage": dict(usage)}:
            tally.spend(None, usage.get("input_tokens"), usage.get("output_tokens"))
            tally.trouble = ""
        case {"type": "turn.failed"}:
            tally.trouble = _API


def gemini(tally: Tally, event: object) -> None:
    match event:
        case {"type": "init", "session_id": str(thread)}:
            tally.thread = thread
        case {"type": "result", "status": status, "stats": dict(stats)}:
            tally.spend(None, stats.get("total_tokens"))
            tally.trouble = "" if status == "success" else _API


def aider(tally: Tally, event: object) -> None:
    match event:
        case {"event": "message_send_starting"}:
            tally.trouble = _API
        case {"event": "message_send", "properties": dict(sent)}:
            tally.spend(sent.get("cost"), sent.get("total_tokens"))
            tally.trouble = ""


def mini_swe_agent(tally: Tally, event: object) -> None:
    match event:
        case {"info": {"exit_status": str(status), "model_stats": {"instance_cost": usd}}, "messages": list(messages)}:
            tally.spend(usd)
            for message in messages:
                match message:
                    case {"extra": {"response": {"usage": {"total_tokens": tokens}}}}:
                        tally.spend(None, tokens)
            endings = {"Submitted": "", "LimitsExceeded": _LIMIT, "TimeExceeded": _LIMIT, "": tally.trouble}
            tally.trouble = endings.get(status, _API)


def opencode(tally: Tally, event: object) -> None:
    match event:
        case {"sessionID": str(thread)}:
            tally.thread = thread
    match event:
        case {"type": "step_finish", "part": {"reason": reason, "cost": usd, "tokens": dict(tokens)}}:
            tally.spend(usd, tokens.get("total"))
            tally.trouble = "" if reason == "stop" else Tally.trouble
        case {"type": "error"}:
            tally.trouble = _API
