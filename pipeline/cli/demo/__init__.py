"""`focus demo`: the real controller, sandbox and gate, on a local forge, with a search for an agent."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.connection import Connection
from pipeline.controller.run import Run
from pipeline.core.errors import FocusError
from pipeline.core.settings import load_settings
from pipeline.forge.local import LocalForge
from pipeline.git import scan
from pipeline.git.repo import Repo
from pipeline.record.layout import pr_branch
from pipeline.render.headline import headline
from pipeline.render.html import page
from pipeline.tasks.dag import execute

HERE = Path(__file__).parent
MARK = "# Written by `focus demo`, which replaces this folder when it runs again.\n"
SETTINGS = """
[forge]
kind = "local"
repo = "forge"

[policy]
allow = ["router.py"]

[evaluator]
preset = "pytest"
command = [{python}, "-m", "pytest"]
evidence = true

[[agents]]
name = "mutation-search"
command = [{python}, {agent}]
read = ["agent"]
"""


def run_demo(folder: Path) -> None:
    print(f"A ticket router with three bugs, a Focus issue and a local forge are in {folder}.\n", flush=True)
    run = Run(load_settings(_set_up(folder.absolute())))
    if not execute(run, alone=True) or not run.found or not run.found.state.prs.offered:
        raise FocusError("The demo did not reach a Draft PR. The lines above say why.")
    _show(run.found)
    report = folder / "focus-report.html"
    report.write_text(page(Connection(run.found.connection.settings).archive(run.found.issue.number)), encoding="utf-8")
    print(f"Look around with `cd {shlex.quote(str(folder))}`, then `focus status` or `focus replay`.")
    print(f"Open the report in a browser: {report}")


def _set_up(folder: Path) -> Path:
    settings = folder / "focus.toml"
    if folder.exists() and any(folder.iterdir()):
        if not (settings.exists() and settings.read_text(encoding="utf-8").startswith(MARK)):
            raise FocusError(f"{folder} holds other files. Name a new folder, as in `focus demo my-demo`.")
        scan.remove(folder)
    (folder / "agent").mkdir(parents=True)
    agent = shutil.copy(HERE / "search.py", folder / "agent")
    quoted = {
        name: json.dumps(str(path), ensure_ascii=False) for name, path in (("python", sys.executable), ("agent", agent))
    }
    settings.write_text(MARK + SETTINGS.format(**quoted), encoding="utf-8")
    forge = LocalForge.create(folder / "forge")
    repo = Repo(Path(forge.repository().git_url))
    files = {file.stem: repo.blob(file.read_bytes()) for file in (HERE / "project").glob("*.txt")}
    repo.git.references.create("refs/heads/main", repo.commit(repo.edit(None, files), [], "Add the ticket router\n"))
    forge.open_issue("Route tickets correctly", (HERE / "project" / "issue.md").read_text(encoding="utf-8"))
    return settings


def _show(active: ActiveFocus) -> None:
    from rich.console import Console
    from rich.markdown import Markdown
    from rich.syntax import Syntax
    from rich.table import Column, Table

    console = Console(highlight=False, markup=False)
    attempt = next(iter(active.state.prs.offered.values()))
    pr = active.connection.forge.pull_requests([pr_branch(active.issue.number, 1)])[0]
    console.rule("The issue's timeline")
    timeline = Table.grid(Column(style="dim", no_wrap=True), Column(), padding=(0, 2))
    for checkpoint in active.state.checkpoints.values():
        timeline.add_row(checkpoint.stage, str(headline(checkpoint)))
    console.print(timeline)
    console.rule("The Draft PR")
    unfolded = re.sub(
        r"<details><summary>(.*)</summary>|</details>", lambda found: f"**{found[1]}**" * bool(found[1]), pr.body
    )
    console.print(Markdown(re.sub(r"\[([^]]+)\]\(file:[^)]+\)", r"\1", unfolded)))
    console.rule("Its diff")
    console.print(
        Syntax(
            active.connection.repo.patch(attempt.baseline.base_sha, pr.head_sha),
            "diff",
            theme="ansi_dark",
            word_wrap=True,
        )
    )
