"""A checkout with the files of the working directory's HEAD, and nothing else of that checkout."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pygit2

from pipeline.core.errors import FocusError
from pipeline.core.settings import Settings
from pipeline.git.repo import Repo, copy_objects
from pipeline.programs.checkouts import Checkouts
from pipeline.programs.launcher import Launcher
from pipeline.signals.lock import file_lock


@contextmanager
def head_checkouts(settings: Settings, launcher: Launcher) -> Iterator[tuple[str, str, Checkouts]]:
    """HEAD's commit id and its tree's, and where to check that out."""
    folder = settings.state / "reports"
    with file_lock(folder / "lock"):
        repo = Repo(folder / "repo.git")
        commit, tree = _take_head(Path.cwd(), repo)
        yield commit, tree, Checkouts(launcher, repo, folder / "work")


def _take_head(here: Path, repo: Repo) -> tuple[str, str]:
    """Copy the tree alone, since a shallow clone lacks the commit's parents."""
    try:
        found = pygit2.discover_repository(here)
        if not found:
            raise FocusError(f"{here} is not in a git checkout. Run reports in a checkout of the project.")
        source = pygit2.Repository(found)
        if source.head_is_unborn:
            raise FocusError(f"The checkout at {here} has no commit, and reports measure HEAD. Commit the project.")
        commit = source.head.peel(pygit2.Commit)
        copy_objects(source, repo.git, commit.tree_id)
    except (pygit2.GitError, KeyError, ValueError) as error:
        fix = (
            "Add it to git's `safe.directory`"
            if "owned" in str(error)
            else "Use a SHA-1 clone that has all of HEAD's files"
        )
        raise FocusError(f"Cannot read HEAD of the checkout at {here}: {error}. {fix}.") from None
    return str(commit.id), str(commit.tree_id)
