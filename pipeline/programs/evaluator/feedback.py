"""What a program said about a case, made fit to keep."""

from pipeline.core.result import MAX_FEEDBACK
from pipeline.core.text import Secrets, clip
from pipeline.programs.job import Job

SKIPPED = "SKIPPED"  # the whole feedback of a test that did not run


def tidy(text: str, job: Job, secrets: Secrets) -> str:
    """Bounded, with no secret and no workspace path."""
    text = secrets.scrub(text).replace(str(job.scratch), "<scratch>")
    text = text.replace(f"{job.site.tree}/", "").replace(str(job.site.tree), ".")
    return clip(text.strip(), MAX_FEEDBACK)
