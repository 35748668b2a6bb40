"""The status comment: what a lead wants to know of the issue, in a minute."""

from collections.abc import Callable, Iterator, Sequence

from pipeline.core.artifacts import Baseline
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.state.attempt import Attempt
from pipeline.core.text import plural
from pipeline.render import markdown as md
from pipeline.render import verdict as words
from pipeline.render.overview import Overview, utc
from pipeline.render.summary import AttemptSummary, IssueSummary

ROWS, BARS = 15, 30  # the latest attempts in the table, and in the chart
_CHART_STYLE = (
    '%%{init: {"xyChart": {"width": 720, "height": 250}, '
    '"themeVariables": {"xyChart": {"plotColorPalette": "#8c959f, #1a7f37"}}}}%%'
)
UrlOf = Callable[[Checkpoint], str | None]


def status_comment_text(overview: Overview, summary: IssueSummary, url_of: UrlOf, now: float) -> str:
    goal, graph = overview.goal, overview.state.graph
    facts = {
        "State": f"`{overview.situation.state}`. {md.prose(_now(overview))}",
        "To do": md.prose(overview.to_do),
        "Gain": md.prose(overview.gain_text),
        "Spent": md.prose(overview.cost_text),
    }
    if pr := overview.open_pr:
        facts["State"] = f"`{overview.situation.state}`. {md.link(f'PR {pr.number}', pr.url)} is open."
    parts = [
        f"### {goal.title}",
        md.prose(goal.sentence),
        "\n".join(f"- **{name}:** {text}" for name, text in facts.items()),
        *_chart([each for each in graph.attempts.values() if each.number >= graph.scope_start and each.gate][-BARS:]),
        *_table(list(graph.attempts.values()), summary, url_of),
        f"<sub>Updated {utc(now)}. People with write access can comment `/focus pause`, `/focus resume`, "
        "`/focus offer` or `/focus revise`. Any other comment of theirs reaches the agent as a hint.</sub>",
    ]
    return "\n\n".join(parts)


def _now(overview: Overview) -> str:
    situation = overview.situation
    if situation.at_rest:
        return overview.why
    if situation.lease_is_live:
        return f"A run is at work. Its step: {situation.says}"
    return f"{overview.why} The next run: {overview.next_run}"


def _chart(attempts: Sequence[Attempt]) -> Iterator[str]:
    if not attempts:
        return
    base = attempts[-1].baseline.of(Baseline).score

    def score(attempt: Attempt | None) -> float:
        return round(min(1.0, max(0.0, base + (attempt.gain_over_base if attempt else 0.0))), 3)

    bars = [score(None), *map(score, attempts)]
    best = [score(None), *(score(each if each.is_kept else each.parent) for each in attempts)]
    lines = [
        _CHART_STYLE,
        "xychart-beta",
        f"  x-axis [base, {', '.join(str(each.number) for each in attempts)}]",
        "  y-axis 0 --> 1",
        f"  bar {bars}",
        f"  line {best}",
    ]
    yield "```mermaid\n" + "\n".join(lines) + "\n```"
    exact = all(each.gate and each.gate.verdict.method and each.gate.verdict.method.deterministic for each in attempts)
    yield f"<sub>Each attempt's {'score' if exact else 'estimated score'}, and as a line the best so far.</sub>"


def _table(attempts: Sequence[Attempt], summary: IssueSummary, url_of: UrlOf) -> Iterator[str]:
    def row(attempt: Attempt) -> list[str]:
        told, checkpoints = summary.attempts[attempt.number], [*attempt.errors, *attempt.stages.values()]
        url = url_of(checkpoints[-1])
        gain = words.gain(told.verdict).removesuffix(" (exact)") if told.verdict else ""
        return [md.link(str(told.number), url) if url else str(told.number), _result(told), gain, _tried(told)]

    if attempts:
        yield md.table(["Attempt", "Result", "Gain on its parent", "What it changed"], map(row, attempts[-ROWS:]))
    if len(attempts) > ROWS:
        yield f"`focus report` also has {plural(len(attempts) - ROWS, 'earlier attempt')}."


def _result(attempt: AttemptSummary) -> str:
    if attempt.accepted:
        return "**Meets the goal**"
    if attempt.kept and attempt.outcome:
        return "**Kept**"
    if not attempt.outcome:
        return "Unfinished"
    if attempt.confirmation:
        return "Not confirmed"
    if attempt.verdict:
        return "Rejected: a regression" if attempt.regressions else "Rejected: no gain"
    return "Rejected: it breaks the tests" if attempt.tests and attempt.tests.failing else md.prose(attempt.reason, 80)


def _tried(attempt: AttemptSummary) -> str:
    if not (candidate := attempt.candidate):
        return ""
    if candidate.rebased_from:
        return "Earlier work, on a new base"
    return md.inert(candidate.summary, 70) or md.listed(candidate.paths[:2], candidate.path_count)
