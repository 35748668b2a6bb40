"""Text for luigid's visualizer, which puts it into its page as HTML."""

import html
import time
from typing import Any

import luigi

from pipeline.log import plain_lines


def as_html(text: str) -> str:
    return html.escape(plain_lines.secrets.scrub(text), quote=False)


class PlainTask(luigi.Task):
    _luigid_lost = False
    _quiet_until = 0.0

    def on_failure(self, exception: BaseException) -> str:
        """The message, where Luigi would show a traceback."""
        return as_html(str(exception))

    def show(self, status: str, percent: int | None = None, url: str | None = None) -> None:
        reporter: Any = self  # Luigi lends a task these three only while it runs
        if self._luigid_lost:
            return
        try:
            reporter.set_status_message(as_html(status))
            if percent is not None:
                reporter.set_progress_percentage(percent)
            if url:
                reporter.set_tracking_url(url)
        except luigi.rpc.RPCError:  # paid work is not thrown away for a status line
            self._luigid_lost = True

    def show_progress(self, what: str, done: int = 0, total: int = 0) -> None:
        if done in (0, total) or time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 0.5
            self.show(f"{what}: {done:,} of {total:,}" if total else what, 100 * done // total if total else 0)
