"""The Draft PR's text, written so that a reviewer can judge it in a minute."""

from collections.abc import Callable, Iterator, Sequence

from pipeline.core.checkpoint import Holdout, Tests
from pipeline.core.contract import Focus
from pipeline.core.evidence import Evidence
from pipeline.core.gate.verdict import Verdict
from pipeline.core.scores import CaseResults, mean, measured_on_both
from pipeline.core.text import one_line, plural
from pipeline.forge.base import Issue
from pipeline.record.layout import ref_name
from pipeline.render import markdown as md
from pipeline.render.comments import MAX_BYTES
from pipeline.render.summary import AttemptSummary, IssueSummary


def pr_title(focus: Focus, partial: bool) -> str:
    goal = md.defuse(one_line(focus.goal, 120))
    return f"Partial: {goal}" if partial else goal


def commit_message(focus: Focus, issue: int) -> str:
    return f"{md.defuse(one_line(focus.goal, 72))}\n\nRefs #{issue}\n"


def pr_body(
    summary: IssueSummary,
    number: int,
    evidence: Evidence,
    holdout: Holdout | None,
    issue: Issue,
    commit_url: Callable[[str], str | None],
) -> str:
    attempt = summary.attempts[number]
    assert attempt.verdict and attempt.candidate_sha
    verdict, change = attempt.verdict, _Change(evidence, attempt.candidate_sha)
    base, candidate = (md.commit(sha, commit_url(sha)) for sha in (evidence.base_sha, attempt.candidate_sha))
    lead = "This patch meets the Focus."
    if not verdict.met:
        lead = "Partial: this is the best patch found, and it does not meet the Focus."
    checks = [*_holdout(holdout), _tests(attempt.tests), change.noise(), f"**Spent:** {summary.spend}."]
    for rows in (100, 20, 3):
        parts = [
            f"**{lead}** Refs #{issue.number}",
            f"> {md.prose(evidence.focus.goal, 600)}",
            *_regressions(verdict, rows),
            *change.gaps(rows),
            "### Before and after",
            change.by_criterion(rows),
            "\n".join(f"- {check}" for check in checks),
            *change.by_case(rows),
            _lineage(summary, attempt, rows),
            f"Evidence: {md.link('the checkpoints', issue.url)}, base {base}, candidate {candidate}, and every rollout "
            f"in `{ref_name(issue.number)}`. `focus replay --issue {issue.number}` gives each verdict again.",
        ]
        if len((body := "\n\n".join(parts)).encode()) <= MAX_BYTES:
            break
    return body


def _more(count: int) -> str:
    return f"\n\n{count:,} more are not listed here." if count > 0 else ""


def _criterion(name: str, blocking: bool) -> str:
    return f"{md.inert(name)} (blocking)" if blocking else md.inert(name)


def _some_of(count: int, total: int, noun: str) -> str:
    return f"{count:,} of {plural(total, noun)}" if count < total else plural(total, noun)


def _regressions(verdict: Verdict, rows: int) -> Iterator[str]:
    if not verdict.regressions:
        yield "No regression was confirmed."
        return
    lines = [
        [md.inert(r.case), _criterion(r.criterion, r.blocking), md.score(r.before), md.score(r.after)]
        for r in verdict.regressions[:rows]
    ]
    yield f"### Follow-ups: {plural(verdict.regression_count, 'confirmed regression')}"
    yield md.table(["Case", "Criterion", "Before", "After"], lines) + _more(verdict.regression_count - len(lines))


