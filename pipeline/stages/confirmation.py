"""The `confirmation` stage: measure a patch and the base afresh, or a base that seems to meet the Focus."""

from pipeline.core.artifacts import Baseline, Confirmation, Control, Gate
from pipeline.core.confirmation import planner, verifier
from pipeline.core.confirmation.result import Claim, ConfirmationResult
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.spend import OutOfBudget
from pipeline.core.state import IssueState
from pipeline.evaluation.step import StepEvaluation
from pipeline.stages.results import Completed, Output, StageResult


def confirm(state: IssueState, claim: Claim, evaluation: StepEvaluation) -> StageResult:
    """A claim of a met Focus waits for a larger budget. Any other comes at the search's end, and says what it has."""
    number = evaluation.step.attempt
    attempt = state.graph.attempts.get(number)
    baseline = attempt.baseline if attempt else state.graph.baselines[-1]
    round_data = evaluation.ledger.round_data(baseline)
    fresh = FreshSamples(round_data.subject(attempt))
    design = planner.design_for(fresh, claim, state.confirmations.terms(round_data.manifest, number, claim))
    spent = evaluation.follow_confirmation(fresh, planner.plan(fresh, design))
    if isinstance(spent, OutOfBudget) and claim == "met":
        return spent
    result = verifier.verify(fresh, design, out_of_budget=spent is not None)
    if not attempt:
        return Completed(_of_the_base(result, baseline.of(Baseline)))
    stop = state.controls.stop
    cap = stop.of(Control).cap if stop and not state.controls.offer_asked else None
    return Completed([Output(Confirmation(result=result, branch=attempt.candidate.branch, cap=cap), result.outcome)])


def _of_the_base(result: ConfirmationResult, baseline: Baseline) -> list[Output]:
    if not result.confirmed:
        return [Output(Confirmation(result=result), "gaps_found")]
    verdict = Gate(promoted=False, verdict=baseline.verdict)
    return [Output(Confirmation(result=result), baseline.verdict.finding), Output(verdict, "no_candidate")]
