"""The results of one try, as the agent reads them. No score is stored, so none can enter a verdict."""

import re
from collections.abc import Sequence
from pathlib import Path
from textwrap import indent

from pipeline.core.case_evidence import evidence_text
from pipeline.core.holdout import without_lines
from pipeline.core.manifest import CaseManifest
from pipeline.core.result import Result
from pipeline.core.rollouts import Rollout
from pipeline.core.scores import rollout_passes
from pipeline.core.spend import NO_SPEND, Spend
from pipeline.core.text import clip, one_line, plural
from pipeline.evaluation.store import RolloutStore
from pipeline.git.scan import remove
from pipeline.record.case_evidence_store import SeenEvidence
from pipeline.render.markdown import within
from pipeline.stages.candidate.try_budget import TryBudget

ERROR = "ERROR"
MAX_PRINTED = 16_000  # characters; agents' shell tools cut more
LEAST_DETAIL = 400  # characters for one case
MAX_FILES = 256 << 20  # characters in the files of one try


class TryResults(RolloutStore):
    """Writes each case's whole feedback and evidence to `folder`, and has `budget` pay."""

    def __init__(
        self, cases: Sequence[str], manifest: CaseManifest, budget: TryBudget, folder: Path, seen: SeenEvidence
    ) -> None:
        self._seen = seen
        self._cases, self._manifest, self._budget, self._folder = cases, manifest, budget, folder
        self._scores: dict[str, str] = {}  # by case, as they are printed
        self._details: dict[str, str] = {}
        self._passing: set[str] = set()
        self._detail_limit, self._room = max(LEAST_DETAIL, MAX_PRINTED * 3 // 4 // len(cases)), MAX_FILES
        remove(folder)
        folder.mkdir()

    @property
    def spend(self) -> Spend:
        return self._budget.spend

    def begin_launch(self, rollouts: int) -> None:
        self._budget.begin_launch(rollouts)

    def add(self, rollouts: Sequence[Rollout], spend: Spend, in_flight: int = 0) -> None:
        self._budget.charge(spend, in_flight)

    def end_launch(self, spend: Spend = NO_SPEND) -> None:
        self._budget.charge(spend)

    def keep_evidence(self, rollouts: Sequence[Rollout], results: Sequence[Result]) -> None:
        for rollout, result in zip(rollouts, results, strict=True):
            self._note_scores(result)
            parts = (result.whole_feedback or result.feedback, evidence_text(result.evidence))
            if detail := without_lines("\n\n".join(filter(None, parts)), self._manifest.holdout):
                self._details[result.case] = clip(indent(detail, "    "), self._detail_limit)
                self._write(result.case, detail)
                self._seen.add(rollout.sha, detail)

    def _note_scores(self, result: Result) -> None:
        focus = self._manifest.focus
        if not result.scores:
            self._scores[result.case] = ERROR
            return
        if rollout_passes(result.scores, focus.blocking, focus.gate.pass_score):
            self._passing.add(result.case)
        scores = ", ".join(f"{one_line(name)} {value:g}" for name, value in result.scores.items())
        word = "pass" if result.case in self._passing else "FAIL"
        self._scores[result.case] = f"{word} ({without_lines(clip(scores, 1000), self._manifest.holdout)})"

    def _write(self, case: str, detail: str) -> None:
        self._room -= len(detail)
        if self._room >= 0:
            name = f"{len(self._scores)}-{re.sub(r'[^A-Za-z0-9]+', '-', case)[-80:]}.md"
            (self._folder / name).write_text(f"# {case}\n\n{detail}\n", encoding="utf-8", errors="replace")

    @property
    def unanswered(self) -> int:
        return len(self._cases) - len(self._scores)

    @property
    def all_scored(self) -> bool:
        return not self.unanswered and ERROR not in self._scores.values()

    def text(self, shown_at: Path) -> str:
        """Those that do not pass come first. The folder is moved to `shown_at`."""
        self._folder.rename(shown_at)
        cases = sorted(self._cases, key=self._passing.__contains__)
        lines = within(map(self._case_text, cases), MAX_PRINTED, len(cases))
        lines.append(f"\nPassing: {len(self._passing):,} of {plural(len(cases), 'case')}.")
        if self._details:
            lines.append(f"The whole feedback and evidence, a file a case: {shown_at}")
        return "\n".join(lines)

    def _case_text(self, case: str) -> str:
        line = f"{one_line(case, 500)}: {self._scores.get(case, 'NO RESULT')}"
        return f"{line}\n{self._details[case]}" if case in self._details else line
