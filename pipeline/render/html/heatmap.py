"""Cases by attempts, as the data that `heatmap.js` draws."""

from typing import Any, NamedTuple

from pipeline.core.contract import Focus
from pipeline.core.manifest import CaseManifest
from pipeline.core.scores import CaseResult, CaseResults, rollout_passes
from pipeline.core.text import clean, one_line
from pipeline.render.html.timeline import Column

MAX_FEEDBACK = 5_000_000  # characters on one page; the newest are kept


class Shortfall(NamedTuple):
    """A criterion on which some of a case's rollouts are below `pass_score`."""

    criterion: str
    blocking: bool
    mean: float
    below: int  # rollouts
    pass_score: float


class Cell(NamedTuple):
    state: str
    score: float | None = None
    rollouts: int = 0
    shortfalls: tuple[Shortfall, ...] = ()
    feedback: str = ""
    left_out: str = ""  # why its feedback is not on the page: withheld, or no_room


NOT_RUN = Cell("none")


class Heatmap:
    def __init__(self) -> None:
        self._cases: dict[str, int] = {}  # id -> row
        self._targets: tuple[str, ...] = ()
        self._columns: dict[int, dict[int, Cell]] = {}
        self._known: dict[Cell, Cell] = {}  # most cells are alike, and share one tuple

    def add(self, column: Column, manifest: CaseManifest, results: CaseResults) -> None:
        if not column.attempt:
            self._targets = manifest.targets
            for case in manifest.visible_cases:
                self._cases.setdefault(case, len(self._cases))
        cells = self._columns[column.index] = {}
        for case, result in results.items():
            cell = _cell(result, manifest.focus)
            cells[self._cases[case]] = self._known.setdefault(cell, cell)

    def data(self, columns: list[Column]) -> dict[str, Any]:
        """Each column lists a number for each case, which points into the table of distinct cells."""
        table, room, drawn = {NOT_RUN: 0}, MAX_FEEDBACK, []
        for column in reversed(columns):
            if not (cells := self._columns[column.index]):
                continue
            numbers = [0] * len(self._cases)
            for row, cell in cells.items():
                if cell.feedback and cell not in table:
                    room -= len(cell.feedback)
                    cell = cell if room >= 0 else cell._replace(feedback="", left_out="no_room")
                numbers[row] = table.setdefault(cell, len(table))
            drawn.append(
                {
                    "label": column.label,
                    "name": column.name,
                    "standing": column.standing,
                    "kind": column.kind,
                    "anchor": column.anchor,
                    "parent": column.parent and column.parent.anchor,
                    "cells": numbers,
                }
            )
        return {
            "cases": [one_line(case, 300) for case in self._cases],
            "targets": [self._cases[case] for case in self._targets],
            "table": list(table),
            "columns": drawn[::-1],
        }


def _cell(result: CaseResult, focus: Focus) -> Cell:
    score = result.score(focus)
    return Cell(
        state=_state(result, focus),
        score=score and round(score, 4),
        rollouts=len(result.samples),
        shortfalls=_shortfalls(result, focus),
        feedback=clean(result.feedback).strip("\n"),
        left_out="withheld" if result.withheld else "",
    )


def _state(result: CaseResult, focus: Focus) -> str:
    if result.passes(focus):
        return "pass"
    if not result.fails(focus):
        return "error"
    return "part" if result.score(focus) else "fail"


def _shortfalls(result: CaseResult, focus: Focus) -> tuple[Shortfall, ...]:
    """Blocking ones first."""
    bar, found = focus.gate.pass_score, []
    names = {name for scores in result.samples if not rollout_passes(scores, None, bar) for name in scores}
    for name in sorted(names, key=lambda name: (name not in focus.blocking, name)):
        if below := sum(not rollout_passes(scores, [name], bar) for scores in result.samples):
            mean = round(result.criterion_mean(name) or 0.0, 4)
            found.append(Shortfall(one_line(name), name in focus.blocking, mean, below, bar))
    return tuple(found)
