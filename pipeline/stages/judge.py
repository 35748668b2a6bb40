"""The `challenger` stage buys what the gate asks for; `candidate_gate` gives the verdict from what is stored."""

from pipeline.core import gate
from pipeline.core.checkpoint import LISTED, Challenger, Gate
from pipeline.core.decide import Step
from pipeline.core.evidence import drive, mean_score
from pipeline.core.gate.protocol import Verdict
from pipeline.core.history import Attempt
from pipeline.core.lease import InProgress
from pipeline.core.markdown import defuse
from pipeline.core.text import clip, one_line
from pipeline.stages.buyer import Buyer
from pipeline.stages.context import Context
from pipeline.stages.refresh import case_refresh


def _verdict(ctx: Context, attempt: Attempt, at: InProgress) -> Verdict:
    evidence, parent = ctx.evidence(attempt.baseline), attempt.made.parent_sha
    return drive(
        gate.judge_candidate(evidence.plan(attempt.number, parent)), Buyer(ctx, at, evidence, "gate", parent).answer
    )


def challenge(ctx: Context, step: Step, at: InProgress) -> None:
    attempt = ctx.history.attempts[step.attempt]
    verdict, evidence = _verdict(ctx, attempt, at), ctx.evidence(attempt.baseline)
    focus, after = evidence.roster.focus, evidence.facts(attempt.sha)
    before = evidence.facts_or_base(attempt.made.parent_sha)
    both = [case for case, fact in after.items() if fact.samples and case in before and before[case].samples]
    fixed = [case for case in both if after[case].passes(focus) and not before[case].passes(focus)]
    broken = [case for case in both if before[case].passes(focus) and not after[case].passes(focus)]
    artifact = Challenger(
        finding=verdict.finding,
        rollouts=evidence.bought(attempt.number),
        measured=len(both),
        before=mean_score(before, focus, both) or 0.0,
        after=mean_score(after, focus, both) or 0.0,
        fixed=tuple(clip(case, 160) for case in fixed[:LISTED]),
        fixed_count=len(fixed),
        broken=tuple(clip(case, 160) for case in broken[:LISTED]),
        broken_count=len(broken),
    )
    measured = ctx.checkpoint(at, artifact, verdict.finding)
    ctx.record([measured, case_refresh(ctx, at, measured, evidence, after)])


def give_verdict(ctx: Context, step: Step, at: InProgress) -> None:
    attempt = ctx.history.attempts[step.attempt]
    verdict, offer = _verdict(ctx, attempt, at), None
    if verdict.met or verdict.promoted:
        message = f"{defuse(one_line(ctx.focus.goal, 72))}\n\nRefs #{at.scope.issue}\n"
        offer = ctx.repo.commit(ctx.repo.tree_id(attempt.sha), [at.scope.base_sha], message)
    artifact = Gate(promoted=verdict.promoted, verdict=verdict, offer_sha=offer)
    ctx.record(
        [ctx.checkpoint(at, artifact, "candidate_accepted" if verdict.met else "candidate_rejected")], commits=[offer]
    )
