"""Do the targets pass? Under noise, a target must also show that its passes are not luck.

Each target has its own sequential likelihood-ratio test of "passes 95% of the time" against "half the time". For a
target that passes at most half the time the ratio is a non-negative supermartingale, so by Ville's inequality it ever
reaches `target_odds` with chance at most 1/`target_odds`. A false `met` needs such a target to be confirmed.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate
from math import ceil, log

from pipeline.core.gate.samples import Experiment, Samples
from pipeline.core.gate.verdict import Method
from pipeline.core.scores import case_passes, rollout_passes, rounded

PASS, FAIL = log(0.95 / 0.5), log(0.05 / 0.5)  # what one rollout adds to the log of the ratio
Criteria = Sequence[str]


class TargetTest:
    def __init__(self, experiment: Experiment, method: Method) -> None:
        self._experiment = experiment
        self.needed = ceil(rounded(experiment.rules.pass_rate * len(experiment.targets)))
        self.spare = len(experiment.targets) - self.needed
        # When no target may fail, a rollout passes only if all its criteria do.
        blocking = experiment.blocking
        self.groups: list[Criteria] = [[criterion] for criterion in blocking] if self.spare else [blocking]
        # Spare targets are extra chances for luck; by Markov's inequality this much more evidence pays for them.
        self.bar = log(method.target_odds * (self.spare + 1))

    def targets_pass(self) -> bool:
        return self.holds_for_enough(self.is_confirmed)

    def holds_for_enough(self, holds: Callable[[str, Criteria], bool]) -> bool:
        targets = self._experiment.targets
        return all(sum(holds(case, criteria) for case in targets) >= self.needed for criteria in self.groups)

    def is_confirmed(self, case: str, criteria: Criteria) -> bool:
        experiment = self._experiment
        passes = case_passes(experiment.candidate.rollouts[case], criteria, experiment.rules.pass_score)
        return passes and (experiment.deterministic or self.ever_reached_bar(case, criteria))

    def ever_reached_bar(self, case: str, criteria: Criteria) -> bool:
        steps = (PASS if passed else FAIL for passed in self.passes(self._experiment.candidate, case, criteria))
        return any(rounded(total) >= self.bar for total in accumulate(steps))

    def log_ratio(self, samples: Samples, case: str, criteria: Criteria) -> float:
        passes = self.passes(samples, case, criteria)
        return rounded(PASS * passes.count(True) + FAIL * passes.count(False)) if passes else 0.0

    def passes(self, samples: Samples, case: str, criteria: Criteria) -> list[bool]:
        pass_score = self._experiment.rules.pass_score
        return [rollout_passes(scores, criteria, pass_score) for scores in samples.rollouts[case]]
