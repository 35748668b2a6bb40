"""The cases of a brief: those to fix, those that could not be measured, and those to protect."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any

from pipeline.core.artifacts import Turn
from pipeline.core.confirmation.planner import rollouts_needed
from pipeline.core.contract import Focus
from pipeline.core.gate.verdict import label
from pipeline.core.holdout import without_lines
from pipeline.core.noise import is_clear_drop
from pipeline.core.round_data import RoundData
from pipeline.core.scores import CaseResults, rounded
from pipeline.core.spend import Need, OutOfBudget, shortfall
from pipeline.core.state import IssueState
from pipeline.evaluation.step import StepEvaluation
from pipeline.stages.candidate.brief_evidence import EvidenceFolder
from pipeline.stages.candidate.brief_groups import criteria_facts, failure_groups, low_criteria

MAX_FAILING = 300
MAX_PICKS = 3  # times that the shown cases are measured again for one brief


class Schedule:
    """Picks the one case that a narrow schedule shows. It lasts for one run."""

    def __init__(self) -> None:
        self._hardest_first: list[str] = []

    def pick(
        self, failing: Sequence[str], turn: Turn, last: str | None, round_data: RoundData, results: CaseResults
    ) -> str:
        """`last` is the case that the repair's last turn was shown."""
        focus, still_failing = round_data.focus, set(failing)
        if last and turn.resume and last in still_failing:
            return last
        if focus.schedule == "cyclic":
            order = round_data.manifest.visible_cases
            later = order[order.index(last) + 1 :] if last in order else []
            return next((case for case in later if case in still_failing), failing[0])
        ranking = self._hardest_first or sorted(failing, key=lambda case: results[case].score(focus) or 0)
        chosen = next(case for case in (*ranking, *failing) if case in still_failing)
        self._hardest_first = [*(case for case in ranking if case != chosen), chosen]
        return chosen


