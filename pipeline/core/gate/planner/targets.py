"""Buy rollouts of the targets until enough are confirmed, or that is out of reach."""

from collections.abc import Mapping
from math import ceil, exp, fsum, log

from pipeline.core.gate.planner.requests import Planning, ensure_samples
from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import Method
from pipeline.core.gate.verifier.targets import PASS, Criteria, TargetTest
from pipeline.core.scores import rounded

GIVE_UP = log(200)  # evidence against the Focus at which no more is bought
FIRST_LOOK = 4  # doubtful targets to try before paying for all


class TargetPlanner:
    def __init__(self, experiment: Experiment, method: Method) -> None:
        self._experiment, self._test = experiment, TargetTest(experiment, method)
        self._base, self._candidate = experiment.base, experiment.candidate
        # Among many sound targets, one will be unlucky.
        self._max_failures = 3 + len(experiment.targets).bit_length() // 2

    def first_look(self) -> Planning[bool]:
        """A cheap look at the targets that the base does worst on. Returns whether the rest are worth paying for."""
        experiment, test = self._experiment, self._test
        if experiment.deterministic:
            return True
        if any(map(self._is_hopeless, test.groups)):
            return False
        hardest = sorted(experiment.targets, key=lambda case: test.log_ratio(self._base, case, experiment.blocking))
        depths = dict.fromkeys(hardest[: test.spare + FIRST_LOOK], 1 if test.spare else 4)
        yield from ensure_samples((self._candidate, depths))
        return not any(map(self._is_hopeless, test.groups))

    def confirm(self) -> Planning[None]:
        yield from ensure_samples((self._candidate, dict.fromkeys(self._experiment.targets, 1)))
        for criteria in [] if self._experiment.deterministic else self._test.groups:
            if not (yield from self._confirm(criteria)):
                return

    def _confirm(self, criteria: Criteria) -> Planning[bool]:
        test, targets = self._test, self._experiment.targets
        while not self._is_hopeless(criteria):
            unconfirmed = [case for case in targets if not test.is_confirmed(case, criteria)]
            short = test.needed - (len(targets) - len(unconfirmed))
            if short <= 0:
                return True
            alive = [case for case in unconfirmed if self._may_recover(case, criteria)]
            if len(alive) < short:
                break
            ratios = {case: test.log_ratio(self._candidate, case, criteria) for case in alive}
            depths = {case: self._next_depth(case, ratios[case]) for case in self._next_cases(ratios, short, criteria)}
            yield from ensure_samples((self._candidate, depths))
        return False

    def _next_cases(self, ratios: Mapping[str, float], short: int, criteria: Criteria) -> list[str]:
        """The most promising `short` of them, and a few stand-ins to save launches."""
        test = self._test
        ranked = sorted(ratios, key=lambda case: -(ratios[case] + test.log_ratio(self._base, case, criteria) / 4))
        chosen = ranked[: short + min(test.spare, FIRST_LOOK)]
        # Targets that have been failing are the likeliest to end the matter, so they go first.
        failing = [] if test.spare else [case for case in chosen if ratios[case] < 0][-FIRST_LOOK:]
        shaky = [case for case in chosen if ratios[case] < test.bar / 2 and self._ever_failed(case, criteria)]
        return failing or shaky or chosen

    def _next_depth(self, case: str, ratio: float) -> int:
        """Enough to confirm the target if all pass, but no more than about twice what it has had."""
        depth = len(self._candidate.rollouts[case])
        to_confirm = max(1, ceil(rounded((self._test.bar - ratio) / PASS)))
        return depth + min(to_confirm, 2 * depth + 1)

    def _ever_failed(self, case: str, criteria: Criteria) -> bool:
        return any(False in self._test.passes(samples, case, criteria) for samples in (self._base, self._candidate))

    def _may_recover(self, case: str, criteria: Criteria) -> bool:
        failures = self._test.passes(self._candidate, case, criteria).count(False)
        return case not in self._candidate.dropped and failures <= self._max_failures

    def _is_hopeless(self, criteria: Criteria) -> bool:
        """Forgive as many targets as may fail. Is there strong evidence that one of the rest fails, or that many do?"""
        test = self._test
        ratios = sorted(test.log_ratio(self._candidate, case, criteria) for case in self._experiment.targets)
        ratios = ratios[test.spare :]
        doubts = [exp(min(-ratio, 50)) for ratio in ratios if ratio]
        return any(
            rounded(fsum(log(1 - share + share * doubt) for doubt in doubts)) > GIVE_UP
            for share in (1 / (len(ratios) + 1), 0.15, 0.5)
        )
