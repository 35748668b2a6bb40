"""`focus status`: where the work stands. It takes no lease and writes nothing."""

import json
import shutil
import sys
import textwrap

from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.connection import Connection
from pipeline.core.settings import load_settings
from pipeline.record.situation import Situation
from pipeline.render.overview import Overview
from pipeline.render.status import status_json, status_lines


def show_status(as_json: bool) -> None:
    connection = Connection(load_settings())
    status = {"state": "no_active_focus", "why": connection.none_active}
    if found := connection.active():
        active = ActiveFocus(connection, *found)
        step, record = active.next_step(), active.record
        situation = Situation.of(step, active.focus, active.observed.prs, record.ref.state.lease)
        overview = Overview(active.state, record.spend, situation)
        status = status_json(overview, active.summary, step, active.issue, active.observed.base_sha)
    print(json.dumps(status, indent=2) if as_json else "\n".join(map(_wrapped, status_lines(status))))


def _wrapped(line: str) -> str:
    """In a terminal, break between words and leave addresses whole. A pipe gets whole lines."""
    if not sys.stdout.isatty():
        return line
    width = shutil.get_terminal_size().columns
    return textwrap.fill(line, width, subsequent_indent=" " * 10, break_long_words=False, break_on_hyphens=False)
