"""Filling a request for rollouts: never one that is stored, and never an error taken for a zero."""

import time
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pipeline.core.checkpoint import RunError
from pipeline.core.evidence import Evidence, Purpose, Rollout, sides
from pipeline.core.gate.protocol import Reply, Request
from pipeline.core.lease import InProgress
from pipeline.core.result import Scores
from pipeline.core.spend import Spend
from pipeline.core.text import plural, some, without_lines
from pipeline.core.trouble import RULES, Trouble
from pipeline.stages.context import Context
from pipeline.stages.till import Place, Till

TRIES = 3
SPREAD = (
    0.99,
    0.5,
    0.25,
    0.75,
)  # where in the list single cases are tried, so that a few bad ones do not stand for all


class Buyer:
    """Buys for one step. Each place in a numbered batch is filled once, whatever the number of restarts."""

    def __init__(
        self, ctx: Context, at: InProgress, evidence: Evidence, purpose: Purpose, parent_sha: str | None = None
    ) -> None:
        self.till = Till(ctx, at, evidence, kept_back=0 if purpose == "holdout" else 2 * len(evidence.roster.holdout))
        self._at, self._evidence, self._purpose = at, evidence, purpose
        self._shas = sides(evidence.base_sha, parent_sha, at.candidate_sha)
        error = ctx.history.error and ctx.history.error.of(RunError)
        self._canary = bool(error and RULES[error.error].canary)
        self._asked = self._unmeasured = 0
        self._may_run_whole = ctx.workshop.evaluator.may_run_whole  # its log may then tell of holdout cases

    def answer(self, batch: int, request: Request) -> Reply:
        return {side: self.buy(batch, self._shas[side], cases) for side, cases in request.items()}

    def buy(self, batch: int, sha: str, cases: Sequence[str]) -> list[Scores | None]:
        place = Place(self._purpose, batch, sha)

        def stored() -> tuple[list[Scores | None], list[str]]:
            return self._evidence.answers(self._at.attempt, *place, cases)

        answers, owed = stored()
        self._asked += len(cases)
        if not owed:
            return answers
        tried = Counter(rollout.case for rollout in self._evidence.on(sha))
        if not self._at.attempt and all(tried[case] for case in cases):
            self._evidence.require_criteria()
        self.till.afford(len(owed))
        blamed = self._fill(place, sorted(owed, key=tried.__getitem__) if self._canary else owed)
        answers, owed = stored()
        if not owed:
            return answers
        self._mark(place, [case for case in owed if case in blamed], "blamed")
        self._give_up_on(place, [case for case in owed if case not in blamed], len(cases))
        return stored()[0]

    def _fill(self, place: Place, cases: list[str]) -> set[str]:
        """Launch until each case has its scores or has failed `TRIES` times. Gives the failures that are the candidate's
        own: those that recur while the parent, run in turn with it, works."""
        evidence, owed, strikes, dry = self._evidence, Counter(cases), Counter[str](), 0
        in_turn = place.sha == self._at.candidate_sha and place.purpose != "brief"
        parent_works, vouched, most_dry = True, set[str](), 1 + len(SPREAD) if in_turn else TRIES
        while dry < most_dry and (
            todo := sorted((c for c in owed.elements() if strikes[c] < TRIES), key=strikes.__getitem__)
        ):
            ask, twinned = (todo[:1], False) if self._canary else evidence.repeats.next_launch(todo)
            if dry:
                least = [case for case in todo if strikes[case] == strikes[todo[0]]]
                ask, twinned = [least[int(SPREAD[dry - 1] * len(least))]], False
            ask = ask[: self.till.portion(len(ask))]
            doubted = [case for case in dict.fromkeys(ask) if (dry or strikes[case]) and evidence.scored_on_base(case)]
            if in_turn and doubted:
                worked, _ = self.till.launch(Place("check", place.batch, self._shas["parent"]), doubted)
                vouched.update(worked)
                parent_works &= len(worked) == len(doubted)
                if dry and not worked:
                    break
            time.sleep(0.1 * max(dry, strikes[ask[0]]))  # a moment for a rate limit to lift
            scored, failed = self.till.launch(place, ask, twinned=twinned)
            owed -= Counter(scored)
            strikes.update(set(failed if scored else failed or ask[:1]))
            for case in scored:  # only failures in a row count
                strikes.pop(case, None)
            dry = 0 if scored else dry + 1
            self._canary &= not scored
            if not self._at.attempt and failed and len(ask) > 1:
                evidence.require_criteria()
            if self._canary and not in_turn:
                break
        if not (parent_works and vouched):
            return set()
        return {case for case in owed if evidence.scored_on_base(case) and (dry >= most_dry or case in vouched)}

    def _give_up_on(self, place: Place, cases: list[str], asked: int) -> None:
        """Go on without these places, unless too much rests on them."""
        evidence, roster = self._evidence, self._evidence.roster
        # A case that the baseline could not measure either is no news.
        news = [
            case for case in cases if not self._at.attempt or place.purpose != "gate" or evidence.scored_on_base(case)
        ]
        self._unmeasured += len(news)
        targets = set(cases).intersection(roster.targets)
        blank = sum(not fact.samples for fact in evidence.facts(place.sha).values()) if cases else 0
        too_many = self._unmeasured * 10 > self._asked or blank * 10 > len(roster.open_cases)
        if cases and (len(news) == asked or (place.purpose == "gate" and (targets or too_many))):
            raise self._inconclusive(place.sha, targets or set(cases), bool(targets))
        self._mark(place, cases, "unmeasured")

    def _inconclusive(self, sha: str, names: set[str], are_targets: bool) -> Trouble:
        roster, receipts = self._evidence.roster, self.till.receipts
        theirs = [rollout for rollout in self._evidence.on(sha) if rollout.case in names]
        absent = {
            name for rollout in theirs if rollout.scores for name in roster.focus.blocking if name not in rollout.scores
        }
        problem = next(
            (receipt.problem for receipt in receipts if receipt.problem), "The evaluator gave errors, or no result."
        )
        cause = f"{problem} Mend it; the next run tries one case first."
        if absent:
            cause = f"They have no score for {some(sorted(absent))}; narrow `targets` to the cases that do."
        if self._purpose == "holdout":
            return Trouble("inconclusive", f"The holdout cases could not be measured. {cause}", paid=self.till.paid)
        what = plural(len(names), "target" if are_targets else "case")
        errors = dict.fromkeys(f"{rollout.case}: {rollout.feedback}" for rollout in theirs[-5:] if rollout.feedback)
        logs = [] if roster.holdout and self._may_run_whole else [receipt.log for receipt in receipts[-1:]]
        log = without_lines("\n".join([*errors, *logs]), roster.holdout)
        message = f"{what} could not be measured, so nothing was scored. {cause}"
        return Trouble("inconclusive", message, log=log, names=sorted(names), paid=self.till.paid)

    def _mark(self, place: Place, cases: list[str], mark: Literal["blamed", "unmeasured"]) -> None:
        if not cases:
            return
        zeros, said = None, dict.fromkeys(cases, "")
        if mark == "blamed":
            zeros = dict.fromkeys(self._evidence.roster.focus.blocking, 0.0)
            errors = {rollout.case: rollout.feedback for rollout in self._evidence.on(place.sha) if not rollout.scores}
            said = {
                case: f"It keeps giving an error with this patch, and none without. {errors.get(case, '')}"
                for case in cases
            }
        marks = [
            Rollout(attempt=self._at.attempt, **place._asdict(), case=c, scores=zeros, mark=mark, feedback=said[c])
            for c in cases
        ]
        self.till.store(marks, Spend(), None)
