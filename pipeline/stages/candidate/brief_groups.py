"""What the failing cases have in common: groups that look alike, and how each criterion sets them apart."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pipeline.core.contract import Focus
from pipeline.core.holdout import own_name
from pipeline.core.scores import CaseResult, CaseResults, case_passes, mean, rounded

MAX_GROUPS = 12  # besides those of mixed failures and of possible noise
TELLING_GAP = 0.2  # between a criterion's means on the passing and on the failing cases
_PARTICULARS = re.compile(r"""(?<!\w)'[^'\n]*'(?!\w)|"[^"\n]*"|`[^`\n]*`|\d+""")

Entry = dict[str, Any]


def low_criteria(result: CaseResult, criteria: Mapping[str, Entry], focus: Focus) -> list[str]:
    """The blocking ones that the case fails, and the others on which it stands out. `criteria` are as below, by name."""

    def is_low(name: str) -> bool:
        if name in focus.blocking:
            return not case_passes(result.samples, [name], focus.gate.pass_score)
        return _stands_out(name, result.criterion_mean(name) or 0.0, criteria[name]["passing"], focus)

    return list(filter(is_low, result.criteria))


def _stands_out(name: str, score: float, passing: Entry, focus: Focus) -> bool:
    """Whether it is well under what passing cases get. A preset's `pass` only sums up the other criteria."""
    usual: float = passing["mean"] if passing["cases"] else focus.gate.pass_score
    return name not in (*focus.blocking, "pass") and rounded(usual - score) >= TELLING_GAP


def failure_groups(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    """`kind` is "alike" for the same low criteria and like feedback, "criteria" for the first alone, "mixed" or "noise"."""
    groups = _ranked_groups([entry for entry in entries if not entry["maybe_noise"]])
    mixed = [entry for _, group in groups[MAX_GROUPS:] for entry in group]
    noise = [entry for entry in entries if entry["maybe_noise"]]
    return [
        {"kind": kind, "cases": [entry["case"] for entry in group]}
        for kind, group in [*groups[:MAX_GROUPS], ("mixed", mixed), ("noise", noise)]
        if group
    ]


def _ranked_groups(entries: Sequence[Entry]) -> list[tuple[str, list[Entry]]]:
    """Those with a target or a regression first, and then the largest."""

    def rank(group: list[Entry]) -> tuple[bool, int]:
        return not any(entry["target"] or entry["regressed"] for entry in group), -len(group)

    alike = _grouped(entries, with_feedback=True)
    single = [group[0] for group in alike if len(group) == 1]
    groups = [("alike", group) for group in alike if len(group) > 1]
    groups += [("criteria", group) for group in _grouped(single, with_feedback=False)]
    return sorted(groups, key=lambda each: rank(each[1]))


def _grouped(entries: Sequence[Entry], with_feedback: bool) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[frozenset(entry["low"]), _wording(entry) if with_feedback else ""].append(entry)
    return list(groups.values())


def _wording(entry: Entry) -> str:
    """The feedback without the case's name, numbers and quoted values."""
    names = "|".join(map(re.escape, (entry["case"], own_name(entry["case"]))))
    return " ".join(_PARTICULARS.sub("", re.sub(rf"(?<!\w)(?:{names})(?!\w)", "", entry["feedback"])).split())


def criteria_facts(results: CaseResults, failing: Collection[str], focus: Focus) -> list[dict[str, Any]]:
    """Every criterion: the blocking ones, then those that are `telling`, since they are low where cases fail."""
    means: dict[str, dict[str, list[float]]] = defaultdict(lambda: {"failing": [], "passing": []})
    for case, result in results.items():
        for name in result.criteria:
            means[name]["failing" if case in failing else "passing"].append(result.criterion_mean(name) or 0.0)

    def facts(name: str) -> dict[str, Any]:
        sides = {side: {"cases": len(each), "mean": round(mean(each), 3)} for side, each in means[name].items()}
        telling = bool(means[name]["failing"]) and _stands_out(name, sides["failing"]["mean"], sides["passing"], focus)
        return {"name": name, "blocking": name in focus.blocking, "telling": telling, **sides}

    return sorted(map(facts, means), key=lambda each: (not each["blocking"], not each["telling"]))
