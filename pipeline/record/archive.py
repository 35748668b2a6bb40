"""A record and its comments as one value, which `replay` and the report read, live or from a file."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError, field_serializer

from pipeline.core.artifacts import Candidate, Draft
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.errors import RecordError
from pipeline.core.shape import Shape, explain
from pipeline.forge.base import Comment, Forge
from pipeline.git.repo import Repo
from pipeline.record import layout
from pipeline.record.situation import Situation

MAX_BYTES = 2 << 30
MAX_DIFF = 100_000  # characters


class Archive(Shape):
    archive: Literal[1] = 1
    issue: int
    login: str  # the controller's account
    comments: tuple[Comment, ...]
    files: dict[str, str]  # the record's tree
    trees: dict[str, str]  # each commit that the record keeps -> its tree
    diffs: dict[str, str] = Field(default_factory=dict)  # by checkpoint id; only an export holds them
    situation: Situation | None = None  # when the report or the export was made
    _repo: Repo | None = None  # where a live archive finds them, once they are asked for

    @classmethod
    def of(cls, forge: Forge, repo: Repo, issue: int, head: str | None) -> "Archive":
        files = repo.files(head) if head else {}
        archive = cls(
            issue=issue,
            login=forge.login(),
            comments=tuple(forge.comments(issue)),
            files={path: repo.data(entry).decode(errors="replace") for path, entry in files.items()},
            trees=_kept(repo, head),
        )
        archive._repo = repo
        return archive

    @classmethod
    def load(cls, file: Path) -> "Archive":
        try:
            if file.stat().st_size > MAX_BYTES:
                raise RecordError(f"{file} is over 2 GiB, too large for an export. Replay from the forge instead.")
            return cls.model_validate_json(file.read_text(encoding="utf-8-sig"))
        except (OSError, UnicodeDecodeError, ValidationError) as error:
            why = explain(error) if isinstance(error, ValidationError) else str(error)
            raise RecordError(
                f"{file} is not a readable export ({why}). Make one with `focus replay --export`."
            ) from None

    def read(self, path: str) -> bytes | None:
        return self.files[path].encode() if path in self.files else None

    def log(self) -> Iterator[str]:
        """The text of each checkpoint, oldest first."""
        return (line for batch in layout.series(self.read, "log") for line in batch)

    def diff(self, checkpoint: Checkpoint) -> str:
        """A candidate against its parent, or a PR against the base. Empty for any other checkpoint."""
        match checkpoint.artifact:
            case Candidate(parent_sha=old) if checkpoint.candidate_sha:
                new = checkpoint.candidate_sha
            case Draft(head_sha=new):
                old = checkpoint.base_sha
            case _:
                return ""
        if not (self._repo and self._repo.has(old) and self._repo.has(new)):
            return self.diffs.get(checkpoint.id, "")
        text = self._repo.patch(old, new)
        return text if len(text) <= MAX_DIFF else f"{text[:MAX_DIFF]}\n… The rest is in `git diff {old} {new}`.\n"

    @field_serializer("diffs")
    def _every_diff(self, _: dict[str, str]) -> dict[str, str]:
        diffs = {}
        for line in self.log():
            with suppress(RecordError):  # a damaged record can be exported too; `replay` names the damage
                checkpoint = Checkpoint.parse(line)
                diffs[checkpoint.id] = self.diff(checkpoint)
        return {name: text for name, text in diffs.items() if text}


def _kept(repo: Repo, head: str | None) -> dict[str, str]:
    """The record's commits follow each other by their first parents; the commits that it keeps are the other parents."""
    trees: dict[str, str] = {}
    while head and repo.entry(head, layout.STATE):
        head, *kept = repo.parents(head) or [""]
        trees |= {sha: repo.tree_id(sha) for sha in kept}
    return trees
