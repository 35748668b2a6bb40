"""`control` and `notification` checkpoints: waits, pauses, triage, and the word to chat."""

import time

from pipeline.core.checkpoint import Checkpoint, Control, Draft, Notification
from pipeline.core.headline import headline
from pipeline.core.lease import InProgress
from pipeline.stages.context import Context

REMIND_AFTER = 86_400  # seconds of waiting


def _checkpoint(ctx: Context, artifact: Control | Notification, about: Checkpoint | None) -> Checkpoint:
    at = InProgress(scope=ctx.scope, stage=artifact.kind, attempt=about.attempt if about else 0, inputs=())
    return ctx.checkpoint(at, artifact, after=about)


def note(ctx: Context, control: Control) -> None:
    ctx.record([_checkpoint(ctx, control, ctx.history.result)])


def wait_control() -> Control:
    return Control(
        action="wait", message="The probe fails. Each run probes again, and pays for nothing until it passes."
    )


def pause(ctx: Context) -> str:
    if not ctx.history.paused:
        control = Control(action="pause", message="No run pays for anything until `focus resume`.")
        ctx.journal.append_unleased(_checkpoint(ctx, control, None))
    return "Paused. A run in progress stops before its next step."


def resume(ctx: Context) -> str:
    history, spend = ctx.history, ctx.journal.spend
    if (due := ctx.next_step().control) and due.action == "triage":  # no run has recorded it yet
        ctx.journal.append_unleased(_checkpoint(ctx, due, history.result))
    unexcused = ctx.focus.budget.usd is not None and spend != history.excused
    if not (history.paused or history.triage or history.met or history.error or history.resumes or unexcused):
        return "There is nothing to resume."
    control = Control(action="resume", message="The failure counts start again from zero.")
    ctx.journal.append_unleased(_checkpoint(ctx, control, None))
    return "Resumed."


def untold(ctx: Context) -> Checkpoint | None:
    """The last result, or a wait of over a day, that chat has not heard of."""
    history = ctx.history
    long_wait = history.wait if history.wait and time.time() - history.wait.artifact.at > REMIND_AFTER else None
    news = (
        checkpoint for checkpoint in (history.result, long_wait) if checkpoint and checkpoint.id not in history.told
    )
    return next(news, None) if ctx.settings.notify else None


def tell(ctx: Context, news: Checkpoint) -> None:
    """Send, then record: a message is never lost, and is repeated only if the run dies between the two."""
    from pipeline.notify import Message, send

    assert ctx.settings.notify
    title, sentence = headline(news)
    reminder = news is ctx.history.wait
    lines = [
        sentence,
        *(["This has lasted over a day."] * reminder),
        f"Goal: {ctx.focus.goal}",
        f"Spent: {ctx.journal.spend}.",
    ]
    links = {"Issue": ctx.issue.url}
    if (latest := next(reversed(ctx.history.drafts.values()), None)) and latest.draft:
        links["PR"] = latest.draft.of(Draft).url
    ctx.journal.fence()
    send(ctx.settings.notify, ctx.secrets, Message(news.id[:12], f"Focus {ctx.issue.number} · {title}", lines, links))
    ctx.record([_checkpoint(ctx, Notification(key=news.id, reminder=reminder), news)])
