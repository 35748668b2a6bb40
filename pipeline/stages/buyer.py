"""Buying rollouts: never one that is stored, never past the budget, and never an error taken for a zero."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pipeline.core.checkpoint import RunError
from pipeline.core.errors import FocusError
from pipeline.core.evidence import Evidence, Purpose, Rollout, sides
from pipeline.core.gate.protocol import Reply, Request
from pipeline.core.lease import InProgress
from pipeline.core.result import Result, Scores
from pipeline.core.spend import BudgetSpent, Need, Spend, require_prices, shortfall
from pipeline.core.text import plural, some, without_lines
from pipeline.core.trouble import RULES, Trouble
from pipeline.programs.evaluator import SKIPPED
from pipeline.stages.context import Context
from pipeline.stages.launch import Order, Receipt, launch_here

TRIES = 3


class Buyer:
    """Buys for one step. Each place in a numbered batch is filled once, whatever the number of restarts."""

    def __init__(
        self, ctx: Context, at: InProgress, evidence: Evidence, purpose: Purpose, parent_sha: str | None = None
    ) -> None:
        self._ctx, self._at, self._evidence, self._purpose = ctx, at, evidence, purpose
        self._shas = sides(evidence.base_sha, parent_sha, at.candidate_sha)
        self._targets = set(evidence.roster.targets)
        error = ctx.history.error and ctx.history.error.of(RunError)
        self._canary = bool(error and RULES[error.error].canary)
        self._asked = self._unmeasured = 0
        self._paid = False
        self._receipts: list[Receipt] = []
        self._unscored: set[tuple[str, str]] = set()  # commits and cases

    def answer(self, batch: int, request: Request) -> Reply:
        return {side: self.buy(batch, self._shas[side], cases) for side, cases in request.items()}

    def buy(self, batch: int, sha: str, cases: Sequence[str]) -> list[Scores | None]:
        def missing() -> list[str]:
            return self._evidence.answers(self._at.attempt, self._purpose, batch, sha, cases)[1]

        answers, owed = self._evidence.answers(self._at.attempt, self._purpose, batch, sha, cases)
        self._asked += len(cases)
        if not owed:
            return answers
        tried = Counter(r.case for r in self._evidence.on(sha))
        if not self._at.attempt and all(tried[case] for case in cases):
            self._evidence.require_criteria()
        self._afford(len(owed))
        owed.sort(key=tried.__getitem__ if self._canary else lambda _: 0)
        blamed = self._fill(batch, sha, owed)
        self._mark(batch, sha, [case for case in missing() if case in blamed], "blamed")
        self._give_up_on(batch, sha, missing(), len(cases))
        return self._evidence.answers(self._at.attempt, self._purpose, batch, sha, cases)[0]

    def _fill(self, batch: int, sha: str, cases: list[str]) -> set[str]:
        """Launch until each case has a score or has failed `TRIES` times. Gives the failures that are the candidate's own:
        those that recur while the parent, run in turn with it, works."""
        owed, strikes, dry = Counter(cases), Counter[str](), 0
        in_turn = sha == self._at.candidate_sha and self._purpose == "gate"
        parent_works, vouched = True, set[str]()
        while dry < TRIES and (
            todo := sorted((c for c in owed.elements() if strikes[c] < TRIES), key=strikes.__getitem__)
        ):
            ask = todo[: 1 if dry or self._canary else self._portion(len(todo))]
            doubted = [case for case in dict.fromkeys(ask) if dry or strikes[case]]
            if in_turn and (doubted := [case for case in doubted if self._evidence.scored_on_base(case)]):
                worked, _ = self._launch(batch, self._shas["parent"], doubted, "check")
                vouched.update(worked)
                parent_works &= len(worked) == len(doubted)
                if dry and not worked:
                    break
            time.sleep(0.1 * max(dry, strikes[ask[0]]))  # a moment for a rate limit to lift
            scored, failed = self._launch(batch, sha, ask, self._purpose)
            owed -= Counter(scored)
            strikes.update(set(failed if scored else failed or ask[:1]))
            dry = 0 if scored else dry + 1
            self._canary &= not scored
            if not self._at.attempt and failed and len(ask) > 1:
                self._evidence.require_criteria()
            if self._canary and not in_turn:
                break
        if not (parent_works and vouched):
            return set()
        return {case for case in owed if self._evidence.scored_on_base(case) and (dry >= TRIES or case in vouched)}

    def _give_up_on(self, batch: int, sha: str, cases: list[str], asked: int) -> None:
        """Go on without these places, unless too much rests on them."""
        self._unmeasured += len(cases)
        targets = [case for case in dict.fromkeys(cases) if case in self._targets]
        crucial = self._purpose == "gate" and (targets or self._unmeasured * 10 > self._asked)
        known_gaps = self._at.attempt and not any(map(self._evidence.scored_on_base, cases)) and self._purpose == "gate"
        if cases and (crucial or len(cases) == asked) and not known_gaps:
            raise self._inconclusive(sha, targets or cases, bool(targets))
        self._mark(batch, sha, cases, "unmeasured")

    def _inconclusive(self, sha: str, cases: list[str], are_targets: bool) -> Trouble:
        names, blocking = set(cases), self._evidence.roster.focus.blocking
        theirs = [rollout for rollout in self._evidence.on(sha) if rollout.case in names]
        absent = {name for rollout in theirs if rollout.scores for name in blocking if name not in rollout.scores}
        last = self._receipts[-1]
        problem = next((receipt.problem for receipt in self._receipts if receipt.problem), "")
        if absent:
            cause = f"They have no score for {some(sorted(absent))}; narrow `targets` to the cases that do."
        else:
            cause = (
                f"{problem or 'The evaluator gave errors, or no result.'} Mend it; the next run tries one case first."
            )
        what = plural(len(names), "target" if are_targets else "case")
        message = f"{what} could not be measured, so nothing was scored. {cause}"
        if self._purpose == "holdout":
            return Trouble("inconclusive", f"The holdout cases could not be measured. {cause}", paid=self._paid)
        errors = dict.fromkeys(f"{r.case}: {r.feedback}" for r in theirs[-5:] if r.feedback)
        log = without_lines("\n".join([*errors, last.log]), self._evidence.roster.holdout)
        return Trouble("inconclusive", message, log=log, names=sorted(names), paid=self._paid)

    # The budget

    def _afford(self, count: int) -> None:
        """Rollouts are needed all or not at all; dollars are checked a launch at a time. The holdout's share is kept back."""
        ctx, roster = self._ctx, self._evidence.roster
        require_prices(ctx.focus.budget, ctx.journal.spend, ctx.history.excused)
        kept = 0 if self._purpose == "holdout" else 2 * len(roster.holdout)
        need = Need(rollouts=count + kept, cases=len(roster.cases))
        if shortfall(ctx.focus.budget, ctx.journal.spend, need) == "rollouts":
            raise BudgetSpent("rollouts", need)
        self._afford_dollars()

    def _afford_dollars(self) -> None:
        need = Need(rollouts=1, cases=len(self._evidence.roster.cases))
        if shortfall(self._ctx.focus.budget, self._ctx.journal.spend, need) == "usd":
            raise BudgetSpent("usd", need)

    def _portion(self, wanted: int) -> int:
        """Under a dollar cap: one case to learn the price, then at most half of what is left, in case prices vary."""
        cap, spend = self._ctx.focus.budget.usd, self._ctx.journal.spend
        if cap is None or spend.dearest_rollout == 0 or self._ctx.workshop.evaluator.free:
            return wanted
        return max(1, int((cap - spend.reckoned()) / spend.dearest_rollout / 2)) if spend.dearest_rollout else 1

    # One launch

    def _launch(self, batch: int, sha: str, cases: Sequence[str], purpose: Purpose) -> tuple[list[str], list[str]]:
        """The cases that were scored, and those that gave an error."""
        ctx, evidence = self._ctx, self._evidence
        self._afford(len(cases))
        scored: list[str] = []
        failed: list[str] = []
        metered, cap = ctx.settings.evaluator_is_metered, ctx.focus.budget.usd
        name = f"attempt {self._at.attempt}" if sha == self._at.candidate_sha else "the best so far"
        what = f"Measuring {'the base' if sha == evidence.base_sha else name}"

        def on_results(results: list[Result]) -> None:
            left = len(cases) - len(scored) - len(failed) - len(results)
            for rollout in self.keep(batch, sha, results, purpose, left):
                (failed if evidence.usable(rollout) is None else scored).append(rollout.case)
            ctx.progress.doing(what, len(cases) - left, len(cases))
            if left and not metered:
                self._afford_dollars()

        ctx.progress.doing(what, 0, len(cases))
        limit = None if cap is None else cap - ctx.journal.spend.reckoned()
        order = Order(sha, evidence.base_sha, evidence.roster.scorer, cases, limit)
        try:
            ctx.journal.begin(self._at.model_copy(update={"rollouts": len(cases)}))
            # Second tries and the parent's checks stay here, so that a worker's own fault is never a candidate's.
            if ctx.share and purpose != "check" and self._unscored.isdisjoint((sha, case) for case in cases):
                receipts = ctx.share(order, on_results)
            else:
                receipts = launch_here(ctx.workshop, order, ctx.settings.evaluator.workers, on_results)
        except FocusError as error:
            if not isinstance(error, Trouble):  # nothing is in flight: the program never began, or the budget ended it
                ctx.journal.note(None)
            raise
        self._receipts += receipts
        self._unscored.update((sha, case) for case in Counter(cases) - Counter(scored))
        self._settle(receipts, len(scored) + len(failed))
        return scored, failed

    def _settle(self, receipts: list[Receipt], count: int) -> None:
        """A metered launch's price is known only at its end; until then its rollouts were of unknown cost."""
        spend = Spend()
        if self._ctx.settings.evaluator_is_metered and all(receipt.usd is not None for receipt in receipts):
            usd = sum(receipt.usd or 0 for receipt in receipts)
            spend = Spend(usd=usd, unpriced_rollouts=-count, dearest_rollout=usd / count if count else None)
            self._paid |= usd > 0
        self._ctx.journal.note(None, spend)
        if any(receipt.over_budget for receipt in receipts):
            raise BudgetSpent("usd", Need(usd_over=self._ctx.focus.budget.usd))

    def keep(self, batch: int, sha: str, results: list[Result], purpose: Purpose, left: int = 0) -> list[Rollout]:
        """Save results that were paid for, with `left` more still in flight."""
        rollouts = [
            Rollout(
                attempt=self._at.attempt,
                purpose=purpose,
                batch=batch,
                sha=sha,
                case=result.case,
                scores=dict(result.scores) if result.scores else None,
                cost=result.cost,
                feedback=_worth_keeping(result) if purpose != "holdout" else "",
                mark="skipped" if result.feedback == SKIPPED else None,
            )
            for result in results
        ]
        self._paid |= any(result.scores or result.cost != 0 for result in results)
        if self._ctx.settings.evaluator_is_metered:
            spend = Spend.of_rollouts([None] * len(results))
        else:
            silent = sum(bool(result.scores) and result.cost is None for result in results)
            spend = Spend.of_rollouts([result.cost for result in results]) + Spend(unpriced_scores=silent)
        self._store(rollouts, spend, self._at.model_copy(update={"rollouts": left}) if left else None)
        return rollouts

    def _mark(self, batch: int, sha: str, cases: list[str], mark: Literal["blamed", "unmeasured"]) -> None:
        blamed = mark == "blamed"
        zeros = dict.fromkeys(self._evidence.roster.focus.blocking, 0.0) if blamed else None
        said = {r.case: r.feedback for r in self._evidence.on(sha) if r.feedback} if blamed and cases else {}
        common = {"attempt": self._at.attempt, "purpose": self._purpose, "batch": batch, "sha": sha, "scores": zeros}
        why = "It keeps giving an error with this patch, and none without it. " if blamed else ""
        marks = [Rollout(**common, case=case, mark=mark, feedback=why + said.get(case, "")) for case in cases]
        if marks:
            self._store(marks, Spend(), None)

    def _store(self, rollouts: list[Rollout], spend: Spend, step: InProgress | None) -> None:
        self._ctx.journal.add_rollouts(self._evidence.name, rollouts, spend, step)
        self._evidence.add(rollouts)


def _worth_keeping(result: Result) -> str:
    return "" if result.scores and min(result.scores.values()) >= 1 else result.feedback
