"""Checks of the forge, chat and the database. None of them writes anything."""

import os
from contextlib import suppress

from pipeline.cli.base_inspector import Base
from pipeline.cli.doctor.rows import Finding
from pipeline.controller.connection import Connection
from pipeline.core.errors import ForgeError
from pipeline.core.settings import NotifySettings, Settings
from pipeline.core.text import Secrets
from pipeline.git.remote import Moved
from pipeline.notify import wire
from pipeline.record.layout import ref_name


class _Admitted(Exception):
    """The git server has accepted the token for a push, which stops here."""


def push(connection: Connection, base: Base) -> Finding:
    def stop() -> None:
        raise _Admitted

    if connection.settings.forge.kind == "local":
        folders = (connection.repository.git_url, connection.settings.path(connection.settings.forge.repo))
        if not all(os.access(folder, os.W_OK) for folder in folders):
            return "FAIL", f"The local forge cannot be written. Give this user write access to {folders[1]}."
        return "ok", "the local forge can be written"
    fix = "Give the token, and its account, write access to contents, issues and pull requests."
    if connection.repository.can_push is False:
        return "FAIL", f"The forge says that this token may not push, or the repository is archived. {fix}"
    try:
        with suppress(_Admitted, Moved):
            connection.remote.swap(ref_name(0), None, base.sha, stop)
    except ForgeError as error:
        return "FAIL", f"{error} {fix}"
    return "ok", "the git server admits a push; none was sent. Branch rules and the rights to comment show at first use"


def chat(notify: NotifySettings, secrets: Secrets) -> Finding:
    if notify.webhook_env:
        wire.webhook(notify.webhook_env, secrets)
    if notify.secret_env:
        wire.credential(notify.secret_env, secrets)
    return "ok", f"{notify.kind} has its settings; no message was sent"


def database(settings: Settings) -> Finding:
    from pipeline.signals.database import locate, reading

    url = locate(settings)
    with reading(settings):
        if url.drivername != "sqlite":
            return "ok", "PostgreSQL answers"
    file = settings.path(url.database or "")
    if not os.access(next(path for path in (file, *file.parents) if path.exists()), os.W_OK):
        return "FAIL", f"{file} cannot be written. Set `database` under [reports] to a place that can."
    return "ok", f"SQLite, in {file}"
