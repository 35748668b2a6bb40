"""One attempt: a node in the graph of candidates."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.core.artifacts import (
    A,
    Candidate,
    Challenger,
    Confirmation,
    Draft,
    Gate,
    Request,
    RunError,
    Stage,
    Tests,
    Turn,
)
from pipeline.core.checkpoint import STAGE_ORDER, Checkpoint
from pipeline.core.confirmation.result import ConfirmationResult
from pipeline.core.errors import RecordError
from pipeline.core.gate.verdict import Regression

REJECTIONS = ("candidate_rejected", "no_candidate")


class Work(NamedTuple):
    """A commit, and the base that it was made on."""

    sha: str
    base_sha: str


class Rebase(NamedTuple):
    """How earlier work came to be an attempt on a new baseline. One commit may be both unfinished and the best."""

    work: Work
    was_unfinished: bool
    was_best: bool
    during_repair: bool  # a repair was waiting for its next turn


class Revision(NamedTuple):
    """Changes that people asked for on an open PR. They get one attempt."""

    pr: int
    parent: "Attempt"  # the one that the PR holds
    attempt: int
    requests: tuple[Request, ...]


@dataclass(eq=False)
class Attempt:
    number: int
    baseline: Checkpoint
    parent: "Attempt | None"  # the best when it began; None: the base
    stages: dict[Stage, Checkpoint] = field(default_factory=dict)
    errors: list[Checkpoint] = field(default_factory=list)
    confirmations: list[Checkpoint] = field(default_factory=list)  # each end of the search may add one
    rebase: Rebase | None = None
    revives: "Attempt | None" = None  # it repeats a promoted attempt that a PR's end had set aside
    behind_earlier_best: bool = False  # promoted, but short of an earlier baseline's best that has yet to be rebased
    abandoned: bool = False  # a new baseline or a PR came before its end
    revises: int | None = None  # a PR

    def _artifact(self, stage: Stage, kind: type[A]) -> A | None:
        return self.stages[stage].of(kind) if stage in self.stages else None

    @property
    def has_candidate(self) -> bool:
        return "candidate" in self.stages

    @property
    def candidate(self) -> Candidate:
        if not self.has_candidate:
            raise RecordError(f"Attempt {self.number} has no candidate. Run `focus replay` to find the damage.")
        return self.stages["candidate"].of(Candidate)

    @property
    def tests(self) -> Tests | None:
        return self._artifact("tests", Tests)

    @property
    def challenger(self) -> Challenger | None:
        return self._artifact("challenger", Challenger)

    @property
    def gate(self) -> Gate | None:
        return self._artifact("candidate_gate", Gate)

    @property
    def confirmation(self) -> ConfirmationResult | None:
        """The latest."""
        return self.confirmations[-1].of(Confirmation).result if self.confirmations else None

    @property
    def regressions(self) -> Sequence[Regression]:
        """Against the base. A confirmation that got as far as looking for them overrules the search."""
        searched = self.gate.verdict.regressions if self.gate else ()
        result = self.confirmation
        return result.regressions if result and (result.regressions or result.confirmed) else searched

    @property
    def draft(self) -> Draft | None:
        return self._artifact("draft_pr", Draft)

    @property
    def candidate_sha(self) -> str | None:
        return self.stages["candidate"].candidate_sha if self.has_candidate else None

    @property
    def sha(self) -> str:
        """Its commit; its parent's if it changed nothing."""
        return self.candidate_sha or self.candidate.parent_sha

    @property
    def work(self) -> Work:
        return Work(self.sha, self.baseline.base_sha)

    @property
    def offer_sha(self) -> str | None:
        """The commit that its PR would hold. Only an attempt that became the best has one."""
        return self.gate.offer_sha if self.gate else None

    @property
    def tampered(self) -> bool:
        """A launch was void on its commit alone."""
        errors = (checkpoint.of(RunError) for checkpoint in self.errors)
        return any(error.error == "policy_violation" and error.during != "candidate" for error in errors)

    @property
    def is_failed_revision(self) -> bool:
        return self.revises is not None and self.abandoned

    @property
    def outcome(self) -> str | None:
        if self.tampered or (self.is_failed_revision and self.candidate_sha):
            return "candidate_rejected"
        outcomes = (checkpoint.outcome for checkpoint in (*reversed(self.confirmations), *self.stages.values()))
        return next((outcome for outcome in outcomes if outcome in ("candidate_accepted", *REJECTIONS)), None)

    @property
    def is_ruled_out(self) -> bool:
        """Whatever the gate said, it is neither to be offered nor built on."""
        return self.tampered or any(each.of(Confirmation).result.rules_out for each in self.confirmations)

    @property
    def is_kept(self) -> bool:
        """It became the best, and no confirmation has taken that back. A revision becomes the best with its PR."""
        if self.revises:
            return self.draft is not None
        if not (self.gate and self.gate.offer_sha) or self.is_ruled_out:
            return False
        return self.gate.promoted or self.outcome != "candidate_rejected"

    @property
    def may_have_been_unlucky(self) -> bool:
        """Noise, or a bad hour, may be why it was rejected."""
        if not self.gate or self.outcome != "candidate_rejected" or self.tampered or self.draft:
            return False
        if result := self.confirmation:
            return not result.exact and result.reason != "holdout_drop"
        return bool(self.gate.verdict.method and not self.gate.verdict.method.deterministic)

    @property
    def is_open(self) -> bool:
        """An accepted attempt stays open until it is offered."""
        return not (self.abandoned or self.outcome in REJECTIONS or "draft_pr" in self.stages)

    @property
    def next_stage(self) -> Stage:
        done = self.stages.keys() - {"confirmation"}
        if any(each.outcome == "candidate_accepted" for each in self.confirmations):
            done.add("confirmation")
        return next(stage for stage in STAGE_ORDER[1:] if stage not in done)

    @property
    def turns(self) -> list[Turn]:
        turns = [error.of(RunError).turn for error in self.errors]
        if self.has_candidate:
            turns.append(self.candidate.turn)
        return [turn for turn in turns if turn]

    @property
    def is_new_work(self) -> bool:
        """A best or a repair's saved work that is only measured again says nothing about a stall. Nor does a revision."""
        return not (self.revises or (self.rebase and (self.rebase.was_best or self.rebase.during_repair)))

    @property
    def gain_over_base(self) -> float:
        gain = 0.0
        attempt: Attempt | None = self
        while attempt and attempt.gate:
            gain += attempt.gate.verdict.gain
            attempt = attempt.parent
        return gain
