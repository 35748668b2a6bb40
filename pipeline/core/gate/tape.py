"""The rollouts of one commit, and how more are bought.

Think of each case as having, on each commit, an endless tape of independent rollouts. Buying one uncovers the next
place on that tape and changes nothing on it. Every test in this package reads places that were fixed in advance, so its
error bound does not depend on which rollouts were bought, when, or why.
"""

from collections import Counter
from collections.abc import Generator, Iterable, Mapping
from math import fsum
from typing import TypeVar

from pipeline.core.gate.protocol import Plan, Reply, Request, Sample, Side
from pipeline.core.result import Scores

T = TypeVar("T")
Buying = Generator[Request, Reply, T]
Depths = Mapping[str, int]  # case id -> how many rollouts its tape should show


def settled(value: float) -> float:
    """Drop the last bits, which differ between maths libraries and must not decide a comparison."""
    return round(value, 9) + 0.0


def mean(values: Iterable[float]) -> float:
    listed = list(values)
    return fsum(listed) / len(listed) if listed else 0.0


class Tape:
    def __init__(self, side: Side, plan: Plan, samples: Iterable[Sample] = ()) -> None:
        self.side = side
        self.rollouts: dict[str, list[Scores]] = {case: [] for case in plan.cases}
        self.values: dict[str, list[float]] = {case: [] for case in plan.cases}  # each rollout's mean blocking score
        self.lucky: dict[str, list[float]] = {}  # values that won this commit its promotion; no test reads them
        self.lost: set[str] = set()  # cases that are asked for no more
        self._stumbled: set[str] = set()
        self._blocking = plan.blocking
        for case, scores, contending in samples:
            if case not in self.rollouts:
                continue
            if contending and not plan.deterministic:
                self.lucky.setdefault(case, []).append(self._value(scores))
            else:
                self._add(case, scores)

    def missing(self, depths: Depths) -> list[str]:
        return [case for case in depths if case not in self.lost for _ in range(depths[case] - len(self.values[case]))]

    def unmeasured(self) -> set[str]:
        return {case for case in self.lost if not self.values[case]}

    def record(self, asked: Iterable[str], replies: Iterable[Scores | None]) -> None:
        """A case that gives no score is dropped; one that has given scores before gets a second chance."""
        scored: Counter[str] = Counter()
        for case, scores in zip(asked, replies, strict=True):
            scored[case] += scores is not None
            if scores is not None:
                self._add(case, scores)
        failed = {case for case, count in scored.items() if not count}
        self.lost |= {case for case in failed if case in self._stumbled or not self.values[case]}
        self._stumbled |= failed

    def _add(self, case: str, scores: Scores) -> None:
        self.rollouts[case].append(scores)
        self.values[case].append(self._value(scores))

    def _value(self, scores: Scores) -> float:
        return fsum([scores[criterion] for criterion in self._blocking]) / len(self._blocking)


def uncover(*orders: tuple[Tape, Depths]) -> Buying[None]:
    """Buy until each tape shows that many rollouts of each case, or the case is lost."""
    while asked := [(tape, cases) for tape, depths in orders if (cases := tape.missing(depths))]:
        reply = yield {tape.side: cases for tape, cases in asked}
        for tape, cases in asked:
            tape.record(cases, reply[tape.side])
