"""The `challenger` stage: buy the rollouts that the planner asks for."""

from pipeline.core import figures
from pipeline.core.spend import OutOfBudget
from pipeline.core.state.attempt import Attempt
from pipeline.evaluation.step import StepEvaluation
from pipeline.stages.candidate_gate import verdict_on
from pipeline.stages.results import Completed, Output, StageResult


def measure_candidate(attempt: Attempt, evaluation: StepEvaluation) -> StageResult:
    evidence = evaluation.ledger.evidence(attempt.baseline)
    subject = evidence.subject(attempt)
    estimate = evaluation.follow_planner(subject)
    if isinstance(estimate, OutOfBudget):
        return estimate
    finding = verdict_on(subject, estimate).finding
    cases = figures.case_refresh(evidence, evidence.results(attempt.sha), evaluation.ledger.publish)
    return Completed([Output(figures.challenger(subject, finding, estimate), finding), Output(cases)])
