"""The graph of candidates: baselines, and attempts with their parents. The best and the stall are queries on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from pipeline.core.artifacts import Baseline, Candidate, Confirmation, Control, Draft, Gate, RunError
from pipeline.core.checkpoint import Checkpoint
from pipeline.core.errors import RecordError
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.core.state.attempt import REJECTIONS, Attempt, Rebase, Revision
from pipeline.core.state.events import completes_stage, gives_up_revision, restarts_search


@dataclass
class CandidateGraph:
    baselines: list[Checkpoint] = field(default_factory=list)
    attempts: dict[int, Attempt] = field(default_factory=dict)
    promoted: list[Attempt] = field(default_factory=list)  # in that order; with those that revived an earlier one
    by_tree: dict[str, list[Attempt]] = field(default_factory=dict)
    base_confirmations: dict[int, Checkpoint] = field(default_factory=dict)  # by round
    scope_start: int = 1  # the number of the first attempt on today's base and digests
    search_start: int = 1  # the number of the first attempt since a PR was merged, closed or reopened
    revision: Revision | None = None  # the one in progress

    def add(self, checkpoint: Checkpoint, rebase: Rebase | None = None, earlier_best_waits: bool = False) -> None:
        artifact = checkpoint.artifact
        self._follow_revision(checkpoint)
        if isinstance(artifact, Baseline):
            if self.changes_scope(checkpoint):
                self.scope_start = self.next_number
            self._abandon_open_attempts()
            self.baselines.append(checkpoint)
        elif restarts_search(checkpoint):
            self.search_start = self.next_number
            self._abandon_open_attempts()
        elif isinstance(artifact, RunError):
            if ERROR_RULES[artifact.error].resume or checkpoint.attempt in self.attempts:
                self._attempt_of(checkpoint, rebase).errors.append(checkpoint)
        elif isinstance(artifact, Confirmation) and not checkpoint.attempt:
            self.base_confirmations[len(self.baselines)] = checkpoint
        elif completes_stage(checkpoint):
            self._add_stage(self._attempt_of(checkpoint, rebase), checkpoint, earlier_best_waits)

    def _follow_revision(self, checkpoint: Checkpoint) -> None:
        artifact = checkpoint.artifact
        if isinstance(artifact, Control) and artifact.action == "revise":
            parent = next(
                (each for each in self._newest_first() if each.draft and each.draft.number == artifact.revises), None
            )
            if not (parent and artifact.revises):
                raise RecordError(f"Checkpoint {checkpoint.id[:12]} revises no known PR. Run `focus replay`.")
            self.revision = Revision(artifact.revises, parent, self.next_number, artifact.requests)
        elif self.revision and (gives_up_revision(checkpoint) or restarts_search(checkpoint)):
            if attempt := self.attempts.get(self.revision.attempt):
                attempt.abandoned = True
            self.revision = None
        elif isinstance(artifact, Draft):
            self.revision = None

    def _add_stage(self, attempt: Attempt, checkpoint: Checkpoint, earlier_best_waits: bool) -> None:
        match artifact := checkpoint.artifact:
            case Candidate():
                attempt.revives = None if attempt.revises else self.revived_by(artifact.tree, artifact.parent_sha)
                self.by_tree.setdefault(artifact.tree or "", []).append(attempt)
            case Gate():
                attempt.behind_earlier_best = earlier_best_waits and not (artifact.verdict.met or attempt.revises)
            case Confirmation():
                attempt.confirmations.append(checkpoint)
        attempt.stages[checkpoint.stage] = checkpoint
        if isinstance(artifact, Candidate | Gate) and (attempt.revives or attempt.offer_sha):
            self.promoted.append(attempt)
        if isinstance(artifact, Draft):
            self._abandon_open_attempts()

    def _attempt_of(self, checkpoint: Checkpoint, rebase: Rebase | None) -> Attempt:
        if checkpoint.attempt not in self.attempts:
            if not self.baseline:
                raise RecordError(f"Checkpoint {checkpoint.id[:12]} has no baseline. Run `focus replay`.")
            self.attempts[checkpoint.attempt] = Attempt(
                checkpoint.attempt,
                self.baseline,
                self.parent,
                rebase=rebase,
                revises=self.revision.pr if self.revision else None,
            )
        return self.attempts[checkpoint.attempt]

    def _abandon_open_attempts(self) -> None:
        for attempt in self.open_attempts:
            attempt.abandoned = True

    def _newest_first(self, since: int = 0) -> Iterator[Attempt]:
        return takewhile(lambda attempt: attempt.number >= since, reversed(self.attempts.values()))

    # Queries

    @property
    def baseline(self) -> Checkpoint | None:
        return self.baselines[-1] if self.baselines else None

    @property
    def base_awaits_confirmation(self) -> bool:
        seems_met = self.baseline is not None and self.baseline.of(Baseline).verdict.met
        return seems_met and len(self.baselines) not in self.base_confirmations

    def changes_scope(self, checkpoint: Checkpoint) -> bool:
        """Whether it is a baseline of another base or digest than the latest."""
        return checkpoint.stage == "baseline" and self.baseline is not None and self.baseline.scope != checkpoint.scope

    @property
    def next_number(self) -> int:
        return next(reversed(self.attempts), 0) + 1

    @property
    def open_attempts(self) -> list[Attempt]:
        """Oldest first."""
        recent = self._newest_first(max(self.scope_start, self.search_start))
        return [attempt for attempt in recent if attempt.is_open][::-1]

    @property
    def best(self) -> Attempt | None:
        """The last that was promoted on today's base and digests. None: nothing has beaten the base."""
        since = max(self.scope_start, self.search_start)
        recent = takewhile(lambda attempt: attempt.number >= since, reversed(self.promoted))
        return next((best for attempt in recent if (best := attempt.revives or attempt).is_kept), None)

    @property
    def parent(self) -> Attempt | None:
        """What the next candidate is made on and compared with. None: the base."""
        return self.revision.parent if self.revision else self.best

    @property
    def parent_sha(self) -> str:
        return parent.sha if (parent := self.parent) else self.baselines[-1].base_sha

    @property
    def best_to_offer(self) -> Attempt | None:
        """As `best`, but an earlier baseline's best stands until it has been rebased and measured, or beaten."""
        for attempt in self._newest_first(self.search_start):
            if attempt.revives and attempt.revives.is_kept:
                return attempt.revives
            if attempt.is_kept and not attempt.behind_earlier_best:
                return attempt
            if attempt.rebase and attempt.rebase.was_best and attempt.outcome in REJECTIONS:
                # The rebased best was rejected, so it can no longer be offered.
                return attempt.parent if attempt.parent and attempt.parent.is_kept else None
        return None

    @property
    def stall(self) -> int:
        """Rejections of new work since new work was last promoted."""
        count = 0
        for attempt in self._newest_first():
            if attempt.revives or (attempt.is_kept and attempt.is_new_work):
                break
            if attempt.outcome == "candidate_rejected" and attempt.is_new_work:
                count += 1
        return count

    @property
    def attempts_used(self) -> int:
        return sum(turn.charged for attempt in self.attempts.values() for turn in attempt.turns)

    def offering(self, sha: str) -> Attempt | None:
        """The attempt whose PR would hold this commit."""
        return next((attempt for attempt in reversed(self.promoted) if attempt.offer_sha == sha), None)

    def confirmations_of(self, round: int, number: int) -> list[Checkpoint]:
        """Those of an attempt, or with 0 of the base. The issue's first baseline begins round 1."""
        if not number:
            return [self.base_confirmations[round]] if round in self.base_confirmations else []
        attempt = self.attempts.get(number)
        return attempt.confirmations if attempt and [attempt.baseline] == self.baselines[round - 1 : round] else []

    def judged_with(self, tree: str | None) -> list[Attempt]:
        """The attempts with this tree that have an outcome on today's base and digests."""
        same = self.by_tree.get(tree, []) if tree else []
        return [attempt for attempt in same if attempt.number >= self.scope_start and attempt.outcome]

    def gets_second_measurement(self, tree: str | None) -> bool:
        """A tree that was rejected once, under noise, is measured once more if it is proposed again."""
        tried = [attempt for attempt in self.judged_with(tree) if attempt.tests]
        return len(tried) == 1 and tried[0].may_have_been_unlucky

    def revived_by(self, tree: str | None, parent_sha: str) -> Attempt | None:
        """The attempt that was promoted with this tree over this parent, before a PR's end set the search back."""
        earlier = next(iter(self.judged_with(tree)), None)
        if not (earlier and earlier.gate and earlier.is_kept) or earlier.gate.verdict.met or earlier.draft:
            return None
        return earlier if earlier.gate.promoted and earlier.candidate.parent_sha == parent_sha else None
