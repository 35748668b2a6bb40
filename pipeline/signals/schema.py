"""The tables. Users query them, so any change needs a new VERSION and a way up from the old one."""

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    Date,
    DateTime,
    Double,
    ForeignKey,
    Integer,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

VERSION = 1

metadata = MetaData()
versions = Table("focus_report_schema", metadata, Column("version", Integer, nullable=False))
reports = Table(
    "focus_reports",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("repo", Text, nullable=False),
    Column("period", Text, nullable=False),
    Column("first_day", Date, nullable=False),
    Column("timezone", Text, nullable=False),
    Column("window_start", DateTime(timezone=True), nullable=False),
    Column("window_end", DateTime(timezone=True), nullable=False),
    Column("evaluation", Text, nullable=False),
    Column("findings", JSON, nullable=False),
    Column("chat", Text, nullable=False),  # owed | sent | off
    UniqueConstraint("repo", "period", "first_day"),
    sqlite_autoincrement=True,  # else a new report could take a deleted one's id, and with it rows left behind
)
# Case ids and criteria are in no key, since they can be longer than PostgreSQL's indexes allow.
cases = Table(
    "focus_report_cases",
    metadata,
    Column("report_id", ForeignKey(reports.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("case_id", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("listed", Integer, nullable=False),
    Column("measured", Integer, nullable=False),
    Column("passed", Integer, nullable=False),
    Column("score", Double),
    Column("scores", JSON(none_as_null=True)),
    Column("cost", Double),
    Column("commit_sha", Text),
)
metrics = Table(
    "focus_report_metrics",
    metadata,
    Column("report_id", ForeignKey(reports.c.id, ondelete="CASCADE"), nullable=False, index=True),
    Column("name", Text, nullable=False),
    Column("value", Double, nullable=False),
    Column("previous", Double),
)
rollouts = Table(  # bought for a day that has no report yet
    "focus_report_rollouts",
    metadata,
    Column("repo", Text, nullable=False),
    Column("day", Date, nullable=False, index=True),
    Column("terms", Text, nullable=False),
    Column("case_id", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("scores", JSON(none_as_null=True)),
    Column("skipped", Boolean, nullable=False),
    Column("cost", Double),
    Column("commit_sha", Text, nullable=False),
)
