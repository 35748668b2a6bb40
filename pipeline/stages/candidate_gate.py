"""The `candidate_gate` stage: the verdict, from the stored rollouts. It pays for nothing, and accepts nothing."""

from pipeline.core import figures
from pipeline.core.artifacts import Gate
from pipeline.core.gate import verifier
from pipeline.core.gate.verdict import Estimate, Verdict
from pipeline.core.revision import keeps_partial_gain
from pipeline.core.round_data import RoundData, Subject
from pipeline.core.state.attempt import Attempt
from pipeline.git.repo import Repo
from pipeline.render.pull_request import commit_message
from pipeline.stages.results import Completed, Output, StageResult


def verdict_on(subject: Subject, estimate: Estimate | None = None) -> Verdict:
    experiment = subject.measured()
    return verifier.judge(experiment, verifier.method_for(experiment), estimate, subject.rollouts_used())


def judge_candidate(attempt: Attempt, round_data: RoundData, repo: Repo) -> StageResult:
    assert attempt.challenger
    subject = round_data.subject(attempt)
    verdict, offer_sha = verdict_on(subject, attempt.challenger.estimate), None
    to_confirm = figures.needs_confirmation(subject, verdict) or keeps_partial_gain(attempt, verdict)
    if to_confirm or (verdict.promoted and not attempt.revises):
        message = commit_message(round_data.focus, attempt.baseline.issue)
        offer_sha = repo.commit(repo.tree_id(attempt.sha), [round_data.base_sha], message)
    gate = Gate(promoted=verdict.promoted, verdict=verdict, offer_sha=offer_sha)
    return Completed([Output(gate, None if to_confirm else "candidate_rejected")], keep=offer_sha)
