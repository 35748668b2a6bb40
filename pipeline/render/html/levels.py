"""Where a commit stands on the whole case set. Means over different cases are never put side by side."""

from collections.abc import Sequence
from math import hypot, sqrt
from typing import NamedTuple

from pipeline.core.gate.verdict import Verdict
from pipeline.core.manifest import CaseManifest
from pipeline.core.scores import Z95, CaseResults, mean, mean_score


class Level(NamedTuple):
    score: float
    margin: float  # half the width of its 95% interval
    estimated: bool = False


def measured(results: CaseResults, manifest: CaseManifest, cases: Sequence[str]) -> Level | None:
    """The mean over `cases`, if each of them has a score."""
    values = [results[case].rollout_scores(manifest.focus) if case in results else [] for case in cases]
    if not values or not all(values):
        return None
    return Level(mean_score(results, manifest.focus, cases) or 0.0, 0.0 if manifest.deterministic else _margin(values))


def scored(results: CaseResults, manifest: CaseManifest) -> list[str]:
    return [case for case, result in results.items() if result.score(manifest.focus) is not None]


def estimated(parent: Level, verdict: Verdict) -> Level:
    """For a candidate that ran only some cases: its parent's score, moved by the gain that the gate found."""
    return Level(min(1.0, max(0.0, parent.score + verdict.gain)), hypot(parent.margin, verdict.margin), True)


def _margin(values: list[list[float]]) -> float:
    """The noise of a mean over these same cases.

    One rollout says nothing of its case's spread, so each case borrows one degree of freedom from the spread of all
    rollouts. That errs on the wide side, and the added 0 and 1 keep a run of luck from looking exact.
    """
    every = [0.0, 1.0, *(value for case in values for value in case)]
    overall = _squares(every) / len(every)
    return Z95 * sqrt(sum((overall + _squares(case)) / len(case) ** 2 for case in values)) / len(values)


def _squares(values: list[float]) -> float:
    centre = mean(values)
    return sum((value - centre) ** 2 for value in values)
