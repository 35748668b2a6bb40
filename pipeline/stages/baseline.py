"""The `baseline` stage: list the cases, test the base, and measure it."""

from collections.abc import Sequence

from pipeline.core import gate
from pipeline.core.checkpoint import Baseline, Gate
from pipeline.core.decide import Step
from pipeline.core.errors import ContractError
from pipeline.core.evidence import Evidence, Measurement, Rollout, Roster, drive, mean_score, select
from pipeline.core.lease import InProgress
from pipeline.core.shape import digest
from pipeline.core.spend import Spend
from pipeline.core.text import plural
from pipeline.core.trouble import Trouble
from pipeline.record import layout
from pipeline.stages.buyer import Buyer
from pipeline.stages.context import Context
from pipeline.stages.refresh import case_refresh
from pipeline.stages.suite import base_failures
from pipeline.stages.till import Place


def measure_base(
    ctx: Context, step: Step | None, at: InProgress, given: Measurement | None = None, *, test: bool = True
) -> None:
    base, programs = at.scope.base_sha, ctx.settings.programs_digest()
    ctx.progress.doing("Listing the cases")
    listing, scorer = ctx.workshop.list_cases(base)
    scope = at.scope._replace(evaluation_digest=digest([programs, listing.cases]))
    at = at.model_copy(update={"scope": scope})
    name = f"{len(ctx.history.baselines) + 1:04}-{digest(scope)[:12]}"
    if given and given.evaluation_digest != scope.evaluation_digest:
        raise ContractError("The file was measured with other commands or cases. Run `focus evaluate --output` again.")
    red_tests = base_failures(ctx, base, scorer) if test else None
    stored = ctx.journal.rollouts(name)
    if given:
        known = set(map(Rollout.model_dump_json, stored))
        new = [rollout for rollout in given.rollouts if rollout.model_dump_json() not in known]
        ctx.journal.add_rollouts(name, new, Spend.of_rollouts([r.cost for r in new if r.paid]), None)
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
            red_tests=red_tests,
        )
        return Evidence(name, base, roster, rollouts)

    evidence = evidence_for(listing.cases, stored)
    buyer, cases = Buyer(ctx, at, evidence, "gate"), evidence.roster.open_cases
    if listing.results and not stored:
        wanted = set(cases)
        buyer.till.accept(Place("gate", 0, base), [result for result in listing.results if result.case in wanted])
    buyer.buy(0, base, cases)  # the gate's own first request, made early to learn which cases the base skips
    if skipped := {rollout.case for rollout in evidence.on(base) if rollout.mark == "skipped" and not rollout.batch}:
        evidence = evidence_for({k: v for k, v in listing.cases.items() if k not in skipped}, evidence.on(base))
    evidence.require_criteria()
    _record(ctx, at, evidence, programs, imported=bool(given))


def _require_former_targets(ctx: Context, cases: dict[str, str]) -> None:
    before = ctx.history.baseline
    if (
        before
        and before.focus_digest == ctx.focus.digest
        and ctx.focus.targets
        and not ctx.history.resumed_since_baseline
    ):
        targets = layout.read_roster(ctx.journal.ref.read, before).targets
        if gone := [case for case in targets if case not in cases]:
            raise Trouble(
                "inconclusive",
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
