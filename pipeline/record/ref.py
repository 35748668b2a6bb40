"""The record ref, which moves only by compare-and-swap."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import pygit2
from pydantic import ValidationError

from pipeline.core.errors import RecordError
from pipeline.core.lease import RecordState
from pipeline.git.remote import Moved, Remote
from pipeline.git.repo import Repo
from pipeline.record import layout
from pipeline.retry import RetryPolicy

RETRY = RetryPolicy(tries=7, first_wait=0.05, factor=2, retry_at_once=(Moved,))


@dataclass
class Change:
    state: RecordState
    appended: Sequence[tuple[str, Sequence[str]]] = ()  # a folder, and the lines of its next numbered file
    files: Mapping[str, bytes] = field(default_factory=dict)
    commits: Sequence[str] = ()  # become parents, and so stay reachable


class RecordRef:
    def __init__(self, repo: Repo, remote: Remote, issue: int, head: str | None) -> None:
        self.name = layout.ref_name(issue)
        self._repo, self._remote = repo, remote
        self._move(head)

    def _move(self, head: str | None) -> None:
        self.head = head
        try:
            self.state = RecordState.model_validate_json(self.read(layout.STATE) or b"") if head else RecordState()
        except ValidationError:
            raise RecordError(f"{self.name} is damaged, or from a newer release. Restore it, or upgrade.") from None

    def read(self, path: str) -> bytes | None:
        entry = self._repo.entry(self.head, path) if self.head else None
        return self._repo.data(entry) if entry else None

    def fetch(self) -> None:
        self._move(self._remote.fetch([self.name]).get(self.name))

    def update(self, change: Callable[[], Change | None], before_write: Callable[[], None] = lambda: None) -> None:
        """Apply `change` to the newest head. A push that failed may have been stored, so `change` is asked again after a
        fresh read, and answers None once its work is there."""
        RETRY.call(lambda: self._update_once(change, before_write), before_retry=self.fetch)

    def _update_once(self, change: Callable[[], Change | None], before_write: Callable[[], None]) -> None:
        wanted = change()
        if wanted is None:
            return
        commit = self._commit(wanted)
        self._remote.swap(self.name, self.head, commit, before_write)
        with suppress(pygit2.GitError, OSError):  # `status` may be fetching; the copy is only for a rescue
            self._repo.git.references.create(self.name, commit, force=True)
        self._move(commit)

    def _commit(self, change: Change) -> str:
        files = {**change.files, layout.STATE: change.state.model_dump_json().encode()}
        for folder, lines in change.appended:
            index = self.length(folder)
            while layout.numbered(folder, index) in files:
                index += 1
            files[layout.numbered(folder, index)] = "".join(f"{line}\n" for line in lines).encode()
        tree = self._repo.edit(self.head, {path: self._repo.blob(data) for path, data in files.items()})
        parents = dict.fromkeys([*filter(None, [self.head]), *change.commits])
        return self._repo.commit(tree, list(parents), "Update the record [skip ci]\n")

    def length(self, folder: str) -> int:
        entry = self._repo.entry(self.head, folder) if self.head else None
        if not entry:
            return 0
        hundreds = self._repo.tree(str(entry.id))
        return 100 * (len(hundreds) - 1) + len(self._repo.tree(str(hundreds[len(hundreds) - 1].id)))
