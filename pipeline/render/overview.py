"""Where an issue stands: whether the goal is met, the gain, the spend against the budget, and what to do.

`focus status` and the report both say it in these words. The state and the next step are those that `decide` gave.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from pipeline.core.artifacts import Baseline, Confirmation
from pipeline.core.confirmation.result import ConfirmationResult, Interval
from pipeline.core.contract import Budget
from pipeline.core.decide import best_on_offer
from pipeline.core.lease import InProgress
from pipeline.core.spend import Spend
from pipeline.core.stage_errors import ERROR_RULES
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.core.step import ObservedPR
from pipeline.core.text import plural
from pipeline.record.situation import Situation
from pipeline.render import confirmation
from pipeline.render.headline import Headline, headline

MET, LOOKS_MET = "The goal is met", "The goal looks met, but no score ever varied"
NOT_MET, NOT_CONFIRMED = "The goal is not met", "The goal is not confirmed yet"
# confirmed, unconfirmed: a confirmation measured it. exact, estimate: only the search has.
Basis = Literal["confirmed", "unconfirmed", "exact", "estimate"]
_BASIS_SAYS: dict[Basis, str] = {
    "confirmed": " A fresh measurement confirms the gain.",
    "unconfirmed": " That is measured afresh, but the patch was not confirmed.",
    "exact": "",
    "estimate": " That is the search's own estimate, and may be too high.",
}


@dataclass(frozen=True)
class Gain:
    """What one patch does to the mean blocking score of the base that it was made on, over all visible cases."""

    attempt: int
    before: float
    after: float
    margin: float | None  # half the width of the change's 95% interval, which only a confirmation gives
    basis: Basis
    merged_pr: int | None

    def __str__(self) -> str:
        who = f"PR {self.merged_pr}, now merged, took" if self.merged_pr else f"Attempt {self.attempt} takes"
        after = f"about {self.after:.2f}" if self.basis == "estimate" else f"{self.after:.2f}"
        change = confirmation.change(Interval(value=self.after - self.before, margin=self.margin))
        return f"{who} the score from {self.before:.2f} to {after} ({change}).{_BASIS_SAYS[self.basis]}"


@dataclass(frozen=True)
class Overview:
    state: IssueState
    spend: Spend
    situation: Situation

    # The goal

    @property
    def goal_met(self) -> bool:
        return self.goal.title in (MET, LOOKS_MET)

    @property
    def goal(self) -> Headline:
        baseline, focus = self.state.graph.baseline, self.situation.focus
        if not baseline:
            return Headline("Nothing is measured yet", "The first run measures the base.")
        if focus and focus.digest != baseline.focus_digest:
            return Headline("The goal is not measured yet", "The contract was edited after the last measurement.")
        return (
            self._goal_met_by_base()
            or self._goal_met_by_patch()
            or Headline(NOT_MET, "Neither the base nor any patch on it is shown to meet it.")
        )

    def _goal_met_by_base(self) -> Headline | None:
        graph, controls = self.state.graph, self.state.controls
        if controls.base_met:
            checked = graph.base_confirmations.get(len(graph.baselines))
            return Headline(_met(checked.of(Confirmation).result if checked else None), "The base meets it.")
        if graph.base_awaits_confirmation or controls.remeasure:
            return Headline(NOT_CONFIRMED, "The base seems to meet it, and is due to be measured afresh.")
        return None

    def _goal_met_by_patch(self) -> Headline | None:
        """Only by one on the latest baseline: an earlier base's verdict says nothing of this one."""
        graph = self.state.graph
        for attempt in reversed(graph.attempts.values()):
            if attempt.baseline is graph.baseline and attempt.outcome == "candidate_accepted":
                return self._goal_met_by(attempt)
            if attempt.is_open and attempt.gate and not (attempt.outcome or attempt.revises):
                return Headline(
                    NOT_CONFIRMED, f"Attempt {attempt.number} seems to meet it, and is due to be measured afresh."
                )
        return None

    def _goal_met_by(self, attempt: Attempt) -> Headline:
        pr, title = self._pr_holding(attempt), _met(attempt.confirmation)
        if not pr:
            return Headline(title, f"Attempt {attempt.number} meets it, and has no PR yet.")
        if pr.state == "closed":
            return Headline(NOT_MET, f"Attempt {attempt.number} met it, but PR {pr.number} was closed without a merge.")
        merged = "merged" if pr.state == "merged" else "not merged yet"
        return Headline(title, f"Attempt {attempt.number} meets it, and its PR {pr.number} is {merged}.")

    def _pr_holding(self, attempt: Attempt) -> ObservedPR | None:
        return next((pr for pr in self.situation.prs if self.state.prs.offered.get(pr.number) is attempt), None)

    @property
    def open_pr(self) -> ObservedPR | None:
        return next((pr for pr in self.situation.prs if pr.state == "open"), None)

    # The gain

    @property
    def _best(self) -> Attempt | None:
        """The best patch that is still on offer: its PR, if it has one, is neither merged nor closed."""
        best = self.state.graph.best_to_offer
        pr = self._pr_holding(best) if best else None
        return None if pr and pr.state != "open" else best

    @property
    def gains(self) -> list[Gain]:
        """Of each merged PR, and then of the best patch since."""
        offered = self.state.prs.offered
        merged = [pr.number for pr in self.situation.prs if pr.state == "merged" and pr.number in offered]
        gains = [self._gain(offered[number], number) for number in merged]
        best = self._best or (self.state.prs.offered.get(self.open_pr.number) if self.open_pr else None)
        return [*gains, self._gain(best, None)] if best else gains

    def _gain(self, attempt: Attempt, merged_pr: int | None) -> Gain:
        result = attempt.confirmation
        figure = result.score("visible") if result else None
        if result and figure and (result.rechecked or not result.exact):  # or else it only repeats the search
            basis: Basis = "confirmed" if result.confirmed else "unconfirmed"
            return Gain(attempt.number, figure.before.value, figure.after.value, figure.change.margin, basis, merged_pr)
        before = attempt.baseline.of(Baseline).score
        after = min(1.0, max(0.0, before + attempt.gain_over_base))
        exact = _is_exact(attempt) and not self.state.confirmations.flaky
        return Gain(attempt.number, before, after, None, "exact" if exact else "estimate", merged_pr)

    @property
    def gain_text(self) -> str:
        if gains := self.gains:
            return " ".join(map(str, gains))
        if baseline := self.state.graph.baseline:
            return f"No gain. The base scores {baseline.of(Baseline).score:.2f}."
        return "No gain."

    # The cost

    @property
    def budget(self) -> Budget | None:
        """With the default cap on rollouts filled in, once the cases are known."""
        if not self.situation.focus:
            return None
        budget, latest = self.situation.focus.budget, self.state.graph.baseline
        if not latest:
            return budget
        cases = latest.of(Baseline).cases + latest.of(Baseline).held_out
        return budget.model_copy(update={"rollouts": budget.rollout_cap(cases)})

    @property
    def cost_text(self) -> str:
        return "; ".join(self._costs())

    def _costs(self) -> Iterator[str]:
        budget = self.budget
        yield dollars(self.spend, budget.usd if budget else None)
        yield _used(self.state.graph.attempts_used, budget.attempts if budget else None, "attempt")
        yield _used(self.spend.rollouts, budget.rollouts if budget else None, "rollout")

    # What happens next

    @property
    def has_dead_run(self) -> bool:
        return self.situation.lease is not None and not self.situation.lease_is_live

    @property
    def why(self) -> str:
        situation, lease = self.situation, self.situation.lease
        sentences = [situation.says] if situation.at_rest or situation.unrecorded else []
        if lease and situation.lease_is_live:
            sentences.append(f"A run holds the lease{_in_stage(lease.step)}.")
        elif lease:
            sentences.append(
                f"The last run died{_in_stage(lease.step)}. Its lease ran out at {utc(lease.expires)}, "
                "and what it had saved is kept."
            )
        news = self.state.controls.wait or self.state.news.latest
        return " ".join(sentences) or (str(headline(news)) if news else "Nothing is measured yet.")

    @property
    def next_run(self) -> str:
        """Empty where it is not known."""
        situation = self.situation
        if situation.at_rest:
            return "Does nothing, and pays for nothing."
        if self.has_dead_run:
            return "Takes over, and goes on from the saved work."
        return "Records this, and goes on if it can." if situation.unrecorded else situation.says

    @property
    def to_do(self) -> str:
        match self.situation.state:
            case "working":
                return self._to_do_while_working()
            case "waiting":
                return "Mend the environment, so that the probe passes."
            case "awaiting_review" | "no_active_focus" if self.open_pr:
                return f"Review PR {self.open_pr.number}, then merge it, close it or request changes."
            case "budget_spent" if self.situation.focus and best_on_offer(self.state, self.situation.focus):
                return f"{self.situation.says} Or run `focus offer` to open the best patch as a PR.".strip()
            case "no_active_focus":
                return "Nothing." if self.goal_met else "To go on, have the issue open with `status: active`."
        return self.situation.says or "Run `focus status`."  # `decide` names the remedy with the cause

    def _to_do_while_working(self) -> str:
        error = self.state.failures.error
        if self.situation.lease_is_live:
            return "Nothing: a run is at work. `focus pause` stops it."
        if self.has_dead_run:
            return "Look in that run's log for why it died. Then run `focus run`, or wait for the scheduled run."
        if error and ERROR_RULES[error.error].needs_person:
            return "Mend the cause of the error, then run `focus run`."
        return "Run `focus run`, or wait for the scheduled run."


def _met(result: ConfirmationResult | None) -> str:
    return LOOKS_MET if result and result.never_varied else MET


def _is_exact(attempt: Attempt) -> bool:
    """Whether every verdict from the base to this attempt is."""
    step: Attempt | None = attempt
    while step and step.gate:
        verdict = step.gate.verdict
        if not (verdict.method.deterministic if verdict.method else verdict.margin == 0):
            return False
        step = step.parent
    return True


def dollars(spend: Spend, cap: float | None) -> str:
    """Unknown cost is never shown as zero."""
    spent = _usd(spend.usd)
    if spend.unpriced_turns or spend.unpriced_rollouts:
        spent = f"at least {spent}" if spend.usd else "an unknown amount"
    return spent if cap is None else f"{spent} of at most {_usd(cap)}"


def _usd(amount: float) -> str:
    return f"${amount:,.{4 if 0 < amount < 0.01 else 2}f}"


def _used(count: int, cap: int | None, noun: str) -> str:
    return plural(count, noun) if cap is None else f"{count:,} of {plural(cap, noun)}"


def _in_stage(step: InProgress | None) -> str:
    return f", in the {step.stage} stage" if step else ""


def utc(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
