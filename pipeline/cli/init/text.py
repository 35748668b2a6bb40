"""The text of focus.toml, and of a drafted Focus."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pipeline.cli.init.project import Table
from pipeline.core.result import Result
from pipeline.core.scores import rollout_passes
from pipeline.core.text import plural

MAX_TARGETS = 20
_HEAD = "# Settings for focus-optimizer. They hold no secret, so commit them. `focus doctor` checks them.\n"
_ABOUT = {
    "forge": "Where the Focus issue and the Draft PR live.",
    "policy": "What a patch may touch, as gitignore patterns. Under `add`, only new files. Only the evaluator reads `hidden`.",
    "setup": "Runs once on each base. Later programs get what it leaves in the checkout, read-only.",
    "evaluator": "Scores each commit, in the sandbox. With `evidence`, a preset shows the agent a failure's input and output.",
    "tests": "A patch must not break these.",
    "agents": "Writes the patches. If it gives up, the next agent takes over.",
    "gateways": "Adds the key to requests outside the sandbox. With `prices` it also meters them, for `budget.usd`.",
}
_NO_AGENT = """
# PATH has no coding agent that works in this sandbox. Install one, then fill this in.
# [[agents]]
# name = "claude"
# preset = "claude-code"   # or codex, gemini, aider, mini-swe-agent, opencode; or `command = ["my-agent"]`
# gateways = ["model"]
#
# [gateways.model]
# upstream = "https://api.anthropic.com"
# key_env = "ANTHROPIC_API_KEY"
# url_env = "ANTHROPIC_BASE_URL"
"""


def settings_text(tables: Table, agents: list[Table], gateways: dict[str, Table]) -> str:
    parts = [(name, f"[{name}]", table) for name, table in tables.items() if table]
    parts += [("agents", "[[agents]]", agent) for agent in agents]
    parts += [("gateways", f"[gateways.{name}]", gateway) for name, gateway in gateways.items()]
    about, text = dict(_ABOUT), _HEAD
    for name, header, table in parts:
        text += f"\n# {about.pop(name)}\n" if name in about else "\n"
        text += f"{header}\n" + "".join(f"{key} = {_toml(value)}\n" for key, value in table.items())
    return text if agents else text + _NO_AGENT


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str) and "\n" in value and "'''" not in value:
        return f"'''\n{value}'''"
    return json.dumps(value, ensure_ascii=False)


def failing(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.scores and not rollout_passes(result.scores)]


def _family(case: str) -> str:
    """A glob for a test with all its parameters."""
    return re.sub(r"\[.*\]$", "[*]", case)


def _blocking(failed: Sequence[Result]) -> list[str]:
    """The criteria that the first failing case misses."""
    if not failed:
        return ["pass"]
    scores = failed[0].scores or {}
    missed = [name for name in scores if not rollout_passes(scores, [name])]
    return ["pass"] if "pass" in missed else missed


def _target_names(results: Sequence[Result], blocking: list[str]) -> list[str]:
    """For each case that fails a blocking criterion, its id; or its family's glob, where there are too many."""
    # A target with no score on a blocking criterion could never be measured.
    unfit = {result.case for result in results if not set(blocking) <= set(result.scores or ())}
    cases = [
        result.case
        for result in results
        if result.scores and result.case not in unfit and not rollout_passes(result.scores, blocking)
    ]
    if len(cases) <= MAX_TARGETS:
        return cases
    split = set(map(_family, unfit))
    return [case if _family(case) in split else _family(case) for case in cases]


def holdout_patterns(held: Sequence[str], visible: Sequence[str]) -> list[str]:
    """For each case, the shortest beginning that ends at a separator and that no visible id has; else its id."""

    def beginnings(case: str) -> list[str]:
        return [case[: cut.end()] for cut in re.finditer(r"::|[/\[-]", case)]

    taken = {start for case in visible for start in beginnings(case)}
    return sorted({next((f"{start}*" for start in beginnings(case) if start not in taken), case) for case in held})


def _item(case: str) -> str:
    return f"  - {json.dumps(case, ensure_ascii=not case.isprintable())}"


def focus_text(results: Sequence[Result], holdout: Sequence[str] = ()) -> tuple[str, str]:
    """An issue's title and body. With no failure to go by, every case is a target."""
    failed = failing(results)
    blocking = _blocking(failed)
    names = _target_names(results, blocking)
    targets = list(dict.fromkeys(names))[:MAX_TARGETS]
    count = sum(name in targets for name in names)
    title = f"Make {plural(count, 'failing case')} pass" if targets else "Make every case pass"
    lines = ["focus: 1", "status: active", f"goal: {title}.  # the agent reads this, so say what should work"]
    lines.append(f"blocking: {json.dumps(blocking, ensure_ascii=False)}")
    if targets:
        lines.append(f"targets:  # of {len(failed):,} that fail" if count < len(failed) else "targets:")
        lines += map(_item, targets)
    if holdout:
        lines += ["holdout:  # the cases in hidden files", *map(_item, holdout)]
    return title, "\n".join(["```yaml", *lines, "budget: {attempts: 5}", "```", ""])
