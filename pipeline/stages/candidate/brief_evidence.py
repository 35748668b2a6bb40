"""Fill the folder `FOCUS_EVIDENCE` for one turn: a file for each shown case that has feedback or evidence."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pipeline.core.case_evidence import CaseEvidence, evidence_text
from pipeline.core.excerpt import excerpt
from pipeline.core.holdout import without_lines
from pipeline.core.rollouts import Rollout
from pipeline.core.round_data import RoundData
from pipeline.core.scores import rollout_passes
from pipeline.core.shape import digest
from pipeline.core.text import clean
from pipeline.evaluation.step import StepEvaluation
from pipeline.git import scan
from pipeline.record.case_evidence_store import SeenEvidence

LONG_EXCERPT, SHORT_EXCERPT = 1600, 360  # characters: for a group's first case, and for the others
_WORD = re.compile(r"[A-Za-z0-9]+")


def file_name(case: str) -> str:
    """The id itself where that is safe. Otherwise what is left of it, and a hash."""
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "_", case)[-80:].strip("_.-")
    return f"{case}.md" if safe == case else f"{safe or 'case'}~{digest(case)[:12]}.md"


def _file_text(rollout: Rollout, feedback: str, fields: CaseEvidence) -> str:
    scores = ", ".join(f"{name} {score:g}" for name, score in (rollout.scores or {}).items()) or "none, an error"
    head = f"# {rollout.case}\n\nOne rollout on commit {rollout.sha[:12]}. Its scores: {scores}."
    parts = [clean(head), feedback and evidence_text({"feedback": feedback}), evidence_text(fields)]
    return "\n\n".join(filter(None, parts)) + "\n"


class EvidenceFolder:
    """Its evidence is that of `sha` alone. Where the base's scores stand in for a case, only their feedback is given."""

    def __init__(self, round_data: RoundData, evaluation: StepEvaluation, sha: str) -> None:
        self._round_data, self._sha = round_data, sha
        self._folder = evaluation.ledger.folder / "evidence"
        self._store = evaluation.ledger.case_evidence(round_data.name)
        settings = evaluation.runner.settings.evaluator
        self._always_given = bool(settings.preset and settings.evidence)
        self._holdout_words = {case: set(_WORD.findall(case)) for case in round_data.manifest.holdout}
        self._store.use(round_data.base_sha)
        self._store.use(sha)

    def lost(self, cases: Sequence[str]) -> list[str]:
        """Those that another rollout would give evidence or feedback for. None is measured twice for that."""
        here, on_base = self._by_case(self._sha, cases), self._by_case(self._round_data.base_sha, cases)

        def is_lost(case: str) -> bool:
            if any(map(self._store.has, here[case])):
                return False
            known = (here[case] or on_base[case])[:1]
            return any(
                self._always_given or each.has_evidence or (each.withheld and not each.feedback) for each in known
            )

        return [case for case in cases if is_lost(case) and not self._store.was_measured_again(self._sha, case)]

    def note_measured_again(self, cases: Sequence[str]) -> None:
        for case in cases:
            self._store.note_measured_again(self._sha, case)

    def fill(self, cases: Sequence[str], leading: Sequence[str]) -> dict[str, dict[str, Any]]:
        """For each case, its `evidence_file` and an `excerpt`; both may be empty. `leading` ones get a longer excerpt."""
        shown, seen = self._folder / "shown", SeenEvidence(self._folder / "seen")
        scan.remove(shown)
        shown.mkdir(parents=True)
        facts, on_base = {}, self._by_case(self._round_data.base_sha, cases)
        tried = {rollout.case for rollout in self._round_data.on(self._sha) if rollout.purpose not in ("check", "twin")}
        for case, rollouts in self._by_case(self._sha, cases).items():
            path = shown / file_name(case)
            fields = self._write(path, rollouts if case in tried else on_base[case])
            seen.add(self._sha, "\n".join(fields.values()))
            facts[case] = {
                "evidence_file": path.name if path.exists() else None,
                "excerpt": excerpt(fields, LONG_EXCERPT if case in leading else SHORT_EXCERPT),
            }
        return facts

    def _write(self, path: Path, rollouts: Sequence[Rollout]) -> dict[str, str]:
        """Returns the fields of the evidence, as the file has them."""
        rollout = next(filter(self._store.has, rollouts), None) or next(
            (each for each in rollouts if each.feedback), None
        )
        if not rollout:
            return {}
        stored = self._store.get(rollout)
        own = stored.fields if stored and rollout.sha == self._sha else {}
        fields = {name: self._visible(text) for name, text in own.items() if self._visible(name) == name}
        feedback = self._visible(stored.feedback if stored else rollout.feedback)
        if feedback or fields:
            path.write_text(_file_text(rollout, feedback, fields), encoding="utf-8")
        return fields

    def _by_case(self, sha: str, cases: Sequence[str]) -> dict[str, list[Rollout]]:
        found: dict[str, list[Rollout]] = {case: [] for case in cases}
        for rollout in reversed(self._round_data.on(sha)):
            if rollout.case in found and rollout.paid and rollout.purpose not in ("check", "twin"):
                found[rollout.case].append(rollout)
        return {case: self._telling(rollouts) for case, rollouts in found.items()}

    def _telling(self, rollouts: list[Rollout]) -> list[Rollout]:
        """The failures. A case with none is shown for a drop that stays above the bar, or for the patch's errors."""
        focus = self._round_data.focus
        scored = {at: scores for at, each in enumerate(rollouts) if (scores := self._round_data.usable_scores(each))}
        failing = [at for at in scored if not rollout_passes(scored[at], focus.blocking, focus.gate.pass_score)]
        short = [at for at in scored if not rollout_passes(scored[at])]
        return [rollouts[at] for at in failing or short] or [each for each in rollouts if not each.scores]

    def _visible(self, text: str) -> str:
        """Only ids whose words all occur are looked for, since both the text and the holdout may be large."""
        words = set(_WORD.findall(text)) if self._holdout_words else set()
        return without_lines(text, [case for case, own in self._holdout_words.items() if own <= words])
