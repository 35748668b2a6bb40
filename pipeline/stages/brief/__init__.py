"""What an agent is told: `gather` finds the facts, and `write` puts the same facts into Markdown."""

from pipeline.stages.brief.facts import gather
from pipeline.stages.brief.text import write

__all__ = ["gather", "write"]
