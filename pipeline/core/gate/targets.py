"""Do the targets pass? Under noise, a target passes when its rollouts show that it does so reliably.

Each target has its own sequential likelihood-ratio test of "passes 95% of the time" against "half the time". For a
target that passes at most half the time the ratio is a non-negative supermartingale, so by Ville's inequality it ever
reaches ODDS with chance at most 1/ODDS. A false `met` needs such a target to be confirmed. Giving up early can only
lower that chance.
"""

from collections.abc import Sequence
from math import ceil, exp, fsum, log

from pipeline.core.gate.protocol import Plan
from pipeline.core.gate.tape import Buying, Tape, settled, uncover

ODDS = 4000
PASS, FAIL = log(0.95 / 0.5), log(0.05 / 0.5)  # what one rollout adds to the log of the ratio
GIVE_UP = log(200)  # evidence against the Focus at which no more is bought
FIRST_LOOK = 4  # doubtful targets to try before paying for all


class Targets:
    def __init__(self, plan: Plan, base: Tape, tape: Tape) -> None:
        self._plan, self._base, self._tape = plan, base, tape
        self._needed = ceil(settled(plan.rules.pass_rate * len(plan.targets)))
        self._spare = len(plan.targets) - self._needed
        # When no target may fail, a rollout passes only if all its criteria do.
        self._groups = [[criterion] for criterion in plan.blocking] if self._spare else [list(plan.blocking)]
        # Spare targets are extra chances for luck; by Markov's inequality this much more evidence pays for them.
        self._bar = log(ODDS * (self._spare + 1))
        self._max_failures = 3 + len(plan.targets).bit_length() // 2  # among many sound targets, one will be unlucky

    def plausible(self) -> Buying[bool]:
        """A cheap look, first at the targets that the base does worst on. False is final; True is not."""
        if not self._plan.deterministic:
            hardest = sorted(self._plan.targets, key=lambda case: self._evidence(self._base, case, self._plan.blocking))
            for depths in (dict.fromkeys(hardest[: self._spare + FIRST_LOOK], 1 if self._spare else 4), {}):
                if any(map(self._hopeless, self._groups)):
                    return False
                yield from uncover((self._tape, depths))
        return True

    def confirmed(self) -> Buying[bool]:
        yield from uncover((self._tape, dict.fromkeys(self._plan.targets, 1)))
        for group in self._groups:
            if self._plan.deterministic:
                passing = sum(any(self._passes(self._tape, case, group)[:1]) for case in self._plan.targets)
                if passing < self._needed:
                    return False
            elif not (yield from self._confirm(group)):
                return False
        return True

    def _confirm(self, group: Sequence[str]) -> Buying[bool]:
        while not self._hopeless(group):
            evidence = {case: self._evidence(self._tape, case, group) for case in self._plan.targets}
            alive = [case for case in evidence if evidence[case] >= self._bar or self._may_recover(case, group)]
            if len(alive) < self._needed:
                break
            promise = {case: evidence[case] + self._evidence(self._base, case, group) / 4 for case in alive}
            unproven = sorted((case for case in alive if evidence[case] < self._bar), key=lambda case: -promise[case])
            short = self._needed - (len(alive) - len(unproven))
            if short <= 0:
                return True
            unproven = unproven[: short + min(self._spare, FIRST_LOOK)]  # a few stand-ins save launches
            # Targets that have been failing are the likeliest to end the matter, so they go first.
            failing = [] if self._spare else [case for case in unproven if evidence[case] < 0][-FIRST_LOOK:]
            shaky = [case for case in unproven if evidence[case] < self._bar / 2 and self._ever_failed(case, group)]
            batch = failing or shaky or unproven
            yield from uncover((self._tape, {case: self._next_depth(case, evidence[case]) for case in batch}))
        return False

    def _next_depth(self, case: str, evidence: float) -> int:
        """Enough to prove the target if all pass, but no more than about twice what it has had."""
        depth = len(self._tape.values[case])
        return depth + min(ceil(settled((self._bar - evidence) / PASS)), 2 * depth + 1)

    def _ever_failed(self, case: str, group: Sequence[str]) -> bool:
        return not all(self._passes(self._base, case, group) + self._passes(self._tape, case, group))

    def _may_recover(self, case: str, group: Sequence[str]) -> bool:
        return case not in self._tape.lost and self._passes(self._tape, case, group).count(False) <= self._max_failures

    def _hopeless(self, group: Sequence[str]) -> bool:
        """Forgive as many targets as may fail. Is there strong evidence that one of the rest fails, or that many do?"""
        evidence = sorted(self._evidence(self._tape, case, group) for case in self._plan.targets)[self._spare :]
        doubts = [exp(min(-each, 50)) for each in evidence if each]
        return any(
            settled(fsum(log(1 - share + share * doubt) for doubt in doubts)) > GIVE_UP
            for share in (1 / (len(evidence) + 1), 0.15, 0.5)
        )

    def _evidence(self, tape: Tape, case: str, group: Sequence[str]) -> float:
        passes = self._passes(tape, case, group)
        return settled(PASS * passes.count(True) + FAIL * passes.count(False)) if passes else 0.0

    def _passes(self, tape: Tape, case: str, group: Sequence[str]) -> list[bool]:
        line = self._plan.rules.pass_score
        return [min(map(scores.__getitem__, group)) >= line for scores in tape.rollouts[case]]
