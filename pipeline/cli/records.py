"""`focus replay` and `focus report`, which read the record or an export of it."""

from pathlib import Path

from pipeline.controller.connection import Connection
from pipeline.core.errors import RecordError
from pipeline.core.settings import load_settings
from pipeline.core.text import plural
from pipeline.record.archive import Archive
from pipeline.record.replay import replay
from pipeline.render.html import page


def load_archive(issue: int | None, source: Path | None) -> Archive:
    return Archive.load(source) if source else Connection(load_settings()).archive(issue)


def write_report(output: Path, issue: int | None, source: Path | None) -> None:
    output.write_text(page(load_archive(issue, source)), encoding="utf-8")
    print(f"The report is in {output}.")


def check(issue: int | None, source: Path | None, export: Path | None) -> None:
    archive = load_archive(issue, source)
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
