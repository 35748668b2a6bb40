"""The rollouts that one decision reads.

Each case has, on each commit, an endless sequence of independent rollouts. Buying one reveals the next and changes
none. Every test reads positions in that sequence that were fixed in advance, so its error bound does not depend on which
rollouts were bought, when, or why.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from pipeline.core.contract import GateRules
from pipeline.core.scores import Scores, rollout_score

Side = Literal["base", "parent", "candidate"]
Answer = tuple[str, Scores | None]  # a case, and one rollout's scores; None could not be measured
Batch = dict[Side, list[Answer]]


class Sample(NamedTuple):
    """A rollout bought before this decision."""

    case: str
    scores: Scores
    selected: bool  # bought while its commit was itself the candidate, so it may owe the promotion to luck


class Samples:
    """The rollouts of one commit."""

    def __init__(self, side: Side, cases: Sequence[str], blocking: Sequence[str]) -> None:
        self.side = side
        self.rollouts: dict[str, list[Scores]] = {case: [] for case in cases}
        self.values: dict[str, list[float]] = {case: [] for case in cases}  # each rollout's mean blocking score
        self.selection_values: dict[
            str, list[float]
        ] = {}  # those that won this commit its promotion; no test reads them
        self.dropped: set[str] = set()  # cases that keep giving errors, and are asked for no more
        self._failed_once: set[str] = set()
        self._blocking = blocking

    def add_earlier(self, samples: Iterable[Sample], deterministic: bool) -> None:
        for case, scores, selected in samples:
            if case not in self.rollouts:
                continue
            if deterministic or not selected:
                self._add(case, scores)
            elif (value := rollout_score(scores, self._blocking)) is not None:
                self.selection_values.setdefault(case, []).append(value)

    def add(self, answers: Iterable[Answer]) -> None:
        """A case that gives no score is dropped; one that has given scores before gets a second chance."""
        scored: Counter[str] = Counter()
        for case, scores in answers:
            scored[case] += scores is not None
            if scores is not None:
                self._add(case, scores)
        failed = {case for case, count in scored.items() if not count}
        self.dropped |= {case for case in failed if case in self._failed_once or not self.rollouts[case]}
        self._failed_once |= failed

    def _add(self, case: str, scores: Scores) -> None:
        self.rollouts[case].append(scores)
        if (value := rollout_score(scores, self._blocking)) is not None:
            self.values[case].append(value)

    def can_score(self, case: str) -> bool:
        """False once the case is dropped, or has shown that no blocking criterion applies to it."""
        return case not in self.dropped and bool(self.values[case] or not self.rollouts[case])

    def unmeasured(self) -> set[str]:
        return {case for case in self.dropped if not self.rollouts[case]}

    def untried(self) -> list[str]:
        return [case for case, rollouts in self.rollouts.items() if not rollouts and case not in self.dropped]


class Experiment:
    """A candidate against its parent and the base. `earlier` has a key for each side that is a commit of its own:
    without a parent that is the base, and without a candidate the base is judged."""

    def __init__(
        self,
        rules: GateRules,
        blocking: Sequence[str],
        cases: Sequence[str],
        targets: Sequence[str],
        deterministic: bool,
        earlier: Mapping[Side, Iterable[Sample]],
    ) -> None:
        self.rules, self.blocking, self.deterministic = rules, blocking, deterministic
        self.cases, self.targets = cases, targets
        self._sides = {side: Samples(side, cases, blocking) for side in earlier}
        for side, samples in earlier.items():
            self._sides[side].add_earlier(samples, deterministic)
        self.base = self._sides["base"]
        self.parent = self._sides.get("parent", self.base)
        self.candidate = self._sides.get("candidate", self.base)

    @property
    def is_baseline(self) -> bool:
        return self.candidate is self.base

    @property
    def trials(self) -> int:
        """The rollouts a case that the baseline, and a formula, take."""
        return 1 if self.deterministic or self.rules.mode == "auto" else self.rules.trials

    def add(self, batch: Batch) -> None:
        for side, answers in batch.items():
            self._sides[side].add(answers)

    def comparable_cases(self) -> list[str]:
        return [case for case in self.cases if self.parent.can_score(case) and self.candidate.can_score(case)]
