"""The `case_refresh` that comes with each baseline and challenger."""

from pipeline.core.checkpoint import LISTED, CaseRefresh, Checkpoint, Fact
from pipeline.core.evidence import Evidence, Facts
from pipeline.core.lease import InProgress
from pipeline.core.text import clip, one_line
from pipeline.stages.context import Context


def case_refresh(ctx: Context, at: InProgress, after: Checkpoint, evidence: Evidence, facts: Facts) -> Checkpoint:
    focus, targets = evidence.roster.focus, set(evidence.roster.targets)
    weak = [case for case, fact in facts.items() if not fact.passes(focus)]
    weak.sort(key=lambda case: (case not in targets, facts[case].score(focus) or 0))
    unmeasured = sum(not facts[case].samples for case in weak)
    shown = tuple(
        Fact(
            case=clip(case, 160),
            score=facts[case].score(focus),
            rollouts=len(facts[case].samples),
            feedback=one_line(facts[case].feedback, 160) if ctx.journal.publish else "",
        )
        for case in weak[:LISTED]
    )
    artifact = CaseRefresh(
        passing=len(facts) - len(weak), failing=len(weak) - unmeasured, unmeasured=unmeasured, facts=shown
    )
    return ctx.checkpoint(at, artifact, after=after)
