"""What each kind of checkpoint holds."""

from typing import Annotated, Literal, TypeVar

from pydantic import Field

from pipeline.core.commands import Word
from pipeline.core.confirmation.result import ConfirmationResult
from pipeline.core.gate.verdict import Estimate, Finding, RolloutsUsed, Verdict
from pipeline.core.shape import Shape
from pipeline.core.spend import Cap, Need, Spend
from pipeline.core.stage_errors import ErrorKind

Stage = Literal[
    "baseline",
    "case_refresh",
    "candidate",
    "tests",
    "challenger",
    "candidate_gate",
    "confirmation",
    "draft_pr",
    "run_error",
    "control",
    "notification",
]
Action = Literal[
    "wait",
    "pause",
    "resume",
    "triage",
    "hand-off",
    "stop",
    "merged",
    "reopened",
    "offer",
    "decline",
    "revise",
    "not_revised",
]
Cause = Literal["resume_limit", "failures", "agent_gone", "work_gone", "no_agent_left", "pr_closed", "holdout"]
Sha = Annotated[str, Field(pattern="^[0-9a-f]{40}$")]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
LISTED = 12  # names that an artifact lists; counts stand beside them


class StoredObject(Shape):
    """An object by its SHA-256: in the record if `published`, else only in `state_dir`."""

    id: Digest
    published: bool


class Turn(Shape):
    """One launch of an agent."""

    repair: str
    agent: str
    model: str | None
    resume: int  # how many resumes in a row this makes; 0 for a fresh turn
    thread: Literal["new", "continued", "rebuilt"]
    charged: bool  # it uses up one of `budget.attempts`
    start_sha: Sha  # what the workspace held
    case: str | None = None  # the one that a narrow schedule picked
    tokens: int | None = None  # where a preset reports them
    holdout_hidden: bool = False  # it was shown that the agent could read no holdout case
    revises: int | None = None  # the PR on which changes were asked for


class _Artifact(Shape):
    at: float = 0.0  # seconds since 1970
    spend: Spend = Field(default_factory=Spend)  # the total so far


class Baseline(_Artifact):
    kind: Literal["baseline"] = "baseline"
    round: str  # names the rollouts of this baseline and of the attempts that rest on it
    programs: Digest
    manifest: StoredObject = Field(alias="roster")
    cases: int
    held_out: int
    score: float
    verdict: Verdict
    imported: bool = False
    reserved: int = 0  # rollouts of the budget that the search keeps back for a confirmation


class WeakCase(Shape):
    case: str
    score: float | None
    rollouts: int
    feedback: str = ""


class CaseRefresh(_Artifact):
    kind: Literal["case_refresh"] = "case_refresh"
    passing: int
    failing: int
    unmeasured: int
    weakest: tuple[WeakCase, ...] = Field(alias="facts")  # every rollout is in the record


class Copied(Shape):
    """Lines that a patch adds to one file, and that repeat what the judge knows. They are a warning, and no violation."""

    path: str
    what: Literal["case_ids", "judge_files", "evidence"]
    count: int  # ids, or passages


class Candidate(_Artifact):
    kind: Literal["candidate"] = "candidate"
    parent_sha: Sha
    turn: Turn | None = None
    rebased_from: Sha | None = Field(default=None, alias="carried_from")
    gave_up: bool = False
    tree: Sha | None = None
    patch_id: Sha | None = None
    branch: str | None = None
    paths: tuple[str, ...] = ()
    path_count: int = 0
    copied: tuple[Copied, ...] = ()  # in the whole patch against the base, the largest first
    reason: str = ""  # why it ends here, if it does
    summary: str = ""
    notes: StoredObject | None = None


class Tests(_Artifact):
    kind: Literal["tests"] = "tests"
    status: Literal["passed", "failed", "not_configured"]
    flaky: bool = False
    failing: tuple[str, ...] = ()
    failing_count: int = 0


class Challenger(_Artifact):
    kind: Literal["challenger"] = "challenger"
    finding: Finding
    rollouts: int
    measured: int  # cases
    before: float  # the parent's mean on those cases
    after: float
    fixed: tuple[str, ...]
    fixed_count: int
    broken: tuple[str, ...]
    broken_count: int
    exact: bool = False  # the evaluator is deterministic, so `before` and `after` are scores and not raw results
    estimate: Estimate | None = None  # the planner's, for a gain that it stopped short of proving


class Gate(_Artifact):
    kind: Literal["candidate_gate"] = "candidate_gate"
    promoted: bool
    verdict: Verdict
    offer_sha: Sha | None = None  # the commit that a PR for this candidate holds


class Confirmation(_Artifact):
    kind: Literal["confirmation"] = "confirmation"
    result: ConfirmationResult
    branch: str | None = None  # the candidate's
    cap: Cap | None = None  # the search has ended on this part of the budget


class Holdout(Shape):
    cases: int
    measured: int
    before: float | None
    after: float | None


class Draft(_Artifact):
    kind: Literal["draft_pr"] = "draft_pr"
    number: int
    url: str
    branch: str
    head_sha: Sha
    partial: bool
    updated: bool
    holdout: Holdout | None
    holdout_rollouts: RolloutsUsed | None = None  # in version 2, whose PR measured the holdout itself


class RunError(_Artifact):
    kind: Literal["run_error"] = "run_error"
    error: ErrorKind
    during: Stage
    message: str
    names: tuple[str, ...] = ()  # the paths, tests or cases at fault
    log: StoredObject | None = None
    paid: bool = False  # it cost rollouts
    turn: Turn | None = None
    rebased_from: Sha | None = Field(default=None, alias="carried_from")
    saved_sha: Sha | None = None
    in_revision: bool = False  # so no repair is resumed
    notes: StoredObject | None = None


class Request(Shape):
    """One thing that a writer asks for on the forge. A review that requests changes asks for `revise`."""

    thread: int  # the issue or PR
    source: str  # the comment or review, as in "comment 12"
    author: str
    word: Word
    words: tuple[Word, ...]  # all that the source asked for when it was read; if an edit changes them, none counts


class Control(_Artifact):
    kind: Literal["control"] = "control"
    action: Action
    message: str
    cause: Cause | None = None
    cap: Cap | None = None
    need: Need | None = None
    pr: int | None = None  # it was merged, closed or reopened
    revises: int | None = None  # the PR whose revision begins or fails
    requests: tuple[Request, ...] = ()  # those that it answers


class Notification(_Artifact):
    kind: Literal["notification"] = "notification"
    key: str
    reminder: bool = False  # about a long wait; kept in the record alone, so that waiting adds no comment
    replied_on: int | None = None  # it is no chat message, but a reply on this PR; kept in the record alone too


Artifact = (
    Baseline
    | CaseRefresh
    | Candidate
    | Tests
    | Challenger
    | Gate
    | Confirmation
    | Draft
    | RunError
    | Control
    | Notification
)
A = TypeVar("A", bound=Artifact)
