"""`focus evaluate` and `focus import-baseline`."""

from collections.abc import Iterator
from pathlib import Path
from statistics import variance

from pydantic import ValidationError

from pipeline.cli.dry_run import local_copy
from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.run import Run
from pipeline.core import figures
from pipeline.core.artifacts import Baseline
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.errors import ContractError, FocusError
from pipeline.core.rollouts import Measurement
from pipeline.core.round_data import RoundData
from pipeline.core.scores import Z95, mean
from pipeline.core.shape import explain
from pipeline.core.spend import OutOfBudget
from pipeline.core.step import stop_control
from pipeline.core.text import plural, some
from pipeline.stages.results import StageResult


def evaluate_base(output: Path | None, trials: int) -> None:
    if output and not output.absolute().parent.is_dir():
        raise FocusError(f"The folder for {output} does not exist. Create it first.")
    with local_copy() as settings, (run := Run(settings)).leased() as active:
        place = run.stages.place_of("baseline")
        baseline = _record_baseline(run, None)
        round_data = active.record.ledger.round_data(baseline)
        if not round_data.manifest.deterministic:
            results = round_data.results(baseline.base_sha)
            more = [case for case, each in results.items() if each.samples for _ in range(trials - len(each.samples))]
            _require_budget(run.stages.evaluation(place).measure(round_data, "brief", baseline.base_sha, more))
        print(f"Finding: {baseline.of(Baseline).verdict.finding}")
        print(*_cases(round_data), *_noise(round_data), f"Spent: {active.record.spend}.", sep="\n")
        if output:
            scope = {name: value for name, value in baseline.scope._asdict().items() if name != "issue"}
            measurement = Measurement(
                **scope, spend=active.record.spend, rollouts=tuple(round_data.on(baseline.base_sha))
            )
            output.write_text(measurement.model_dump_json(exclude_none=True), encoding="utf-8")
            print(f"Wrote {output}. `focus import-baseline {output}` saves the next run from paying for it again.")


def _record_baseline(run: Run, imported: Measurement | None) -> Checkpoint:
    """Only an imported one serves attempts, so only that needs the base's tests."""
    place = run.stages.place_of("baseline")
    result = run.stages.measure_base(place, imported, with_tests=imported is not None)
    _require_budget(result)
    run.record_result(place, result)
    return run.active.state.graph.baselines[-1]


def _require_budget(result: StageResult | None) -> None:
    if isinstance(result, OutOfBudget):
        raise FocusError(stop_control(result).message)


def _cases(round_data: RoundData) -> Iterator[str]:
    results = round_data.results(round_data.base_sha)
    counts = figures.case_refresh(round_data, results, with_feedback=False)
    yield f"{counts.passing:,} passing, {counts.failing:,} failing, {counts.unmeasured:,} unmeasured."
    if failing := [case for case, result in results.items() if result.fails(round_data.focus)]:
        yield f"Failing: {some(failing, 20)}"


def _noise(round_data: RoundData) -> Iterator[str]:
    results = round_data.results(round_data.base_sha)
    scores = {case: result.rollout_scores(round_data.focus) for case, result in results.items() if result.samples}
    spread = {case: variance(values) for case, values in scores.items() if len(values) > 1}
    if not spread:
        why = "the evaluator is deterministic" if round_data.manifest.deterministic else "it takes `--trials 2` or more"
        yield f"Noise: not measured, since {why}."
        return
    flaky = sorted(filter(spread.__getitem__, spread), key=spread.__getitem__, reverse=True)
    yield f"Noise: {len(flaky):,} of {plural(len(spread), 'case')} changed between rollouts."
    if flaky:
        luck = Z95 * (mean(spread.values()) / len(scores)) ** 0.5
        yield f"One pass over the cases moves by ±{luck:.3f} from luck alone. Noisiest: {some(flaky)}"


def import_measurement(file: Path) -> None:
    try:
        given = Measurement.model_validate_json(file.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, ValidationError) as error:
        why = explain(error) if isinstance(error, ValidationError) else "it is not UTF-8"
        raise FocusError(f"{file} is not a measurement ({why}). Make one with `focus evaluate --output`.") from None
    with (run := Run()).leased() as active:
        if given.base_sha != active.scope.base_sha:
            raise ContractError(f"{file} was measured on another base. Run `focus evaluate --output` again.")
        if given.focus_digest != active.focus.digest:
            raise ContractError(f"{file} was measured on another contract. Run `focus evaluate --output` again.")
        is_new = not _is_already_held(active, given)
        if is_new:
            _record_baseline(run, given)
    print("Recorded as the next run's baseline." if is_new else "The baseline already holds this measurement.")


def _is_already_held(active: ActiveFocus, given: Measurement) -> bool:
    latest = active.state.graph.baseline
    if not latest or latest.scope != active.scope._replace(evaluation_digest=given.evaluation_digest):
        return False
    if latest.of(Baseline).programs != active.connection.settings.programs_digest():
        return False
    if active.state.graph.open_attempts:
        raise FocusError("An open attempt keeps its own baseline. Run `focus run` to finish it first.")
    held = active.record.ledger.round_data(latest).on(given.base_sha)
    return set(map(repr, held)) >= set(map(repr, given.rollouts))
