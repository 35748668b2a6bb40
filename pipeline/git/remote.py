"""Fetch, and push by compare-and-swap."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import pygit2
from pygit2.enums import RepositoryOpenFlag

from pipeline.core.errors import ForgeError
from pipeline.git.repo import Repo, copy_objects
from pipeline.retry import RetryPolicy, TransientError

TIMEOUT_MS = 60_000
RETRY = RetryPolicy(tries=5, first_wait=0.1, factor=3)


class Moved(ForgeError):
    """The ref is not where the caller last saw it."""


class Unreachable(ForgeError, TransientError):
    """The transfer failed. If it was a push, it may have been stored all the same."""

    def __init__(self, message: str) -> None:
        TransientError.__init__(self, message, maybe_stored=True)


class _Callbacks(pygit2.RemoteCallbacks):
    def __init__(self, token: str | None, old: str | None = None, before_write: Callable[[], None] | None = None):
        super().__init__()
        self._token, self._old, self._before_write = token, old, before_write
        self._asked = 0

    def credentials(self, url: str, username_from_url: str | None, allowed_types: Any) -> pygit2.UserPass:
        self._asked += 1
        if not self._token or self._asked > 3:  # libgit2 would send a wrong token 15 times
            raise ForgeError(
                "The git server refused the token. Give it read and write access to the repository's contents."
            )
        return pygit2.UserPass("x-access-token", self._token)

    def push_negotiation(self, updates: list[Any]) -> None:
        if str(updates[0].src) != (self._old or "0" * 40):
            raise Moved(f"{updates[0].dst_refname} was moved by someone else.")
        if self._before_write:
            self._before_write()

    def push_update_reference(self, refname: str, message: str | None) -> None:
        if message:  # the only sign of a refusal: the push itself returns normally
            raise Unreachable(
                f"The git server refused {refname}: {message}. Check its branch rules and the token's rights."
            )


class Remote:
    def __init__(self, repo: Repo, url: str, token: Callable[[], str | None]) -> None:
        self._repo, self._url, self._token = repo, url, token
        pygit2.settings.server_timeout = pygit2.settings.server_connect_timeout = TIMEOUT_MS
        if "http.followRedirects" not in repo.git.config or repo.git.config["http.followRedirects"] != "false":
            repo.git.config["http.followRedirects"] = "false"  # only to the same host, since the token would follow
        if url.startswith("https://") and (bundle := os.environ.get("REQUESTS_CA_BUNDLE")) and Path(bundle).is_file():
            pygit2.settings.ssl_cert_file = bundle  # the API's private CA serves git too

    def fetch(self, refs: Sequence[str]) -> dict[str, str]:
        """Bring `refs` here, and say where each one that exists points."""
        return RETRY.call(lambda: self._fetch_once(refs))

    def _fetch_once(self, refs: Sequence[str]) -> dict[str, str]:
        remote = self._repo.git.remotes.create_anonymous(self._url)
        try:
            remote.fetch([f"+{ref}:{ref}" for ref in refs], callbacks=_Callbacks(self._token()), proxy=self._proxy)
            heads = remote.list_heads(connect=False)
        except (pygit2.GitError, OSError, KeyError, ValueError) as error:
            raise Unreachable(
                f"Could not fetch from the git server: {error}. Check `git_url` and the network."
            ) from None
        return {head.name: str(head.oid) for head in heads if head.name and head.name in refs}

    def delete(self, refs: Mapping[str, str], before_write: Callable[[], None]) -> None:
        """Delete each of `refs` that still points at the commit given for it."""
        RETRY.call(lambda: self._delete_once(refs, before_write))

    def _delete_once(self, refs: Mapping[str, str], before_write: Callable[[], None]) -> None:
        remote = self._repo.git.remotes.create_anonymous(self._url)
        try:
            heads = remote.list_heads(callbacks=_Callbacks(self._token()), proxy=self._proxy)
        except (pygit2.GitError, OSError, KeyError, ValueError) as error:
            raise Unreachable(f"Could not list the git server's refs: {error}. Check the network.") from None
        for head in heads:
            if head.name and refs.get(head.name) == str(head.oid):
                self.swap(head.name, str(head.oid), None, before_write)

    def swap(self, ref: str, old: str | None, new: str | None, before_write: Callable[[], None]) -> None:
        """Move `ref` from `old` to `new`, in one try. None is no ref."""
        try:
            if self._is_folder:
                self._swap_in_folder(ref, old, new, before_write)
            else:
                remote = self._repo.git.remotes.create_anonymous(self._url)
                remote.push(
                    [f"+{new}:{ref}" if new else f":{ref}"],
                    callbacks=_Callbacks(self._token(), old, before_write),
                    proxy=self._proxy,
                )
        except (pygit2.GitError, OSError, KeyError, ValueError) as error:
            raise Unreachable(f"Could not push {ref}: {error}. Check the network and the token's rights.") from None

    def _swap_in_folder(self, ref: str, old: str | None, new: str | None, before_write: Callable[[], None]) -> None:
        """libgit2's push to a folder does not compare under the ref's lock; `set_target` and `create` do."""
        target = pygit2.Repository(self._url.removeprefix("file://"), RepositoryOpenFlag.NO_SEARCH)
        current = target.references.get(ref)
        if (str(current.target) if current else None) != old:
            raise Moved(f"{ref} was moved by someone else.")
        before_write()
        if not new:
            target.references.delete(ref)
            return
        copy_objects(self._repo.git, target, pygit2.Oid(hex=new))
        if current:
            current.set_target(new)
        else:
            target.references.create(ref, new)

    def put(self, ref: str, new: str, may_replace: Callable[[str], bool], before_write: Callable[[], None]) -> None:
        """Make `ref` point at `new`, however often this is called. A commit that is not ours is never overwritten."""
        RETRY.call(lambda: self._put_once(ref, new, may_replace, before_write))

    def _put_once(
        self, ref: str, new: str, may_replace: Callable[[str], bool], before_write: Callable[[], None]
    ) -> None:
        try:
            self.swap(ref, None, new, before_write)
        except Moved:
            old = self.fetch([ref]).get(ref)
            if old and old != new and not may_replace(old):
                raise Moved(f"{ref} holds a commit that someone else made. Rename or delete that branch.") from None
            if old != new:
                self.swap(ref, old, new, before_write)

    @property
    def _is_folder(self) -> bool:
        return self._url.startswith("file://") or Path(self._url).is_absolute()

    @property
    def _proxy(self) -> Literal[True] | None:
        return self._url.startswith("https://") or None  # plain http is loopback
