"""One round of evaluator launches on this machine: the cases, split among `evaluator.workers`."""

import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from pipeline.core.result import Result
from pipeline.programs.evaluator import UnreadableResults
from pipeline.programs.job import Site
from pipeline.stages.workshop import Workshop


@dataclass(frozen=True)
class Order:
    sha: str
    base_sha: str
    scorer: tuple[str, ...]
    cases: Sequence[str]
    usd_limit: float | None


@dataclass(frozen=True)
class Receipt:
    usd: float | None  # what gateways metered
    over_budget: bool
    problem: str  # in our words
    log: str  # in the program's


OnResults = Callable[[list[Result]], None]
Launch = Callable[[Order, OnResults], list[Receipt]]


class _Abandoned(Exception):
    """Another launch of this round failed."""


def launch_here(workshop: Workshop, order: Order, workers: int, on_results: OnResults) -> list[Receipt]:
    """`on_results` is called by one thread at a time. If it raises, every launch dies."""
    site = workshop.site(order.sha, order.base_sha, order.scorer, reveal=True)
    shards = [order.cases[start::workers] for start in range(min(workers, len(order.cases)))]
    lock, abandoned = threading.Lock(), threading.Event()

    def tick() -> None:
        site.on_tick()
        if abandoned.is_set():
            raise _Abandoned

    def deliver(results: list[Result]) -> None:
        with lock:
            on_results(results)

    def one(cases: Sequence[str]) -> Receipt:
        limit = order.usd_limit and order.usd_limit * len(cases) / len(order.cases)
        return _launch(workshop, replace(site, on_tick=tick, usd_limit=limit), cases, deliver)

    with ThreadPoolExecutor(len(shards)) as pool:
        futures = [pool.submit(one, shard) for shard in shards]
        try:
            for first in wait(futures, return_when=FIRST_EXCEPTION).done:
                first.result()
        finally:
            abandoned.set()
    return [future.result() for future in futures]


def _launch(workshop: Workshop, site: Site, cases: Sequence[str], deliver: OnResults) -> Receipt:
    try:
        ended = workshop.evaluator.run(site, cases, deliver, secrets.randbelow(2**31))
        problem = "" if ended.ok else f"The evaluator {ended.ending}."
    except UnreadableResults as error:
        ended, problem = error.exit, str(error)
    return Receipt(ended.usd, ended.over_budget, problem, ended.log)
