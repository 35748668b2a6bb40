"""From per-case facts to metrics, a comparison and findings. They describe; they never propose a repair."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean
from typing import NamedTuple

from pipeline.core.scores import Z95, Scores, rollout_passes
from pipeline.core.text import one_line, plural, some
from pipeline.signals.window import Window

CRITERION = "criterion:"  # starts the name of a criterion's metric
_SHOWN_CRITERIA = 5
_TIE = 1e-9


class Fact(NamedTuple):
    """One case in one window. The counts are of days, so in a daily report they are 0 or 1."""

    case_id: str
    version: str
    listed: int
    measured: int
    passed: int  # with a full score on every criterion
    score: float | None  # the mean over criteria; None if unmeasured
    scores: Scores | None
    cost: float | None  # US dollars, as the evaluator reported them
    commit_sha: str | None  # None if there were several

    @classmethod
    def of_day(cls, case: str, version: str, scores: Scores | None, cost: float | None, commit: str) -> "Fact":
        if not scores:
            return cls(case, version, 1, 0, 0, None, None, cost, commit)
        passed = rollout_passes(scores)
        return cls(case, version, 1, 1, int(passed), fmean(scores.values()), scores, cost, commit)


@dataclass(frozen=True)
class SignalReport:
    facts: Sequence[Fact]
    metrics: Mapping[str, float]  # one that cannot be known is absent, never zero
    findings: Sequence[str]
    evaluation: str  # changes with the settings that decide a score


def summarize(
    window: Window, daily: Sequence[Fact], evaluation: str, before: SignalReport | None, *, deterministic: bool
) -> SignalReport:
    """`daily` has a fact for each case on each of the window's days; `before` is the previous window's report."""
    facts, metrics = _by_case(daily), _metrics(daily)
    if not facts:
        return SignalReport(
            facts, metrics, [f"No cases: the evaluator listed none for this {window.period}."], evaluation
        )
    findings = _levels(window, facts, metrics, before.metrics if before else {})
    if before and before.facts:
        findings += _changes(window, facts, before.facts, deterministic)
        if before.evaluation != evaluation:
            findings.append(f"The evaluator's settings differ from the {window.period} before; scores may not compare.")
    else:
        why = "had no cases" if before else "has no report"
        findings.append(f"Nothing to compare with: the {window.period} before {why}.")
    commits = {fact.commit_sha[:12] for fact in daily if fact.commit_sha}
    cost = f" Reported cost: ${metrics['cost']:,.2f}." if metrics.get("cost") else ""
    findings.append(f"Measured on {some(sorted(commits), 3)}.{cost}")
    return SignalReport(facts, metrics, findings, evaluation)


def _means(every: Iterable[Scores | None]) -> dict[str, float]:
    values = defaultdict(list)
    for scores in every:
        for criterion, score in (scores or {}).items():
            values[criterion].append(score)
    return {criterion: fmean(scores) for criterion, scores in values.items()}


def _score(daily: Sequence[Fact]) -> float | None:
    scores = [fact.score for fact in daily if fact.score is not None]
    return fmean(scores) if scores else None


def _cost(daily: Sequence[Fact]) -> float | None:
    costs = [fact.cost for fact in daily if fact.cost is not None]
    return sum(costs) if costs and all(fact.cost is not None for fact in daily if fact.measured) else None


def _by_case(daily: Sequence[Fact]) -> list[Fact]:
    """A new version of a case is another case."""
    groups = defaultdict(list)
    for fact in daily:
        groups[fact.case_id, fact.version].append(fact)
    return [
        Fact(
            case,
            version,
            len(days),
            sum(day.measured for day in days),
            sum(day.passed for day in days),
            _score(days),
            _means(day.scores for day in days) or None,
            _cost(days),
            days[0].commit_sha if len({day.commit_sha for day in days}) == 1 else None,
        )
        for (case, version), days in groups.items()
    ]


def _metrics(daily: Sequence[Fact]) -> dict[str, float]:
    measured, passed = sum(fact.measured for fact in daily), sum(fact.passed for fact in daily)
    metrics = {
        "cases": len({fact.case_id for fact in daily}),
        "measured": measured,
        "unmeasured": len(daily) - measured,
        "passed": passed,
        "pass_rate": passed / measured if measured else None,
        "mean_score": _score(daily),
        "cost": _cost(daily),
        **{CRITERION + name: mean for name, mean in _means(fact.scores for fact in daily).items()},
    }
    return {name: value for name, value in metrics.items() if value is not None}


def _rate(share: float) -> str:
    """Rounding must not turn one failure among thousands into 100%."""
    return f"{min(max(share, 0.001), 0.999) if 0 < share < 1 else share:.1%}".replace(".0%", "%")


def _names(facts: Iterable[Fact]) -> str:
    names = dict.fromkeys(fact.case_id for fact in facts)
    return f"({len(names):,}): {some(one_line(name, 80) for name in names)}"


def _levels(window: Window, facts: Sequence[Fact], now: Mapping[str, float], was: Mapping[str, float]) -> list[str]:
    def score(name: str) -> str:
        return f"{now[name]:.3f}" + (f" (was {was[name]:.3f})" if name in was else "")

    measured, cases = int(now["measured"]), int(now["cases"])
    counted = plural(measured, "case") if window.period == "day" else plural(measured, "daily result")
    counted += f" on {plural(cases, 'case')}" if window.period == "week" else ""
    rate = _rate(now["pass_rate"]) + (f" (was {_rate(was['pass_rate'])})" if "pass_rate" in was else "")
    lines = [f"{now['passed']:,} of {counted} passed: {rate}. Mean score {score('mean_score')}."]
    criteria = sorted((name for name in now if name.startswith(CRITERION)), key=now.__getitem__)
    if len(criteria) > 1:
        shown = [f"{one_line(name.removeprefix(CRITERION), 60)} {score(name)}" for name in criteria]
        lines.append(f"Criteria, weakest first: {some(shown, _SHOWN_CRITERIA)}.")
    return lines + _failing_and_unmeasured(window, facts)


def _failing_and_unmeasured(window: Window, facts: Sequence[Fact]) -> list[str]:
    lines = []
    if failing := sorted((fact for fact in facts if fact.passed < fact.measured), key=lambda fact: fact.score or 0):
        lines.append(f"Failing, lowest score first {_names(failing)}.")
    if unmeasured := [fact for fact in facts if fact.measured < fact.listed]:
        when = " on some days" if window.period == "week" else ""
        lines.append(f"Unmeasured{when}, and left out of the scores {_names(unmeasured)}.")
    return lines


def _changes(window: Window, facts: Sequence[Fact], before: Sequence[Fact], deterministic: bool) -> list[str]:
    """Only a case that both windows measured, in the same version, can be said to have changed."""
    was = {(fact.case_id, fact.version): fact.score for fact in before if fact.score is not None}
    gains = [
        (fact.score - was[fact.case_id, fact.version], fact)
        for fact in facts
        if fact.score is not None and (fact.case_id, fact.version) in was
    ]
    if not gains:
        return [f"No case is shared with the {window.period} before, so a change may come from the cases alone."]
    gains.sort(key=lambda pair: -abs(pair[0]))
    lower, higher = ([fact for gain, fact in gains if sign * gain > _TIE] for sign in (-1, 1))
    changed = len(lower) + len(higher)
    line = f"Of {plural(len(gains), 'case')} shared with the {window.period} before, {changed:,} changed"
    if changed and not deterministic:
        lopsided = abs(len(lower) - len(higher)) - 1 > Z95 * sqrt(changed)  # a sign test at 5%
        line += ", more one-sidedly than chance explains" if lopsided else ", which chance could explain"
    return [
        f"{line}.",
        *(f"{word} {_names(group)}." for word, group in (("Lower", lower), ("Higher", higher)) if group),
    ]
