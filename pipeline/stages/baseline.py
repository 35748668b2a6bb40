"""The `baseline` stage: list the cases, test the base, and measure it."""

from collections.abc import Sequence

from pipeline.core import gate
from pipeline.core.checkpoint import Baseline, Gate, RunError, Scope
from pipeline.core.contract import matching
from pipeline.core.decide import Step
from pipeline.core.errors import ContractError
from pipeline.core.evidence import Evidence, Measurement, Rollout, Roster, drive, mean_score, select
from pipeline.core.lease import InProgress
from pipeline.core.shape import digest
from pipeline.core.spend import BudgetSpent, Need, Spend, shortfall
from pipeline.core.text import plural
from pipeline.core.trouble import Trouble
from pipeline.programs.evaluator import UnreadableResults
from pipeline.record import layout
from pipeline.stages.buyer import Buyer
from pipeline.stages.context import Context
from pipeline.stages.refresh import case_refresh
from pipeline.stages.suite import test_base
from pipeline.stages.till import Place, rollout_of


def measure_base(
    ctx: Context, step: Step | None, at: InProgress, given: Measurement | None = None, *, test: bool = True
) -> None:
    base, programs, error = at.scope.base_sha, ctx.settings.programs_digest(), ctx.history.error
    was = error.of(RunError) if error and error.focus_digest == ctx.focus.digest and not ctx.history.overruled else None
    if was and was.error == "contract" and was.names:  # a criterion that no case has: a new base would only cost more
        raise Trouble("contract", was.message, names=was.names)
    ctx.progress.doing("Listing the cases")
    by_running = ctx.workshop.evaluator.lists_by_running
    if by_running:
        name = _round(ctx, at.scope._replace(evaluation_digest=programs))
        listed, scorer = _list_by_running(ctx, at, name, given), ctx.workshop.named(base)
    else:
        listing, scorer = ctx.workshop.list_cases(base)
        listed = listing.cases
    scope = at.scope._replace(evaluation_digest=digest([programs, listed]))
    at, name = at.model_copy(update={"scope": scope}), name if by_running else _round(ctx, scope)
    if given and given.evaluation_digest != scope.evaluation_digest:
        raise ContractError("The file was measured with other commands or cases. Run `focus evaluate --output` again.")
    tests = test_base(ctx, base, scorer) if test else None
    stored = ctx.journal.rollouts(name)
    known = set(map(Rollout.model_dump_json, stored)) if given else set()
    if given and (new := [rollout for rollout in given.rollouts if rollout.model_dump_json() not in known]):
        ctx.journal.add_rollouts(name, new, given.spend, None)
        stored += new

    def evidence_for(cases: dict[str, str], rollouts: Sequence[Rollout]) -> Evidence:
        _require_former_targets(ctx, cases)
        targets, holdout = select(ctx.focus, cases)
        deterministic = ctx.workshop.evaluator.deterministic
        roster = Roster(
            focus=ctx.focus,
            deterministic=deterministic,
            cases=cases,
            targets=targets,
            holdout=holdout,
            scorer=scorer,
            tests=tests,
        )
        return Evidence(name, base, roster, rollouts)

    evidence = evidence_for(listed, stored)
    buyer, cases = Buyer(ctx, at, evidence, "gate"), evidence.roster.open_cases
    buyer.buy(0, base, cases)  # the gate's own first request, made early to learn which cases the base skips
    if skipped := {rollout.case for rollout in evidence.on(base) if rollout.mark == "skipped" and not rollout.batch}:
        evidence = evidence_for({k: v for k, v in listed.items() if k not in skipped}, evidence.on(base))
    evidence.require_criteria()
    _record(ctx, at, evidence, programs, imported=bool(given))


def _round(ctx: Context, scope: Scope) -> str:
    return f"{len(ctx.history.baselines) + 1:04}-{digest(scope)[:12]}"


def _list_by_running(ctx: Context, at: InProgress, name: str, given: Measurement | None) -> dict[str, str]:
    """A runner that lists its cases only by running them pays for that, so its results are saved before anything else."""
    rollouts = given.rollouts if given else ctx.journal.rollouts(name)
    if not rollouts:
        before = ctx.history.baseline.of(Baseline) if ctx.history.baseline else None
        size = before.cases + before.held_out if before else 1
        if cap := shortfall(ctx.focus.budget, ctx.journal.spend, need := Need(rollouts=size, cases=size)):
            raise BudgetSpent(cap, need)
        ctx.journal.begin(at)
        try:
            results = ctx.workshop.list_cases(at.scope.base_sha, ctx.usd_left)[0].results
        except UnreadableResults as error:
            ctx.journal.note(None, Spend(usd=error.exit.usd or 0.0))
            raise BudgetSpent("usd", Need(usd_over=ctx.focus.budget.usd)) if error.exit.over_budget else error from None
        ids = dict.fromkeys(result.case for result in results)
        held = {case for pattern in ctx.focus.holdout for case in matching(pattern, ids)}
        places = Place("gate", 0, at.scope.base_sha), Place("holdout", 0, at.scope.base_sha)
        rollouts = [rollout_of(0, places[result.case in held], result, result.case in held) for result in results]
        ctx.journal.add_rollouts(name, rollouts, Spend.of_rollouts([rollout.cost for rollout in rollouts]), None)
        ctx.journal.save()
    return dict.fromkeys((rollout.case for rollout in rollouts), "")


def _require_former_targets(ctx: Context, cases: dict[str, str]) -> None:
    history = ctx.history
    accepted = history.overruled and history.error and history.error.of(RunError).error == "target_vanished"
    if history.baseline and ctx.focus.targets and not accepted:
        before = layout.read_roster(ctx.journal.ref.read, history.baseline)
        if before.focus.targets == ctx.focus.targets and (gone := [c for c in before.targets if c not in cases]):
            raise Trouble(
                "target_vanished",
                f"{plural(len(gone), 'target')} vanished from the case list, and a vanished target is never a pass. "
                "Restore the cases, edit `targets`, or run `focus resume` to accept the new list.",
                names=gone,
            )


def _record(ctx: Context, at: InProgress, evidence: Evidence, programs: str, imported: bool) -> None:
    roster = evidence.roster
    verdict = drive(gate.judge_base(evidence.plan()), Buyer(ctx, at, evidence, "gate").answer)
    facts = evidence.facts(evidence.base_sha)
    artifact = Baseline(
        round=evidence.name,
        programs=programs,
        roster=ctx.journal.put(roster.model_dump_json(), ours=True),
        cases=len(roster.open_cases),
        held_out=len(roster.holdout),
        score=mean_score(facts, roster.focus) or 0.0,
        verdict=verdict,
        imported=imported,
    )
    baseline = ctx.checkpoint(at, artifact, verdict.finding)
    checkpoints = [baseline, case_refresh(ctx, at, baseline, evidence, facts)]
    if verdict.met:
        checkpoints.append(ctx.checkpoint(at, Gate(promoted=False, verdict=verdict), "no_candidate", after=baseline))
    ctx.keep(evidence)
    ctx.record(checkpoints, commits=[evidence.base_sha])
