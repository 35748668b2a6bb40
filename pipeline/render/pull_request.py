"""The Draft PR's text, written so that a reviewer can judge it in a minute."""

from collections.abc import Callable, Iterator

from pipeline.core.artifacts import Tests
from pipeline.core.confirmation.means import Means
from pipeline.core.confirmation.result import ConfirmationResult, Group
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.contract import Focus
from pipeline.core.round_data import RoundData, Subject
from pipeline.core.scores import CaseResult
from pipeline.core.text import one_line, plural
from pipeline.forge.base import Issue
from pipeline.record.layout import ref_name
from pipeline.render import confirmation as words
from pipeline.render import markdown as md
from pipeline.render.comments import MAX_BYTES
from pipeline.render.pr_lead import Lead
from pipeline.render.summary import AttemptSummary, IssueSummary


def pr_title(focus: Focus, partial: bool) -> str:
    goal = md.defuse(one_line(focus.goal, 120))
    return f"Partial: {goal}" if partial else goal


def commit_message(focus: Focus, issue: int) -> str:
    return f"{md.defuse(one_line(focus.goal, 72))}\n\nRefs #{issue}\n"


def pr_body(summary: IssueSummary, subject: Subject, issue: Issue, commit_url: Callable[[str], str | None]) -> str:
    """Every figure is the confirmation's."""
    attempt, round_data = summary.attempts[subject.attempt], subject.round_data
    result = attempt.confirmation
    assert result and attempt.candidate and attempt.candidate_sha
    lead = Lead(result, round_data.manifest, attempt.candidate.copied, summary.holdout_hidden)
    means = Means(FreshSamples(subject), result.design, result.exact)
    base, candidate = (md.commit(sha, commit_url(sha)) for sha in (round_data.base_sha, attempt.candidate_sha))
    for rows in (100, 20, 3):
        parts = [
            f"{lead.verdict()} Refs #{issue.number}",
            *_look_at(lead, result, rows),
            _bullets([*lead.facts(), _tests(attempt.tests)]),
            *_gaps(round_data, attempt.candidate_sha, rows),
            f"> {md.prose(round_data.focus.goal, 600)}",
            *_before_and_after(means, result, rows),
            *_by_case(means, result, rows),
            _lineage(summary, attempt, rows),
            f"Spent: {summary.spend}. Evidence: {md.link('the checkpoints', issue.url)}, base {base}, candidate "
            f"{candidate}, and every rollout in `{ref_name(issue.number)}`. `focus replay --issue {issue.number}` gives "
            "each verdict again.",
            "To have this PR revised, request changes in a review, or comment `/focus revise` with what to change. "
            "That takes one attempt.",
        ]
        if len((body := "\n\n".join(parts)).encode()) <= MAX_BYTES:
            break
    return body


