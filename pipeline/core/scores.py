"""What a score means. Whatever calls a case passing, or gives a mean, gets it from here."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import fsum, sqrt

from pipeline.core.contract import Focus

Scores = Mapping[str, float]  # criterion id -> 0 to 1

Z95 = 1.96
TOLERANCE = 1e-9  # 0.1 + 0.7 reaches a `pass_score` of 0.8
RELIABLE = 0.85  # the share of its rollouts that a passing case passes
MAX_UNMEASURED = 0.1


def rounded(value: float) -> float:
    """Drop the last bits, which differ between maths libraries and must not decide a comparison."""
    return round(value, 9) + 0.0


def mean(values: Iterable[float]) -> float:
    listed = list(values)
    return fsum(listed) / len(listed) if listed else 0.0


def standard_error(values: Sequence[float]) -> float:
    if len(values) < 2:
        return 0.0
    centre = mean(values)
    return sqrt(fsum((value - centre) * (value - centre) for value in values) / (len(values) - 1) / len(values))


def rollout_score(scores: Scores, criteria: Iterable[str]) -> float | None:
    """The mean over those of `criteria` that the rollout has. One that it lacks does not apply to its case."""
    values = [scores[criterion] for criterion in criteria if criterion in scores]
    return fsum(values) / len(values) if values else None


def rollout_passes(scores: Scores, criteria: Iterable[str] | None = None, pass_score: float = 1.0) -> bool:
    """Whether it reaches `pass_score` on each of `criteria` that it has; by default, a full score on every one."""
    bar = pass_score - TOLERANCE
    for name in scores if criteria is None else criteria:  # noqa: SIM110 (three times as fast, and it runs for every rollout)
        if scores.get(name, 1.0) < bar:
            return False
    return True


def case_passes(samples: Sequence[Scores], criteria: Sequence[str] | None, pass_score: float) -> bool:
    """Whether nearly every rollout passes. One failure among many passes is forgiven."""
    passed = sum(rollout_passes(scores, criteria, pass_score) for scores in samples)
    return bool(samples) and passed >= RELIABLE * len(samples)


def too_much_unmeasured(unmeasured: int, total: int) -> bool:
    return unmeasured > rounded(MAX_UNMEASURED * total)


@dataclass
class CaseResult:
    """All that is known of one case on one commit."""

    samples: list[Scores] = field(default_factory=list)
    feedback: str = ""
    withheld: bool = False  # it has feedback, which stayed in another machine's `state_dir`

    @property
    def criteria(self) -> list[str]:
        return list(dict.fromkeys(name for scores in self.samples for name in scores))

    def passing_rollouts(self, focus: Focus) -> int:
        return sum(rollout_passes(scores, focus.blocking, focus.gate.pass_score) for scores in self.samples)

    def criterion_mean(self, criterion: str) -> float | None:
        values = [scores[criterion] for scores in self.samples if criterion in scores]
        return mean(values) if values else None

    def rollout_scores(self, focus: Focus) -> list[float]:
        scores = (rollout_score(sample, focus.blocking) for sample in self.samples)
        return [score for score in scores if score is not None]

    def score(self, focus: Focus) -> float | None:
        """None if it is unmeasured, or no blocking criterion applies to it."""
        scores = self.rollout_scores(focus)
        return mean(scores) if scores else None

    def passes(self, focus: Focus) -> bool:
        return case_passes(self.samples, focus.blocking, focus.gate.pass_score)

    def fails(self, focus: Focus) -> bool:
        """An unmeasured case neither passes nor fails."""
        return bool(self.samples) and not self.passes(focus)

    def has_gap(self, focus: Focus) -> bool:
        """Whether it would fail if every criterion were blocking."""
        return bool(self.samples) and not case_passes(self.samples, None, focus.gate.pass_score)


CaseResults = Mapping[str, CaseResult]


def mean_score(results: CaseResults, focus: Focus, cases: Iterable[str] | None = None) -> float | None:
    """The mean blocking score, with each case that has one counted once."""
    scores = [results[case].score(focus) for case in (results if cases is None else cases) if case in results]
    known = [score for score in scores if score is not None]
    return round(mean(known), 6) if known else None


def measured_on_both(before: CaseResults, after: CaseResults) -> list[str]:
    """The only cases over which two commits may be compared."""
    return [case for case, result in after.items() if result.samples and case in before and before[case].samples]
