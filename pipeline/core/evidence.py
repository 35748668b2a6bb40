"""Stored rollouts, and what they say: the gate's view, and each case's."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from statistics import fmean
from typing import Literal

from pipeline.core.contract import Focus, matching
from pipeline.core.errors import ContractError
from pipeline.core.gate.protocol import Judging, Plan, Reply, Request, Sample, Side, Verdict
from pipeline.core.repeats import Repeats
from pipeline.core.result import Scores
from pipeline.core.shape import Shape, digest
from pipeline.core.spend import Spend
from pipeline.core.text import one_line, some
from pipeline.core.trouble import Trouble

# gate: asked for by the gate. brief: the parent, measured for a brief. check: the parent, run in turn with a candidate
# that gives errors. holdout: scored for the PR. twin: a second answer in one launch, see `Repeats`.
Purpose = Literal["gate", "brief", "check", "holdout", "twin"]
RELIABLE = 0.85


class Rollout(Shape):
    attempt: int
    purpose: Purpose
    batch: int
    sha: str
    case: str
    scores: dict[str, float] | None = None  # None: an error
    cost: float | None = None
    feedback: str = ""
    differs: bool = False  # of a twin: from the first answer
    withheld: bool = False  # it had feedback, which stayed in `state_dir`
    # skipped: the runner skipped the case. The other two close a place that errors left open, and cost nothing.
    mark: Literal["skipped", "blamed", "unmeasured"] | None = None

    @property
    def paid(self) -> bool:
        return self.mark in (None, "skipped")


class BaseTests(Shape):
    failing: tuple[str, ...]
    passing: tuple[str, ...]


class Roster(Shape):
    """What a baseline fixes for the attempts that rest on it."""

    focus: Focus
    deterministic: bool
    cases: dict[str, str]  # id -> version; holdout cases too
    targets: tuple[str, ...]
    holdout: tuple[str, ...]
    scorer: tuple[str, ...]  # files that hold the cases or decide a score
    tests: BaseTests | None = None  # None where the tests write no JUnit

    @cached_property
    def open_cases(self) -> list[str]:
        held = set(self.holdout)
        return [case for case in self.cases if case not in held]


class Measurement(Shape):
    """The file that `focus evaluate --output` writes and `focus import-baseline` reads."""

    measurement: Literal[1] = 1
    focus_digest: str
    base_sha: str
    evaluation_digest: str
    spend: Spend
    rollouts: tuple[Rollout, ...]


def select(focus: Focus, cases: Collection[str]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The targets and the holdout cases. A pattern that matches nothing is an error, never a vacuous pass."""

    def named(key: str, patterns: Sequence[str], among: Collection[str]) -> tuple[str, ...]:
        found: dict[str, None] = {}
        for pattern in patterns:
            if not (hits := dict.fromkeys(matching(pattern, among))):
                held = any(matching(pattern, cases))
                why = "only cases that are held out" if held else "no case. `focus cases` lists the ids"
                raise ContractError(f"`{key}`: {one_line(pattern)} matches {why}. Correct the pattern.")
            found |= hits
        return tuple(found)

    holdout = named("holdout", focus.holdout, cases)
    held = set(holdout)
    rest = dict.fromkeys(case for case in cases if case not in held)
    if not rest:
        raise ContractError("There is no case to measure: the evaluator lists none that is not held out.")
    return named("targets", focus.targets, rest) if focus.targets else tuple(rest), holdout


@dataclass
class CaseFacts:
    """All that is known of one case on one commit."""

    samples: list[Scores] = field(default_factory=list)
    feedback: str = ""  # of the newest rollout that did not pass
    withheld: bool = False

    def mean(self, criterion: str) -> float | None:
        values = [scores[criterion] for scores in self.samples if criterion in scores]
        return sum(values) / len(values) if values else None

    def means(self, criteria: Iterable[str]) -> list[float]:
        return [mean for criterion in criteria if (mean := self.mean(criterion)) is not None]

    def score(self, focus: Focus) -> float | None:
        means = self.means(focus.blocking)
        return sum(means) / len(means) if means else None

    def passes(self, focus: Focus) -> bool:
        """Whether nearly every rollout passes. The gate too counts rollouts, and forgives a rare failure."""
        line = focus.gate.pass_score
        passed = sum(all(scores.get(name, line) >= line for name in focus.blocking) for scores in self.samples)
        return bool(self.samples) and passed >= RELIABLE * len(self.samples)


Facts = Mapping[str, CaseFacts]


def mean_score(facts: Facts, focus: Focus, cases: Iterable[str] | None = None) -> float | None:
    """The mean blocking score, with each measured case counted once."""
    scores = [facts[case].score(focus) for case in (facts if cases is None else cases) if case in facts]
    known = [score for score in scores if score is not None]
    return round(fmean(known), 6) if known else None


