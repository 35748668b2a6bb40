"""Follow up the drops that may be regressions. A cheap screen comes first, since most are noise."""

from collections.abc import Sequence

from pipeline.core.gate.planner.requests import Planning, ensure_samples
from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import MAX_LISTED, Method
from pipeline.core.gate.verifier.regressions import Cell, RegressionTest, separation

SCREEN = ((1, 3), (3, 4))  # rollouts of the base and of the candidate


def follow_up(experiment: Experiment, method: Method, *, decisive: bool) -> Planning[None]:
    """When a verdict hangs on them, less clear drops are followed up too."""
    every_case = dict.fromkeys(experiment.cases, 1)
    yield from ensure_samples((experiment.base, every_case), (experiment.candidate, every_case))
    if experiment.deterministic:
        return
    test, least_separation = RegressionTest(experiment, method), 0.5 if decisive else 0.9

    def still_suspect(cells: Sequence[Cell]) -> list[Cell]:
        return [cell for cell in cells if _is_suspect(test, cell, least_separation)]

    suspects = still_suspect(test.cells)
    for base_depth, candidate_depth in SCREEN:
        yield from _measure(experiment, suspects, base_depth, candidate_depth)
        suspects = still_suspect(suspects)
    suspects.sort(key=test.rank)
    confirmed = 0
    while suspects and confirmed < MAX_LISTED:  # more would change no verdict, and could not be shown
        batch, suspects = suspects[:MAX_LISTED], suspects[MAX_LISTED:]
        for depth in method.looks:
            yield from _measure(experiment, batch, depth, depth)
            unconfirmed = [cell for cell in batch if not test.is_significant(cell)]
            confirmed += len(batch) - len(unconfirmed)
            batch = still_suspect(unconfirmed)


def _is_suspect(test: RegressionTest, cell: Cell, least_separation: float) -> bool:
    before, after = test.scores(cell)
    return min(after) < max(before) and test.is_large(cell) and separation(before, after) > least_separation


def _measure(experiment: Experiment, cells: Sequence[Cell], base_depth: int, candidate_depth: int) -> Planning[None]:
    cases = [cell.case for cell in cells]
    return ensure_samples(
        (experiment.base, dict.fromkeys(cases, base_depth)),
        (experiment.candidate, dict.fromkeys(cases, candidate_depth)),
    )
