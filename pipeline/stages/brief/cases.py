"""The cases of a brief: those to fix, those that could not be measured, and those to protect."""

from typing import Any

from pipeline.core.checkpoint import Turn
from pipeline.core.decide import parent_sha
from pipeline.core.evidence import Evidence, Facts
from pipeline.core.lease import InProgress
from pipeline.core.text import clip
from pipeline.stages.buyer import Buyer
from pipeline.stages.context import Context

MAX_FAILING = 300
MAX_WITH_FEEDBACK = 30


def case_facts(ctx: Context, at: InProgress, turn: Turn, evidence: Evidence) -> dict[str, Any]:
    roster, parent = evidence.roster, parent_sha(ctx.history)
    focus, targets, buyer = roster.focus, set(roster.targets), Buyer(ctx, at, evidence, "brief")
    on_base, own = evidence.facts(evidence.base_sha), evidence.facts(parent)
    if unknown := [case for case in roster.targets if case not in own and not on_base[case].passes(focus)]:
        buyer.buy(0, parent, unknown)  # a best that was kept over a fresh baseline
        own = evidence.facts(parent)
    facts = on_base | own
    measured = [case for case in roster.open_cases if case in facts and facts[case].samples]
    verdict = ctx.history.best.judged.verdict if ctx.history.best and ctx.history.best.judged else None
    blockers = {each.case for each in verdict.regressions if each.blocking} if verdict else set()
    failing = [case for case in measured if not facts[case].passes(focus) or (blockers and clip(case, 160) in blockers)]
    regressed = {case for case in failing if case in on_base and on_base[case].passes(focus)}
    urgent = [case for case in failing if case in targets or case in regressed]
    chosen = None if focus.schedule == "all" or not failing else _pick(ctx, turn, evidence, facts, urgent or failing)
    shown = [chosen] if chosen else list(dict.fromkeys([*urgent, *failing]))[:MAX_FAILING]
    if lost := [case for case in shown[:MAX_WITH_FEEDBACK] if facts[case].withheld]:  # it stayed on another disk
        buyer.buy(1 + sum(rollout.purpose == "brief" and rollout.paid for rollout in evidence.on(parent)), parent, lost)
        facts = evidence.facts_or_base(parent)
    others, unsafe = set(measured), {*failing}
    return {
        "scheduled_case": chosen,
        "failing": [
            {
                "case": case,
                "target": case in targets,
                "regressed": case in regressed,
                "scores": {
                    name: round(mean, 3) for name in focus.blocking if (mean := facts[case].mean(name)) is not None
                },
                "rollouts": len(facts[case].samples),
                "feedback": facts[case].feedback if rank < MAX_WITH_FEEDBACK else "",
            }
            for rank, case in enumerate(shown)
        ],
        "failing_count": len(failing),
        "unmeasured": [case for case in roster.open_cases if case not in others],
        "protect": [case for case in measured if case not in unsafe],
    }


def _pick(ctx: Context, turn: Turn, evidence: Evidence, facts: Facts, failing: list[str]) -> str:
    focus, last, still = evidence.roster.focus, ctx.history.repair and ctx.history.repair.case, set(failing)
    if last and turn.resume and last in still:
        return last
    if focus.schedule == "cyclic":
        order = evidence.roster.open_cases
        later = order[order.index(last) + 1 :] if last in order else []
        return next((case for case in later if case in still), failing[0])
    ctx.ranking = ctx.ranking or sorted(failing, key=lambda case: facts[case].score(focus) or 0)
    chosen = next(case for case in (*ctx.ranking, *failing) if case in still)
    ctx.ranking = [*(case for case in ctx.ranking if case != chosen), chosen]
    return chosen
