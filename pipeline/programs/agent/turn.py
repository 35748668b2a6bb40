"""The protocol that every agent speaks: its brief, its report, and what its ending means."""

import io
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pipeline.core.errors import ProgramError
from pipeline.core.settings import AgentSettings
from pipeline.core.text import clip, without_paths
from pipeline.programs.agent import home as homes
from pipeline.programs.agent.command import expand
from pipeline.programs.agent.events import TurnProgress
from pipeline.programs.agent.presets import PRESETS, Preset
from pipeline.programs.agent.report import (
    HOW_TO_REPLY,
    HOW_TO_WRITE,
    MAX_BYTES,
    AgentReport,
    parse_report,
    report_in_line,
)
from pipeline.programs.launcher import Launcher, read_output
from pipeline.sandbox.job import Checkout, Exit, Job

MAX_NOTE = 4000
MAX_EVENTS = 32 << 20
# silent: exit 0 with no report; failed: it did not run properly
Status = Literal["done", "give_up", "silent", "failed"]


@dataclass(frozen=True)
class TurnResult:
    status: Status
    failure: str  # why it failed, in our words only, so it may be published
    summary: str
    process: str
    journal: str
    insights: str
    usd: float | None
    tokens: int | None
    exit: Exit


def can_resume(agent: AgentSettings, home: Path) -> bool:
    """Whether the agent's own thread survives in `home`."""
    thread = homes.recall(home)
    if not (thread and agent.preset):
        return bool(thread)
    preset = PRESETS[agent.preset]
    pattern, text = (part.replace("$thread", thread) for part in (preset.memory, preset.memory_has))
    return bool(preset.resume) and homes.holds(home, pattern, text)


def generated_files(agent: AgentSettings) -> tuple[str, ...]:
    """Patterns for what the agent's program leaves in the tree."""
    return PRESETS[agent.preset].generated_files if agent.preset else ()


def runs_commands(agent: AgentSettings) -> bool:
    return not agent.preset or PRESETS[agent.preset].has_shell


def run_agent(
    launcher: Launcher,
    agent: AgentSettings,
    checkout: Checkout,
    home: Path,
    brief: str,
    context: Mapping[str, Any],
    resume: bool,
    variables: Mapping[str, str] = {},
    on_output: Callable[[str], None] = lambda line: None,
) -> TurnResult:
    """Give the agent one turn in `checkout.tree`. With `resume` it continues its thread, if that survives in `home`.

    `on_output` gets each line of the brief and of all that the program says, without secrets.
    """
    preset = PRESETS[agent.preset] if agent.preset else None
    thread = homes.recall(home) if resume and can_resume(agent, home) else None
    home.mkdir(parents=True, exist_ok=True)
    home.chmod(0o700)  # an earlier turn may have closed it
    if preset:
        brief += "\n" + (HOW_TO_WRITE if preset.has_shell else HOW_TO_REPLY)
    progress = TurnProgress() if preset else TurnProgress(failure="")

    def on_line(line: str) -> None:
        on_output(line)
        if preset:
            _read_line(preset, progress, home, line)

    for line in launcher.secrets.scrub(brief).split("\n"):
        on_output(line)
    with launcher.scratch() as scratch:
        stdin = brief.encode(errors="replace")
        env = _write_inputs(scratch, stdin, context) | {**variables, "FOCUS_RESUME": "1" if thread else "0"}
        job = Job(checkout, scratch, env, home, stdin, on_line, on_output)
        program = expand(launcher, agent, job, home, thread, context.get("editable", ()))
        if not thread:
            _start_afresh(preset, home)
        ended = launcher.run(program, job)
        if preset and preset.events_file:
            _read_events_file(preset, progress, scratch / preset.events_file)
        report, unreadable = _read_report(progress, Path(env["FOCUS_REPORT"]))
    if preset:
        _forget_unopened_thread(preset, progress, home, ended)
        _subtract_earlier_turns(preset, progress, home)

    failure = _failure(ended, report, progress.failure, unreadable)
    trees = (checkout.tree, checkout.tree.resolve())
    named = {home: "~", home.resolve(): "~", scratch: "$TMPDIR"}

    def note(name: str) -> str:
        text = launcher.secrets.scrub(getattr(report, name, ""))
        return clip(without_paths(text, trees, named), MAX_NOTE).strip()

    return TurnResult(
        status=_status(failure, report),
        failure=failure,
        summary=note("summary"),
        process=note("process"),
        journal=note("journal"),
        insights=note("insights"),
        usd=_cost(agent, ended, progress, report, failed=bool(failure)),
        tokens=progress.tokens,
        exit=ended,
    )


