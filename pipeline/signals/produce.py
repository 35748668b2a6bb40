"""Make a window's report once, store it, and send what chat is still owed."""

import logging
from datetime import date
from pathlib import Path

from pipeline.core.errors import ChatError, FocusError
from pipeline.core.settings import NotifySettings, Settings
from pipeline.core.shape import digest
from pipeline.notify import Message, send
from pipeline.programs.evaluator import Evaluator
from pipeline.programs.launcher import Launcher
from pipeline.signals import database
from pipeline.signals.checkout import head_checkouts
from pipeline.signals.measure import measure_day
from pipeline.signals.store import Store
from pipeline.signals.summary import Fact, summarize
from pipeline.signals.window import Period, Window

_log = logging.getLogger("focus")


def finished(settings: Settings, period: Period) -> set[date]:
    """The first days of the windows that need no more work."""
    with database.reading(settings) as connection:
        stored = Store(connection, settings.forge.repo).stored(period) if connection else {}
    return {first for first, owed in stored.items() if not (owed and settings.notify)}


def produce(settings: Settings, window: Window) -> None:
    window.check()
    with database.writing(settings) as connection:
        store = Store(connection, settings.forge.repo)
        if window.first not in store.stored(window.period):
            _make(settings, store, window)
        if settings.notify:
            _send_owed(settings, settings.notify, store)


def _make(settings: Settings, store: Store, window: Window) -> None:
    launcher = Launcher(settings, settings.secrets())
    evaluator = Evaluator(launcher, settings.evaluator)
    if window.period == "week":
        daily, evaluation = _stored_days(store, window)
    else:
        with head_checkouts(settings, launcher) as (commit, tree, checkouts):
            daily = measure_day(window, commit, tree, checkouts, store)
        evaluation = settings.programs_digest()
    before = store.report(window.before)
    report = summarize(window, daily, evaluation, before, deterministic=evaluator.deterministic)
    store.add(window, report, before, owed=bool(settings.notify))
    for line in (_title(settings, window), *report.findings):
        _log.info("%s", line)


def _stored_days(store: Store, week: Window) -> tuple[list[Fact], str]:
    facts: list[Fact] = []
    evaluations = set()
    for day in week.days:
        if not (report := store.report(day)):
            raise FocusError(f"A week is built from its days, and {day} has no report. Run DailyReport --date {day}.")
        facts += report.facts
        evaluations.add(report.evaluation)
    return facts, " ".join(sorted(evaluations))


def _send_owed(settings: Settings, chat: NotifySettings, store: Store) -> None:
    """Earlier windows too, since tomorrow's scheduled run asks only for tomorrow's."""
    secrets = settings.secrets()
    for window, findings in store.owed():
        key = f"{window.period}-{window.first}-{digest(settings.forge.repo)[:8]}"
        try:
            send(chat, secrets, Message(key, _title(settings, window), findings))
        except ChatError as error:
            raise ChatError(f"The report for {window} is stored, but not sent. {error}") from None
        store.mark_sent(window)
        _log.info("Sent the report for %s to chat.", window)


def _title(settings: Settings, window: Window) -> str:
    forge = settings.forge
    name = Path(forge.repo).name if forge.kind == "local" else forge.repo
    return f"{name}: report for {window} ({window.zone})"
