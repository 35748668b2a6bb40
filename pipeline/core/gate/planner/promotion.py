"""Promotion in `auto`: explore cheaply while a gain is in doubt, then buy whole rounds until the sequential test proves it.

Every number in this file trades rollouts against missed gains.
"""

import random
from collections import Counter
from collections.abc import Sequence
from math import log, sqrt

import numpy as np

from pipeline.core.gate.planner.allocator import Allocator, Outlook, Posterior
from pipeline.core.gate.planner.requests import Planning, ensure_samples
from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import Estimate, Method
from pipeline.core.gate.verifier import ROUNDS, sequential
from pipeline.core.gate.verifier.promotion import UNKNOWN
from pipeline.core.scores import Z95, rounded

GIVE_UP, GO_ON = 0.015, 0.85  # exploring lasts while the chance of a provable gain is between these
PATIENCE = 0.25  # the share of GIVE_UP that applies at first
EXPLORING, MIN_EXPLORING = 4, 160  # exploring stops after this many rollouts a case, or this many in a small suite
SOUGHT = 0.04  # the smallest gain looked for, unless a smaller one could be proved
MIN_BATCH = 6
REPEATS = 0.6 ** np.arange(4)  # what further rollouts of one case in one batch are worth
SIDES = np.array([3, 1])  # the parent's rollouts are worth more, since they serve its other children too
FAVOUR = 2  # among failing cases, so are the targets', since that is where the agent worked
SURE = 0.025  # a rollout expected to be this near its worst value is not worth buying


class PromotionPlanner:
    def __init__(self, experiment: Experiment, method: Method, seed: int) -> None:
        self._experiment, self._method = experiment, method
        self._sides = experiment.parent, experiment.candidate
        self._bar = log(method.odds)
        shuffle = random.Random(seed)  # `random()` is the one stream that Python keeps stable
        self._shuffled = sorted(experiment.cases, key=lambda _: shuffle.random())
        self._explored = 0  # rollouts
        self._rounds = 0
        self._log_wealth = 0.0
        self._measured = UNKNOWN  # over whole rounds

    def plan(self) -> Planning[Estimate]:
        parent, candidate = self._sides
        unseen = {case: 1 for case in self._experiment.cases if case not in parent.selection_values}
        yield from ensure_samples((parent, unseen))
        allocator = None
        while (cases := self._cases()) and self._rounds < self._method.max_rounds and self._log_wealth < self._bar:
            allocator = allocator or Allocator(parent, candidate, cases)
            posterior = Posterior(allocator, cases)
            size = self._sought_gain(posterior, len(cases))
            outlook = posterior.outlook(size)
            if estimate := self._reason_to_stop(posterior, outlook, len(cases)):
                return estimate
            if self._should_explore(posterior, outlook, len(cases)):
                yield from self._explore(cases, posterior, outlook)
            else:
                yield from self._buy_rounds(cases, posterior, size)
        return self._measured

    def _cases(self) -> list[str]:
        comparable = set(self._experiment.comparable_cases())
        return [case for case in self._shuffled if case in comparable]

    def _provable_gain(self, cases: int, noise: float) -> float:
        """With the rounds that are left."""
        return _provable(self._bar - self._log_wealth, (self._method.max_rounds - self._rounds) * cases, noise)

    def _sought_gain(self, posterior: Posterior, cases: int) -> float:
        """The gain worth looking for: a small one, unless even luck could not prove it."""
        small = min(SOUGHT, _provable(self._bar, ROUNDS * cases, posterior.noise))
        return rounded(max(small, 0.65 * self._provable_gain(cases, posterior.noise)))

    def _least_p_gain(self, cases: int) -> float:
        """While little has been spent, another look is cheap, so a smaller chance is enough to go on."""
        return GIVE_UP * min(1, max(PATIENCE, self._rounds + self._explored / cases / 2))

    def _reason_to_stop(self, posterior: Posterior, outlook: Outlook, cases: int) -> Estimate | None:
        """The estimate of a gain that is unlikely to be proved."""
        if posterior.too_coarse:  # go by whole rounds instead
            measured = self._measured
            hopeless = rounded(measured.gain + measured.margin - 2 * self._provable_gain(cases, 0)) < 0
            return measured if hopeless else None
        if outlook.p_gain < self._least_p_gain(cases) and self._log_wealth <= 1:
            return Estimate(gain=posterior.gain, margin=Z95 * posterior.error)
        return None

    def _should_explore(self, posterior: Posterior, outlook: Outlook, cases: int) -> bool:
        in_doubt = outlook.p_gain < GO_ON and not posterior.too_coarse
        return in_doubt and not self._rounds and self._explored < max(EXPLORING * cases, MIN_EXPLORING)

    def _explore(self, cases: Sequence[str], posterior: Posterior, outlook: Outlook) -> Planning[None]:
        # Passing cases are favoured alike: a target that passed was often lucky, and would read as harm to them all.
        targets = set(self._experiment.targets)
        favoured = [case in targets or score > 0.5 for case, score in zip(cases, posterior.expected[0], strict=True)]
        wanted = []
        batch = _most_telling(outlook, favoured, self._explored, self._least_p_gain(len(cases)))
        for samples, counts in zip(self._sides, batch, strict=True):
            self._explored += counts.total()
            wanted.append((samples, {cases[i]: len(samples.rollouts[cases[i]]) + more for i, more in counts.items()}))
        yield from ensure_samples(*wanted)

    def _buy_rounds(self, cases: Sequence[str], posterior: Posterior, size: float) -> Planning[None]:
        stride = 1 if posterior.too_coarse else self._stride(posterior, size, len(cases))
        self._rounds = rounds = min(self._rounds + stride, 2 * self._rounds + 3, self._method.max_rounds)
        distances_to_worst = 1 - posterior.expected[0], posterior.expected[1]
        wanted = [
            (samples, {case: rounds if distance > SURE else 1 for case, distance in zip(cases, distances, strict=True)})
            for samples, distances in zip(self._sides, distances_to_worst, strict=True)
        ]
        yield from ensure_samples(*wanted)
        if rows := sequential.rows_of(self._experiment):
            wealths = list(sequential.log_wealths(rows, self._method, rounds))
            self._log_wealth = max(wealths) if max(wealths) >= self._bar else wealths[-1]
            self._measured = sequential.measured_gain(rows, rounds)

    def _stride(self, posterior: Posterior, size: float, cases: int) -> int:
        """Rounds to buy at once: under half of those that seem needed, since luck may end the test sooner."""
        pace = cases * _growth(max(posterior.gain + posterior.error / 2, size), posterior.noise)
        return max(1, round(rounded(0.4 * (self._bar + 1 - self._log_wealth) / pace)))


