"""The Draft PR's text, written so that a reviewer can judge it in a minute."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from pipeline.core import markdown as md
from pipeline.core.checkpoint import Holdout
from pipeline.core.contract import Focus
from pipeline.core.evidence import CaseFacts, Evidence, Facts
from pipeline.core.gate.protocol import Verdict
from pipeline.core.history import Attempt
from pipeline.core.text import one_line, plural
from pipeline.record.layout import ref_name
from pipeline.stages.context import Context

MAX_BYTES = 60_000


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
    yield from _follow_ups(verdict, after, roster.focus, rows)
    yield "### Before and after"
    yield _criteria(roster.focus, roster.targets, both, before, after, rows)
    against = "the base" if attempt.made.parent_sha == evidence.base_sha else "the best attempt before it"
    yield f"Attempt {attempt.number}, against {against}: {md.prose(verdict.reason)}"
    if holdout:
        scores = f"{md.score(holdout.before)} before, {md.score(holdout.after)} after"
        yield f"**Holdout**, unseen by the agent: {scores} ({holdout.measured:,} of {plural(holdout.cases, 'case')} measured)."
    yield from _cases(roster.focus, both, before, after, rows)
    yield from _story(ctx, attempt, rows)
    shas = f"base `{evidence.base_sha[:12]}`, candidate `{attempt.sha[:12]}`"
    if url := ctx.forge.commit_url(attempt.sha):
        shas = f"base `{evidence.base_sha[:12]}`, [candidate `{attempt.sha[:12]}`]({url})"
    yield f"**Spent:** {ctx.journal.spend}."
    yield (
        f"**Evidence:** [the checkpoints]({ctx.issue.url.replace(' ', '%20')}), {shas}, and every rollout in "
        f"`{ref_name(ctx.issue.number)}`. `focus replay --issue {ctx.issue.number}` gives each verdict again."
    )


def _follow_ups(verdict: Verdict, after: Facts, focus: Focus, rows: int) -> Iterator[str]:
    gaps = [case for case, fact in after.items() if _lowest(fact) < focus.gate.pass_score - 1e-9]
    if verdict.regressions:
        yield f"### Follow-ups: {plural(verdict.regression_count, 'confirmed regression')}"
        yield md.table(
            ["Case", "Criterion", "Before", "After"],
            [
                [
                    md.inert(r.case),
                    md.inert(r.criterion) + " (blocking)" * r.blocking,
                    md.score(r.before),
                    md.score(r.after),
                ]
                for r in verdict.regressions[:rows]
            ],
        )
    else:
        yield "No regression was confirmed."
    if gaps:
        yield f"Still short on some criterion, or unmeasured: {md.listed(gaps[: min(rows, 10)], len(gaps))}."


def _lowest(fact: CaseFacts) -> float:
    return min(fact.means({name for scores in fact.samples for name in scores}), default=0.0)


def _criteria(focus: Focus, targets: Sequence[str], both: list[str], before: Facts, after: Facts, rows: int) -> str:
    names = dict.fromkeys(
        [*focus.blocking, *sorted({name for fact in after.values() for s in fact.samples for name in s})]
    )
    aimed = set(targets)
    groups = {
        "targets": [case for case in both if case in aimed],
        "other cases": [case for case in both if case not in aimed],
    }
    lines = []
    for name in list(names)[:rows]:
        for label, cases in groups.items():
            pairs = [
                (was, now)
                for c in cases
                if (was := before[c].mean(name)) is not None and (now := after[c].mean(name)) is not None
            ]
            if pairs:
                was, now = (fmean(side) for side in zip(*pairs, strict=True))
                criterion = md.inert(name) + " (blocking)" * (name in focus.blocking)
                lines.append([criterion, f"{len(pairs):,} {label}", md.score(was), md.score(now), f"{now - was:+.2f}"])
    return md.table(["Criterion", "Over", "Before", "After", "Change"], lines)


def _cases(focus: Focus, both: list[str], before: Facts, after: Facts, rows: int) -> Iterator[str]:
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
        more = f"\n\n{len(moved) - rows:,} more are in `focus report`." if len(moved) > rows else ""
        table = md.table(["Case", "Criterion", "Before", "After", "Rollouts"], lines)
        yield md.folded(f"Case by case: {plural(len(moved), 'score')} changed, drops first", table + more)


def _story(ctx: Context, final: Attempt, rows: int) -> Iterator[str]:
    """The attempts that this patch is made of, with what their agents said."""
    by_sha = {a.sha: a for a in ctx.history.attempts.values() if a.candidate and a.candidate.candidate_sha}
    lineage: list[Attempt] = []
    attempt: Attempt | None = final
    while attempt and len(lineage) < min(rows, 10):
        lineage.insert(0, attempt)
        attempt = by_sha.get(attempt.made.carried_from or attempt.made.parent_sha)
    steps = [
        f"Attempt {a.number}: {md.listed(a.made.paths[:5], a.made.path_count)}"
        + (f"\n\n{md.quoted(a.made.summary, 600)}" if a.made.summary else "")
        for a in lineage
    ]
    yield md.folded("How the patch came about", "\n\n".join(steps))
