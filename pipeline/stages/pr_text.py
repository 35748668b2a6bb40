"""The Draft PR's text, written so that a reviewer can judge it in a minute."""

from collections.abc import Iterator
from statistics import fmean

from pipeline.core import markdown as md
from pipeline.core.checkpoint import Holdout, Tests
from pipeline.core.contract import Focus
from pipeline.core.evidence import CaseFacts, Evidence, Facts, Roster
from pipeline.core.gate.protocol import Verdict
from pipeline.core.headline import why
from pipeline.core.history import Attempt
from pipeline.core.text import one_line, plural
from pipeline.record.comments import MAX_BYTES
from pipeline.record.layout import ref_name
from pipeline.stages.context import Context


def pr_title(focus: Focus, partial: bool) -> str:
    return f"{'Partial: ' * partial}{md.defuse(one_line(focus.goal, 120))}"


def pr_body(ctx: Context, attempt: Attempt, evidence: Evidence, holdout: Holdout | None) -> str:
    for rows in (100, 20, 3):
        body = "\n\n".join(_parts(ctx, attempt, evidence, holdout, rows))
        if len(body.encode()) <= MAX_BYTES:
            break
    return body


def _parts(ctx: Context, attempt: Attempt, evidence: Evidence, holdout: Holdout | None, rows: int) -> Iterator[str]:
    assert attempt.judged
    verdict, roster = attempt.judged.verdict, evidence.roster
    before, after = evidence.facts(evidence.base_sha), evidence.facts(attempt.sha)
    both = [case for case in roster.open_cases if all(case in side and side[case].samples for side in (before, after))]
    lead = (
        "This patch meets the Focus."
        if verdict.met
        else "Partial: this is the best patch found, and it does not meet the Focus."
    )
    yield f"**{lead}** Refs #{ctx.issue.number}"
    yield f"> {md.prose(roster.focus.goal, 600)}"
    yield from _regressions(verdict, rows)
    yield from _gaps(roster, after, rows)
    yield "### Before and after"
    yield _criteria(roster, both, before, after, rows)
    checks = [*_holdout(holdout), _tests(attempt), _noise(roster, both, after), f"**Spent:** {ctx.journal.spend}."]
    yield "\n".join(f"- {check}" for check in checks)
    yield from _cases(both, before, after, rows)
    yield _story(ctx, attempt, rows)
    base, candidate = (md.commit(sha, ctx.forge.commit_url(sha)) for sha in (evidence.base_sha, attempt.sha))
    yield (
        f"Evidence: {md.link('the checkpoints', ctx.issue.url)}, base {base}, candidate {candidate}, and every rollout in "
        f"`{ref_name(ctx.issue.number)}`. `focus replay --issue {ctx.issue.number}` gives each verdict again."
    )


def _more(count: int) -> str:
    return f"\n\n{count:,} more are not listed here." if count > 0 else ""


def _regressions(verdict: Verdict, rows: int) -> Iterator[str]:
    if not verdict.regressions:
        yield "No regression was confirmed."
        return
    lines = [
        [md.inert(r.case), md.inert(r.criterion) + " (blocking)" * r.blocking, md.score(r.before), md.score(r.after)]
        for r in verdict.regressions[:rows]
    ]
    yield f"### Follow-ups: {plural(verdict.regression_count, 'confirmed regression')}"
    yield md.table(["Case", "Criterion", "Before", "After"], lines) + _more(verdict.regression_count - len(lines))


def _gaps(roster: Roster, facts: Facts, rows: int) -> Iterator[str]:
    aimed = set(roster.targets)
    short = [case for case, fact in facts.items() if _falls_short(fact, roster.focus)]
    groups = {
        "Targets still short": [case for case in short if case in aimed],
        "Other cases still short": [case for case in short if case not in aimed],
        "Unmeasured": [case for case, fact in facts.items() if not fact.samples],
    }
    for label, cases in groups.items():
        if cases:
            yield f"{label}: {md.listed(cases[: min(rows, 5)], len(cases))}."


def _falls_short(fact: CaseFacts, focus: Focus) -> bool:
    """On some criterion, in half of its rollouts or more: one flake among many passes is no gap."""
    misses = sum(min(scores.values()) < focus.gate.pass_score - 1e-9 for scores in fact.samples)
    return 0 < len(fact.samples) <= 2 * misses


