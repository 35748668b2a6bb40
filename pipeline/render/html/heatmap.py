"""Cases by attempts, as the data that `heatmap.js` draws."""

from typing import Any

from pipeline.core.contract import Focus
from pipeline.core.manifest import CaseManifest
from pipeline.core.scores import CaseResult, CaseResults
from pipeline.core.text import one_line
from pipeline.render.html.timeline import Column

MAX_FEEDBACK = 1_500_000  # characters on one page; the newest are kept
Cell = tuple[str, float | None, int, str]  # state, score, rollouts, feedback
NOT_RUN: Cell = ("none", None, 0, "")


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
            score, feedback = result.score(manifest.focus), one_line(result.feedback, 300)
            cell = _state(result, manifest.focus), score and round(score, 2), len(result.samples), feedback
            cells[self._cases[case]] = self._known.setdefault(cell, cell)

    def data(self, columns: list[Column]) -> dict[str, Any]:
        """Each column lists a number for each case, which points into the table of distinct cells."""
        table, room, drawn = {NOT_RUN: 0}, MAX_FEEDBACK, []
        for column in reversed(columns):
            if not (cells := self._columns[column.index]):
                continue
            numbers = [0] * len(self._cases)
            for row, cell in cells.items():
                if cell not in table:
                    room -= len(cell[3])
                    cell = cell if room >= 0 else (*cell[:3], "")
                numbers[row] = table.setdefault(cell, len(table))
            drawn.append(
                {
                    "label": column.label,
                    "name": column.standing,
                    "kind": column.kind,
                    "at": column.index,
                    "cells": numbers,
                }
            )
        return {
            "cases": [one_line(case, 300) for case in self._cases],
            "targets": [self._cases[case] for case in self._targets],
            "table": list(table),
            "columns": drawn[::-1],
            "trimmed": room < 0,
        }


def _state(result: CaseResult, focus: Focus) -> str:
    if result.passes(focus):
        return "pass"
    if not result.fails(focus):
        return "error"
    return "part" if result.score(focus) else "fail"