class Evidence:
    """The rollouts of one round: a baseline and the attempts that rest on it."""

    def __init__(self, name: str, base_sha: str, roster: Roster, rollouts: Iterable[Rollout] = ()) -> None:
        self.name, self.base_sha, self.roster = name, base_sha, roster
        self._targets = set(roster.targets)
        self._on: dict[str, list[Rollout]] = defaultdict(list)
        self._reported: dict[str, set[str]] = defaultdict(set)  # case -> the criteria that the baseline scores it on
        self._bought: Counter[int] = Counter()
        self.repeats = Repeats()
        self.add(rollouts)

    def add(self, rollouts: Iterable[Rollout]) -> None:
        for rollout in rollouts:
            self._on[rollout.sha].append(rollout)
            self._bought[rollout.attempt] += rollout.paid
            if rollout.purpose == "twin":
                self.repeats.see_twin(rollout.differs)
            elif rollout.scores and rollout.paid:
                self.repeats.see(rollout.sha, rollout.case, rollout.scores)
            if rollout.scores and (not rollout.attempt or (rollout.purpose, rollout.sha) == ("holdout", self.base_sha)):
                self._reported[rollout.case].update(rollout.scores)

    def on(self, sha: str) -> Sequence[Rollout]:
        return self._on[sha]

    def usable(self, rollout: Rollout) -> Scores | None:
        """Its scores as a gate needs them, or None if one is missing. A criterion need not apply to every other case."""
        blocking, scores = self.roster.focus.blocking, rollout.scores
        if scores is None or not (absent := [criterion for criterion in blocking if criterion not in scores]):
            return scores
        if rollout.case in self._targets or (rollout.attempt and not self._reported[rollout.case].isdisjoint(absent)):
            return None
        return {**dict.fromkeys(absent, 1.0), **scores}

    def scored_on_base(self, case: str) -> bool:
        return bool(self._reported[case])

    def require_criteria(self) -> None:
        seen = set().union(*self._reported.values())
        if seen and (absent := [criterion for criterion in self.roster.focus.blocking if criterion not in seen]):
            raise Trouble(
                "contract",
                f"`blocking`: no case is scored on {some(absent)}. The criteria are: {some(sorted(seen), 20)}. "
                "Edit the contract; or mend the evaluator, and run `focus resume`.",
                names=absent,
            )

    def answers(
        self, attempt: int, purpose: Purpose, batch: int, sha: str, cases: Sequence[str]
    ) -> tuple[list[Scores | None], list[str]]:
        """The stored answer for each place in `cases`, and the places that have none yet."""
        stored: dict[str, list[Scores | None]] = defaultdict(list)
        for rollout in reversed(self._on[sha]):
            if (rollout.attempt, rollout.purpose, rollout.batch) == (attempt, purpose, batch):
                scores = self.usable(rollout)
                if scores is not None or rollout.mark == "unmeasured":
                    stored[rollout.case].append(scores)
        answers: list[Scores | None] = []
        missing = []
        for case in cases:
            if not stored[case]:
                missing.append(case)
            answers.append(stored[case].pop() if stored[case] else None)
        return answers, missing

    def plan(self, attempt: int = 0, parent_sha: str | None = None) -> Plan:
        roster, focus = self.roster, self.roster.focus
        return Plan(
            rules=focus.gate,
            blocking=focus.blocking,
            cases=roster.open_cases,
            targets=roster.targets,
            deterministic=roster.deterministic,
            seed=int(digest([self.base_sha, focus.digest, attempt])[:8], 16),
            base=self._samples(self.base_sha, attempt) if attempt else (),
            parent=self._samples(parent_sha, attempt) if parent_sha and parent_sha != self.base_sha else None,
        )

    def _samples(self, sha: str, attempt: int) -> list[Sample]:
        """What was bought on `sha` before the gate began to judge `attempt`."""
        cases, own = set(self.roster.open_cases), self._own_attempt(sha)
        return [
            Sample(rollout.case, scores, (rollout.attempt, rollout.purpose) == (own, "gate"))
            for rollout in self._on[sha]
            if rollout.attempt < attempt + (rollout.purpose == "brief") and rollout.purpose in ("gate", "brief")
            if rollout.case in cases and (scores := self.usable(rollout)) is not None
        ]

    def _own_attempt(self, sha: str) -> int | None:
        first = self._on[sha][0] if self._on[sha] else None
        return first.attempt if first and first.purpose == "gate" and sha != self.base_sha else None

    def facts(self, sha: str, *, holdout: bool = False) -> dict[str, CaseFacts]:
        """Each case that was tried on `sha`: the open cases, or else the held-out ones."""
        roster = self.roster
        cases = set(roster.holdout if holdout else roster.open_cases)
        facts: dict[str, CaseFacts] = defaultdict(CaseFacts)
        for rollout in self._on[sha]:
            if rollout.case not in cases or rollout.purpose in ("check", "twin"):
                continue
            fact = facts[rollout.case]
            scores = rollout.scores if self.usable(rollout) is not None else None
            if (rollout.feedback or rollout.withheld) and (scores is not None or not fact.samples):
                fact.feedback = rollout.feedback or fact.feedback
                fact.withheld = not fact.feedback
            if scores is not None:
                fact.samples.append(scores)
        return dict(facts)

    def facts_or_base(self, sha: str) -> dict[str, CaseFacts]:
        """As `facts`, with the base's for each case that the gate had no need to run on `sha`."""
        return self.facts(self.base_sha) | (self.facts(sha) if sha != self.base_sha else {})

    def bought(self, attempt: int) -> int:
        return self._bought[attempt]


def sides(base_sha: str, parent_sha: str | None = None, candidate_sha: str | None = None) -> dict[Side, str]:
    return {"base": base_sha, "parent": parent_sha or base_sha, "candidate": candidate_sha or base_sha}


def drive(judging: Judging, answer: Callable[[int, Request], Reply]) -> Verdict:
    """Run a gate to its verdict. `answer` is given each request with its number."""
    reply: Reply | None = None
    for batch in count():
        try:
            request = next(judging) if reply is None else judging.send(reply)
        except StopIteration as done:
            verdict: Verdict = done.value
            break
        reply = answer(batch, request)
    return verdict
