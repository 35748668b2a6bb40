"""The sandbox and the work tree, set up for each kind of program."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from pipeline.core.evidence import Roster
from pipeline.core.policy import Policy, named_files
from pipeline.core.settings import Program, Settings
from pipeline.core.text import Secrets
from pipeline.git.repo import Entry, Repo
from pipeline.programs.evaluator import Evaluator, Listing
from pipeline.programs.launcher import Launcher
from pipeline.programs.sites import Sites
from pipeline.programs.suite import SuiteRun, run_suite
from pipeline.sandbox.job import Checkout

MAX_EDITABLE = 200  # files that a brief names


class Workshop:
    def __init__(
        self, settings: Settings, secrets: Secrets, repo: Repo, folder: Path, on_tick: Callable[[], None] = lambda: None
    ) -> None:
        self.launcher = Launcher(settings, secrets)
        self.evaluator = Evaluator(self.launcher, settings.evaluator)
        self.sites = Sites(settings, self.launcher, repo, folder, on_tick)
        self._settings, self._repo = settings, repo
        self._owner = folder / "owner"
        self.files: Callable[[str], dict[str, Entry]] = lru_cache(1)(repo.files)
        self.editable = lru_cache(1)(self._find_editable)
        self._protected = lru_cache(2)(self._find_protected)

    def _find_editable(self, base: str, allow: tuple[str, ...] | None, scorer: tuple[str, ...]) -> list[str]:
        policy = Policy(self._settings, allow, scorer)
        return list(islice((path for path in self.files(base) if not policy.objection(path)), MAX_EDITABLE))

    def policy(self, roster: Roster) -> Policy:
        return Policy(self._settings, roster.focus.allow, roster.scorer)

    def _find_protected(self, base: str, scorer: tuple[str, ...]) -> list[str]:
        """No candidate can touch a forbidden file, so the base's are every candidate's."""
        return Policy(self._settings, None, scorer).protected(self.files(base))

    def checkout(self, commit: str, base: str, scorer: Collection[str] = (), *, reveal: bool = False) -> Checkout:
        """For the evaluator, the tests or the probe: forbidden files are read-only."""
        self._owner.unlink(missing_ok=True)
        checkout = self.sites.at(commit, base, reveal=reveal)
        paths = (checkout.tree / path for path in self._protected(base, tuple(scorer)))
        return replace(checkout, read_only=[path for path in paths if path.is_symlink() or path.exists()])

    def agent_checkout(self, start: str, parent: str, base: str, owner: str) -> Checkout:
        """For a turn named `owner`: saved work shows as uncommitted changes on top of `parent`."""
        self._owner.unlink(missing_ok=True)
        checkout = self.sites.at(start, base, head=parent)
        self._owner.write_text(owner)
        return checkout

    def still_holds(self, owner: str) -> bool:
        """Whether the tree is as that turn left it."""
        return self._owner.exists() and self._owner.read_text() == owner

    def named(self, base: str) -> tuple[str, ...]:
        return tuple(sorted(named_files(self._settings, self.files(base))))

    def list_cases(self, base: str, usd_limit: float | None = None) -> tuple[Listing, tuple[str, ...]]:
        """The base's cases, and the files that decide a score. Only a listing that gives rollouts may spend."""
        named = self.named(base)
        checkout = replace(
            self.checkout(base, base, named, reveal=True),
            usd_limit=usd_limit if self.evaluator.lists_by_running else 0.0,
        )
        listing = self.evaluator.list_cases(checkout)
        return listing, tuple(sorted({*named, *listing.files}))

    def run(
        self, program: Program, commit: str, base: str, scorer: Collection[str] = (), usd_limit: float | None = None
    ) -> SuiteRun:
        return run_suite(self.launcher, program, replace(self.checkout(commit, base, scorer), usd_limit=usd_limit))
