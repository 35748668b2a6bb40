"""The brief's sections on what people have said."""

from collections.abc import Iterator
from typing import Any

from pipeline.render.markdown import fenced, within


def people_sections(facts: dict[str, Any]) -> Iterator[str]:
    if reviews := facts["reviews"]:
        yield "## Reviewers closed an earlier PR\n\nThat patch will not be offered again. Take their comments into account."
        yield from within((fenced(review, 3000) for review in reversed(reviews)), 12_000, len(reviews))
