"""`fold`: what the checkpoints, read in order, say about an issue."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.core.checkpoint import (
    Baseline,
    Candidate,
    Challenger,
    Checkpoint,
    Control,
    Draft,
    Gate,
    Notification,
    RunError,
    Tests,
    Turn,
)
from pipeline.core.errors import RecordError
from pipeline.core.spend import Spend
from pipeline.core.trouble import RULES


@dataclass(eq=False)
class Attempt:
    number: int
    baseline: Checkpoint
    candidate: Checkpoint | None = None
    tests: Checkpoint | None = None
    challenger: Checkpoint | None = None
    gate: Checkpoint | None = None
    draft: Checkpoint | None = None
    errors: list[Checkpoint] = field(default_factory=list)
    outcome: str | None = None
    old_news: bool = False  # the best or a repair's saved work, carried forward: its verdict moves no stall count
    was_best: bool = False  # it is the best of an earlier scope, carried forward
    lead: float = 0.0  # its gain over the base, once it has been the best

    @property
    def sha(self) -> str:
        return (self.candidate and self.candidate.candidate_sha) or self.made.parent_sha

    @property
    def made(self) -> Candidate:
        if not self.candidate:
            raise RecordError(f"Attempt {self.number} has no candidate. Run `focus replay` to find the damage.")
        return self.candidate.of(Candidate)

    @property
    def judged(self) -> Gate | None:
        return self.gate.of(Gate) if self.gate else None

    @property
    def reason(self) -> str:
        """Why the attempt ended as it did, or what last held it up."""
        if self.judged:
            return self.judged.verdict.reason
        if self.candidate and self.made.reason:
            return self.made.reason
        if self.errors and (self.outcome or not self.candidate):
            return self.errors[-1].of(RunError).message
        return "Not measured yet."


class Work(NamedTuple):
    """A commit, and the base that it was made on."""

    sha: str
    base_sha: str


@dataclass
class History:
    checkpoints: dict[str, Checkpoint] = field(default_factory=dict)
    by_place: dict[tuple[str, int, tuple[str, ...]], Checkpoint] = field(default_factory=dict)  # stage, attempt, inputs
    baselines: list[Checkpoint] = field(default_factory=list)
    attempts: dict[int, Attempt] = field(default_factory=dict)
    # The search, in the latest baseline's scope
    current: Attempt | None = None  # begun, and neither ended nor offered
    best: Attempt | None = None
    judged: dict[str, int] = field(default_factory=dict)  # tree -> the attempt that settled it
    unfinished: Work | None = None  # from an earlier scope, to carry forward
    former_best: Work | None = None
    last_best: Attempt | None = None  # in any scope
    # The issue's own counts
    charged: int = 0
    stall: int = 0
    failures: int = 0  # in a row, that cost rollouts
    wasted: int = 0  # baselines that were bought while a candidate was stuck on an error
    excused: Spend = field(default_factory=Spend)
    # The repair
    repair: Turn | None = None  # its last turn
    repairs: int = 0
    resumes: int = 0
    trouble: Checkpoint | None = None  # the error that the next turn resumes from
    saved: Work | None = None  # the work that it resumes from, if that is of this scope
    conflicted: Work | None = None  # the same before it got conflict markers, until an agent has touched it
    given_up: set[str] = field(default_factory=set)
    # Why nothing may be happening
    error: Checkpoint | None = None  # the last one, if no stage has finished since
    paused: bool = False
    triage: Checkpoint | None = None
    wait: Checkpoint | None = None
    stop: Checkpoint | None = None
    met: Checkpoint | None = None
    overruled: bool = False  # a person has run `focus resume` since `error`
    remeasure: bool = False
    # Pull requests and chat
    offers: dict[str, Attempt] = field(default_factory=dict)  # by the commit that the PR would hold
    drafts: dict[int, Attempt] = field(default_factory=dict)  # by PR number
    settled: dict[int, str] = field(default_factory=dict)  # PR number -> merged or closed
    declined: set[str | None] = field(default_factory=set)  # patch ids
    result: Checkpoint | None = None  # the last one that is worth a message
    told: set[str] = field(default_factory=set)

    @property
    def baseline(self) -> Checkpoint | None:
        return self.baselines[-1] if self.baselines else None

    @property
    def next_number(self) -> int:
        return next(reversed(self.attempts), 0) + 1

    def revives(self, tree: str | None, parent_sha: str) -> Attempt | None:
        """The attempt that was promoted with this tree over this parent, before a PR's end set the search back."""
        earlier = self.attempts.get(self.judged.get(tree or "", 0))
        gate = earlier and earlier.judged
        if earlier and gate and gate.promoted and not (gate.verdict.met or earlier.draft):
            return earlier if earlier.made.parent_sha == parent_sha else None
        return None

    def add(self, checkpoint: Checkpoint) -> None:
        if checkpoint.id in self.checkpoints:
            return
        self.checkpoints[checkpoint.id] = checkpoint
        self.by_place[checkpoint.stage, checkpoint.attempt, checkpoint.inputs] = checkpoint
        match artifact := checkpoint.artifact:
            case Notification():
                self.told.add(artifact.key)
            case Control():
                self._control(checkpoint, artifact)
            case RunError():
                self._error(checkpoint, artifact)
            case Baseline():
                self._baseline(checkpoint, artifact)
            case Candidate():
                self._candidate(checkpoint, artifact)
            case Tests():
                self._advance(checkpoint).tests = checkpoint
            case Challenger():
                self._advance(checkpoint).challenger = checkpoint
            case Gate():
                self._gate(checkpoint, artifact)
            case Draft():
                self._draft(checkpoint, artifact)

    def _progress(self, checkpoint: Checkpoint) -> None:
        self.error = self.wait = self.stop = None
        self.failures, self.overruled = 0, False
        self.result = checkpoint

    def _attempt(self, checkpoint: Checkpoint) -> Attempt:
        if checkpoint.attempt not in self.attempts:
            if not self.baseline:
                raise RecordError(f"Checkpoint {checkpoint.id[:12]} has no baseline. Run `focus replay`.")
            self.current = self.attempts[checkpoint.attempt] = Attempt(checkpoint.attempt, self.baseline)
        return self.attempts[checkpoint.attempt]

    def _advance(self, checkpoint: Checkpoint) -> Attempt:
        """A stage of an attempt finished; with an outcome, it was the last."""
        self._progress(checkpoint)
        attempt = self._attempt(checkpoint)
        if checkpoint.outcome in ("candidate_rejected", "no_candidate"):
            attempt.outcome, self.current = checkpoint.outcome, None
            self.stall += checkpoint.outcome == "candidate_rejected" and not attempt.old_news
            if attempt.was_best:  # its old verdict no longer speaks for it
                self.last_best = self.best
        if checkpoint.outcome and checkpoint.stage != "challenger" and attempt.made.tree:
            self.judged.setdefault(attempt.made.tree, attempt.number)
        return attempt

    def _baseline(self, checkpoint: Checkpoint, artifact: Baseline) -> None:
        if self.baseline and self.baseline.scope != checkpoint.scope:
            old = self.baseline.base_sha
            if self.current and self.current.candidate:
                self.unfinished = Work(self.current.sha, old)
                self.wasted += bool(self.error)
            else:
                self.unfinished = self.conflicted or self.saved or self.unfinished
            if self.best:
                self.former_best = Work(self.best.sha, old)
            self.best = self.saved = self.conflicted = None
            self.judged = {}
        self._progress(checkpoint)
        self.baselines.append(checkpoint)
        self.current, self.remeasure = None, False
        self.met = checkpoint if artifact.verdict.met else None

    def _turn(self, turn: Turn | None) -> None:
        if turn:
            self.repairs += not self.repair or self.repair.repair != turn.repair
            self.repair, self.resumes, self.wasted = turn, turn.resume, 0
            self.charged += turn.charged
            self.trouble = self.saved = self.conflicted = None

    def _carried(self, sha: str | None, attempt: Attempt) -> Work | None:
        """The work that waited to be carried, if `sha` is that."""
        work = None
        if self.unfinished and self.unfinished.sha == sha:
            work, self.unfinished, attempt.old_news = self.unfinished, None, bool(self.trouble)
            if self.trouble and attempt.candidate and attempt.candidate.candidate_sha:
                self.saved = Work(attempt.sha, attempt.baseline.base_sha)  # unless it is promoted, the repair goes on
        if self.former_best and self.former_best.sha == sha:
            work, self.former_best = self.former_best, None
            attempt.old_news = attempt.was_best = True
        return work

    def _candidate(self, checkpoint: Checkpoint, artifact: Candidate) -> None:
        attempt = self._attempt(checkpoint)
        attempt.candidate = checkpoint
        revived = self.revives(artifact.tree, artifact.parent_sha)
        self._turn(artifact.turn)
        self._carried(artifact.carried_from, attempt)
        self._advance(checkpoint)
        if revived:
            self.best = self.last_best = revived
            self.stall = 0
        if artifact.gave_up and artifact.turn:
            self.given_up.add(artifact.turn.agent)
            self.repair, self.resumes = None, 0

    def _gate(self, checkpoint: Checkpoint, artifact: Gate) -> None:
        if not checkpoint.attempt:  # the base's own verdict
            self.result = checkpoint
            return
        stall = self.stall
        attempt = self._advance(checkpoint)
        attempt.gate, attempt.outcome = checkpoint, checkpoint.outcome
        if self.saved and self.saved.sha == attempt.sha:
            if artifact.offer_sha:
                self.trouble = self.saved = None
            elif artifact.verdict.gain + artifact.verdict.margin < 0:  # the repair goes on, but from the best
                self.saved = None
        if artifact.offer_sha:
            attempt.lead = (self.best.lead if self.best else 0.0) + artifact.verdict.gain
            # Half-finished work may beat the base and still fall short of the best before it, which is then carried too.
            if not self.last_best or attempt.lead + artifact.verdict.margin >= self.last_best.lead - 1e-6:
                self.former_best = None
            self.best = attempt
            self.last_best = self.last_best if self.former_best and not artifact.verdict.met else attempt
            self.offers[artifact.offer_sha] = attempt
            self.stall = stall if attempt.old_news else 0
        if not self.trouble:
            self.resumes = 0

    def _draft(self, checkpoint: Checkpoint, artifact: Draft) -> None:
        attempt = self._advance(checkpoint)
        attempt.draft = checkpoint
        self.drafts[artifact.number] = attempt
        self.current = self.trouble = self.saved = self.conflicted = self.unfinished = None
        self.former_best, self.wasted = None if attempt is self.best else Work(attempt.sha, checkpoint.base_sha), 0

    def _error(self, checkpoint: Checkpoint, artifact: RunError) -> None:
        rule = RULES[artifact.error]
        self.error = self.result = checkpoint
        self.wait, self.overruled = None, False
        self.failures += rule.canary and artifact.paid
        if rule.resume or checkpoint.attempt in self.attempts:
            attempt = self._attempt(checkpoint)
            attempt.errors.append(checkpoint)
            self._turn(artifact.turn)
            carried = self._carried(artifact.carried_from, attempt)
            if rule.resume:
                self.trouble, self.conflicted = checkpoint, carried if artifact.error == "conflict" else None
                self.saved = Work(artifact.saved_sha, checkpoint.base_sha) if artifact.saved_sha else None

    def _control(self, checkpoint: Checkpoint, artifact: Control) -> None:
        if artifact.action in ("triage", "stop", "merged"):
            self.result = checkpoint
        if artifact.pr is not None:
            self._settle(artifact.pr, "closed" if artifact.action == "triage" else artifact.action)
        match artifact.action:
            case "wait":
                self.wait = checkpoint
            case "pause":
                self.paused = True
            case "triage":
                self.triage = checkpoint
            case "stop":
                self.stop, self.wait = checkpoint, None
            case "resume":
                self._resume(artifact)

    def _settle(self, pr: int, state: str) -> None:
        """The PR's line of work is over, and the search starts again from the base; or the PR is back."""
        self.current = self.best = self.last_best = self.unfinished = self.former_best = None
        self.trouble = self.saved = self.conflicted = self.stop = self.error = None
        self.settled[pr], offered = state, self.drafts[pr]
        if state == "closed":
            self.declined.add(offered.made.patch_id)
        elif state == "reopened":
            del self.settled[pr]
            self.declined.discard(offered.made.patch_id)
            self.former_best = Work(offered.sha, offered.baseline.base_sha)

    def _resume(self, artifact: Control) -> None:
        cause = self.triage.of(Control).cause if self.triage else None
        if cause == "no_agent_left":
            self.given_up = set()
        elif cause == "agent_gone":
            self.repair = None
        elif cause == "work_gone":
            self.trouble = self.saved = self.conflicted = self.unfinished = None
        self.remeasure |= bool(self.met)
        self.paused, self.triage, self.met = False, None, None
        self.failures = self.resumes = self.wasted = 0
        self.excused, self.overruled = artifact.spend, True


def fold(checkpoints: Iterable[Checkpoint]) -> History:
    history = History()
    for checkpoint in checkpoints:
        history.add(checkpoint)
    return history
