"""Promotion by a sequential test."""

import numpy as np

from pipeline.core.gate import proof
from pipeline.core.gate.fixed import Z95, Comparison, standard_error
from pipeline.core.gate.protocol import Plan
from pipeline.core.gate.tape import Buying, Tape, mean, uncover


def compare(plan: Plan, parent: Tape, candidate: Tape) -> Buying[Comparison]:
    for depth in range(1, max(6, 200 // len(plan.cases)) + 1):
        depths = dict.fromkeys(plan.cases, depth)
        yield from uncover((parent, depths), (candidate, depths))
        cases = [case for case in plan.cases if min(len(parent.values[case]), len(candidate.values[case])) >= depth]
        pairs = [[candidate.values[case][r] - parent.values[case][r] for case in cases] for r in range(depth)]
        flat = [each for row in pairs for each in row]
        gain, margin = mean(flat), Z95 * standard_error(flat)
        evidence = proof.evidence(np.array(pairs))
        if evidence >= proof.BAR:
            return Comparison(True, gain, margin, "more than noise explains")
        if evidence < -1 or not any(flat):
            break
    return Comparison(False, gain, margin, "which is no proven gain")
