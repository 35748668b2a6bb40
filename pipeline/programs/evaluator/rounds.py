"""One round of evaluator launches: the cases and the checkout's `usd_limit`, split among threads."""

import secrets
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace

from pipeline.core.result import Result
from pipeline.programs.evaluator import Evaluator, OnResults, UnreadableResults
from pipeline.sandbox.job import Checkout


@dataclass(frozen=True)
class Receipt:
    usd: float | None  # what gateways metered
    over_budget: bool
    problem: str  # in our words
    log: str  # in the program's
    tokens: int | None = None  # what gateways counted


class _Abandoned(Exception):
    """Another launch of this round failed."""


def launch_round(
    evaluator: Evaluator,
    checkout: Checkout,
    cases: Sequence[str],
    workers: int,
    on_results: OnResults,
    env: Mapping[str, str] = {},
) -> list[Receipt]:
    """`on_results` is called by one thread at a time. If it raises, every launch dies."""
    shards = [cases[start::workers] for start in range(min(workers, len(cases)))]
    lock, abandoned = threading.Lock(), threading.Event()

    def tick() -> None:
        checkout.on_tick()
        if abandoned.is_set():
            raise _Abandoned

    def deliver(results: list[Result]) -> None:
        with lock:
            on_results(results)

    def one(shard: Sequence[str]) -> Receipt:
        limit = checkout.usd_limit and checkout.usd_limit * len(shard) / len(cases)
        return _launch(evaluator, replace(checkout, on_tick=tick, usd_limit=limit), shard, deliver, env)

    with ThreadPoolExecutor(len(shards)) as pool:
        futures = [pool.submit(one, shard) for shard in shards]
        try:
            for first in wait(futures, return_when=FIRST_EXCEPTION).done:
                first.result()
        finally:
            abandoned.set()
    return [future.result() for future in futures]


def _launch(
    evaluator: Evaluator, checkout: Checkout, cases: Sequence[str], deliver: OnResults, env: Mapping[str, str]
) -> Receipt:
    try:
        ended = evaluator.run(checkout, cases, deliver, secrets.randbelow(2**31), env)
        problem = "" if ended.ok else f"The evaluator {ended.ending}."
    except UnreadableResults as error:
        ended, problem = error.exit, str(error)
    return Receipt(ended.usd, ended.over_budget, problem, ended.log, ended.tokens)
