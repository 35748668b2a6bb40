"""The comments that show an issue's checkpoints: which are there intact, and posting those that are not."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from pipeline.core.artifacts import Tests
from pipeline.core.checkpoint import Checkpoint, checkpoint_lines
from pipeline.core.errors import RecordError
from pipeline.forge.base import Comment, Forge

MAX_COMMENTS = 2450  # GitHub refuses the 2,501st; the margin lets a step that has begun be recorded
MAX_SHARED = 40_000  # characters of checkpoints, past which two stages do not share a comment
Render = Callable[[Sequence[Checkpoint]], str]
Batch = dict[str, Checkpoint]  # by its line


class CheckpointComments:
    def __init__(self, forge: Forge, issue: int, render: Render) -> None:
        self.latest: list[Comment] = []  # every comment of the issue, as last read
        self._forge, self._issue, self._render = forge, issue, render
        self._unposted: list[Batch] = []  # each batch's lines that no comment holds
        self._held: list[Checkpoint] = []
        self._urls: dict[str, str] = {}  # checkpoint line -> the URL of a comment that holds it
        self._count = 0

    def read(self) -> list[Comment]:
        self.latest = comments = self._forge.comments(self._issue)
        self._count = len(comments)
        self._urls |= {line: comment.url for comment in comments for line in checkpoint_lines(comment.body)}
        batches, self._unposted = self._unposted, []
        for batch in batches:
            self.expect(batch)
        return comments

    def expect(self, batch: Mapping[str, Checkpoint]) -> None:
        """These lines of the record belong in one comment."""
        missing = {line: each for line, each in batch.items() if each.needs_comment and line not in self._urls}
        if missing and self._unposted and _share_a_comment(self._unposted[-1], missing):
            self._unposted[-1] |= missing
        elif missing:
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
    def poster(self) -> str | None:
        """The account that posted the record's first comment, which is known without asking the forge who we are."""
        return next((each.author for each in self.latest if checkpoint_lines(each.body)), None)

    @property
    def has_unposted(self) -> bool:
        return bool(self._unposted)

    def is_posted(self, checkpoint: Checkpoint) -> bool:
        """One that is held counts: it is posted before this run begins another attempt, or ends."""
        return checkpoint in self._held or not any(checkpoint in batch.values() for batch in self._unposted)

    def url_of(self, checkpoint: Checkpoint) -> str | None:
        return self._urls.get(checkpoint.text())

    def require_room(self) -> None:
        if self._count >= MAX_COMMENTS:
            raise RecordError(
                f"The issue has {self._count:,} comments, and GitHub allows 2,500. Close it and open a new Focus issue."
            )

    def hold(self, checkpoint: Checkpoint) -> None:
        """Leave it for the comment of its attempt's next stage."""
        self._held.append(checkpoint)

    def post_held(self) -> None:
        if self._held:
            self.post(self._held[0])

    def post(self, only: Checkpoint | None = None) -> None:
        """Post each checkpoint that no comment holds intact."""
        wanted, self._held = (only, *self._held), []
        for batch in [batch for batch in self._unposted if not only or any(each in batch.values() for each in wanted)]:
            comment = self._forge.comment(self._issue, self._render(list(batch.values())))
            self._count += 1
            self._urls |= dict.fromkeys(batch, comment.url)
            self._unposted.remove(batch)


def _share_a_comment(earlier: Batch, later: Batch) -> bool:
    first = next(iter(later.values()))
    untested = isinstance(first.artifact, Tests) and first.artifact.status == "not_configured"
    follows = bool(first.attempt) and any(each.id in first.inputs for each in earlier.values())
    fits = sum(map(len, [*earlier, *later])) <= MAX_SHARED
    return (untested or first.stage in ("candidate_gate", "confirmation", "draft_pr")) and follows and fits
