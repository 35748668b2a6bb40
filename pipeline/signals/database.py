"""Find, open and lock the reports' database: SQLite or PostgreSQL."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, func, inspect, make_url, select
from sqlalchemy.exc import ArgumentError, DBAPIError

from pipeline.core.errors import FocusError, SettingsError
from pipeline.core.settings import Settings
from pipeline.core.shape import digest
from pipeline.core.text import one_line
from pipeline.signals import schema
from pipeline.signals.lock import WAITING, file_lock

_FORMS = "Write sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME, with the password percent-encoded."


class DatabaseError(FocusError):
    """The reports' database cannot be used."""


def locate(settings: Settings) -> URL:
    """No error quotes the URL, since it may hold a password."""
    given, variable = settings.reports.database, settings.reports.database_env
    if given and variable:
        raise SettingsError("[reports] has both `database` and `database_env`. Keep one.")
    if variable and not (given := os.environ.get(variable, "").strip()):
        raise SettingsError(f"{variable} is not set, but [reports] names it. Export the database's URL in it.")
    wrong = SettingsError(f"{variable or '[reports] `database`'} is not a database URL that reports can use. {_FORMS}")
    try:
        url = make_url(given or "sqlite:///focus-reports.db")
    except (ArgumentError, ValueError):
        raise wrong from None
    kind = url.get_backend_name()
    if kind == "sqlite" and url.database and url.database != ":memory:" and not (url.host or url.query):
        return URL.create("sqlite", database=str(settings.path(url.database)))
    if kind in ("postgres", "postgresql") and "@" not in f"{url.host}{url.database}":
        return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})
    raise wrong


@contextmanager
def reading(settings: Settings) -> Iterator[Connection | None]:
    """Creates nothing and waits for no other run. None if no report was ever begun."""
    url = locate(settings)
    if url.drivername == "sqlite" and not os.access(url.database or "", os.F_OK):
        yield None
        return
    with _connected(url, settings) as connection:
        yield connection if _has_schema(connection) else None


@contextmanager
def writing(settings: Settings) -> Iterator[Connection]:
    """The only writer for this repository, across machines too. Other runs wait their turn."""
    url = locate(settings)
    with ExitStack() as stack:
        if url.drivername == "sqlite":
            stack.enter_context(file_lock(Path(f"{url.database}.lock")))
        connection = stack.enter_context(_connected(url, settings))
        if url.drivername != "sqlite":
            _advisory_locks(connection, settings.forge.repo)
        if not _has_schema(connection):
            schema.metadata.create_all(connection)
            connection.execute(schema.versions.insert().values(version=schema.VERSION))
        connection.commit()
        yield connection


def _advisory_locks(connection: Connection, repo: str) -> None:
    """The repository's lock lasts as long as the connection, so a run that has lost it can write no more."""
    key = int(digest(["focus-reports", repo])[:15], 16)
    if not connection.scalar(select(func.pg_try_advisory_lock(key))):
        logging.getLogger("focus").info(WAITING)
        connection.execute(select(func.pg_advisory_lock(key)))
    connection.commit()
    # Repositories share the tables, so one at a time may look for them and create them.
    connection.execute(select(func.pg_advisory_xact_lock(int(digest("focus-reports")[:15], 16))))


@contextmanager
def _connected(url: URL, settings: Settings) -> Iterator[Connection]:
    try:
        engine = create_engine(
            url, poolclass=NullPool, connect_args={"timeout": 60} if url.drivername == "sqlite" else {}
        )
    except ImportError:
        raise SettingsError("PostgreSQL needs its driver. Install `focus-optimizer[postgres]`.") from None
    try:
        with engine.connect() as connection:
            yield connection
    except DBAPIError as error:
        cause = one_line(settings.secrets().scrub(str(error.orig)), 300)
        where = url.database if url.drivername == "sqlite" else "PostgreSQL"
        raise DatabaseError(
            f"The reports' database ({where}) failed: {cause}. Check its URL under [reports], and that it can be written."
        ) from None


def _has_schema(connection: Connection) -> bool:
    if not inspect(connection).has_table(schema.versions.name):
        return False
    version = connection.scalar(select(func.max(schema.versions.c.version)))
    if version is not None and version > schema.VERSION:
        raise DatabaseError(
            f"The reports' database has schema version {version}, and this release knows only {schema.VERSION}. "
            "Upgrade focus-optimizer."
        )
    return version is not None
