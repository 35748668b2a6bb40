"""Text for luigid's visualizer, which puts it into its page as HTML."""

import html

import luigi

from pipeline.log import plain_lines


def as_html(text: str) -> str:
    return html.escape(plain_lines.secrets.scrub(text), quote=False)


class PlainTask(luigi.Task):
    """Shows a failure as its message, where Luigi would show a traceback."""

    def on_failure(self, exception: BaseException) -> str:
        return as_html(str(exception))
