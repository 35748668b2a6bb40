"""The figures that checkpoints state beside a verdict. Stages take them from here, and `replay` does so again."""

from pipeline.core.artifacts import LISTED, CaseRefresh, Challenger, Holdout, WeakCase
from pipeline.core.confirmation.result import ConfirmationResult
from pipeline.core.gate.verdict import Estimate, Finding, Verdict, label
from pipeline.core.gate.verifier import method_for
from pipeline.core.gate.verifier.targets import TargetTest
from pipeline.core.round_data import RoundData, Subject
from pipeline.core.scores import CaseResults, mean_score, measured_on_both
from pipeline.core.text import one_line


def base_score(round_data: RoundData) -> float:
    return mean_score(round_data.results(round_data.base_sha, until_attempt=0), round_data.focus) or 0.0


def case_refresh(round_data: RoundData, results: CaseResults, with_feedback: bool) -> CaseRefresh:
    focus, targets = round_data.focus, set(round_data.manifest.targets)
    weak = [case for case, result in results.items() if not result.passes(focus)]
    weak.sort(key=lambda case: (case not in targets, results[case].score(focus) or 0))
    unmeasured = sum(not results[case].samples for case in weak)
    weakest = tuple(
        WeakCase(
            case=label(case),
            score=results[case].score(focus),
            rollouts=len(results[case].samples),
            feedback=one_line(results[case].feedback, 160) if with_feedback else "",
        )
        for case in weak[:LISTED]
    )
    return CaseRefresh(
        passing=len(results) - len(weak), failing=len(weak) - unmeasured, unmeasured=unmeasured, weakest=weakest
    )


def challenger(subject: Subject, finding: Finding, estimate: Estimate | None) -> Challenger:
    round_data, focus = subject.round_data, subject.round_data.focus
    before = round_data.results_or_base(subject.shas.get("parent", round_data.base_sha), subject.attempt)
    after = round_data.results(subject.shas["candidate"], subject.attempt)
    both = measured_on_both(before, after)
    fixed = [case for case in both if before[case].fails(focus) and after[case].passes(focus)]
    broken = [case for case in both if before[case].passes(focus) and after[case].fails(focus)]
    return Challenger(
        finding=finding,
        rollouts=round_data.paid_rollouts(subject.attempt),
        measured=len(both),
        before=mean_score(before, focus, both) or 0.0,
        after=mean_score(after, focus, both) or 0.0,
        fixed=tuple(label(case) for case in fixed[:LISTED]),
        fixed_count=len(fixed),
        broken=tuple(label(case) for case in broken[:LISTED]),
        broken_count=len(broken),
        exact=round_data.manifest.deterministic,
        estimate=estimate,
    )


def needs_confirmation(subject: Subject, verdict: Verdict) -> bool:
    """Where running a case again costs nothing, a regression that alone stands in the way is checked for a flake too."""
    manifest = subject.round_data.manifest
    if verdict.reason in ("blocking_regression", "no_regression") and manifest.deterministic and manifest.free:
        experiment = subject.measured()
        return TargetTest(experiment, method_for(experiment)).targets_pass()
    return verdict.met


def confirmed_holdout(round_data: RoundData, result: ConfirmationResult) -> Holdout | None:
    cases = len(round_data.manifest.holdout)
    if figure := result.score("holdout"):
        return Holdout(cases=cases, measured=figure.cases, before=figure.before.value, after=figure.after.value)
    return Holdout(cases=cases, measured=0, before=None, after=None) if cases else None


def holdout(round_data: RoundData, candidate_sha: str) -> Holdout:
    """As a PR of checkpoint version 1 or 2 measured it."""
    rollouts = round_data.holdout_rollouts(candidate_sha)
    before, after = (round_data.holdout_results(rollouts, sha) for sha in (round_data.base_sha, candidate_sha))
    skipped = {each.case for each in rollouts if each.sha == round_data.base_sha and each.mark == "skipped"}
    both = [case for case in measured_on_both(before, after) if case not in skipped]
    return Holdout(
        cases=len(round_data.manifest.holdout) - len(skipped),
        measured=len(both),
        before=mean_score(before, round_data.focus, both),
        after=mean_score(after, round_data.focus, both),
    )
