"""The means that a confirmation reports and tests: which rollouts each reads, and what it must show."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from pipeline.core.confirmation.result import Design, Figure, Group
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.confirmation.statistics import Pair, Pairs, compare, critical_z, z_score
from pipeline.core.gate.samples import Experiment
from pipeline.core.scores import Scores, mean, rollout_passes, rollout_score, rounded

FALSE_GAIN = 0.025  # over all of an issue's confirmations
FALSE_DROP = 0.02  # over all criteria and groups of one confirmation
FALSE_HOLDOUT_DROP = 0.03
LEAST_DROP = 0.01  # a smaller fall of a noisy mean is no regression

Value = Callable[[Scores], float | None]
Depths = Mapping[str, int]


class Look(NamedTuple):
    """A test is made at each look, on more rollouts each time."""

    times: int  # its first depth
    share: float  # of the test's chance of a false alarm
    reached_from: float  # the least z at the look before


GAIN_LOOKS = (Look(1, 0.4, 0), Look(2, 0.2, 0.5), Look(4, 0.2, 1.0), Look(8, 0.2, 1.5))
DROP_LOOKS = (Look(1, 0.5, 0), Look(2, 0.5, 1.25))


@dataclass(frozen=True)
class MeanTest:
    """Has the mean over these cases risen or, with a `sign` of -1, fallen?"""

    pairs: Callable[[Depths], Pairs]
    depths: Depths
    sign: int
    chance: float  # of a false alarm
    exact: bool

    def at(self, look: Look) -> Depths:
        return {case: look.times * depth for case, depth in self.depths.items()}

    @property
    def looks(self) -> Sequence[Look]:
        return GAIN_LOOKS if self.sign > 0 else DROP_LOOKS

    def passes_at(self, look: Look) -> bool:
        pairs = self.pairs(self.at(look))
        change = rounded(self.sign * mean(mean(pair.after - pair.before for pair in case) for case in pairs))
        if self.exact:
            return change > 0
        large_enough = self.sign > 0 or change >= LEAST_DROP
        return large_enough and z_score(pairs, self.sign) >= critical_z(self.chance * look.share)

    def goes_on(self, look: Look, next_look: Look) -> bool:
        return not self.exact and z_score(self.pairs(self.at(look)), self.sign) >= next_look.reached_from

    def passes(self) -> bool:
        for look, next_look in zip(self.looks, [*self.looks[1:], None], strict=True):
            if self.passes_at(look):
                return True
            if not (next_look and self.goes_on(look, next_look)):
                break
        return False


class Means:
    def __init__(self, fresh: FreshSamples, design: Design, exact: bool) -> None:
        """If `exact`, the search's one result for each visible case stands, since running it again gave the same."""
        self._fresh, self._design, self._exact = fresh, design, exact
        self.visible = fresh.search if exact else fresh.visible

    def depths(self, group: Group) -> Depths:
        """Those that were fixed in advance. No figure reads more, so none is biased by what made a test go on."""
        design = self._design
        if group == "visible":
            return {**self.depths("targets"), **self.depths("others")}
        depth = {"targets": design.target_depth, "others": design.other_depth, "holdout": design.holdout_depth}[group]
        return dict.fromkeys(self._fresh.cases(group), 1 if self._exact else depth)

    def criteria(self, group: Group) -> list[str]:
        """Blocking ones first."""
        rollouts = self._experiment(group).candidate.rollouts
        seen = {name for case in self._fresh.cases(group) for scores in rollouts[case] for name in scores}
        return sorted(seen, key=lambda name: (name not in self.visible.blocking, name))

    def figure(self, criterion: str | None, group: Group) -> Figure | None:
        if not (pairs := self._pairs(self._value(criterion), group, self.depths(group))):
            return None
        return Figure(**dict(compare(pairs, exact=self._exact)), criterion=criterion, group=group, cases=len(pairs))

    def gain_test(self) -> MeanTest:
        """A met Focus must pass more often on the targets that the base failed. Any other patch must raise the mean
        score of all cases alike, or gains could hide harms."""
        fresh, design, rules = self._fresh, self._design, self.visible.rules
        group: Group = "targets" if design.claim == "met" else "visible"
        if design.claim == "met":
            depths = dict.fromkeys(fresh.failing_targets(), max(design.changed_depth, design.target_depth))
            value: Value = partial(rollout_passes, criteria=self.visible.blocking, pass_score=rules.pass_score)
        else:
            depths, value = dict(self.depths(group)), self._value(None)
            depths |= {case: max(design.changed_depth, depths[case]) for case in fresh.clearly_changed_cases()}
        chance = FALSE_GAIN / (design.terms.number * (design.terms.number + 1))  # 1/2, 1/6, 1/12 and so on add up to 1
        return MeanTest(partial(self._pairs, value, group), depths, 1, chance, self._exact)

    def drop_tests(self) -> dict[tuple[str, Group], MeanTest]:
        """Of each criterion. In an exact suite any drop shows as a case's own regression."""
        groups: list[Group] = ["others", "visible"] if self._fresh.cases("others") else ["visible"]
        cells = [] if self._exact else [(name, group) for group in groups for name in self.criteria(group)]
        return {(name, group): self._drop_test(name, group, FALSE_DROP / len(cells)) for name, group in cells}

    def holdout_tests(self) -> list[MeanTest]:
        """Of the blocking score, and under `no_regression` of each criterion too."""
        names = [None, *(self.criteria("holdout") if self.visible.rules.no_regression else [])]
        return [self._drop_test(name, "holdout", FALSE_HOLDOUT_DROP / len(names)) for name in names]

    def _drop_test(self, criterion: str | None, group: Group, chance: float) -> MeanTest:
        pairs = partial(self._pairs, self._value(criterion), group)
        return MeanTest(pairs, self.depths(group), -1, chance, self._exact)

    def _value(self, criterion: str | None) -> Value:
        return partial(rollout_score, criteria=self.visible.blocking if criterion is None else [criterion])

    def _experiment(self, group: Group) -> Experiment:
        return self._fresh.holdout if group == "holdout" else self.visible

    def _pairs(self, value: Value, group: Group, depths: Depths) -> Pairs:
        experiment, by_case = self._experiment(group), []
        for case, depth in depths.items():
            blocks = self._fresh.blocks["holdout" if group == "holdout" else "confirmation", case]
            sides = experiment.base.rollouts[case][:depth], experiment.candidate.rollouts[case][:depth]
            pairs = []
            for at, (on_base, on_candidate) in enumerate(zip(*sides, strict=False)):
                before, after = value(on_base), value(on_candidate)
                if before is not None and after is not None:
                    pairs.append(Pair(before, after, 0 if self._exact else blocks[at]))
            if pairs:
                by_case.append(pairs)
        return by_case
