"""The PR's first lines: what was confirmed, on which cases, and what to look at."""

from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.core.artifacts import Copied
from pipeline.core.confirmation.result import MAX_HOLDOUT_LOOKS, Comparison, ConfirmationResult
from pipeline.core.manifest import CaseManifest
from pipeline.core.text import plural
from pipeline.render import confirmation as words
from pipeline.render import markdown as md

DEARER = 1.2  # a rollout that costs this many times as much is worth a look
_COPIED = {
    "case_ids": ("case id", ""),
    "judge_files": ("passage", " of the evaluation's own files"),
    "evidence": ("passage", " of the cases' feedback or evidence"),
}


@dataclass(frozen=True)
class Lead:
    result: ConfirmationResult
    manifest: CaseManifest
    copied: tuple[Copied, ...]
    holdout_hidden: bool

    def verdict(self) -> str:
        result = self.result
        if result.outcome == "candidate_accepted":
            word = "The goal looks met, but no score ever varied" if result.never_varied else "The goal is met"
            return f"**{word}: {self._targets_pass()}.**"
        gain = "Its gain is confirmed" if result.confirmed else "Its gain is not confirmed"
        if result.confirmed and result.never_varied:
            gain = "It looks better, but no score ever varied"
        return f"**Partial: this is the best patch found, and it is not shown to meet the goal. {gain}.**"

    def _targets_pass(self) -> str:
        focus, count = self.manifest.focus, len(self.manifest.targets)
        criteria = "" if focus.blocking == ("pass",) else f" {md.listed(focus.blocking[:3], len(focus.blocking))}"
        if focus.gate.pass_rate < 1:
            return f"at least {focus.gate.pass_rate:.0%} of the {plural(count, 'target')} pass{criteria}"
        if count == 1:
            return f"the target {md.inert(self.manifest.targets[0])} passes{criteria}"
        return f"all {count:,} targets pass{criteria}"

    def facts(self) -> Iterator[str]:
        result = self.result
        if targets := result.score("targets"):
            named = md.listed(self.manifest.targets[:3], len(self.manifest.targets))
            yield f"**Targets** ({named}): the score goes {words.movement(targets)}."
        if others := result.score("others"):
            yield f"**{words.cases(others)}:** the score goes {words.movement(others)}."
        if targets and others and (visible := result.score("visible")) and result.design.claim != "met":
            yield f"**All {words.cases(visible)}:** the score goes {words.movement(visible)}."
        yield f"**Holdout:** {self._holdout()}"
        yield f"**Cost of a rollout:** {self._cost()}"
        yield self._method()

    def _holdout(self) -> str:
        if not (count := len(self.manifest.holdout)):
            return "none. The agent could see every case, so a patch that fits only these would score as well."
        seen = "that the agent never saw" if self.holdout_hidden else "that the agent may have been able to read"
        if figure := self.result.score("holdout"):
            measured = f"{figure.cases:,} of " if figure.cases < count else ""
            return f"the score goes {words.movement(figure)} on {measured}{plural(count, 'case')} {seen}."
        if not self.result.design.terms.holdout:
            return f"not measured, since this issue has used its {MAX_HOLDOUT_LOOKS} looks."
        if self.result.looked_at_holdout:
            return "no blocking criterion could be scored on it."
        return "not measured, since the confirmation ended before that."

    def _cost(self) -> str:
        cost, tokens = self.result.cost, self.result.tokens
        if self.manifest.free:
            return "nothing, before and after."
        known = [f"it goes {words.movement(cost, words.dollars)}" if cost else "not known in dollars"]
        known += [f"tokens go {words.movement(tokens, words.whole)}"] if tokens else []
        return "; ".join(known) + "."

    def _method(self) -> str:
        result = self.result
        if not result.scores:
            return "**Measured:** not afresh, so there is no figure."
        if result.exact:
            again = f"{result.rechecked:,} of the {plural(result.changed, 'changed case')}"
            if result.rechecked == result.changed:
                again = "every changed case"
            return f"**Measured:** exactly. The suite is deterministic, and {again} gave the same again on both sides."
        return (
            f"**Measured:** afresh, with {plural(result.bought, 'rollout')} of the base and the patch in turn. "
            "± gives a 95% interval."
        )

    def warnings(self) -> Iterator[str]:
        result = self.result
        if not result.confirmed:
            yield f"**Not confirmed.** {md.prose(words.reason(result))}"
        if result.never_varied:
            yield f"**Nothing varied.** {words.NEVER_VARIED}"
        for drop in result.drops:
            yield f"**A regression across the suite.** {words.drop_sentence(drop, md.inert(drop.criterion or ''))}"
        yield from self._holdout_gap()
        for copied in self.copied:
            noun, source = _COPIED[copied.what]
            yield f"**It may special-case the cases.** {md.inert(copied.path)} adds {plural(copied.count, noun)}{source}."
        if dearer := _dearer(result.cost, "costs") or _dearer(result.tokens, "uses"):
            yield f"**It is dearer.** {dearer}"
        if result.flaky:
            flaky = ", ".join(map(md.inert, result.flaky))
            yield f"**Flaky cases.** The suite counted as deterministic, but results varied on one commit: {flaky}."

    def _holdout_gap(self) -> Iterator[str]:
        visible, holdout = self.result.score("visible"), self.result.score("holdout")
        if not (visible and holdout and visible.change.value > 0):
            return
        expected = min(visible.change.value, 1 - holdout.before.value)  # cases that already pass cannot gain
        at_most = holdout.change.value + (holdout.change.margin or 0)
        if holdout.change.value < expected / 2 and at_most < expected:
            gains = f"{words.change(visible.change)} on the visible cases, but {words.change(holdout.change)}"
            yield f"**The gain may not carry over.** It is {gains} on the holdout."


def _dearer(usage: Comparison | None, verb: str) -> str:
    if not usage or usage.change.value <= (usage.change.margin or 0) or usage.after.value < DEARER * usage.before.value:
        return ""
    if not usage.before.value:
        return "A rollout was free, and no longer is."
    what = "as much" if verb == "costs" else "as many tokens"
    return f"A rollout {verb} {round(usage.after.value / usage.before.value, 1):g} times {what}."
