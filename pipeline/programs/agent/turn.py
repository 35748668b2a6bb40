"""The protocol that every agent speaks: its brief, its report, and what its ending means."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeFloat, ValidationError

from pipeline.core.errors import ProgramError
from pipeline.core.settings import AgentSettings
from pipeline.core.shape import Shape
from pipeline.core.text import clip
from pipeline.programs.agent.home import put
from pipeline.programs.job import Exit, Job, Site
from pipeline.programs.launcher import Launcher, read_output

MAX_REPORT = 1 << 20
MAX_NOTE = 4000
_THREAD = ".focus-thread"


@dataclass(frozen=True)
class Turn:
    status: Literal["done", "give_up", "silent", "failed"]  # silent: exit 0 with no word; failed: execution trouble
    trouble: str  # why it failed, in our words only, so it may be published
    summary: str
    process: str
    journal: str
    insights: str
    usd: float | None
    tokens: int | None
    exit: Exit


class Report(Shape):
    model_config = ConfigDict(extra="ignore")

    status: Literal["done", "give_up"]
    summary: str = ""
    process: str = ""
    journal: str = ""
    insights: str = ""
    cost: NonNegativeFloat | None = None


def can_resume(agent: AgentSettings, home: Path) -> bool:
    """Whether the agent's own thread survives in `home`."""
    return (home / _THREAD).is_file()


def litter(agent: AgentSettings) -> tuple[str, ...]:
    """Patterns for what the agent's program leaves in the tree."""
    return ()


def run_agent(
    launcher: Launcher,
    agent: AgentSettings,
    site: Site,
    home: Path,
    brief: str,
    context: Mapping[str, Any],
    resume: bool,
) -> Turn:
    """Give the agent one turn in `site.tree`."""
    home.mkdir(parents=True, exist_ok=True)
    put(home, _THREAD, "")
    with launcher.scratch() as scratch:
        files = {"BRIEF": scratch / "brief.md", "CONTEXT": scratch / "context.json", "REPORT": scratch / "report.json"}
        files["BRIEF"].write_text(brief, encoding="utf-8")
        files["CONTEXT"].write_text(json.dumps(context), encoding="utf-8")
        env = {f"FOCUS_{name}": str(path) for name, path in files.items()} | {"FOCUS_RESUME": str(int(resume))}
        program = agent.model_copy(update={"command": (*agent.command, *agent.args)})
        ended = launcher.run(program, Job(site, scratch, env, home, brief.encode()))
        report, trouble = None, ""
        try:
            if data := read_output(files["REPORT"], MAX_REPORT):
                report = Report.model_validate_json(data.decode("utf-8-sig", "replace"))
        except (ProgramError, ValidationError):
            trouble = "The agent's report could not be read."
    if not ended.ok:
        trouble = f"The agent {ended.ending}."
    if report and report.status == "give_up":
        trouble = ""

    def note(name: str) -> str:
        return clip(launcher.secrets.scrub(getattr(report, name, "")).replace(f"{site.tree}/", ""), MAX_NOTE)

    status = "failed" if trouble else report.status if report else "silent"
    usd = ended.usd if ended.usd is not None else report and report.cost
    return Turn(status, trouble, note("summary"), note("process"), note("journal"), note("insights"), usd, None, ended)