def _bullets(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _more(count: int) -> str:
    return f"\n\n{count:,} more are not listed here." if count > 0 else ""


def _criterion(name: str, blocking: bool) -> str:
    return f"{md.inert(name)} (blocking)" if blocking else md.inert(name)


def _look_at(lead: Lead, result: ConfirmationResult, rows: int) -> Iterator[str]:
    warnings = list(lead.warnings())
    if result.regressions:
        warnings.append(f"**{plural(result.regression_count, 'confirmed regression')} of a single case:**")
    if warnings:
        yield f"### Look at this first\n\n{_bullets(warnings)}"
    if regressions := result.regressions[:rows]:
        lines = [
            [md.inert(r.case), _criterion(r.criterion, r.blocking), md.score(r.before), md.score(r.after)]
            for r in regressions
        ]
        yield md.table(["Case", "Criterion", "Before", "After"], lines) + _more(result.regression_count - len(lines))
    if warnings:
        yield "### What was measured"
    if result.confirmed and not (result.regressions or result.drops):
        yield "No regression was confirmed."


def _gaps(round_data: RoundData, sha: str, rows: int) -> Iterator[str]:
    groups: dict[str, list[str]] = {
        "Targets still failing": [],
        "Other cases still failing": [],
        "Passing, but short on a criterion that does not block": [],
        "Unmeasured": [],
    }
    (targets, others, short, unmeasured), focus = groups.values(), round_data.focus
    is_target = set(round_data.manifest.targets).__contains__
    for case, result in round_data.results(sha).items():
        if not result.samples:
            unmeasured.append(case)
        elif result.fails(focus):
            (targets if is_target(case) else others).append(case)
        elif result.has_gap(focus):
            short.append(case)
    for label, cases in groups.items():
        if cases:
            yield f"{label}: {md.listed(cases[: min(rows, 5)], len(cases))}."


def _before_and_after(means: Means, result: ConfirmationResult, rows: int) -> Iterator[str]:
    if not result.scores:
        return
    groups: list[Group] = ["targets", "others", "holdout"] if result.looked_at_holdout else ["targets", "others"]
    names, lines = means.criteria("visible"), []
    for name in names[:rows]:
        for figure in filter(None, (means.figure(name, group) for group in groups)):
            figures = words.level(figure.before), words.level(figure.after), words.change(figure.change)
            lines.append([_criterion(name, name in means.visible.blocking), words.cases(figure), *figures])
    for name, usage, form in (("Cost", result.cost, words.dollars), ("Tokens", result.tokens, words.whole)):
        if usage and (usage.before.value or usage.after.value):
            figures = words.level(usage.before, form), words.level(usage.after, form), words.change(usage.change, form)
            lines.append([name, "one rollout", *figures])
    yield "### Before and after"
    yield md.table(["Measure", "Over", "Before", "After", "Change"], lines) + _more(len(names) - rows)


def _by_case(means: Means, result: ConfirmationResult, rows: int) -> Iterator[str]:
    experiment, moved = means.visible, []
    for case, depth in means.depths("visible").items() if result.scores else ():
        sides = [CaseResult(samples.rollouts[case][:depth]) for samples in (experiment.base, experiment.candidate)]
        for name in {name for scores in sides[1].samples for name in scores}:
            before, after = (side.criterion_mean(name) for side in sides)
            if before is not None and after is not None and abs(after - before) > 1e-9:
                moved.append((after > before, -abs(after - before), case, name, before, after, depth))
    lines = [
        [md.inert(case), md.inert(name), md.score(before), md.score(after), depth]
        for _, _, case, name, before, after, depth in sorted(moved)[:rows]
    ]
    if lines:
        table = md.table(["Case", "Criterion", "Before", "After", "Rollouts a side"], lines) + _more(len(moved) - rows)
        raw = "" if result.exact else "These are raw results, and a single one may be noise.\n\n"
        yield md.folded(f"Case by case: {plural(len(moved), 'score')} changed, drops first", raw + table)


def _tests(tests: Tests | None) -> str:
    if not (tests and tests.status == "passed"):
        return "**Tests:** none ran, since no `[tests]` command is set."
    return f"**Tests:** no new failure{', apart from one that did not repeat' if tests.flaky else ''}."


def _lineage(summary: IssueSummary, final: AttemptSummary, rows: int) -> str:
    """The attempts that this patch is made of, with what their agents said."""
    by_sha = {attempt.candidate_sha: attempt for attempt in summary.attempts.values() if attempt.candidate_sha}
    steps: list[str] = []
    attempt: AttemptSummary | None = final
    while attempt and (candidate := attempt.candidate) and len(steps) < min(rows, 10):
        did = f"changed {md.listed(candidate.paths[:5], candidate.path_count)}"
        if candidate.rebased_from:
            did = "rebased earlier work onto a new base"
        elif not candidate.path_count:
            did = "had the best so far measured once more"
        elif candidate.turn and candidate.turn.revises:
            did += ", as a review asked"
        text = f"**Attempt {attempt.number}** {did}. {md.prose(attempt.reason, 400)}"
        steps.insert(0, f"{text}\n\n{md.quoted(candidate.summary, 600)}" if candidate.summary else text)
        attempt = by_sha.get(candidate.rebased_from or candidate.parent_sha)
    return md.folded("How the patch came about", "\n\n".join(steps))
