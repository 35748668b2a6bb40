"""The reply on a PR to a command or a review."""

from collections.abc import Iterator

from pipeline.core.artifacts import Control, Draft
from pipeline.core.state.requests import Reply
from pipeline.render import markdown as md
from pipeline.render.headline import headline
from pipeline.render.summary import IssueSummary


def reply_marker(reply: Reply) -> str:
    return f"<!-- focus-reply {reply.about.id} -->"


def reply_text(reply: Reply, summary: IssueSummary, issue_url: str) -> str:
    title, sentence = headline(reply.about)
    parts = [f"**{title}.** {md.prose(sentence)}"]
    if reply.attempt:
        parts += _revision(reply, summary)
        parts.append(f"Spent so far: {summary.spend}. Each step is in {md.link('the issue', issue_url)}.")
    return "\n\n".join([*parts, reply_marker(reply)])


def _revision(reply: Reply, summary: IssueSummary) -> Iterator[str]:
    artifact, attempt = reply.about.artifact, summary.attempts.get(reply.attempt)
    if isinstance(artifact, Control) and artifact.action == "stop":
        yield "The revision waits for that, and keeps the work that it has. Until then the PR stays as it is."
    elif isinstance(artifact, Control) and artifact.action == "revise":
        yield "It is not finished yet. The next run that may work goes on with it."
    elif attempt:
        candidate = attempt.candidate
        if isinstance(artifact, Draft) and candidate:
            yield f"The revision changes {md.listed(candidate.paths[:5], candidate.path_count)}."
        yield md.prose(attempt.reason)
        if candidate and candidate.summary:
            yield f"The agent's summary:\n\n{md.quoted(candidate.summary, 2000)}"
