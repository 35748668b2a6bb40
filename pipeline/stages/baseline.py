"""The `baseline` stage: list the cases, test the base, and measure it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from pipeline.core import figures
from pipeline.core.artifacts import Baseline
from pipeline.core.checkpoint import Scope
from pipeline.core.confirmation.planner import rollouts_needed
from pipeline.core.contract import Focus
from pipeline.core.errors import ContractError
from pipeline.core.manifest import BaseTests, CaseManifest, select_cases
from pipeline.core.rollouts import Measurement, Rollout
from pipeline.core.round_data import RoundData
from pipeline.core.shape import digest
from pipeline.core.spend import OutOfBudget
from pipeline.core.stage_errors import StageError
from pipeline.core.state import IssueState
from pipeline.core.text import plural
from pipeline.evaluation.step import StepEvaluation
from pipeline.record.ledger import Ledger
from pipeline.stages.candidate_gate import verdict_on
from pipeline.stages.results import Completed, Output, StageResult

TestBase = Callable[
    [str, Collection[str]], BaseTests | OutOfBudget | None
]  # the base, and the files that decide a score


def measure_base(
    state: IssueState,
    focus: Focus,
    evaluation: StepEvaluation,
    test_base: TestBase | None,
    imported: Measurement | None = None,
) -> StageResult:
    _require_mended_contract(state, focus)
    step, ledger, runner = evaluation.step, evaluation.ledger, evaluation.runner
    base, programs = step.scope.base_sha, runner.settings.programs_digest()
    evaluation.progress.doing("Listing the cases")
    # A runner that lists its cases by running them has rollouts to store before the list is known.
    name = _round_name(state, step.scope._replace(evaluation_digest=programs))
    stored = imported.rollouts if imported else ledger.rollouts(name)
    listing = evaluation.list_cases(name, stored, focus.holdout, _expected_cases(state))
    if isinstance(listing, OutOfBudget):
        return listing
    scope = step.scope._replace(evaluation_digest=digest([programs, listing.cases]))
    if not runner.evaluator.lists_by_running:
        name = _round_name(state, scope)
    if imported and imported.evaluation_digest != scope.evaluation_digest:
        raise ContractError("The file was measured with other commands or cases. Run `focus evaluate --output` again.")
    tests = test_base(base, listing.files) if test_base else None
    if isinstance(tests, OutOfBudget):
        return tests

    def round_data_on(cases: Mapping[str, str], rollouts: Sequence[Rollout]) -> RoundData:
        _require_former_targets(state, focus, ledger, cases)
        targets, holdout = select_cases(focus, cases)
        manifest = CaseManifest(
            focus=focus,
            deterministic=runner.evaluator.deterministic and not state.confirmations.flaky,
            free=runner.evaluator.free,
            runs_whole=runner.evaluator.lists_by_running and not runner.evaluator.free,
            cases=dict(cases),
            targets=targets,
            holdout=holdout,
            scorer=listing.files,
            tests=tests,
        )
        return RoundData(name, base, manifest, rollouts)

    evaluation = replace(evaluation, step=step.model_copy(update={"scope": scope}))
    round_data = round_data_on(listing.cases, _stored_or_imported(ledger, name, imported))
    if spent := evaluation.measure(round_data, "gate", base, round_data.manifest.visible_cases):
        return spent
    if skipped := _skipped_cases(round_data):  # a test that the base skips is not a case
        kept = {case: version for case, version in listing.cases.items() if case not in skipped}
        round_data = round_data_on(kept, round_data.in_order)
    return _judge_base(round_data, evaluation, programs, imported=bool(imported))


def _judge_base(round_data: RoundData, evaluation: StepEvaluation, programs: str, imported: bool) -> StageResult:
    round_data.require_criteria()
    subject, manifest, ledger = round_data.subject(), round_data.manifest, evaluation.ledger
    if isinstance(spent := evaluation.follow_planner(subject), OutOfBudget):
        return spent
    verdict = verdict_on(subject)
    baseline = Baseline(
        round=round_data.name,
        programs=programs,
        manifest=ledger.put_text(manifest.model_dump_json(), ours=True),
        cases=len(manifest.visible_cases),
        held_out=len(manifest.holdout),
        score=figures.base_score(round_data),
        verdict=verdict,
        imported=imported,
        reserved=rollouts_needed(manifest),
    )
    cases = figures.case_refresh(round_data, round_data.results(round_data.base_sha), ledger.publish)
    outputs = [Output(baseline, verdict.finding), Output(cases)]
    return Completed(outputs, keep=round_data.base_sha, evaluation_digest=evaluation.step.scope.evaluation_digest)


def _round_name(state: IssueState, scope: Scope) -> str:
    return f"{len(state.graph.baselines) + 1:04}-{digest(scope)[:12]}"


def _expected_cases(state: IssueState) -> int:
    last = state.graph.baseline.of(Baseline) if state.graph.baseline else None
    return last.cases + last.held_out if last else 1


def _skipped_cases(round_data: RoundData) -> set[str]:
    return {rollout.case for rollout in round_data.in_order if rollout.mark == "skipped" and not rollout.batch}


def _stored_or_imported(ledger: Ledger, round_name: str, imported: Measurement | None) -> list[Rollout]:
    stored = ledger.rollouts(round_name)
    if imported:
        known = set(map(Rollout.model_dump_json, stored))
        if new := [rollout for rollout in imported.rollouts if rollout.model_dump_json() not in known]:
            ledger.add_rollouts(round_name, new, imported.spend, None)
            stored += new
    return stored


def _require_mended_contract(state: IssueState, focus: Focus) -> None:
    """For a criterion that no case has, a new base would only cost more."""
    failures, error = state.failures, state.failures.error
    unchanged = failures.last and failures.last.focus_digest == focus.digest and not failures.resumed_by_user
    if unchanged and error and error.error == "contract" and error.names:
        raise StageError("contract", error.message, names=error.names)


def _require_former_targets(state: IssueState, focus: Focus, ledger: Ledger, cases: Collection[str]) -> None:
    error = state.failures.error
    accepted = state.failures.resumed_by_user and error and error.error == "target_vanished"
    if accepted or not (state.graph.baseline and focus.targets):
        return
    before = ledger.manifest(state.graph.baseline)
    if before.focus.targets == focus.targets and (gone := [case for case in before.targets if case not in cases]):
        raise StageError(
            "target_vanished",
            f"{plural(len(gone), 'target')} vanished from the case list, and a vanished target is never a pass. "
            "Restore the cases, edit `targets`, or run `focus resume` to accept the new list.",
            names=gone,
        )
