"""How a planner asks for rollouts. It is a generator: it yields a request, and goes on once the experiment has the answers."""

from collections.abc import Generator, Mapping, Sequence
from typing import TypeVar

from pipeline.core.gate.samples import Samples, Side

T = TypeVar("T")
Request = Mapping[Side, Sequence[str]]  # case ids; one more rollout for each time that an id appears
Planning = Generator[Request, None, T]
Depths = Mapping[str, int]  # case id -> how many rollouts it should have


def ensure_samples(*wanted: tuple[Samples, Depths]) -> Planning[None]:
    """Ask until each commit has that many rollouts of each case, or the case is dropped."""
    while request := {samples.side: cases for samples, depths in wanted if (cases := _missing(samples, depths))}:
        yield request


def _missing(samples: Samples, depths: Depths) -> list[str]:
    alive = (case for case in depths if case not in samples.dropped)
    return [case for case in alive for _ in range(depths[case] - len(samples.rollouts[case]))]
