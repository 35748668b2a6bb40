"""What a program said about a case, made fit to keep."""

from pipeline.core.case_evidence import CaseEvidence, within_limit, without_middle
from pipeline.core.result import MAX_FEEDBACK
from pipeline.core.text import Secrets, clip, one_line, without_paths
from pipeline.sandbox.job import Job


def tidy(text: str, job: Job, secrets: Secrets, case: str = "") -> str:
    """Bounded, with no secret, no hidden text and no workspace path."""
    return clip(tidy_whole(text, job, secrets, case), MAX_FEEDBACK)


def tidy_whole(text: str, job: Job, secrets: Secrets, case: str = "") -> str:
    """As `tidy`, but up to 1 MiB."""
    return job.checkout.hidden.remove(without_middle(_scrubbed(text, job, secrets)), case).strip()


def tidy_evidence(evidence: CaseEvidence, job: Job, secrets: Secrets, case: str = "") -> CaseEvidence:
    """The search for hidden text takes much memory, so it comes after the cut. It knows what a cut leaves."""
    scrubbed = {one_line(tidy(name, job, secrets)): _scrubbed(text, job, secrets) for name, text in evidence.items()}
    return {name: job.checkout.hidden.remove(text, case) for name, text in within_limit(scrubbed).items()}


def _scrubbed(text: str, job: Job, secrets: Secrets) -> str:
    return without_paths(secrets.scrub(text), [job.checkout.tree], {job.scratch: "<scratch>"})
