"""A record and its comments as one value, which `replay` and the report read, live or from a file."""

from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from pipeline.core.errors import RecordError
from pipeline.core.shape import Shape, explain
from pipeline.forge.base import Comment, Forge
from pipeline.git.repo import Repo
from pipeline.record import layout

MAX_BYTES = 2 << 30


class Archive(Shape):
    archive: Literal[1] = 1
    issue: int
    login: str  # the controller's account
    comments: tuple[Comment, ...]
    files: dict[str, str]  # the record's tree
    trees: dict[str, str]  # each commit that the record keeps -> its tree

    @classmethod
    def of(cls, forge: Forge, repo: Repo, issue: int, head: str | None) -> "Archive":
        files = repo.files(head) if head else {}
        return cls(
            issue=issue,
            login=forge.login(),
            comments=tuple(forge.comments(issue)),
            files={path: repo.data(entry).decode(errors="replace") for path, entry in files.items()},
            trees=_kept(repo, head),
        )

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


def _kept(repo: Repo, head: str | None) -> dict[str, str]:
    """The record's commits follow each other by their first parents; the commits that it keeps are the other parents."""
    trees: dict[str, str] = {}
    while head and repo.entry(head, layout.STATE):
        head, *kept = repo.parents(head) or [""]
        trees |= {sha: repo.tree_id(sha) for sha in kept}
    return trees
