"""`focus replay` and `focus report`, which read the record or an export of it."""

from contextlib import suppress
from pathlib import Path

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.connection import Connection
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.errors import ContractError, RecordError
from pipeline.core.issue import parse_contract
from pipeline.core.settings import load_settings
from pipeline.core.state import fold
from pipeline.core.step import ObservedPR, rest
from pipeline.core.text import plural
from pipeline.record.archive import Archive
from pipeline.record.replay import replay
from pipeline.record.situation import Situation
from pipeline.render.html import page


def load_archive(issue: int | None, source: Path | None, *, with_situation: bool) -> Archive:
    if source:
        return Archive.load(source)
    connection = Connection(load_settings())
    archive = connection.archive(issue)
    if with_situation:
        with suppress(RecordError):  # a damaged record can be exported too; `replay` names the damage
            return archive.model_copy(update={"situation": _situation(connection, archive)})
    return archive


def _situation(connection: Connection, archive: Archive) -> Situation:
    issue, focus = connection.forge.issue(archive.issue), None
    why = "The issue is closed, unlabelled or gone."
    if issue and not connection.forge.can_write(issue.author):
        why = "The issue is ignored: its author has no write access."
    elif issue:
        try:
            focus = parse_contract(issue.body)
            why = f"The issue has `status: {focus.status}`."
        except ContractError as error:
            why = f"The issue is not a valid Focus: {error}"
    if issue and focus and focus.status == "active":
        active = ActiveFocus(connection, issue, focus)
        return Situation.of(active.next_step(), focus, active.observed.prs, active.record.ref.state.lease)
    # No run looks at this issue, so its record may not know that a PR was merged or closed.
    branches = sorted({draft.branch for draft in fold(map(Checkpoint.parse, archive.log())).prs.drafts})
    found = connection.forge.pull_requests(branches) if branches else []
    prs = [ObservedPR(pr.number, pr.head, pr.head_sha, pr.state, pr.draft, pr.url) for pr in found]
    return Situation.of(rest("no_active_focus", why), focus, prs, None)


def write_report(output: Path, issue: int | None, source: Path | None) -> None:
    output.write_text(page(load_archive(issue, source, with_situation=True)), encoding="utf-8")
    print(f"The report is in {output}.")


def check(issue: int | None, source: Path | None, export: Path | None) -> None:
    archive = load_archive(issue, source, with_situation=export is not None)
    if export:
        export.write_text(archive.model_dump_json(), encoding="utf-8")
    result = replay(archive)
    for line in result.ignored:
        print(f"Ignored: {line}")
    if result.problems:
        raise RecordError(
            "\n".join(
                [f"Replay of issue {archive.issue} found {plural(len(result.problems), 'problem')}:", *result.problems]
            )
        )
    checked = plural(len(result.state.checkpoints), "checkpoint")
    print(f"Issue {archive.issue} replays clean: {checked} checked, {plural(result.verdicts, 'verdict')} given again.")
