"""The look at the base that `cases`, `init` and `doctor` share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pygit2

from pipeline.core.errors import FocusError, ProgramError
from pipeline.core.result import Result
from pipeline.core.settings import Settings
from pipeline.git.repo import Repo, copy_objects
from pipeline.lock import take_lock
from pipeline.log import plain_lines
from pipeline.programs.evaluator import SKIPPED, Listing
from pipeline.stages.connection import Connection, state_folder
from pipeline.stages.launch import Order, launch_here
from pipeline.stages.workshop import Workshop


class Base(NamedTuple):
    git: pygit2.Repository
    branch: str
    sha: str

    @classmethod
    def on_forge(cls, connection: Connection) -> "Base":
        sha = connection.heads()[0]
        return cls(connection.repo.git, connection.repository.base, sha)

    @classmethod
    def in_checkout(cls, git: pygit2.Repository, remote: str | None, branch: str | None = None) -> "Base":
        """The forge's base as the checkout last saw it, else the checkout's own commit. It takes no token."""
        for name in ([branch] if branch else ["HEAD", "main", "master"]) if remote else ():
            if (path := f"refs/remotes/{remote}/{name}") in git.references:
                found = git.references[path].resolve()
                return cls(git, found.shorthand, str(found.target))
        return cls(git, git.head.shorthand, str(git.head.target))

    def __str__(self) -> str:
        return f"{self.branch} at {self.sha[:12]}"


def open_checkout(folder: Path) -> tuple[pygit2.Repository, str | None]:
    """The repository around `folder`, and the name of its main remote."""
    try:
        git = pygit2.Repository(str(folder))
    except pygit2.GitError:
        raise FocusError(f"{folder} is in no git checkout of yours. Go to your project, or run `git init`.") from None
    if git.is_bare or git.head_is_unborn:
        raise FocusError("This repository has no commit checked out, and only commits are measured. Commit first.")
    names = [name for name in git.remotes.names() if name]
    return git, "origin" if "origin" in names else next(iter(names), None)


class Survey:
    """Runs programs on the base and records nothing."""

    def __init__(self, settings: Settings, base: Base, folder: Path) -> None:
        self.settings, self.base = settings, base
        self.repo = Repo(settings.state / "cache.git")
        # Named by its tree, so that a shallow clone will do, and `[setup]` is not repeated once the forge has it too.
        tree = base.git[base.sha].peel(pygit2.Tree).id
        copy_objects(base.git, self.repo.git, tree)
        self.tree = str(tree)
        self.workshop = Workshop(settings, plain_lines.secrets, self.repo, folder)
        evaluator = settings.evaluator
        self.may_cost = bool(evaluator.network or evaluator.gateways)
        self.listing_costs = self.may_cost and self.workshop.evaluator.lists_by_running

    @cached_property
    def _listed(self) -> tuple[Listing, tuple[str, ...]]:
        try:
            return self.workshop.list_cases(self.tree)
        except ProgramError as error:
            raise _explained(error) from None

    @property
    def cases(self) -> list[str]:
        return list(self._listed[0].cases)

    @property
    def scorer(self) -> tuple[str, ...]:
        return self._listed[1]

    def measure(self, cases: Sequence[str], tree: str | None = None) -> tuple[list[Result], str]:
        """A rollout of each case, on the base or on another `tree`, and the end of the evaluator's log."""
        results: list[Result] = []
        if not tree and (bought := self._listed[0].results):
            wanted = set(cases)
            return [result for result in bought if result.case in wanted], ""
        order = Order(tree or self.tree, self.tree, self.scorer, cases, None)
        receipts = launch_here(self.workshop, order, self.settings.evaluator.workers, results.extend)
        said = "\n".join(f"{receipt.log}\n{receipt.problem}" for receipt in receipts)
        return [result for result in results if result.feedback != SKIPPED], said

    def scored(self, cases: Sequence[str]) -> list[Result]:
        """As `measure` on the base, where it is an error that nothing gets a score."""
        if not cases:
            raise ProgramError("The evaluator lists no case. Commit and push some, or correct [evaluator].")
        results, said = self.measure(cases)
        if not criteria(results):
            errors = "\n".join(result.feedback for result in results[:3])
            raise _explained(ProgramError("The evaluator scored no case on the base. Mend it.", f"{said}\n{errors}"))
        return results


def _explained(error: ProgramError) -> ProgramError:
    if "No module named" not in error.log:
        return error
    fix = (
        "An import failed. If that is a dependency, have [setup] install it. If it is your own code, an install from "
        'your checkout is out of reach: have [setup] run `pip install -e .`, or set `env = { PYTHONPATH = "src" }`.'
    )
    return ProgramError(f"{error} {fix}", error.log)


@contextmanager
def surveying(settings: Settings, base: Base) -> Iterator[Survey]:
    """In a folder apart from the controller's, so a run may go on meanwhile. Two surveys take turns."""
    with take_lock(state_folder(settings) / "survey.lock"):
        yield Survey(settings, base, settings.state / "survey")


def criteria(results: Sequence[Result]) -> list[str]:
    return sorted({name for result in results for name in result.scores or ()})
