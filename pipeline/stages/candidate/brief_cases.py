"""The cases of a brief: those to fix, those that could not be measured, and those to protect."""

from collections.abc import Collection, Sequence
from typing import Any

from pipeline.core.checkpoint import Turn
from pipeline.core.contract import Focus
from pipeline.core.evidence import Evidence
from pipeline.core.gate.verdict import label
from pipeline.core.holdout import without_lines
from pipeline.core.scores import CaseResult, CaseResults
from pipeline.core.spend import OutOfBudget
from pipeline.core.state import IssueState
from pipeline.evaluation.step import StepEvaluation

MAX_FAILING = 300
MAX_WITH_FEEDBACK = 30


class Schedule:
    """Picks the one case that a narrow schedule shows. It lasts for one run."""

    def __init__(self) -> None:
        self._hardest_first: list[str] = []

    def pick(
        self, failing: Sequence[str], turn: Turn, last: str | None, evidence: Evidence, results: CaseResults
    ) -> str:
        """`last` is the case that the repair's last turn was shown."""
        focus, still_failing = evidence.focus, set(failing)
        if last and turn.resume and last in still_failing:
            return last
        if focus.schedule == "cyclic":
            order = evidence.manifest.visible_cases
            later = order[order.index(last) + 1 :] if last in order else []
            return next((case for case in later if case in still_failing), failing[0])
        ranking = self._hardest_first or sorted(failing, key=lambda case: results[case].score(focus) or 0)
        chosen = next(case for case in (*ranking, *failing) if case in still_failing)
        self._hardest_first = [*(case for case in ranking if case != chosen), chosen]
        return chosen


def brief_cases(
    state: IssueState, turn: Turn, evidence: Evidence, evaluation: StepEvaluation, schedule: Schedule
) -> dict[str, Any] | OutOfBudget:
    manifest, focus, parent = evidence.manifest, evidence.focus, state.graph.parent_sha
    on_base = evidence.results(evidence.base_sha)
    if spent := evaluation.measure(evidence, "brief", parent, _unknown_targets(evidence, on_base, parent)):
        return spent
    results = evidence.results_or_base(parent)
    failing = _failing(state, evidence, results)
    targets, regressed = set(manifest.targets), {case for case in failing if _passes(on_base, case, focus)}
    urgent = [case for case in failing if case in targets or case in regressed]
    scheduled = None
    if failing and focus.schedule != "all":
        last_turn = state.repair.last_turn
        scheduled = schedule.pick(urgent or failing, turn, last_turn.case if last_turn else None, evidence, results)
    shown = [scheduled] if scheduled else list(dict.fromkeys([*urgent, *failing]))[:MAX_FAILING]
    if lost := _without_feedback(shown, results):
        if spent := evaluation.measure_again(evidence, parent, lost):
            return spent
        results = evidence.results_or_base(parent)
    entries = [
        {
            "case": case,
            "target": case in targets,
            "regressed": case in regressed,
            **_scores(results[case], evidence, rank),
        }
        for rank, case in enumerate(shown)
    ]
    return {
        "scheduled_case": scheduled,
        "failing": entries,
        "failing_count": len(failing),
        **_other_cases(manifest.visible_cases, results, set(failing)),
    }


def _passes(results: CaseResults, case: str, focus: Focus) -> bool:
    return case in results and results[case].passes(focus)


def _unknown_targets(evidence: Evidence, on_base: CaseResults, parent: str) -> list[str]:
    """A best that was kept over a fresh baseline has no rollouts in this round."""
    tried = {rollout.case for rollout in evidence.on(parent) if rollout.purpose in ("gate", "brief")}
    return [
        case for case in evidence.manifest.targets if case not in tried and not _passes(on_base, case, evidence.focus)
    ]


def _failing(state: IssueState, evidence: Evidence, results: CaseResults) -> list[str]:
    """A confirmed regression blocks the Focus even above `pass_score`, so it is listed with the failing cases."""
    best = state.graph.best
    blockers = {regression.case for regression in (best.regressions if best else ()) if regression.blocking}
    measured = (case for case in evidence.manifest.visible_cases if case in results and results[case].samples)
    return [case for case in measured if results[case].fails(evidence.focus) or (blockers and label(case) in blockers)]


def _without_feedback(shown: Sequence[str], results: CaseResults) -> list[str]:
    """Those whose feedback stayed on another disk."""
    return [case for case in shown[:MAX_WITH_FEEDBACK] if results[case].withheld]


def _scores(result: CaseResult, evidence: Evidence, rank: int) -> dict[str, Any]:
    means = {name: result.criterion_mean(name) for name in evidence.focus.blocking}
    return {
        "scores": {name: round(mean, 3) for name, mean in means.items() if mean is not None},
        "rollouts": len(result.samples),
        "feedback": without_lines(result.feedback, evidence.manifest.holdout) if rank < MAX_WITH_FEEDBACK else "",
    }


def _other_cases(cases: Sequence[str], results: CaseResults, failing: Collection[str]) -> dict[str, list[str]]:
    measured = {case for case, result in results.items() if result.samples}
    return {
        "unmeasured": [case for case in cases if case not in measured],
        "protect": [case for case in cases if case in measured and case not in failing],
    }
