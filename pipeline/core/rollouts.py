"""Rollouts as they are stored, and an index over them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

from pipeline.core.repeats import Repeats
from pipeline.core.result import Result
from pipeline.core.scores import Scores, rollout_passes
from pipeline.core.shape import Shape
from pipeline.core.spend import Spend
from pipeline.core.stage_errors import StageError
from pipeline.core.text import some

# gate: asked for by the gate. brief: the parent, measured for a brief. check: the parent, run in turn with a candidate
# that gives errors. twin: a second answer in one launch, see `Repeats`. A confirmation buys the rest. recheck: a case of
# a deterministic suite, run again. confirmation: a visible case of a noisy suite. holdout: a case that is held out.
Purpose = Literal["gate", "brief", "check", "twin", "recheck", "confirmation", "holdout"]
Answers = dict[str, list[Scores | None]]  # case id -> its scores, oldest first; None could not be measured


class RolloutKey(NamedTuple):
    """What a rollout is filed under."""

    attempt: int
    purpose: Purpose
    sha: str
    batch: int = 0  # the number of the request that it was bought for
    confirming: bool = False  # a confirmation bought it, whatever for, so no verdict of the search reads it


class Rollout(Shape):
    attempt: int
    purpose: Purpose
    batch: int
    sha: str
    confirming: bool = False
    case: str
    scores: dict[str, float] | None = None  # None: an error
    cost: float | None = None
    tokens: int | None = None
    feedback: str = ""
    differs: bool = False  # of a twin: from the first answer
    withheld: bool = False  # it had feedback, which stayed in `state_dir`
    has_evidence: bool = False  # or feedback that was cut; the whole of either stays in `state_dir`
    # skipped: the runner skipped the case. blamed, unmeasured: they answer a request that errors left open, and cost
    # nothing. usage: it names no case, and holds the `cost` and `tokens` that gateways metered for a whole launch.
    # void: it names no case, and cancels every earlier row with its key.
    mark: Literal["skipped", "blamed", "unmeasured", "usage", "void"] | None = None

    @classmethod
    def of(cls, key: RolloutKey, result: Result, *, held_out: bool = False, differs: bool = False) -> "Rollout":
        """A holdout case's feedback and evidence are never kept, and a full score needs none."""
        silent = held_out or (result.scores is not None and rollout_passes(result.scores))
        return cls(
            **key._asdict(),
            case=result.case,
            scores=dict(result.scores) if result.scores else None,
            cost=result.cost,
            tokens=result.tokens,
            feedback="" if silent else result.feedback,
            has_evidence=not silent and bool(result.evidence or result.whole_feedback),
            mark="skipped" if result.skipped else None,
            differs=differs,
        )

    @property
    def key(self) -> RolloutKey:
        return RolloutKey(self.attempt, self.purpose, self.sha, self.batch, self.confirming)

    @property
    def paid(self) -> bool:
        return self.mark in (None, "skipped")


class Measurement(Shape):
    """The file that `focus evaluate --output` writes and `focus import-baseline` reads."""

    measurement: Literal[1] = 1
    focus_digest: str
    base_sha: str
    evaluation_digest: str
    spend: Spend
    rollouts: tuple[Rollout, ...]


class Rollouts:
    """The rollouts of a base and of the commits made on it. The base's own are those of attempt 0."""

    def __init__(self, base_sha: str, blocking: Sequence[str] = (), targets: Collection[str] = ()) -> None:
        self.base_sha = base_sha
        self._blocking, self._targets = frozenset(blocking), frozenset(targets)
        self._clear()

    def _clear(self) -> None:
        self.repeats = Repeats()
        self.in_order: list[Rollout] = []
        self.has_uneven_criteria = False  # some case has a blocking criterion in only some of its rollouts
        self._paid: Counter[int] = Counter()  # by attempt
        self._by_sha: dict[str, list[Rollout]] = defaultdict(list)
        self._by_key: dict[tuple[int, Purpose, str], list[Rollout]] = defaultdict(list)
        self._base_criteria: dict[str, set[str]] = defaultdict(set)  # by case

    def add(self, rollouts: Iterable[Rollout]) -> None:
        for rollout in rollouts:
            if rollout.mark == "void":
                self._cancel(rollout.key)
            else:
                self._index(rollout)

    def _cancel(self, key: RolloutKey) -> None:
        """The whole request goes, since an earlier launch for it may have been killed before it showed itself void."""
        cancelled = key, key._replace(purpose="twin")
        kept = [rollout for rollout in self.in_order if rollout.key not in cancelled]
        self._clear()
        self.add(kept)

    def _index(self, rollout: Rollout) -> None:
        self.in_order.append(rollout)
        self._paid[rollout.attempt] += rollout.paid
        self._by_sha[rollout.sha].append(rollout)
        self._by_key[rollout.attempt, rollout.purpose, rollout.sha].append(rollout)
        if rollout.purpose == "twin":
            self.repeats.see_twin(rollout.differs)
        elif rollout.scores and rollout.paid:
            self.repeats.see(rollout.sha, rollout.case, rollout.scores)
        if rollout.scores:
            self._note_criteria(rollout, rollout.scores)

    def _note_criteria(self, rollout: Rollout, scores: Scores) -> None:
        on_base = self._base_criteria[rollout.case]
        if on_base and self._blocking & on_base != self._blocking & scores.keys():
            self.has_uneven_criteria = True
        if self._is_baseline(rollout):
            on_base.update(scores)

    def _is_baseline(self, rollout: Rollout) -> bool:
        return rollout.sha == self.base_sha and (not rollout.attempt or rollout.purpose == "holdout")

    def on(self, sha: str) -> Sequence[Rollout]:
        return self._by_sha[sha]

    def filed_under(self, key: RolloutKey) -> Sequence[Rollout]:
        """Of every batch, so that a planner that asks in another order still finds all that was paid for."""
        return self._by_key[key.attempt, key.purpose, key.sha]

    def answers(self, key: RolloutKey) -> Answers:
        answers: Answers = defaultdict(list)
        for rollout in self.filed_under(key):
            if self.is_answer(rollout):
                answers[rollout.case].append(self.usable_scores(rollout))
        return answers

    def is_answer(self, rollout: Rollout) -> bool:
        """An error answers nothing until it has been given up on."""
        return rollout.mark == "unmeasured" or self.usable_scores(rollout) is not None

    def usable_scores(self, rollout: Rollout) -> Scores | None:
        """None for an error, or if a blocking criterion that applies to the case has no score.

        Every one applies to a target. To another case, those apply that the base is scored on.
        """
        scores = rollout.scores
        if scores is None:
            return None
        if rollout.case in self._targets:
            return scores if scores.keys() >= self._blocking else None
        on_base = self._base_criteria.get(rollout.case)
        if not on_base or not rollout.attempt:
            return scores
        if not scores.keys() >= self._blocking & on_base:
            return None
        if on_base >= self._blocking:
            return scores
        return {name: score for name, score in scores.items() if name in on_base or name not in self._blocking}

    def paid_rollouts(self, attempt: int) -> int:
        return self._paid[attempt]

    def scored_on_base(self, case: str) -> bool:
        return bool(self._base_criteria.get(case))

    def require_criteria(self) -> None:
        """Refuse a blocking criterion that no case is scored on, before more is paid for."""
        seen = set().union(*self._base_criteria.values())
        if seen and (absent := sorted(self._blocking - seen)):
            raise StageError(
                "contract",
                f"`blocking`: no case is scored on {some(absent)}. The criteria are: {some(sorted(seen), 20)}. "
                "Edit the contract; or mend the evaluator, and run `focus resume`.",
                names=absent,
            )
