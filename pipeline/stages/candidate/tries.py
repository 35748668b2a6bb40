"""`"$FOCUS_TRY" CASE...`: run cases on an agent's edits while it works, one try at a time, in a second work tree."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.core.contract import matching
from pipeline.core.errors import FocusError
from pipeline.core.holdout import without_lines
from pipeline.core.lease import InProgress
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import RolloutKey, Rollouts
from pipeline.core.spend import OutOfBudget
from pipeline.core.stage_errors import StageError
from pipeline.core.text import clip, one_line, plural, some
from pipeline.evaluation.runner import Receipt, Runner
from pipeline.evaluation.service import EvaluationService
from pipeline.programs.agent.try_channel import TryChannel
from pipeline.programs.checkouts import Checkouts
from pipeline.record.case_evidence_store import SeenEvidence
from pipeline.render.markdown import within
from pipeline.sandbox.job import Checkout
from pipeline.stages.candidate.edits import TurnEdits
from pipeline.stages.candidate.patch import PUT_BACK
from pipeline.stages.candidate.try_budget import MAX_TRIES, TryBudget
from pipeline.stages.candidate.try_results import TryResults

RAN, FAILED, REFUSED = 0, 1, 2  # exit codes. A case that fails is a finding, and the try has run
POLL_SECONDS = 0.025
MAX_GLOBS = 200
USAGE = 'Name some cases: "$FOCUS_TRY" CASE... takes ids, and quoted globs with * and ?.'


class _Refused(Exception):
    """The try is not run, and costs nothing."""


@dataclass(frozen=True)
class Tries:
    step: InProgress
    manifest: CaseManifest
    withheld: Sequence[str]  # files that hold only holdout cases
    checkouts: Checkouts
    runner: Runner
    edits: TurnEdits
    budget: TryBudget
    channel: TryChannel
    seen: SeenEvidence  # for the check for copied passages
    _turn_ended: threading.Event = field(default_factory=threading.Event)

    def facts(self) -> dict[str, Any] | None:
        """For the brief. None if not even one case would fit."""
        budget = self.budget
        if budget.objection(1):
            return None
        return {"limit": MAX_TRIES, "rollouts": budget.rollouts_left, "whole": budget.pays_for_whole_suite}

    @contextmanager
    def served(self, checkout: Checkout) -> Iterator[Checkout]:
        """Gives the agent's checkout. At the end a try that still runs is killed, and paid for."""

        def on_tick() -> None:
            checkout.on_tick()
            if serving.done():
                serving.result()

        with ThreadPoolExecutor(1) as pool:
            serving = pool.submit(self._serve)
            try:
                yield replace(
                    checkout,
                    readable=[*checkout.readable, self.channel.answers],
                    writable=[self.channel.requests],
                    on_tick=on_tick,
                    usd_limit=self.budget.agent_usd,
                    shared_limit=self.budget.turn_limiter,
                )
            finally:
                self._turn_ended.set()
                pool.shutdown()
                self.budget.close()
                self.channel.close()

    def _serve(self) -> None:
        while not self._turn_ended.wait(POLL_SECONDS):
            if request := self.channel.next_request():
                self.channel.answer(request, *self._answer(request))

    def _answer(self, request: str) -> tuple[int, str]:
        def on_tick() -> None:
            if self._turn_ended.is_set() or not self.channel.is_awaited(request):
                raise StageError("interrupted", "It was stopped, since nothing waited for it any more.")

        try:
            cases = self._cases_named(self.channel.arguments(request))
            if objection := self.budget.objection(len(cases)):
                raise _Refused(objection)
            status, text = self._run(cases, self._allowed_tree(), on_tick)
        except _Refused as refusal:
            status, text = REFUSED, f"The try is refused. {refusal}"
        except FocusError as error:
            status, text = FAILED, f"The try has no results. {self._visible(str(error))}"
        except OSError as error:  # its file's name might be a hidden one
            status, text = FAILED, f"The try has no results: {error.strerror}. Try again."
        self.budget.charge_unfinished()
        left = (
            f"Tries left in this turn: {self.budget.tries_left}, with {plural(self.budget.rollouts_left, 'rollout')}."
        )
        return status, f"{text}\n{left}"

    def _cases_named(self, patterns: Sequence[str]) -> list[str]:
        """A holdout case gets the same answer as one that does not exist, so that no guess at its id is confirmed."""
        visible, found = dict.fromkeys(self.manifest.visible_cases), dict[str, None]()
        if not patterns or patterns[0] in ("-h", "--help"):
            raise _Refused(USAGE)
        if sum(pattern not in visible for pattern in patterns) > MAX_GLOBS:
            raise _Refused(f"Over {MAX_GLOBS} of its arguments are not ids of cases that you may try.")
        for pattern in patterns:
            if not (cases := dict.fromkeys(matching(pattern, visible))):
                raise _Refused(
                    f"`{one_line(pattern)}` matches no case that you may try: either there is none, or it is in the "
                    f"holdout, which is never tried. Quote globs. Ids look like this: {some(visible, 3)}."
                )
            found |= cases
        return list(found)

    def _allowed_tree(self) -> str:
        """The agent's edits as they are now. Withheld files are emptied, so that nothing can print them."""
        patch, repo = self.edits.patch(), self.checkouts.repo
        if patch.violations:
            lines = [f"- {violation.removesuffix(PUT_BACK)}" for violation in patch.violations]
            listed = "\n".join(within(lines, 4000, len(lines)))
            raise _Refused(f"Your edits break the policy. Undo these first:\n{self._visible(listed)}")
        return repo.edit(patch.tree, dict.fromkeys(self.withheld, repo.blob(b"")))

    def _run(self, cases: Sequence[str], tree: str, on_tick: Callable[[], None]) -> tuple[int, str]:
        budget, manifest = self.budget, self.manifest
        budget.tries_left -= 1
        results = TryResults(cases, manifest, budget, self.channel.folder / "results", self.seen)
        service = EvaluationService(
            self.runner.in_second_tree(on_tick, budget.tries_limiter),
            Rollouts(self.step.scope.base_sha),
            results,
            tries=1,
            limits=budget.limits(),
            scorer=manifest.scorer,
            holdout=manifest.holdout,
        )
        measured = service.measure(RolloutKey(self.step.attempt, "gate", tree), cases)
        parts = [results.text(self.channel.answers / f"try-{MAX_TRIES - budget.tries_left}")]
        if isinstance(measured, OutOfBudget):
            parts.append(f"The try was cut short: it reached the part of `budget.{measured.cap}` that tries may use.")
        elif results.unanswered and service.receipts:
            parts.append(self._why_unanswered(service.receipts))
        return RAN if results.all_scored else FAILED, "\n".join(parts)

    def _why_unanswered(self, receipts: Sequence[Receipt]) -> str:
        """A runner may load or run holdout cases that it was not asked for, and print anything about them."""
        receipt = next((each for each in receipts if each.problem), receipts[-1])
        problem = self._visible(receipt.problem or "The evaluator gave no result for some cases.")
        if self.manifest.holdout:
            return f"{problem} Its log is not shown, since it could tell of the holdout."
        return f"{problem} Its log ends:\n{clip(receipt.log, 4000)}" if receipt.log.strip() else problem

    def _visible(self, text: str) -> str:
        return without_lines(self.checkouts.launcher.secrets.scrub(text), self.manifest.holdout)
