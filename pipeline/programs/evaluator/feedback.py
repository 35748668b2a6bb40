"""What a program said about a case, made fit to keep."""

from pipeline.core.result import MAX_FEEDBACK
from pipeline.core.text import Secrets, clip, without_paths
from pipeline.sandbox.job import Job


def tidy(text: str, job: Job, secrets: Secrets, case: str = "") -> str:
    """Bounded, with no secret, no hidden text and no workspace path."""
    text = job.checkout.hidden.remove(secrets.scrub(text), case)
    text = without_paths(text, [job.checkout.tree], {job.scratch: "<scratch>"})
    return clip(text.strip(), MAX_FEEDBACK)
