"""Start the evaluator, here or on workers. It knows no budget and stores nothing."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from pipeline.programs.checkouts import Checkouts
from pipeline.programs.evaluator import Evaluator, Listing, OnResults
from pipeline.programs.evaluator.hidden_files import hidden_text
from pipeline.programs.evaluator.rounds import Receipt, launch_round
from pipeline.sandbox.job import Checkout, SharedLimit

__all__ = ["OnResults", "Order", "Receipt", "RemoteLaunch", "Runner"]


@dataclass(frozen=True)
class Order:
    sha: str
    base_sha: str
    scorer: tuple[str, ...]
    cases: Sequence[str]
    usd_limit: float | None


RemoteLaunch = Callable[[Order, OnResults], list[Receipt]]


class Runner:
    def __init__(
        self, checkouts: Checkouts, *, env: Mapping[str, str] = {}, processes: int | None = None, protect: bool = True
    ) -> None:
        """`processes` overrules `evaluator.workers`. With no agent's code to distrust, a caller need not `protect` files."""
        self.settings = checkouts.launcher.settings
        self.evaluator = Evaluator(checkouts.launcher, self.settings.evaluator)
        self.remote: RemoteLaunch | None = None  # launches on other machines, where there are any
        self._checkouts, self._env, self._protect = checkouts, env, protect
        self._processes = processes or self.settings.evaluator.workers
        self._adapt: Callable[[Checkout], Checkout] = lambda checkout: checkout
        self._hidden_text = lru_cache(1)(partial(hidden_text, checkouts.repo, hidden=checkouts.workspace.hidden))

    def in_second_tree(self, on_tick: Callable[[], None], shared_limit: SharedLimit | None) -> "Runner":
        """For use while an agent is in the first work tree. It launches only on this machine."""
        runner = copy(self)
        runner.remote, runner._checkouts = None, self._checkouts.second
        runner._adapt = partial(replace, on_tick=on_tick, shared_limit=shared_limit)
        return runner

    def named_by_commands(self, base: str) -> tuple[str, ...]:
        return self._checkouts.named_by_commands(base)

    def list_cases(self, base: str, usd_limit: float | None) -> Listing:
        """Its `files` are all that decide a score."""
        named = self.named_by_commands(base)
        listing = self.evaluator.list_cases(self._checkout(Order(base, base, named, (), usd_limit)), self._env)
        return listing._replace(files=tuple(sorted({*named, *listing.files})))

    def launch_here(self, order: Order, on_results: OnResults, *, one_process: bool = False) -> list[Receipt]:
        """`on_results` is called by one thread at a time. If it raises, every launch dies."""
        processes = 1 if one_process else self._processes
        return launch_round(self.evaluator, self._checkout(order), order.cases, processes, on_results, self._env)

    def _checkout(self, order: Order) -> Checkout:
        if self._protect:
            checkout = self._checkouts.protected(order.sha, order.base_sha, order.scorer, reveal=True)
        else:
            checkout = self._checkouts.writable(order.sha, order.base_sha, reveal=True)
        return replace(self._adapt(checkout), usd_limit=order.usd_limit, hidden=self._hidden_text(order.base_sha))
