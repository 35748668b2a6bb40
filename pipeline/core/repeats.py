"""May one launch hold several rollouts of a case?

An evaluator that seeds on `FOCUS_SEED` and the case id, or keeps answers for the length of a launch, gives the same score
each time, and one lucky draw would pass for many. So a launch names each case once, until twins show that repeats are
independent: a case that is known to vary is asked for twice in one launch, and the gate never sees the second answer.
"""

from collections.abc import Sequence

from pipeline.core.scores import Scores

AT_ONCE, GIVE_UP = 8, 32  # twins
# Independent twins of a flaky case differ about four times in ten; those of a seeded model, a few times in a hundred.
LEAST_DIFFERING, LEAST_SHARE = 3, 0.2


class Repeats:
    def __init__(self) -> None:
        self._first: dict[tuple[str, str], Scores] = {}
        self._varying: set[str] = set()
        self._twins = self._differing = 0

    def see(self, commit: str, case: str, scores: Scores) -> None:
        if self._first.setdefault((commit, case), scores) != scores:
            self._varying.add(case)

    def see_twin(self, differs: bool) -> None:
        self._twins += 1
        self._differing += differs

    @property
    def independent(self) -> bool:
        return self._differing >= max(LEAST_DIFFERING, LEAST_SHARE * self._twins)

    def next_launch(self, owed: Sequence[str]) -> tuple[list[str], bool]:
        """What to ask for next out of `owed`, and whether to ask for a twin of each."""
        distinct = list(dict.fromkeys(owed))
        if self.independent or len(distinct) == len(owed):
            return list(owed), False
        varying = [case for case in distinct if case in self._varying][:AT_ONCE]
        return (varying, True) if len(varying) >= LEAST_DIFFERING and self._twins < GIVE_UP else (distinct, False)
