"""What one rollout costs, in dollars or in tokens, before and after a patch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import fsum
from typing import Literal

from pipeline.core.confirmation.means import Depths
from pipeline.core.confirmation.result import Comparison
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.confirmation.statistics import Pair, Pairs, compare
from pipeline.core.rollouts import Rollout, RolloutKey

Unit = Literal["cost", "tokens"]


def usage(fresh: FreshSamples, depths: Depths, exact: bool, unit: Unit) -> Comparison | None:
    """What gateways metered overrules what the evaluator reports. None where neither is known."""
    purpose = "recheck" if exact else "confirmation"
    visible = [each for each in fresh.rollouts if each.purpose in (purpose, "twin")]
    pairs = _metered(fresh, visible, unit) or _reported(fresh, _searched(fresh) if exact else visible, depths, unit)
    return compare(pairs, scores=False) if pairs else None


def _searched(fresh: FreshSamples) -> list[Rollout]:
    """A deterministic suite is not run again in full."""
    round_data, attempt = fresh.subject.round_data, fresh.subject.attempt
    keys = RolloutKey(0, "gate", fresh.shas["base"]), RolloutKey(attempt, "gate", fresh.shas["candidate"])
    return [rollout for key in keys for rollout in round_data.filed_under(key)]


def _reported(fresh: FreshSamples, rollouts: Iterable[Rollout], depths: Depths, unit: Unit) -> Pairs:
    amounts: dict[tuple[str, str], list[float]] = defaultdict(list)
    for rollout in rollouts:
        if rollout.scores and (amount := getattr(rollout, unit)) is not None:
            amounts[rollout.sha, rollout.case].append(amount)
    base, candidate = fresh.shas["base"], fresh.shas["candidate"]
    by_case = (list(map(Pair, amounts[base, case][:depth], amounts[candidate, case])) for case, depth in depths.items())
    return list(filter(None, by_case))


def _metered(fresh: FreshSamples, rollouts: Iterable[Rollout], unit: Unit) -> Pairs:
    """A gateway knows only a whole launch, so each block that ran the same cases on both sides gives one pair."""
    blocks: dict[int, dict[str, list[Rollout]]] = defaultdict(lambda: defaultdict(list))
    for rollout in rollouts:
        blocks[rollout.batch][rollout.sha].append(rollout)
    pairs = []
    for block in blocks.values():
        base, candidate = block[fresh.shas["base"]], block[fresh.shas["candidate"]]
        before, after = _per_rollout(base, unit), _per_rollout(candidate, unit)
        if before is not None and after is not None and _cases(base) == _cases(candidate):
            pairs.append(Pair(before, after))
    return [pairs] if pairs else []


def _cases(rollouts: Iterable[Rollout]) -> set[str]:
    return {rollout.case for rollout in rollouts if rollout.paid}


def _per_rollout(rollouts: Sequence[Rollout], unit: Unit) -> float | None:
    totals = [getattr(rollout, unit) for rollout in rollouts if rollout.mark == "usage"]
    count = sum(rollout.paid for rollout in rollouts)
    return fsum(totals) / count if totals and count and None not in totals else None
