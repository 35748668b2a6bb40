"""The comments that show an issue's checkpoints: which are there intact, and posting those that are not."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from pipeline.core.checkpoint import Checkpoint, checkpoint_lines
from pipeline.core.errors import RecordError
from pipeline.forge.base import Comment, Forge

MAX_COMMENTS = 2450  # GitHub refuses the 2,501st; the margin lets a step that has begun be recorded
Render = Callable[[Sequence[Checkpoint]], str]


class CheckpointComments:
    def __init__(self, forge: Forge, issue: int, render: Render) -> None:
        self._forge, self._issue, self._render = forge, issue, render
        self._unposted: list[dict[str, Checkpoint]] = []  # each batch's lines that no comment holds
        self._urls: dict[str, str] = {}  # checkpoint line -> the URL of a comment that holds it
        self._count = 0

    def read(self) -> list[Comment]:
        comments = self._forge.comments(self._issue)
        self._count = len(comments)
        self._urls |= {line: comment.url for comment in comments for line in checkpoint_lines(comment.body)}
        batches, self._unposted = self._unposted, []
        for batch in batches:
            self.expect(batch)
        return comments

    def expect(self, batch: Mapping[str, Checkpoint]) -> None:
        """These lines of the record belong in one comment."""
        if missing := {line: each for line, each in batch.items() if each.needs_comment and line not in self._urls}:
            self._unposted.append(missing)

    def first_of_ours(self, comments: Sequence[Comment]) -> Comment | None:
        """The first in which the controller's account posted a checkpoint of this issue."""
        with_checkpoints = (comment for comment in comments if self._holds_checkpoint(comment))
        return next((comment for comment in with_checkpoints if comment.author == self._forge.login()), None)

    def _holds_checkpoint(self, comment: Comment) -> bool:
        with suppress(RecordError):
            return any(Checkpoint.parse(line).issue == self._issue for line in checkpoint_lines(comment.body))
        return False

    @property
    def has_unposted(self) -> bool:
        return bool(self._unposted)

    def is_posted(self, checkpoint: Checkpoint) -> bool:
        return not any(checkpoint in batch.values() for batch in self._unposted)

    def url_of(self, checkpoint: Checkpoint) -> str | None:
        return self._urls.get(checkpoint.text())

    def require_room(self) -> None:
        if self._count >= MAX_COMMENTS:
            raise RecordError(
                f"The issue has {self._count:,} comments, and GitHub allows 2,500. Close it and open a new Focus issue."
            )

    def post(self, only: Checkpoint | None = None) -> None:
        """Post each checkpoint that no comment holds intact."""
        for batch in [batch for batch in self._unposted if not only or only in batch.values()]:
            comment = self._forge.comment(self._issue, self._render(list(batch.values())))
            self._count += 1
            self._urls |= dict.fromkeys(batch, comment.url)
            self._unposted.remove(batch)