def _write_inputs(scratch: Path, brief: bytes, context: Mapping[str, Any]) -> dict[str, str]:
    """Gives the variables that tell the agent where its files are."""
    files = {"BRIEF": scratch / "brief.md", "CONTEXT": scratch / "context.json", "REPORT": scratch / "report.json"}
    files["BRIEF"].write_bytes(brief)
    files["CONTEXT"].write_text(json.dumps(dict(context)), encoding="utf-8")
    return {f"FOCUS_{name}": str(path) for name, path in files.items()}


def _read_report(progress: TurnProgress, file: Path) -> tuple[AgentReport | None, str]:
    """The report, if there is one, and why it cannot be read, if it cannot."""
    try:
        return parse_report(progress.inline_report or read_output(file, MAX_BYTES)), ""
    except ProgramError as error:
        return None, str(error)


def _status(failure: str, report: AgentReport | None) -> Status:
    if failure:
        return "failed"
    return report.status if report else "silent"


def _cost(
    agent: AgentSettings, ended: Exit, progress: TurnProgress, report: AgentReport | None, *, failed: bool
) -> float | None:
    if ended.usd is not None and agent.gateways:
        return ended.usd
    reported = report.cost if report else None
    if agent.preset:
        reported = progress.usd  # a preset's report is written by a model, which can only guess the cost
    # With no gateway, a sealed sandbox proves only that a turn which failed spent nothing; one that works must say its cost.
    if reported is None and failed:
        return ended.usd
    return reported


def _start_afresh(preset: Preset | None, home: Path) -> None:
    for name in (homes.MARKER, homes.USD, homes.TOKENS):
        homes.clear(home, name)
    if preset and preset.names_thread:
        return
    if preset and preset.memory:
        homes.clear(home, preset.memory)
    homes.remember(home, "unnamed")


def _read_line(preset: Preset, progress: TurnProgress, home: Path, line: str) -> None:
    known = progress.thread
    if not preset.has_shell and (inline_report := report_in_line(line)):
        progress.inline_report = inline_report
    if not preset.events_file:
        progress.read_event(preset.read, line)
    if progress.thread and not known:  # at once, since the controller may not outlive the turn
        homes.remember(home, progress.thread)


def _read_events_file(preset: Preset, progress: TurnProgress, file: Path) -> None:
    with suppress(ProgramError):  # the turn then stays unfinished
        data = read_output(file, MAX_EVENTS) or b""
        for event in io.BytesIO(data) if file.suffix == ".jsonl" else [data]:
            progress.read_event(preset.read, event)


def _forget_unopened_thread(preset: Preset, progress: TurnProgress, home: Path, ended: Exit) -> None:
    if preset.names_thread and not progress.thread and not ended.timed_out:
        homes.clear(home, homes.MARKER)  # a thread that the tool cannot open would fail every resume


def _subtract_earlier_turns(preset: Preset, progress: TurnProgress, home: Path) -> None:
    if preset.cumulative and progress.usd:
        progress.usd = homes.increase(home, homes.USD, progress.usd)
    if preset.cumulative and progress.tokens:
        progress.tokens = int(homes.increase(home, homes.TOKENS, progress.tokens))


def _failure(ended: Exit, report: AgentReport | None, told: str, unreadable: str) -> str:
    if ended.over_budget and not (report and report.status == "done" and ended.ok and not told):
        return "The agent was stopped: its next request could have passed `budget.usd`."
    if report and report.status == "give_up":
        return ""
    if ended.timed_out:
        return "The agent timed out. If it needs longer, raise its `timeout_seconds`."
    if told:
        return f"The agent {told}, and {ended.ending}."
    return unreadable if ended.ok else f"The agent {ended.ending}."
