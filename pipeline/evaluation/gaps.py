"""What becomes of rollouts that could not be had: a failure of the candidate, missing data, or an inconclusive step."""

from collections.abc import Sequence

from pipeline.core.holdout import without_lines
from pipeline.core.rollouts import Rollout, RolloutKey
from pipeline.core.round_data import RoundData
from pipeline.core.scores import too_much_unmeasured
from pipeline.core.spend import NO_SPEND
from pipeline.core.stage_errors import StageError
from pipeline.core.text import plural, some
from pipeline.evaluation.service import EvaluationService, Measured
from pipeline.evaluation.store import RolloutStore


class Gaps:
    def __init__(
        self, round_data: RoundData, store: RolloutStore, service: EvaluationService, log_may_name_holdout: bool
    ) -> None:
        self._round_data, self._store, self._service = round_data, store, service
        self._log_may_name_holdout = log_may_name_holdout
        self._asked = self._expected = self._unmeasured = 0

    def expect(self, rollouts: int) -> None:
        """This many are about to be asked for in small parts, of which the first must not stand for all."""
        self._expected = rollouts

    def close(self, key: RolloutKey, measured: Measured, newly_asked: int) -> None:
        """Store an answer in each gap, so that no restart pays for it again. Raises if too much rests on them."""
        self._asked += newly_asked
        self._blame(key, [case for case in measured.missing if case in measured.blamed])
        if cases := [case for case in measured.missing if case not in measured.blamed]:
            self._require_enough(key, cases, newly_asked)
            self._add([Rollout(**key._asdict(), case=case, mark="unmeasured") for case in cases])

    def _blame(self, key: RolloutKey, cases: Sequence[str]) -> None:
        if not cases:
            return
        zeros = dict.fromkeys(self._round_data.focus.blocking, 0.0)
        errors = {rollout.case: rollout.feedback for rollout in self._round_data.on(key.sha) if not rollout.scores}
        why = "It keeps giving an error with this patch, and none without."
        self._add(
            [
                Rollout(
                    **key._asdict(), case=case, scores=zeros, mark="blamed", feedback=f"{why} {errors.get(case, '')}"
                )
                for case in cases
            ]
        )

    def _add(self, rollouts: Sequence[Rollout]) -> None:
        self._store.add(rollouts, NO_SPEND)
        self._round_data.add(rollouts)

    def _require_enough(self, key: RolloutKey, cases: Sequence[str], newly_asked: int) -> None:
        round_data, for_gate = self._round_data, key.purpose in ("gate", "recheck", "confirmation")
        # Cases that were also unmeasured on the base do not count towards the limit.
        counted = list(filter(round_data.scored_on_base, cases)) if key.attempt and for_gate else cases
        self._unmeasured += len(counted)
        targets = set(cases).intersection(round_data.manifest.targets)
        if len(counted) == newly_asked or (for_gate and (targets or self._too_much_on(key.sha))):
            raise self._inconclusive(key, targets or set(cases), "target" if targets else "case")

    def _too_much_on(self, sha: str) -> bool:
        """Of the rollouts asked for, or of the cases."""
        without_score = sum(not result.samples for result in self._round_data.results(sha).values())
        cases = len(self._round_data.manifest.visible_cases)
        asked = max(self._asked, self._expected)
        return too_much_unmeasured(self._unmeasured, asked) or too_much_unmeasured(without_score, cases)

    def _inconclusive(self, key: RolloutKey, cases: set[str], noun: str) -> StageError:
        rollouts = [rollout for rollout in self._round_data.on(key.sha) if rollout.case in cases]
        cause, paid = self._cause(rollouts), self._service.paid
        if key.purpose == "holdout":
            return StageError("inconclusive", f"The holdout cases could not be measured. {cause}", paid=paid)
        holdout = self._round_data.manifest.holdout
        lines = list(dict.fromkeys(f"{each.case}: {each.feedback}" for each in rollouts[-5:] if each.feedback))
        if not (holdout and self._log_may_name_holdout):
            lines += [receipt.log for receipt in self._service.receipts[-1:]]
        message = f"{plural(len(cases), noun)} could not be measured, so nothing was scored. {cause}"
        return StageError("inconclusive", message, without_lines("\n".join(lines), holdout), sorted(cases), paid)

    def _cause(self, rollouts: Sequence[Rollout]) -> str:
        blocking = self._round_data.focus.blocking
        if absent := {name for each in rollouts if each.scores for name in blocking if name not in each.scores}:
            return f"They have no score for {some(sorted(absent))}; narrow `targets` to the cases that do."
        problems = (receipt.problem for receipt in self._service.receipts if receipt.problem)
        return (
            f"{next(problems, 'The evaluator gave errors, or no result.')} Mend it; the next run tries one case first."
        )
