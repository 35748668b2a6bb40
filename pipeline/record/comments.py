"""A comment: the verdict first, a small table, the details folded, and then the checkpoint lines."""

from collections.abc import Callable, Iterator, Sequence

from pipeline.core import markdown as md
from pipeline.core.checkpoint import (
    Baseline,
    Candidate,
    CaseRefresh,
    Challenger,
    Checkpoint,
    Draft,
    Gate,
    RunError,
    Tests,
)
from pipeline.core.headline import headline
from pipeline.core.trouble import RULES

MAX_BYTES = 60_000  # for a comment or a PR's body; GitHub takes 65,536 characters
SHOWN = 5  # names outside a fold


def render(batch: Sequence[Checkpoint], commit_url: Callable[[str], str | None]) -> str:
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

    match it := checkpoint.artifact:
        case Baseline():
            held = f", with {it.held_out:,} more cases held out" if it.held_out else ""
            yield f"Measured on {commit(checkpoint.base_sha)}{held}{' and imported from a file' * it.imported}."
        case CaseRefresh():
            yield from _cases(it)
        case Candidate():
            if checkpoint.candidate_sha:
                yield f"{commit(checkpoint.candidate_sha)}: {md.listed(it.paths[:SHOWN], it.path_count)}"
            if it.summary:
                yield md.folded("The agent's summary", md.quoted(it.summary, 2000))
        case Tests() if it.failing:
            yield f"Failing: {md.listed(it.failing[:SHOWN], it.failing_count)}"
        case Challenger() if it.fixed_count or it.broken_count:
            yield _changed(it)
        case Gate() if checkpoint.attempt:
            yield from _verdict(it)
        case Draft():
            yield f"{md.link(f'Review PR {it.number}', it.url)} · Spent: {it.spend}."
        case RunError():
            yield from _error(it, commit)


def _changed(it: Challenger) -> str:
    sides = ("Newly failing", it.broken, it.broken_count), ("Newly passing", it.fixed, it.fixed_count)
    lists = [f"{label}: {md.listed(names, count)}" for label, names, count in sides if count]
    note = "These are raw results. Where cases are noisy, only the verdict tells a change from luck."
    return md.folded(
        f"{it.fixed_count:,} newly passing, {it.broken_count:,} newly failing", "\n\n".join([*lists, note])
    )


def _cases(it: CaseRefresh) -> Iterator[str]:
    yield md.table(["Passing", "Failing", "Unmeasured"], [[f"{n:,}" for n in (it.passing, it.failing, it.unmeasured)]])
    if it.facts:
        columns = 4 if any(fact.feedback for fact in it.facts) else 3
        rows = [[md.inert(f.case), md.score(f.score), f.rollouts, md.inert(f.feedback)][:columns] for f in it.facts]
        yield md.folded("The weakest cases", md.table(["Case", "Score", "Rollouts", "Feedback"][:columns], rows))


def _verdict(it: Gate) -> Iterator[str]:
    verdict = it.verdict
    gain = f"{verdict.gain:+.3f}" + (f" ± {verdict.margin:.3f}" if verdict.margin else "")
    row = [gain, "yes" if it.promoted else "no", "yes" if verdict.met else "no"]
    yield md.table(["Gain on its parent", "Promoted", "Focus met"], [row])
    if verdict.regressions:
        rows = [
            [md.inert(r.case), md.inert(r.criterion), md.score(r.before), md.score(r.after)]
            for r in verdict.regressions
        ]
        title = f"Confirmed regressions: {verdict.regression_count:,}"
        yield md.folded(title, md.table(["Case", "Criterion", "Base", "Candidate"], rows))
    yield f"Spent so far: {it.spend}."


def _error(it: RunError, commit: Callable[[str], str]) -> Iterator[str]:
    if it.names and it.error != "tests_broken":
        yield "\n".join(f"- {md.inert(name, 240)}" for name in it.names)
    rule = RULES[it.error]
    then = "resumes the same repair" if rule.resume else "tries this stage again"
    saved = f", from {commit(it.saved_sha)}" if it.saved_sha else ""
    yield f"The next run {then}{saved}{', but a person will probably have to mend the cause' * rule.person}."
