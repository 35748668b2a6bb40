"""Which cases to launch again while some give errors, and whose fault the errors are."""

from collections import Counter
from collections.abc import Sequence

from pipeline.evaluation.launches import Launched

# Where in the list single cases are tried after a launch that scored nothing, so that a few bad ones do not stand for all.
SPREAD = (0.99, 0.5, 0.25, 0.75)


class Retries:
    def __init__(self, cases: Sequence[str], max_failures: int, max_empty_launches: int) -> None:
        self.owed = Counter(cases)
        self.empty_launches = 0  # in a row, that scored nothing
        self._failures: Counter[str] = Counter()  # in a row, by case
        self._max_failures, self._max_empty_launches = max_failures, max_empty_launches

    @property
    def nothing_works(self) -> bool:
        return self.empty_launches >= self._max_empty_launches

    def pending(self) -> list[str]:
        """What is still worth asking for, the least tried first."""
        cases = (case for case in self.owed.elements() if self._failures[case] < self._max_failures)
        return [] if self.nothing_works else sorted(cases, key=self._failures.__getitem__)

    def single_case(self, pending: Sequence[str]) -> str:
        least_tried = [case for case in pending if self._failures[case] == self._failures[pending[0]]]
        return least_tried[int(SPREAD[self.empty_launches - 1] * len(least_tried))]

    def setbacks(self, case: str) -> int:
        return max(self.empty_launches, self._failures[case])

    def note(self, asked: Sequence[str], launched: Launched) -> None:
        """A launch that gives no result at all is held against its first case."""
        self.owed -= Counter(launched.scored)
        self._failures.update(set(launched.failed or ([] if launched.scored else asked[:1])))
        for case in launched.scored:
            self._failures.pop(case, None)
        self.empty_launches = 0 if launched.scored else self.empty_launches + 1


class ParentCheck:
    """An error is the candidate's own only if it recurs while the parent, run in turn with it, works."""

    def __init__(self, sha: str) -> None:
        self.sha = sha
        self._always_worked = True
        self._worked_on: set[str] = set()

    def note(self, asked: Sequence[str], launched: Launched) -> None:
        self._worked_on.update(launched.scored)
        self._always_worked &= len(launched.scored) == len(asked)

    def candidates_own(self, retries: Retries) -> set[str]:
        if not (self._always_worked and self._worked_on):
            return set()
        return {case for case in retries.owed if retries.nothing_works or case in self._worked_on}
