"""The `challenger` stage: buy the rollouts that the planner asks for."""

from pipeline.core import figures
from pipeline.core.gate import verifier
from pipeline.core.spend import OutOfBudget
from pipeline.core.state.attempt import Attempt
from pipeline.evaluation.step import StepEvaluation
from pipeline.stages.results import Completed, Output, StageResult


def measure_candidate(attempt: Attempt, evaluation: StepEvaluation) -> StageResult:
    round_data = evaluation.ledger.round_data(attempt.baseline)
    subject = round_data.subject(attempt)
    estimate = evaluation.follow_planner(subject)
    if isinstance(estimate, OutOfBudget):
        return estimate
    experiment = subject.measured()
    finding = verifier.judge(experiment, verifier.method_for(experiment)).finding
    cases = figures.case_refresh(round_data, round_data.results(attempt.sha), evaluation.ledger.publish)
    return Completed([Output(figures.challenger(subject, finding, estimate), finding), Output(cases)])
