"""The rollouts that one confirmation reads: its own, and the search's, which only tell it where to look."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

from pipeline.core.confirmation.result import Group
from pipeline.core.gate.samples import Experiment, Side
from pipeline.core.rollouts import Purpose, Rollout
from pipeline.core.round_data import Subject
from pipeline.core.scores import Scores, case_passes, mean, rounded

CLEAR_CHANGE = 0.5  # of a case's mean score in the search


class FreshSamples:
    def __init__(self, subject: Subject, limit: int | None = None) -> None:
        """With `limit`, only that many rollouts are read: a later confirmation of the same attempt may have added more."""
        self.subject, self.search = subject, subject.measured()
        self.shas: dict[Side, str] = {side: sha for side, sha in subject.shas.items() if side != "parent"}
        self.rollouts: list[Rollout] = []
        self.blocks: dict[tuple[Purpose, str], list[int]] = defaultdict(list)  # of each of the candidate's samples
        self._sides = {sha: side for side, sha in self.shas.items()}
        self._skipped: set[str] = set()  # holdout tests that the base skips, and that are therefore no cases
        self._read, self._limit = 0, limit
        search, manifest = self.search, subject.round_data.manifest
        targets = set(search.targets)
        self._others = [case for case in search.cases if case not in targets and search.base.rollouts[case]]
        visible = [*search.targets, *self._others]
        self.rechecks = self._experiment(visible, search.targets)
        self.visible = self._experiment(visible, search.targets)
        self.holdout = self._experiment(manifest.holdout, ())
        self.read_new()

    def _experiment(self, cases: Sequence[str], targets: Sequence[str]) -> Experiment:
        search = self.search
        return Experiment(search.rules, search.blocking, cases, targets, False, dict.fromkeys(self.shas, ()))

    def read_new(self) -> None:
        """Take in the rollouts that were stored since the last call."""
        round_data = self.subject.round_data
        new = list(filter(self._is_ours, round_data.in_order[self._read :]))[: self._limit]
        self._read = len(round_data.in_order)
        self.rollouts += new
        experiments = {"recheck": self.rechecks, "confirmation": self.visible, "holdout": self.holdout}
        answers = (each for each in new if each.purpose in experiments and round_data.is_answer(each))
        for (purpose, sha, block), group in groupby(answers, lambda each: (each.purpose, each.sha, each.batch)):
            side, rollouts = self._sides[sha], list(group)
            scored = [(each.case, round_data.usable_scores(each)) for each in rollouts]
            experiments[purpose].add({side: scored})
            if side == "base":
                self._skipped.update(each.case for each in rollouts if each.mark == "skipped")
                continue
            for case, scores in scored:
                if scores is not None:
                    self.blocks[purpose, case].append(block)

    def _is_ours(self, rollout: Rollout) -> bool:
        return rollout.attempt == self.subject.attempt and rollout.confirming and rollout.sha in self._sides

    def cases(self, group: Group) -> Sequence[str]:
        if group == "holdout":
            return [case for case in self.holdout.cases if case not in self._skipped]
        return {"targets": self.visible.targets, "others": self._others, "visible": self.visible.cases}[group]

    # What the search saw

    def changed_cases(self) -> list[str]:
        """Of a deterministic suite; targets first."""
        base, candidate = self.search.base.rollouts, self.search.candidate.rollouts
        return [case for case in self.visible.cases if candidate[case] and not _same(base[case][:1] + candidate[case])]

    def clearly_changed_cases(self) -> list[str]:
        """Of a noisy suite."""
        base, candidate = self.search.base.values, self.search.candidate.values
        both = (case for case in self.visible.cases if base[case] and candidate[case])
        return [case for case in both if rounded(abs(mean(candidate[case]) - mean(base[case]))) >= CLEAR_CHANGE]

    def failing_targets(self) -> Sequence[str]:
        """On the base. Where bad luck alone kept it from the Focus, all of them."""
        search = self.search
        on_base, pass_score = search.base.rollouts, search.rules.pass_score
        failing = [case for case in search.targets if not case_passes(on_base[case], search.blocking, pass_score)]
        return failing or search.targets

    # Determinism

    def varying_cases(self, *, with_noisy: bool = False) -> list[str]:
        """Those that gave two different answers on one commit, in the search or since."""
        experiments = [self.search, self.rechecks, *([self.visible] if with_noisy else [])]
        varying = [case for case in self.visible.cases if self._varies(case, experiments)]
        return varying + [case for case in self.holdout.cases if self._varies(case, [self.holdout])]

    def _varies(self, case: str, experiments: Sequence[Experiment]) -> bool:
        return not all(_same(_answers(experiments, side, case)) for side in self.shas)


def _answers(experiments: Sequence[Experiment], side: Side, case: str) -> list[Scores]:
    sides = (each.base if side == "base" else each.candidate for each in experiments)
    return [scores for samples in sides for scores in samples.rollouts[case]]


def _same(answers: Sequence[Scores]) -> bool:
    """On the criteria that they share, and but for rounding."""
    return not any(
        rounded(score - answers[0].get(name, score)) for other in answers[1:] for name, score in other.items()
    )
