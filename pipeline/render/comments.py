"""A comment: the verdict first, the details folded, and then the checkpoint lines."""

from collections.abc import Callable, Iterator, Sequence

from pipeline.core.artifacts import (
    Baseline,
    Candidate,
    CaseRefresh,
    Challenger,
    Confirmation,
    Draft,
    Gate,
    RunError,
    Tests,
)
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.gate.verdict import Regression
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.render import confirmation
from pipeline.render import markdown as md
from pipeline.render.headline import headline

MAX_BYTES = 60_000  # for a comment or a PR's body; GitHub takes 65,536 characters
SHOWN = 5  # names outside a fold


def comment_text(batch: Sequence[Checkpoint], commit_url: Callable[[str], str | None]) -> str:
    lines = "\n".join(checkpoint.line() for checkpoint in batch)
    main = _main(batch)
    leads = [_lead(checkpoint) for checkpoint in main]
    details = [part for checkpoint in main for part in _details(checkpoint, commit_url)]
    for checkpoint in batch:
        if isinstance(cases := checkpoint.artifact, CaseRefresh):
            details.append(_cases(cases, next((each for each in batch if each.stage == "challenger"), None)))
    whole = "\n\n".join([*leads, *details, lines])
    return whole if len(whole.encode()) <= MAX_BYTES else "\n\n".join([*leads, lines])


def _main(batch: Sequence[Checkpoint]) -> list[Checkpoint]:
    """Those that the comment speaks of, with a verdict first. The rest would only repeat them."""
    stages = {checkpoint.stage for checkpoint in batch}
    minor = {"case_refresh"}
    minor |= {"challenger"} if "candidate_gate" in stages else set()
    minor |= {"candidate_gate"} if "confirmation" in stages and batch[0].attempt else set()
    minor |= {"tests"} if "candidate" in stages else set()
    main = [checkpoint for checkpoint in batch if checkpoint.stage not in minor]
    return sorted(main, key=lambda checkpoint: checkpoint.stage != "candidate_gate")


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
        case Candidate():
            yield from _candidate(artifact, commit(checkpoint.candidate_sha) if checkpoint.candidate_sha else "")
        case Tests() if artifact.failing:
            yield f"Failing: {md.listed(artifact.failing[:SHOWN], artifact.failing_count)}"
        case Gate() if checkpoint.attempt:
            yield from _regressions(artifact.verdict.regressions, artifact.verdict.regression_count)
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


def _cases(counts: CaseRefresh, challenger: Checkpoint | None) -> str:
    title = f"{counts.passing:,} passing, {counts.failing:,} failing, {counts.unmeasured:,} unmeasured"
    parts = [*_changed(challenger)] if challenger else []
    if counts.weakest:
        columns = 4 if any(fact.feedback for fact in counts.weakest) else 3
        rows = [
            [md.inert(f.case), md.score(f.score), f.rollouts, md.inert(f.feedback)][:columns] for f in counts.weakest
        ]
        parts.append(md.table(["Weakest cases", "Score", "Rollouts", "Feedback"][:columns], rows))
    return md.folded(title, "\n\n".join(parts)) if parts else f"{title}."


def _changed(checkpoint: Checkpoint) -> Iterator[str]:
    challenger = checkpoint.of(Challenger)
    yield md.prose(headline(checkpoint).sentence)
    if challenger.broken_count:
        yield f"Newly failing: {md.listed(challenger.broken, challenger.broken_count)}"
    if challenger.fixed_count:
        yield f"Newly passing: {md.listed(challenger.fixed, challenger.fixed_count)}"
    if not challenger.exact:
        yield "These are raw results of the cases that were run. Only the verdict tells a change from luck."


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


def _regressions(regressions: Sequence[Regression], count: int) -> Iterator[str]:
    if rows := [[md.inert(r.case), md.inert(r.criterion), md.score(r.before), md.score(r.after)] for r in regressions]:
        yield md.folded(f"Confirmed regressions: {count:,}", md.table(["Case", "Criterion", "Base", "Candidate"], rows))


def _error(artifact: RunError, commit: Callable[[str], str]) -> Iterator[str]:
    if artifact.names and artifact.error != "tests_broken":
        yield "\n".join(f"- {md.inert(name, 240)}" for name in artifact.names)
    rule = ERROR_RULES[artifact.error]
    if rule.resume and artifact.in_revision:
        yield "A revision gets one turn, so this one ends here."
        return
    then = "resumes the same repair" if rule.resume else "tries this stage again"
    saved = f", from {commit(artifact.saved_sha)}" if artifact.saved_sha else ""
    doubt = ", but a person will probably have to mend the cause" if rule.needs_person else ""
    yield f"The next run {then}{saved}{doubt}."
