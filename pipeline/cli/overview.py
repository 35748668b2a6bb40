"""`focus status`: where the work stands. It takes no lease and writes nothing."""

import json
import shutil
import sys
import textwrap
from typing import Any

from pipeline.core.checkpoint import Baseline, RunError
from pipeline.core.headline import ending, headline, why
from pipeline.core.history import Attempt
from pipeline.core.settings import load_settings
from pipeline.core.text import one_line, plural
from pipeline.record.writer import is_live
from pipeline.stages.connection import Connection
from pipeline.stages.context import Context

SHOWN = 15


def required_context() -> Context:
    connection = Connection(load_settings())
    return Context(connection, *connection.required())


def show_status(as_json: bool) -> None:
    connection = Connection(load_settings())
    found = connection.active()
    facts = (
        _facts(Context(connection, *found)) if found else {"state": "no_active_focus", "why": connection.none_active}
    )
    print(json.dumps(facts, indent=2) if as_json else "\n".join(map(_wrapped, _lines(facts))))


def _wrapped(line: str) -> str:
    """In a terminal, break between words and leave addresses whole. A pipe gets whole lines."""
    if not sys.stdout.isatty():
        return line
    width = shutil.get_terminal_size().columns
    return textwrap.fill(line, width, subsequent_indent=" " * 10, break_long_words=False, break_on_hyphens=False)


def _facts(ctx: Context) -> dict[str, Any]:
    history, step, lease = ctx.history, ctx.next_step(), ctx.journal.ref.state.lease
    latest_news = (
        "{}. {}".format(*headline(latest)) if (latest := history.wait or history.result) else "Nothing is measured yet."
    )
    if lease and is_live(lease, None):
        latest_news = "A run holds the lease" + (f", in the {lease.step.stage} stage." if lease.step else ".")
    baseline = history.baseline.of(Baseline) if history.baseline else None
    cap = ctx.focus.budget.rollout_cap(baseline.cases + baseline.held_out) if baseline else ctx.focus.budget.rollouts
    spend = ctx.journal.spend
    return {
        "state": step.state,
        "why": step.says if step.do == "rest" else latest_news,
        "next": "Does nothing, and pays for nothing." if step.do == "rest" else step.says,
        "next_step": None if step.do == "rest" else step.do,
        "issue": ctx.issue.number,
        "url": ctx.issue.url,
        "goal": ctx.focus.goal,
        "base_sha": ctx.observed.base_sha,
        "baseline_score": baseline.score if baseline else None,
        "error": history.error.of(RunError).error if history.error else None,
        "pr": next((pr.url for pr in ctx.observed.prs if pr.state == "open"), None),
        "attempts": [_attempt(attempt) for attempt in history.attempts.values()],
        "attempts_used": history.charged,
        "stall": history.stall,
        "spend": {**spend.model_dump(exclude={"dearest_turn", "dearest_rollout"}), "text": str(spend)},
        "budget": {**ctx.focus.budget.model_dump(), "rollouts": cap},
    }


def _attempt(attempt: Attempt) -> dict[str, Any]:
    judged = attempt.judged
    return {
        "attempt": attempt.number,
        "outcome": attempt.outcome,
        "promoted": bool(judged and judged.promoted),
        "gain": judged.verdict.gain if judged else None,
        "candidate_sha": attempt.candidate.candidate_sha if attempt.candidate else None,
        "standing": ending(attempt),
        "reason": attempt.reason,
    }


def _lines(facts: dict[str, Any]) -> list[str]:
    lines = [f"State:    {facts['state']}", f"Why:      {facts['why']}"]
    if "issue" not in facts:
        return lines
    budget, attempts = facts["budget"], facts["attempts"]
    caps = [plural(budget["rollouts"], "rollout")] if budget["rollouts"] is not None else []
    caps += [f"${budget['usd']:,.2f}"] if budget["usd"] is not None else []
    caps = [
        f"{facts['attempts_used']} of {plural(budget['attempts'], 'attempt')} used",
        *(f"at most {cap}" for cap in caps),
    ]
    return [
        f"Focus:    {one_line(facts['goal'])}",
        f"Issue:    {facts['url']}",
        *lines,
        f"Next run: {facts['next']}",
        f"Spent:    {facts['spend']['text']}",
        f"Budget:   {'; '.join(caps)}",
        *(
            [f"Stall:    {facts['stall']} in a row with no gain; it stops at {budget['stall']}"]
            if facts["stall"]
            else []
        ),
        *([""] if attempts else []),
        *([f"`focus report` has {plural(len(attempts) - SHOWN, 'earlier attempt')}."] if len(attempts) > SHOWN else []),
        *(f"Attempt {a['attempt']} {a['standing']}. {why(a['reason'])}" for a in attempts[-SHOWN:]),
    ]