def _criteria(roster: Roster, both: list[str], before: Facts, after: Facts, rows: int) -> str:
    blocking, aimed = roster.focus.blocking, set(roster.targets)
    seen = {name for fact in after.values() for scores in fact.samples for name in scores}
    names = list(dict.fromkeys([*blocking, *sorted(seen)]))
    groups = [
        ([case for case in both if case in aimed], len(aimed), "target"),
        ([case for case in both if case not in aimed], len(roster.open_cases) - len(aimed), "other case"),
    ]
    lines = []
    for name in names[:rows]:
        for cases, total, noun in groups:
            pairs = [
                (was, now)
                for c in cases
                if (was := before[c].mean(name)) is not None and (now := after[c].mean(name)) is not None
            ]
            if pairs:
                was, now = (fmean(side) for side in zip(*pairs, strict=True))
                criterion = md.inert(name) + " (blocking)" * (name in blocking)
                over = f"{len(pairs):,} of " * (len(pairs) < total) + plural(total, noun)
                lines.append([criterion, over, md.score(was), md.score(now), f"{now - was:+z.2f}"])
    return md.table(["Criterion", "Over", "Before", "After", "Change"], lines) + _more(len(names) - rows)


def _holdout(holdout: Holdout | None) -> Iterator[str]:
    if not holdout:
        return
    cases = f"{plural(holdout.cases, 'case')} that the agent never saw"
    if holdout.before is None or holdout.after is None:
        yield f"**Holdout:** unmeasured, on {cases}."
    else:
        scores = f"{holdout.before:.2f} before, {holdout.after:.2f} after ({holdout.after - holdout.before:+z.2f})"
        yield f"**Holdout:** {scores}, on {f'{holdout.measured:,} of ' * (holdout.measured < holdout.cases)}{cases}."


def _tests(attempt: Attempt) -> str:
    if attempt.tests and (tests := attempt.tests.of(Tests)).status == "passed":
        return f"**Tests:** no new failure{', apart from one that did not repeat' * tests.flaky}."
    return "**Tests:** none ran, since no `[tests]` command is set."


def _noise(roster: Roster, both: list[str], after: Facts) -> str:
    if roster.deterministic:
        return "**Noise:** none, since the evaluator counts as deterministic."
    rollouts = plural(sum(len(after[case].samples) for case in both), "rollout")
    return f"**Noise:** the cases can vary from run to run. After is a mean over {rollouts} of this patch."


def _cases(both: list[str], before: Facts, after: Facts, rows: int) -> Iterator[str]:
    moved = []
    for case in both:
        for name in sorted({name for scores in after[case].samples for name in scores}):
            was, now = before[case].mean(name), after[case].mean(name)
            if was is not None and now is not None and abs(now - was) > 1e-9:
                moved.append((now > was, -abs(now - was), case, name, was, now))
    lines = [
        [
            md.inert(case),
            md.inert(name),
            md.score(was),
            md.score(now),
            f"{len(before[case].samples)} / {len(after[case].samples)}",
        ]
        for _, _, case, name, was, now in sorted(moved)[:rows]
    ]
    if lines:
        table = md.table(["Case", "Criterion", "Before", "After", "Rollouts"], lines)
        yield md.folded(
            f"Case by case: {plural(len(moved), 'score')} changed, drops first", table + _more(len(moved) - rows)
        )


def _story(ctx: Context, final: Attempt, rows: int) -> str:
    """The attempts that this patch is made of, with what their agents said."""
    by_sha = {a.sha: a for a in ctx.history.attempts.values() if a.candidate and a.candidate.candidate_sha}
    lineage: list[Attempt] = []
    attempt: Attempt | None = final
    while attempt and len(lineage) < min(rows, 10):
        lineage.insert(0, attempt)
        attempt = by_sha.get(attempt.made.carried_from or attempt.made.parent_sha)
    return md.folded("How the patch came about", "\n\n".join(map(_step, lineage)))


def _step(attempt: Attempt) -> str:
    made = attempt.made
    did = (
        "carried earlier work to a new base"
        if made.carried_from
        else f"changed {md.listed(made.paths[:5], made.path_count)}"
    )
    text = f"**Attempt {attempt.number}** {did}. {md.prose(why(attempt.reason), 400)}"
    return f"{text}\n\n{md.quoted(made.summary, 600)}" if made.summary else text
