"""One repository's reports in the database. Each method is one transaction, so none stays open during paid work."""

from collections.abc import Sequence
from datetime import UTC, date
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Executable, Row, Table, select

from pipeline.core.scores import Scores
from pipeline.signals.schema import cases, metrics, reports, rollouts
from pipeline.signals.summary import Fact, SignalReport
from pipeline.signals.window import Period, Window


class StoredRollout(NamedTuple):
    """Without feedback: only the Focus says which cases are held out, and reports do not read it."""

    case_id: str
    version: str
    scores: Scores | None
    skipped: bool
    cost: float | None
    commit_sha: str


class Store:
    def __init__(self, connection: Connection, repo: str) -> None:
        self._connection, self._repo = connection, repo
        self._ours = reports.c.repo == repo

    def stored(self, period: Period) -> dict[date, bool]:
        """The first day of each report, and whether it is still owed to chat."""
        rows = self._read(select(reports.c.first_day, reports.c.chat).where(self._ours, reports.c.period == period))
        return {row.first_day: row.chat == "owed" for row in rows}

    def report(self, window: Window) -> SignalReport | None:
        for head in self._read(select(reports).where(self._of(window))):
            facts = self._read(select(*cases.c[Fact._fields]).where(cases.c.report_id == head.id))
            values = self._read(select(metrics).where(metrics.c.report_id == head.id))
            in_order = sorted((Fact._make(row) for row in facts), key=lambda fact: (fact.case_id, fact.version))
            return SignalReport(in_order, {row.name: row.value for row in values}, head.findings, head.evaluation)
        return None

    def add(self, window: Window, report: SignalReport, before: SignalReport | None, *, owed: bool) -> None:
        head = reports.insert().values(
            repo=self._repo,
            period=window.period,
            first_day=window.first,
            timezone=window.zone,
            window_start=window.start.astimezone(UTC),
            window_end=window.end.astimezone(UTC),
            evaluation=report.evaluation,
            findings=report.findings,
            chat="owed" if owed else "off",
        )
        previous = before.metrics if before else {}
        values = [{"name": name, "value": now, "previous": previous.get(name)} for name, now in report.metrics.items()]
        with self._connection.begin():
            self._connection.execute(head)
            report_id = self._connection.scalar(select(reports.c.id).where(self._of(window)))
            self._insert(cases, [fact._asdict() for fact in report.facts], report_id=report_id)
            self._insert(metrics, values, report_id=report_id)
            self._connection.execute(rollouts.delete().where(self._bought_for(window)))

    def owed(self) -> list[tuple[Window, Sequence[str]]]:
        """The findings that chat has not had, oldest first."""
        unsent = select(reports).where(self._ours, reports.c.chat == "owed")
        rows = self._read(unsent.order_by(reports.c.window_end, reports.c.period))
        return [(Window(row.period, row.first_day, row.timezone), row.findings) for row in rows]

    def mark_sent(self, window: Window) -> None:
        with self._connection.begin():
            self._connection.execute(reports.update().where(self._of(window)).values(chat="sent"))

    def bought(self, day: Window, terms: str) -> list[StoredRollout]:
        query = select(*rollouts.c[StoredRollout._fields]).where(self._bought_for(day), rollouts.c.terms == terms)
        return [StoredRollout._make(row) for row in self._read(query)]

    def keep(self, day: Window, terms: str, bought: Sequence[StoredRollout]) -> None:
        with self._connection.begin():
            self._insert(
                rollouts, [rollout._asdict() for rollout in bought], repo=self._repo, day=day.first, terms=terms
            )

    def discard(self, day: Window, terms: str) -> None:
        with self._connection.begin():
            self._connection.execute(rollouts.delete().where(self._bought_for(day), rollouts.c.terms == terms))

    def _of(self, window: Window) -> ColumnElement[bool]:
        return self._ours & (reports.c.period == window.period) & (reports.c.first_day == window.first)

    def _bought_for(self, window: Window) -> ColumnElement[bool]:
        return (rollouts.c.repo == self._repo) & (rollouts.c.day == window.first)

    def _read(self, query: Executable) -> Sequence[Row[Any]]:
        rows = self._connection.execute(query).all()
        self._connection.rollback()
        return rows

    def _insert(self, table: Table, rows: Sequence[dict[str, Any]], **shared: Any) -> None:
        if rows:
            self._connection.execute(table.insert(), [row | shared for row in rows])
