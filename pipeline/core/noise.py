"""Whether a case that passed on one commit and fails on another is broken, or may only have been unlucky.

It advises the agent, and decides nothing.
"""

from math import comb

from pipeline.core.contract import Focus
from pipeline.core.scores import CaseResult

CHANCE = 0.01  # low, since many cases are looked at


def is_clear_drop(before: CaseResult, after: CaseResult, focus: Focus) -> bool:
    """By Fisher's exact test on how many rollouts pass."""
    rollouts = len(before.samples) + len(after.samples)
    passes = before.passing_rollouts(focus) + after.passing_rollouts(focus)
    drawn = len(after.samples)
    as_few = range(after.passing_rollouts(focus) + 1)
    ways = sum(comb(passes, count) * comb(rollouts - passes, drawn - count) for count in as_few)
    return ways / comb(rollouts, drawn) <= CHANCE
