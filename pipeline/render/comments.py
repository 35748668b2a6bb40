"""A comment: the verdict first, a small table, the details folded, and then the checkpoint lines."""

from collections.abc import Callable, Iterator, Sequence

from pipeline.core.checkpoint import (
    Baseline,
    Candidate,
    CaseRefresh,
    Challenger,
    Checkpoint,
    Confirmation,
    Draft,
    Gate,
    RunError,
    Tests,
)
from pipeline.core.gate.verdict import Regression
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.render import confirmation
from pipeline.render import markdown as md
from pipeline.render import verdict as words
from pipeline.render.headline import headline

MAX_BYTES = 60_000  # for a comment or a PR's body; GitHub takes 65,536 characters
SHOWN = 5  # names outside a fold


def comment_text(batch: Sequence[Checkpoint], commit_url: Callable[[str], str | None]) -> str:
    lines = "\n".join(checkpoint.line() for checkpoint in batch)
    leads = [_lead(checkpoint) for checkpoint in _by_weight(batch) if not isinstance(checkpoint.artifact, CaseRefresh)]
    in_order = sorted(batch, key=lambda checkpoint: checkpoint.stage == "challenger")  # its fold follows the table
    details = [part for checkpoint in in_order for part in _details(checkpoint, commit_url)]
    whole = "\n\n".join([*leads, *details, lines])
    return whole if len(whole.encode()) <= MAX_BYTES else "\n\n".join([*leads, lines])


def _by_weight(batch: Sequence[Checkpoint]) -> list[Checkpoint]:
    return sorted(batch, key=lambda checkpoint: checkpoint.stage != "candidate_gate")


def _lead(checkpoint: Checkpoint) -> str:
    title, sentence = headline(checkpoint)
    return f"**{title}.** {md.prose(sentence)}".strip()


def _details(checkpoint: Checkpoint, commit_url: Callable[[str], str | None]) -> Iterator[str]:
    def commit(sha: str) -> str:
        return md.commit(sha, commit_url(sha))

    match artifact := checkpoint.artifact:
        case Baseline():
            held = f", with {artifact.held_out:,} more cases held out" if artifact.held_out else ""
            yield f"Measured on {commit(checkpoint.base_sha)}{held}{' and imported from a file' if artifact.imported else ''}."
        case CaseRefresh():
            yield from _cases(artifact)
        case Candidate():
            yield from _candidate(artifact, commit(checkpoint.candidate_sha) if checkpoint.candidate_sha else "")
        case Tests() if artifact.failing:
            yield f"Failing: {md.listed(artifact.failing[:SHOWN], artifact.failing_count)}"
        case Challenger() if artifact.fixed_count or artifact.broken_count:
            yield _changed(artifact)
        case Gate() if checkpoint.attempt:
            yield from _verdict(artifact)
        case Confirmation():
            yield from _confirmation(artifact)
        case Draft():
            yield f"{md.link(f'Review PR {artifact.number}', artifact.url)} · Spent: {artifact.spend}."
        case RunError():
            yield from _error(artifact, commit)


def _candidate(artifact: Candidate, commit: str) -> Iterator[str]:
    if commit and artifact.paths:
        yield f"{commit}: {md.listed(artifact.paths[:SHOWN], artifact.path_count)}"
    if artifact.summary:
        yield md.folded("The agent's summary", md.quoted(artifact.summary, 2000))


def _changed(artifact: Challenger) -> str:
    sides = (
        ("Newly failing", artifact.broken, artifact.broken_count),
        ("Newly passing", artifact.fixed, artifact.fixed_count),
    )
    lists = [f"{label}: {md.listed(names, count)}" for label, names, count in sides if count]
    note = "These are raw results. Where cases are noisy, only the verdict tells a change from luck."
    return md.folded(
        f"{artifact.fixed_count:,} newly passing, {artifact.broken_count:,} newly failing", "\n\n".join([*lists, note])
    )


def _cases(artifact: CaseRefresh) -> Iterator[str]:
    yield md.table(
        ["Passing", "Failing", "Unmeasured"],
        [[f"{n:,}" for n in (artifact.passing, artifact.failing, artifact.unmeasured)]],
    )
    if artifact.weakest:
        columns = 4 if any(fact.feedback for fact in artifact.weakest) else 3
        rows = [
            [md.inert(f.case), md.score(f.score), f.rollouts, md.inert(f.feedback)][:columns] for f in artifact.weakest
        ]
        yield md.folded("The weakest cases", md.table(["Case", "Score", "Rollouts", "Feedback"][:columns], rows))


def _verdict(artifact: Gate) -> Iterator[str]:
    verdict = artifact.verdict
    row = [words.gain(verdict), "yes" if artifact.promoted else "no", "yes" if verdict.met else "no"]
    yield md.table(["Gain on its parent", "Promoted", "Due to be confirmed"], [row])
    yield from _regressions(verdict.regressions, verdict.regression_count)
    yield f"Spent so far: {artifact.spend}."


def _confirmation(artifact: Confirmation) -> Iterator[str]:
    result = artifact.result
    figures = [figure for figure in result.scores if figure.group != "visible"]
    rows = [
        [
            confirmation.cases(f),
            confirmation.level(f.before),
            confirmation.level(f.after),
            confirmation.change(f.change),
        ]
        for f in figures
    ]
    if rows:
        yield md.table(["Score of", "Base", "Candidate", "Change"], rows)
    if result.flaky:
        yield f"Flaky: {', '.join(map(md.inert, result.flaky))}"
    if rows and result.never_varied:
        yield confirmation.NEVER_VARIED
    yield from _regressions(result.regressions, result.regression_count)
    yield f"Spent so far: {artifact.spend}."


def _regressions(regressions: Sequence[Regression], count: int) -> Iterator[str]:
    if rows := [[md.inert(r.case), md.inert(r.criterion), md.score(r.before), md.score(r.after)] for r in regressions]:
        yield md.folded(f"Confirmed regressions: {count:,}", md.table(["Case", "Criterion", "Base", "Candidate"], rows))


def _error(artifact: RunError, commit: Callable[[str], str]) -> Iterator[str]:
    if artifact.names and artifact.error != "tests_broken":
        yield "\n".join(f"- {md.inert(name, 240)}" for name in artifact.names)
    rule = ERROR_RULES[artifact.error]
    then = "resumes the same repair" if rule.resume else "tries this stage again"
    saved = f", from {commit(artifact.saved_sha)}" if artifact.saved_sha else ""
    doubt = ", but a person will probably have to mend the cause" if rule.needs_person else ""
    yield f"The next run {then}{saved}{doubt}."
