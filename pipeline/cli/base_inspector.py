"""The look at the base that `cases`, `init` and `doctor` share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import pygit2

from pipeline.controller.connection import Connection, state_folder
from pipeline.core.errors import FocusError, ProgramError
from pipeline.core.result import Result
from pipeline.core.rollouts import RolloutKey, Rollouts
from pipeline.core.settings import Program, Settings
from pipeline.evaluation.runner import Runner
from pipeline.evaluation.service import EvaluationService, within_no_budget
from pipeline.evaluation.store import RolloutStore
from pipeline.git.repo import Repo, copy_objects
from pipeline.lock import take_lock
from pipeline.log import plain_lines
from pipeline.programs.checkouts import Checkouts
from pipeline.programs.evaluator import Listing
from pipeline.programs.holdout import Holdout
from pipeline.programs.launcher import Launcher
from pipeline.programs.suite import SuiteRun, run_suite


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


class BaseInspector:
    """Runs programs on the base and records nothing."""

    def __init__(self, settings: Settings, base: Base, folder: Path) -> None:
        self.settings, self.base = settings, base
        self.repo = Repo(settings.state / "cache.git")
        # Named by its tree, so that a shallow clone will do, and `[setup]` is not repeated once the forge has it too.
        tree = base.git[base.sha].peel(pygit2.Tree).id
        copy_objects(base.git, self.repo.git, tree)
        self.tree = str(tree)
        self.checkouts = Checkouts(Launcher(settings, plain_lines.secrets), self.repo, folder)
        self._runner, self._rollouts = Runner(self.checkouts), Rollouts(self.tree)
        self.evaluator = self._runner.evaluator
        self.may_cost = bool(settings.evaluator.network or settings.evaluator.gateways)
        self.listing_costs = self.may_cost and self.evaluator.lists_by_running

    def _service(self, scorer: tuple[str, ...] = ()) -> EvaluationService:
        return EvaluationService(self._runner, self._rollouts, RolloutStore(), tries=1, scorer=scorer)

    @cached_property
    def _listing(self) -> Listing:
        try:
            return within_no_budget(self._service().list_cases())
        except ProgramError as error:
            raise _explained(error) from None

    @property
    def cases(self) -> list[str]:
        return list(self._listing.cases)

    @property
    def scorer(self) -> tuple[str, ...]:
        return self._listing.files

    def holdout(self, held: Sequence[str]) -> Holdout:
        return Holdout(self.checkouts, self.tree, self.cases, held, self.scorer)

    def cases_in_hidden_files(self) -> set[str]:
        """Those that `policy.hidden` keeps from the agent."""
        if not self.settings.policy.hidden:
            return set()
        every = Holdout(self.checkouts, self.tree, self.cases, self.cases, scorer=())
        return set(self.cases).difference(every.whereabouts(self.tree).unplaced)

    def measure(self, cases: Sequence[str], tree: str | None = None) -> tuple[list[Result], str]:
        """A rollout of each case, on the base or on another `tree`, and the end of the evaluator's log."""
        service, key, wanted = self._service(self.scorer), RolloutKey(0, "gate", tree or self.tree), set(cases)
        tried = {rollout.case for rollout in self._rollouts.on(key.sha)}
        service.measure(key, [case for case in cases if case not in tried])
        rollouts = (each for each in self._rollouts.on(key.sha) if each.case in wanted and each.mark != "skipped")
        results = [Result(each.case, each.scores, each.feedback, each.cost) for each in rollouts]
        return results, "\n".join(f"{receipt.log}\n{receipt.problem}" for receipt in service.receipts)

    def run_suite(self, program: Program) -> SuiteRun:
        return run_suite(self.checkouts.launcher, program, self.checkouts.protected(self.tree, self.tree))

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
def inspecting(settings: Settings, base: Base) -> Iterator[BaseInspector]:
    """In a folder apart from the controller's, so a run may go on meanwhile. Two of them take turns."""
    with take_lock(state_folder(settings) / "survey.lock"):
        yield BaseInspector(settings, base, settings.state / "survey")


def criteria(results: Sequence[Result]) -> list[str]:
    return sorted({name for result in results for name in result.scores or ()})
