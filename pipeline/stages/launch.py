"""One round of evaluator launches on this machine: the cases, split among `evaluator.workers`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pipeline.programs.evaluator.rounds import OnResults, Receipt, launch_round
from pipeline.stages.workshop import Workshop

__all__ = ["Launch", "OnResults", "Order", "Receipt", "launch_here"]


@dataclass(frozen=True)
class Order:
    sha: str
    base_sha: str
    scorer: tuple[str, ...]
    cases: Sequence[str]
    usd_limit: float | None


Launch = Callable[[Order, OnResults], list[Receipt]]


def launch_here(workshop: Workshop, order: Order, workers: int, on_results: OnResults) -> list[Receipt]:
    """`on_results` is called by one thread at a time. If it raises, every launch dies."""
    checkout = workshop.checkout(order.sha, order.base_sha, order.scorer, reveal=True)
    checkout = replace(checkout, usd_limit=order.usd_limit)
    return launch_round(workshop.evaluator, checkout, order.cases, workers, on_results)
