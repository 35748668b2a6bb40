"""The one comment that is edited in place. It holds no checkpoint, so nothing depends on it."""

from pipeline.forge.base import Forge
from pipeline.record.comments import CheckpointComments

MARKER = "<!-- focus-status -->"


class StatusComment:
    def __init__(self, forge: Forge, issue: int, comments: CheckpointComments) -> None:
        self._forge, self._issue, self._comments = forge, issue, comments
        self._id: int | None = None

    @property
    def is_missing(self) -> bool:
        """From an issue that has checkpoints. An idle run asks this, so it usually makes no request."""
        poster = self._comments.poster
        return poster is not None and self._find(poster) is None and self._find(self._forge.login()) is None

    def show(self, text: str) -> None:
        body = f"{MARKER}\n{text}"
        if self._id is None and any(each.body.startswith(MARKER) for each in self._comments.latest):
            self._id = self._find(self._forge.login())
        if self._id is None or not self._forge.edit_comment(self._issue, self._id, body):
            self._id = self._forge.comment(self._issue, body).id

    def _find(self, author: str) -> int | None:
        marked = (each for each in self._comments.latest if each.author == author and each.body.startswith(MARKER))
        return next((each.id for each in marked), None)