class BriefCases:
    def __init__(
        self, state: IssueState, round_data: RoundData, evaluation: StepEvaluation, schedule: Schedule
    ) -> None:
        self._state, self._round_data, self._evaluation, self._schedule = state, round_data, evaluation, schedule
        self._focus, self._parent = round_data.focus, state.graph.parent_sha
        self._targets = set(round_data.manifest.targets)
        self._folder = EvidenceFolder(round_data, evaluation, self._parent)
        parent = state.graph.parent
        self._regressions = [each for each in (parent.regressions if parent else ()) if each.blocking]
        self._on_base = self._results = round_data.results(round_data.base_sha)
        self._failing: list[str] = []

    def facts(self, turn: Turn) -> dict[str, Any] | OutOfBudget:
        """It also fills `FOCUS_EVIDENCE`."""
        if spent := self._evaluation.measure(self._round_data, "brief", self._parent, self._unknown_targets()):
            return spent
        self._read()
        shown = self._shown_with_evidence(turn)
        if isinstance(shown, OutOfBudget):
            return shown
        failing = set(self._failing)
        criteria = {each["name"]: each for each in criteria_facts(self._results, failing, self._focus)}
        entries = [self._entry(case, criteria) for case in shown]
        groups = failure_groups(entries)
        files = self._folder.fill(shown, leading=[group["cases"][0] for group in groups])
        return {
            "scheduled_case": shown[0] if shown and self._focus.schedule != "all" else None,
            "failing": [entry | files[entry["case"]] for entry in entries],
            "failing_count": len(failing),
            "groups": groups,
            "criteria": list(criteria.values()),
            **self._other_cases(failing),
        }

    def _other_cases(self, failing: set[str]) -> dict[str, Any]:
        cases = self._round_data.manifest.visible_cases
        measured = {case for case, result in self._results.items() if result.samples}
        return {
            "targets": {"count": len(self._targets), "passing": len((self._targets & measured) - failing)},
            "unmeasured": [case for case in cases if case not in measured],
            "protect": [case for case in cases if case in measured and case not in failing],
        }

    def _read(self) -> None:
        """A confirmed regression blocks the Focus even above `pass_score`, so it is listed with the failing cases."""
        round_data, blockers = self._round_data, {regression.case for regression in self._regressions}
        self._on_base = round_data.results(round_data.base_sha)
        self._results = results = round_data.results_or_base(self._parent)
        measured = (case for case in round_data.manifest.visible_cases if case in results and results[case].samples)
        self._failing = [
            case for case in measured if results[case].fails(self._focus) or (blockers and label(case) in blockers)
        ]

    def _passes_on_base(self, case: str) -> bool:
        return case in self._on_base and self._on_base[case].passes(self._focus)

    def _unknown_targets(self) -> list[str]:
        """A best that was kept over a fresh baseline has no rollouts in this round."""
        tried = {rollout.case for rollout in self._round_data.on(self._parent) if rollout.purpose in ("gate", "brief")}
        return [
            case for case in self._round_data.manifest.targets if case not in tried and not self._passes_on_base(case)
        ]

    def _shown(self, turn: Turn) -> list[str]:
        urgent = [case for case in self._failing if case in self._targets or self._passes_on_base(case)]
        if not self._failing or self._focus.schedule == "all":
            return list(dict.fromkeys([*urgent, *self._failing]))[:MAX_FAILING]
        last_turn = self._state.repair.last_turn
        last = last_turn.case if last_turn else None
        return [self._schedule.pick(urgent or self._failing, turn, last, self._round_data, self._results)]

    def _shown_with_evidence(self, turn: Turn) -> list[str] | OutOfBudget:
        """What this disk lacks is measured again. A case may pass then, and others take its place."""
        shown = self._shown(turn)
        for _ in range(MAX_PICKS):
            if not (lost := self._worth_measuring(self._folder.lost(shown))):
                break
            if spent := self._evaluation.measure_again(self._round_data, self._parent, lost):
                return spent
            self._folder.note_measured_again(lost)
            self._read()
            if not set(shown) <= set(self._failing):
                shown = self._shown(turn)
        return shown

    def _worth_measuring(self, lost: Sequence[str]) -> Sequence[str]:
        """As many as leave enough of the budget for the turn, one pass to judge its patch, and the confirmation."""
        manifest, evaluation = self._round_data.manifest, self._evaluation
        kept_back = len(manifest.visible_cases) + rollouts_needed(manifest)

        def is_too_many(count: int) -> bool:
            need = Need(turns=1, rollouts=count + kept_back, cases=len(manifest.cases))
            return bool(shortfall(evaluation.budget, evaluation.ledger.spend, need))

        return lost[: bisect_left(range(1, len(lost) + 1), True, key=is_too_many)]

    def _entry(self, case: str, criteria: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
        result, focus, manifest = self._results[case], self._focus, self._round_data.manifest
        drops = [each for each in self._regressions if each.case == label(case)]
        regressed = self._passes_on_base(case)
        unconfirmed = regressed and not drops and not manifest.deterministic
        return {
            "case": case,
            "target": case in self._targets,
            "regressed": regressed,
            "maybe_noise": unconfirmed and not is_clear_drop(self._on_base[case], result, focus),
            "drops": [each.model_dump(include={"criterion", "before", "after"}) for each in drops],
            "scores": {name: _short(result.criterion_mean(name) or 0.0, focus) for name in result.criteria},
            "low": low_criteria(result, criteria, focus),
            "rollouts": len(result.samples),
            "passing_rollouts": result.passing_rollouts(focus),
            "feedback": without_lines(result.feedback, manifest.holdout),
        }


def _short(score: float, focus: Focus) -> float:
    """Three decimals, unless that would show a score under the bar as reaching it."""
    return rounded(score) if score < focus.gate.pass_score <= round(score, 3) else round(score, 3)
