"""What each tool's events say about a turn. Code that a model wrote can forge them, so their shape is never assumed."""

import json
from collections.abc import Callable
from dataclasses import dataclass

_LIMIT = "stopped at its own limit of cost or steps"
_API = "got no usable answer from its model"


@dataclass
class TurnProgress:
    """A turn as its tool tells it. It has failed until the tool says that it finished, whatever the exit code."""

    thread: str | None = None
    usd: float | None = None
    tokens: int | None = None
    failure: str = "stopped before its turn was finished"
    inline_report: bytes = b""  # the report of an agent that cannot write one

    def add_usage(self, usd: object, *tokens: object) -> None:
        """Tools write 0 for a model whose price they do not know, so 0 is unknown."""
        if isinstance(usd, int | float) and 0 < usd < 1e9:
            self.usd = (self.usd or 0) + usd
        if count := sum(part for part in tokens if isinstance(part, int) and 0 < part < 1e12):
            self.tokens = (self.tokens or 0) + count

    def read_event(self, reader: "Reader", text: str | bytes) -> None:
        try:
            event = json.loads(text)
        except (ValueError, RecursionError):
            return
        reader(self, event)


Reader = Callable[[TurnProgress, object], None]


def claude_code(progress: TurnProgress, event: object) -> None:
    match event:
        case {"type": "system", "subtype": "init", "session_id": str(thread)}:
            progress.thread = thread
        case {"type": "result", "is_error": failed, "subtype": subtype, "modelUsage": dict(models)}:
            progress.usd = progress.tokens = None  # a turn may have several results, each with the totals so far
            for usage in (usage for usage in models.values() if isinstance(usage, dict)):
                kinds = ("input", "output", "cacheReadInput", "cacheCreationInput")
                progress.add_usage(usage.get("costUSD"), *(usage.get(f"{kind}Tokens") for kind in kinds))
            progress.failure = (
                _LIMIT if subtype in ("error_max_budget_usd", "error_max_turns") else _API if failed else ""
            )


def codex(progress: TurnProgress, event: object) -> None:
    match event:
        case {"type": "thread.started", "thread_id": str(thread)}:
            progress.thread = thread
        case {"type": "turn.completed", "usage": dict(usage)}:
            progress.add_usage(None, usage.get("input_tokens"), usage.get("output_tokens"))
            progress.failure = ""
        case {"type": "turn.failed"}:
            progress.failure = _API


def gemini(progress: TurnProgress, event: object) -> None:
    match event:
        case {"type": "init", "session_id": str(thread)}:
            progress.thread = thread
        case {"type": "result", "status": status, "stats": dict(stats)}:
            progress.add_usage(None, stats.get("total_tokens"))
            progress.failure = "" if status == "success" else _API


def aider(progress: TurnProgress, event: object) -> None:
    match event:
        case {"event": "message_send_starting"}:
            progress.failure = _API
        case {"event": "message_send", "properties": dict(sent)}:
            progress.add_usage(sent.get("cost"), sent.get("total_tokens"))
            progress.failure = ""


def mini_swe_agent(progress: TurnProgress, event: object) -> None:
    match event:
        case {"info": {"exit_status": str(status), "model_stats": {"instance_cost": usd}}, "messages": list(messages)}:
            progress.add_usage(usd)
            for message in messages:
                match message:
                    case {"extra": {"response": {"usage": {"total_tokens": tokens}}}}:
                        progress.add_usage(None, tokens)
            endings = {"Submitted": "", "LimitsExceeded": _LIMIT, "TimeExceeded": _LIMIT, "": progress.failure}
            progress.failure = endings.get(status, _API)


def opencode(progress: TurnProgress, event: object) -> None:
    match event:
        case {"sessionID": str(thread)}:
            progress.thread = thread
    match event:
        case {"type": "step_finish", "part": {"reason": reason, "cost": usd, "tokens": dict(tokens)}}:
            progress.add_usage(usd, tokens.get("total"))
            progress.failure = "" if reason == "stop" else TurnProgress.failure
        case {"type": "error"}:
            progress.failure = _API