def _growth(gain: float, noise: float) -> float:
    """About how much one pair adds to the log of the wealth, given its mean and its variance."""
    stake = min(gain / (noise + gain), 0.9)
    return stake * gain - stake * stake * (noise + gain / 2) / 2


def _provable(log_wealth: float, pairs: int, noise: float) -> float:
    """About the smallest gain for which this many pairs add this much."""
    rate = log_wealth / pairs
    return 0.6 * rate + sqrt(0.36 * rate * rate + 2 * rate * noise)


def _most_telling(outlook: Outlook, favoured: Sequence[bool], explored: int, least_p_gain: float) -> list[Counter[int]]:
    """For each side, how many rollouts of which cases: about enough to give up on a patch that does nothing."""
    worth = outlook.worth[:, :, None] * REPEATS
    priority = worth * SIDES[:, None, None] * np.where(favoured, FAVOUR, 1)[:, None]
    order = np.argsort(-priority.round(12), axis=None, kind="stable")
    wanted = rounded(1.3 * log(min(outlook.p_gain / (1 - outlook.p_gain), 1) / least_p_gain))
    enough = int((worth.ravel()[order].cumsum().round(9) < wanted).sum()) + 1
    count = max(MIN_BATCH, 2 * explored // 5, min(enough, max(4 * MIN_BATCH, len(favoured) // 2)))
    sides, cases, _ = np.unravel_index(order[:count], worth.shape)
    chosen = [cases[sides == side].tolist() for side in (0, 1)]
    # A few rollouts of one side are not worth a launch.
    return [Counter(each if 10 * len(each) >= 3 * len(cases) else ()) for each in chosen]
