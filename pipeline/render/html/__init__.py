"""`focus report`: one HTML page, made from the record alone, that asks for nothing from outside."""

import base64
import hashlib
import re
from pathlib import Path

import jinja2
from markupsafe import Markup

from pipeline.core.text import clean, one_line, plural
from pipeline.record.archive import Archive
from pipeline.render import confirmation
from pipeline.render.headline import headline
from pipeline.render.html.charts import score_chart, spend_chart
from pipeline.render.html.heatmap import Heatmap
from pipeline.render.html.timeline import Timeline
from pipeline.render.markdown import score
from pipeline.render.overview import dollars, utc
from pipeline.render.verdict import base_reason, candidate_reason

HERE = Path(__file__).parent


def page(archive: Archive) -> str:
    heatmap = Heatmap()
    timeline = Timeline(archive, heatmap.add)
    style, script = ((HERE / name).read_text(encoding="utf-8") for name in ("page.css", "heatmap.js"))
    pages = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    pages.filters |= {"score": score, "plural": plural, "clean": clean, "one_line": one_line}
    pages.filters |= {"time": utc, "prose": _prose}
    pages.globals |= {"headline": headline, "base_reason": base_reason, "candidate_reason": candidate_reason}
    pages.globals |= {"dollars": dollars, "confirmation": confirmation}
    return pages.get_template("page.html").render(
        issue=archive.issue,
        timeline=timeline,
        summary=timeline.summary,
        overview=timeline.overview,
        scores=score_chart(timeline.columns),
        spends=spend_chart(timeline.columns),
        heatmap=heatmap.data(timeline.columns),
        style=style,
        script=script,
        allowed=_allowed,
    )


def _allowed(text: str) -> str:
    """How the page's content security policy names its own script or style."""
    return f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"


def _prose(text: str) -> Markup:
    """What stands between backticks becomes code. All of it stays text."""
    pieces = re.split(r"(?<!`)`([^`\n]+)`(?!`)", text)
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if at % 2 else piece for at, piece in enumerate(pieces)
    )
