"""`focus evaluate` and `focus import-baseline`."""

from pathlib import Path
from statistics import fmean, variance

from pydantic import ValidationError

from pipeline.cli.rehearsal import rehearsal
from pipeline.cli.report.levels import rollout_scores
from pipeline.core.checkpoint import Baseline
from pipeline.core.errors import ContractError, FocusError
from pipeline.core.evidence import Evidence, Measurement
from pipeline.core.gate.fixed import Z95
from pipeline.core.shape import explain
from pipeline.core.text import plural, some
from pipeline.stages.baseline import measure_base
from pipeline.stages.buyer import Buyer
from pipeline.stages.perform import locate
from pipeline.tasks.run import Run


def evaluate_base(output: Path | None, trials: int) -> None:
    if output and not output.absolute().parent.is_dir():
        raise FocusError(f"The folder for {output} does not exist. Create it first.")
    with rehearsal() as settings, Run(settings).leased() as ctx:
        at = locate(ctx, "baseline")
        measure_base(ctx, None, at, test=False)
        baseline = ctx.history.baselines[-1]
        evidence = ctx.evidence(baseline)
        facts = evidence.facts(baseline.base_sha)
        if not evidence.roster.deterministic:
            more = [case for case, fact in facts.items() if fact.samples for _ in range(trials - len(fact.samples))]
            Buyer(ctx, at, evidence, "brief").buy(0, baseline.base_sha, more)
        print(f"Finding: {baseline.of(Baseline).verdict.finding}")
        print(_summary(evidence))
        print(f"Spent: {ctx.journal.spend}.")
        if output:
            rollouts = tuple(evidence.on(baseline.base_sha))
            scope = {name: value for name, value in baseline.scope._asdict().items() if name != "issue"}
            output.write_text(
                Measurement(**scope, spend=ctx.journal.spend, rollouts=rollouts).model_dump_json(exclude_none=True),
                encoding="utf-8",
            )
            print(f"Wrote {output}. `focus import-baseline {output}` saves the next run from paying for it again.")


def _summary(evidence: Evidence) -> str:
    focus, facts = evidence.roster.focus, evidence.facts(evidence.base_sha)
    measured = {case: fact for case, fact in facts.items() if fact.samples}
    failing = [case for case, fact in measured.items() if not fact.passes(focus)]
    lines = [
        f"{len(measured) - len(failing):,} passing, {len(failing):,} failing, {len(facts) - len(measured):,} unmeasured."
    ]
    lines += [f"Failing: {some(failing, 20)}"] * bool(failing)
    scores = {case: rollout_scores(fact, evidence.roster) for case, fact in measured.items()}
    spread = {case: variance(values) for case, values in scores.items() if len(values) > 1}
    if not spread:
        why = "the evaluator is deterministic" if evidence.roster.deterministic else "it takes `--trials 2` or more"
        return "\n".join([*lines, f"Noise: not measured, since {why}."])
    flaky = sorted((case for case in spread if spread[case]), key=spread.__getitem__, reverse=True)
    luck = Z95 * (fmean(spread.values()) / len(measured)) ** 0.5
    lines.append(f"Noise: {len(flaky):,} of {plural(len(spread), 'case')} changed between rollouts.")
    return "\n".join(
        [
            *lines,
            *[f"One pass over the cases moves by ±{luck:.3f} from luck alone. Noisiest: {some(flaky)}"] * bool(flaky),
        ]
    )


def import_measurement(file: Path) -> None:
    try:
        given = Measurement.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, ValidationError) as error:
        why = explain(error) if isinstance(error, ValidationError) else "it is not UTF-8"
        raise FocusError(f"{file} is not a measurement ({why}). Make one with `focus evaluate --output`.") from None
    with Run().leased() as ctx:
        for what, same in (
            ("base", given.base_sha == ctx.scope.base_sha),
            ("contract", given.focus_digest == ctx.focus.digest),
        ):
            if not same:
                raise ContractError(f"{file} was measured on another {what}. Run `focus evaluate --output` again.")
        latest = ctx.history.baseline
        same_programs = latest and latest.of(Baseline).programs == ctx.settings.programs_digest()
        if (
            latest
            and same_programs
            and latest.scope[1:] == (given.focus_digest, given.base_sha, given.evaluation_digest)
        ):
            if ctx.history.current:
                raise FocusError("An open attempt keeps its own baseline. Run `focus run` to finish it first.")
            if set(map(repr, ctx.evidence(latest).on(given.base_sha))) >= set(map(repr, given.rollouts)):
                return print("The baseline already holds this measurement.")
        measure_base(ctx, None, locate(ctx, "baseline"), given)
    return print("Recorded as the next run's baseline.")
