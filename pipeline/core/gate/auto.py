"""Promotion in `auto`: scout cheaply while a gain is in doubt, then buy whole rounds until it is proved.

Only `proof` can promote. Every number in this file trades rollouts against missed gains, and none affects the error
bound.
"""

import random
from collections import Counter
from collections.abc import Sequence
from math import fsum, log, sqrt

import numpy as np

from pipeline.core.gate import proof
from pipeline.core.gate.fixed import Z95, Comparison, standard_error
from pipeline.core.gate.protocol import Plan
from pipeline.core.gate.scout import Belief, Outlook, Scout
from pipeline.core.gate.tape import Buying, Tape, mean, settled, uncover

GIVE_UP, GO_ON = 0.015, 0.85  # scouting lasts while the hope of a provable gain is between these
PATIENCE = 0.25  # the share of GIVE_UP that applies at first
ROUNDS, PAIRS = 10, 250  # the proof stops after this many rounds, or this many pairs in a small suite
SCOUTING, MIN_SCOUTING = 4, 160  # scouting stops after this many rollouts a case, or this many in a small suite
SOUGHT = 0.04  # the smallest gain looked for, unless a smaller one could be proved
MIN_BATCH = 6
REPEATS = 0.6 ** np.arange(4)  # what further rollouts of one case in one batch are worth
SIDES = np.array([3, 1])  # the parent's rollouts are worth more, since they serve its other children too
FAVOUR = 2  # among failing cases, so are the targets', since that is where the agent worked
SURE = 0.025  # a rollout expected to be this near its worst value is not worth buying


def compare(plan: Plan, parent: Tape, candidate: Tape) -> Buying[Comparison]:
    yield from uncover((parent, {case: 1 for case in plan.cases if case not in parent.lucky}))
    shuffle, targets = random.Random(plan.seed), set(plan.targets)
    cases = sorted(plan.cases, key=lambda _: shuffle.random())  # `random()` is the one stream that Python keeps stable
    max_rounds = max(ROUNDS, PAIRS // len(cases))
    scout, scouted, rounds, evidence = None, 0, 0, 0.0
    measured = 0.0, 1.0  # the gain and its margin over whole rounds
    while cases := [case for case in cases if case not in parent.lost and case not in candidate.lost]:
        scout = scout or Scout(parent, candidate, cases)
        belief = Belief(scout, cases)
        gain, margin = measured if belief.blunt else (belief.gain, Z95 * belief.error)
        if rounds == max_rounds:
            return Comparison(False, *measured, f"still unproven after {rounds} rounds")
        pairs_left = (max_rounds - rounds) * len(cases)
        size = _sought(belief, evidence, pairs_left, len(cases))
        outlook = belief.outlook(size)
        # While little has been spent, another look is cheap, so it takes less hope to go on.
        least_hope = GIVE_UP * min(1, max(PATIENCE, rounds + scouted / len(cases) / 2))
        if belief.blunt:  # go by whole rounds instead
            hopeless = settled(gain + margin - 2 * proof.provable(proof.BAR - evidence, pairs_left, 0)) < 0
        else:
            hopeless = outlook.hope < least_hope and evidence <= 1
        if hopeless:
            return Comparison(False, gain, margin, "which is no gain that could be told from noise")
        in_doubt = outlook.hope < GO_ON and not belief.blunt
        if in_doubt and not rounds and scouted < max(SCOUTING * len(cases), MIN_SCOUTING):
            # Passing cases are favoured alike: a target that passed was often lucky, and would read as harm to them all.
            favoured = [case in targets or score > 0.5 for case, score in zip(cases, belief.expected[0], strict=True)]
            batch = _most_telling(outlook, favoured, scouted, least_hope)
            scouted += sum(map(Counter.total, batch))
            yield from uncover(*(
                (tape, {cases[i]: len(tape.values[cases[i]]) + count for i, count in counts.items()})
                for tape, counts in zip((parent, candidate), batch, strict=True)
            ))  # fmt: skip
            continue
        stride = 1 if belief.blunt else _stride(belief, evidence, size, len(cases))
        rounds = min(rounds + stride, 2 * rounds + 3, max_rounds)
        to_worst = 1 - belief.expected[0], belief.expected[1]
        yield from uncover(*(
            (tape, {case: rounds if gap > SURE else 1 for case, gap in zip(cases, gaps, strict=True)})
            for tape, gaps in zip((parent, candidate), to_worst, strict=True)
        ))  # fmt: skip
        rows = [(parent.values[case][:rounds], candidate.values[case][:rounds]) for case in cases]
        rows = [(before, after) for before, after in rows if before and after]
        if not rows:
            break
        evidence, measured = proof.evidence(rows, rounds), _measured(rows)
        if evidence >= proof.BAR:
            return Comparison(True, *measured, "more than noise explains")
    return Comparison(False, 0.0, 1.0, "since no case could be compared")


def _sought(belief: Belief, evidence: float, pairs_left: int, cases: int) -> float:
    """The gain worth looking for: a small one, unless even luck could not prove it with the pairs that are left."""
    small = min(SOUGHT, proof.provable(proof.BAR, ROUNDS * cases, belief.noise))
    return settled(max(small, 0.65 * proof.provable(proof.BAR - evidence, pairs_left, belief.noise)))


def _stride(belief: Belief, evidence: float, size: float, cases: int) -> int:
    """Rounds to buy at once: under half of those that seem needed, since luck may end the test sooner."""
    pace = cases * proof.growth(max(belief.gain + belief.error / 2, size), belief.noise)
    return max(1, round(settled(0.4 * (proof.BAR + 1 - evidence) / pace)))


def _most_telling(outlook: Outlook, favoured: Sequence[bool], scouted: int, least_hope: float) -> list[Counter[int]]:
    """For each side, how many rollouts of which cases: about enough to give up on a patch that does nothing."""
    worth = outlook.worth[:, :, None] * REPEATS
    priority = worth * SIDES[:, None, None] * np.where(favoured, FAVOUR, 1)[:, None]
    order = np.argsort(-priority.round(12), axis=None, kind="stable")
    wanted = settled(1.3 * log(min(outlook.hope / (1 - outlook.hope), 1) / least_hope))
    enough = int((worth.ravel()[order].cumsum().round(9) < wanted).sum()) + 1
    count = max(MIN_BATCH, 2 * scouted // 5, min(enough, max(4 * MIN_BATCH, len(favoured) // 2)))
    sides, cases, _ = np.unravel_index(order[:count], worth.shape)
    chosen = [cases[sides == side].tolist() for side in (0, 1)]
    return [
        Counter(each if 10 * len(each) >= 3 * len(cases) else ()) for each in chosen
    ]  # a few are not worth a launch


def _measured(rows: Sequence[proof.Row]) -> tuple[float, float]:
    """The gain and its margin. Without repeats, a case's whole difference has to be taken for noise."""
    variance = fsum(
        standard_error(before) ** 2 + standard_error(after) ** 2
        if before[1:] or after[1:]
        else (after[0] - before[0]) ** 2
        for before, after in rows
    )
    return mean(mean(after) - mean(before) for before, after in rows), Z95 * sqrt(variance) / len(rows)