class _Change:
    """The visible cases, on the base and on the candidate."""

    def __init__(self, evidence: Evidence, sha: str) -> None:
        self._manifest, self._focus = evidence.manifest, evidence.focus
        self._targets = set(evidence.manifest.targets)
        self._before: CaseResults = evidence.results(evidence.base_sha)
        self._after: CaseResults = evidence.results(sha)
        self._both = measured_on_both(self._before, self._after)

    def gaps(self, rows: int) -> Iterator[str]:
        groups: dict[str, list[str]] = {
            "Targets still failing": [],
            "Other cases still failing": [],
            "Passing, but short on a criterion that does not block": [],
            "Unmeasured": [],
        }
        targets, others, short, unmeasured = groups.values()
        for case, result in self._after.items():
            if not result.samples:
                unmeasured.append(case)
            elif result.fails(self._focus):
                (targets if case in self._targets else others).append(case)
            elif result.has_gap(self._focus):
                short.append(case)
        for label, cases in groups.items():
            if cases:
                yield f"{label}: {md.listed(cases[: min(rows, 5)], len(cases))}."

    def by_criterion(self, rows: int) -> str:
        seen = {name for result in self._after.values() for scores in result.samples for name in scores}
        names = list(dict.fromkeys([*self._focus.blocking, *sorted(seen)]))
        others = len(self._manifest.visible_cases) - len(self._targets)
        groups = [
            ([case for case in self._both if case in self._targets], len(self._targets), "target"),
            ([case for case in self._both if case not in self._targets], others, "other case"),
        ]
        lines = [line for name in names[:rows] for group in groups if (line := self._criterion_row(name, *group))]
        return md.table(["Criterion", "Over", "Before", "After", "Change"], lines) + _more(len(names) - rows)

    def _criterion_row(self, name: str, cases: Sequence[str], total: int, noun: str) -> list[str]:
        pairs = [pair for case in cases if (pair := self._means(case, name))]
        if not pairs:
            return []
        before, after = (mean(side) for side in zip(*pairs, strict=True))
        criterion, over = _criterion(name, name in self._focus.blocking), _some_of(len(pairs), total, noun)
        return [criterion, over, md.score(before), md.score(after), f"{after - before:+z.2f}"]

    def _means(self, case: str, name: str) -> tuple[float, float] | None:
        before, after = self._before[case].criterion_mean(name), self._after[case].criterion_mean(name)
        return None if before is None or after is None else (before, after)

    def noise(self) -> str:
        if self._manifest.deterministic:
            return "**Noise:** none, since the evaluator counts as deterministic."
        rollouts = plural(sum(len(self._after[case].samples) for case in self._both), "rollout")
        return f"**Noise:** the cases can vary from run to run. After is a mean over {rollouts} of this patch."

    def by_case(self, rows: int) -> Iterator[str]:
        moved = []
        for case in self._both:
            for name in {name for scores in self._after[case].samples for name in scores}:
                if (means := self._means(case, name)) and abs(change := means[1] - means[0]) > 1e-9:
                    moved.append((change > 0, -abs(change), case, name, means))
        lines = []
        for _, _, case, name, (before, after) in sorted(moved)[:rows]:
            rollouts = f"{len(self._before[case].samples)} / {len(self._after[case].samples)}"
            lines.append([md.inert(case), md.inert(name), md.score(before), md.score(after), rollouts])
        if lines:
            table = md.table(["Case", "Criterion", "Before", "After", "Rollouts"], lines) + _more(len(moved) - rows)
            yield md.folded(f"Case by case: {plural(len(moved), 'score')} changed, drops first", table)


def _holdout(holdout: Holdout | None) -> Iterator[str]:
    if not holdout:
        return
    if holdout.before is None or holdout.after is None:
        yield f"**Holdout:** unmeasured, on {plural(holdout.cases, 'case')} that the agent never saw."
    else:
        scores = f"{holdout.before:.2f} before, {holdout.after:.2f} after ({holdout.after - holdout.before:+z.2f})"
        yield f"**Holdout:** {scores}, on {_some_of(holdout.measured, holdout.cases, 'case')} that the agent never saw."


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
        text = f"**Attempt {attempt.number}** {did}. {md.prose(attempt.reason, 400)}"
        steps.insert(0, f"{text}\n\n{md.quoted(candidate.summary, 600)}" if candidate.summary else text)
        attempt = by_sha.get(candidate.rebased_from or candidate.parent_sha)
    return md.folded("How the patch came about", "\n\n".join(steps))
