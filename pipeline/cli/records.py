"""`focus replay`, and the record that it and the report read."""

from pathlib import Path

from pipeline.core.errors import RecordError
from pipeline.core.settings import load_settings
from pipeline.core.text import plural
from pipeline.record.archive import Archive
from pipeline.record.replay import replay
from pipeline.stages.connection import Connection


def load_archive(issue: int | None, source: Path | None) -> Archive:
    return Archive.load(source) if source else Connection(load_settings()).archive(issue)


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
    checked = plural(len(result.history.checkpoints), "checkpoint")
    print(f"Issue {archive.issue} replays clean: {checked} checked, {plural(result.verdicts, 'verdict')} given again.")
