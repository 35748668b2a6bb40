"""What a program said about a case, made fit to keep."""

from pipeline.core.result import MAX_FEEDBACK
from pipeline.core.text import Secrets, clip, without_paths
from pipeline.sandbox.job import Job


def tidy(text: str, job: Job, secrets: Secrets) -> str:
    """Bounded, with no secret and no workspace path."""
    text = without_paths(secrets.scrub(text), [job.checkout.tree], {job.scratch: "<scratch>"})
    return clip(text.strip(), MAX_FEEDBACK)
