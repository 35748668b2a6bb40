"""One round's rollouts with its case list: what they say of each case, and which of them a verdict rests on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from pipeline.core.gate.samples import Batch, Experiment, Sample, Side
from pipeline.core.gate.verdict import RolloutsUsed
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import Rollout, RolloutKey, Rollouts
from pipeline.core.scores import CaseResult, rollout_passes
from pipeline.core.shape import digest
from pipeline.core.state.attempt import Attempt


class RoundData(Rollouts):
    """A round is a baseline and the attempts that rest on it."""

    def __init__(self, name: str, base_sha: str, manifest: CaseManifest, rollouts: Iterable[Rollout] = ()) -> None:
        super().__init__(base_sha, manifest.focus.blocking, manifest.targets)
        self.name, self.manifest, self.focus = name, manifest, manifest.focus
        self.add(rollouts)

    # Each case

    def results(self, sha: str, until_attempt: int | None = None) -> dict[str, CaseResult]:
        """Each visible case that was tried on `sha`. With `until_attempt`, as the search then knew it."""
        rollouts = self.on(sha)
        if until_attempt is not None:
            rollouts = [each for each in rollouts if each.attempt <= until_attempt and not each.confirming]
        return self._results(rollouts, self.manifest.visible_cases)

    def results_or_base(self, sha: str, until_attempt: int | None = None) -> dict[str, CaseResult]:
        """As `results`, with the base's for each case that the gate had no need to run on `sha`."""
        on_base = self.results(self.base_sha, until_attempt)
        return on_base if sha == self.base_sha else on_base | self.results(sha, until_attempt)

    def holdout_rollouts(self, candidate_sha: str) -> list[Rollout]:
        """Those that a PR of checkpoint version 1 or 2 bought. The base came first, so any later ones are another PR's."""
        shas = self.base_sha, candidate_sha
        rollouts = [r for r in self.in_order if r.purpose == "holdout" and r.sha in shas and not r.confirming]
        while rollouts and rollouts[-1].sha != candidate_sha:
            rollouts.pop()
        return rollouts

    def holdout_results(self, rollouts: Iterable[Rollout], sha: str) -> dict[str, CaseResult]:
        return self._results((each for each in rollouts if each.sha == sha), self.manifest.holdout)

    def _results(self, rollouts: Iterable[Rollout], cases: Iterable[str]) -> dict[str, CaseResult]:
        wanted = set(cases)
        by_case: dict[str, list[Rollout]] = defaultdict(list)
        for rollout in rollouts:
            if rollout.case in wanted and rollout.purpose not in ("check", "twin"):
                by_case[rollout.case].append(rollout)
        return {case: self._result(its_rollouts) for case, its_rollouts in by_case.items()}

    def _result(self, rollouts: Sequence[Rollout]) -> CaseResult:
        result = CaseResult()
        errors: list[Rollout] = []
        passes: list[Rollout] = []
        failures: list[Rollout] = []
        for rollout in rollouts:
            if (scores := self.usable_scores(rollout)) is not None:
                result.samples.append(scores)
            if not (rollout.feedback or rollout.withheld):
                continue
            if scores is None:
                errors.append(rollout)
            elif rollout_passes(scores, self.focus.blocking, self.focus.gate.pass_score):
                passes.append(rollout)
            else:
                failures.append(rollout)
        # A failure's feedback tells most. An error says nothing about a case that has since been scored.
        if telling := (failures or passes) if result.samples else errors:
            result.feedback = next((rollout.feedback for rollout in reversed(telling) if rollout.feedback), "")
            result.withheld = not result.feedback
        return result

    # The gate's view

    def subject(self, attempt: Attempt | None = None) -> "Subject":
        """With no attempt, the base's own verdict."""
        if not attempt:
            return Subject(self, 0, self.base_sha, self.base_sha)
        return Subject(self, attempt.number, attempt.candidate.parent_sha, attempt.sha)


class Subject:
    """What one verdict is about, and the rollouts that are eligible for it."""

    def __init__(self, round_data: RoundData, attempt: int, parent_sha: str, candidate_sha: str) -> None:
        self.round_data, self.attempt = round_data, attempt
        self.shas: dict[Side, str] = {"base": round_data.base_sha}
        if parent_sha != round_data.base_sha:
            self.shas["parent"] = parent_sha
        if attempt:
            self.shas["candidate"] = candidate_sha

    @property
    def seed(self) -> int:
        return int(digest([self.round_data.base_sha, self.round_data.focus.digest, self.attempt])[:8], 16)

    def before_measuring(self) -> Experiment:
        """With the rollouts that earlier attempts, and this one's brief, bought on the base and the parent."""
        manifest, focus = self.round_data.manifest, self.round_data.focus
        earlier = {side: self._earlier_samples(sha) for side, sha in self.shas.items()}
        return Experiment(
            focus.gate, focus.blocking, manifest.visible_cases, manifest.targets, manifest.deterministic, earlier
        )

    def batches(self) -> Iterator[Batch]:
        """What was bought for this verdict, request by request."""
        round_data, visible = self.round_data, set(self.round_data.manifest.visible_cases)
        batches: dict[int, Batch] = defaultdict(dict)
        for side, sha in self.shas.items():
            for rollout in round_data.filed_under(RolloutKey(self.attempt, "gate", sha)):
                if rollout.case in visible and round_data.is_answer(rollout):
                    answer = rollout.case, round_data.usable_scores(rollout)
                    batches[rollout.batch].setdefault(side, []).append(answer)
        return (batches[number] for number in sorted(batches))

    def measured(self) -> Experiment:
        """With every eligible rollout."""
        experiment = self.before_measuring()
        for batch in self.batches():
            experiment.add(batch)
        return experiment

    def rollouts_used(self) -> RolloutsUsed:
        """All that had been bought on these commits, less what confirmations bought and the kinds that they may add to."""
        stored = (rollout for sha in self.shas.values() for rollout in self.round_data.on(sha))
        known = (rollout for rollout in stored if rollout.attempt <= self.attempt and not rollout.confirming)
        return fingerprint([each for each in known if each.purpose not in ("holdout", "check") or not each.attempt])

    def _earlier_samples(self, sha: str) -> list[Sample]:
        if not self.attempt:
            return []
        round_data, selected_in = self.round_data, self._attempt_that_selected(sha)
        samples = []
        for rollout in round_data.on(sha):
            if self._is_earlier(rollout) and (scores := round_data.usable_scores(rollout)) is not None:
                samples.append(
                    Sample(rollout.case, scores, (rollout.attempt, rollout.purpose) == (selected_in, "gate"))
                )
        return samples

    def _is_earlier(self, rollout: Rollout) -> bool:
        if rollout.purpose == "brief":
            return rollout.attempt <= self.attempt
        return rollout.purpose == "gate" and rollout.attempt < self.attempt

    def _attempt_that_selected(self, sha: str) -> int | None:
        """The attempt in which `sha` was itself the candidate, if that was in this round."""
        rollouts = self.round_data.on(sha)
        if rollouts and rollouts[0].purpose == "gate" and sha != self.round_data.base_sha:
            return rollouts[0].attempt
        return None


def fingerprint(rollouts: Sequence[Rollout]) -> RolloutsUsed:
    """Feedback is left out, since it may have stayed in `state_dir`."""
    rows = [(r.attempt, r.purpose, r.batch, r.sha, r.case, r.scores, r.cost, r.mark) for r in rollouts]
    return RolloutsUsed(count=len(rows), digest=digest(rows))
