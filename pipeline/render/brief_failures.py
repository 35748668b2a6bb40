"""The brief's sections on the criteria and on the failing cases."""

from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.core.scores import RELIABLE
from pipeline.core.text import plural, some
from pipeline.render.markdown import code, fenced, table, within

ROOM = 40_000  # characters, for all groups
MIN_FEEDBACK = 600
MAX_CRITERIA = 100
Facts = dict[str, Any]


def criteria_sections(facts: Facts) -> Iterator[str]:
    def cell(side: Facts) -> str:
        return f"{side['mean']:.2f} over {side['cases']:,}" if side["cases"] else "none"

    criteria = facts["criteria"]
    if len(criteria) < 2:
        return
    rows = [
        [code(each["name"]), "yes" if each["blocking"] else "no", cell(each["failing"]), cell(each["passing"])]
        for each in criteria[:MAX_CRITERIA]
    ]
    yield "## Criteria\n\n" + table(["Criterion", "Blocks", "Mean on failing cases", "Mean on passing cases"], rows)
    if len(criteria) > MAX_CRITERIA:
        yield f"… and {len(criteria) - MAX_CRITERIA:,} more."
    if telling := [each["name"] for each in criteria if each["telling"]]:
        yield f"Low where cases fail, though not blocking: {_names(telling)}. The cause may lie there, so look at that first."


def failing_sections(facts: Facts) -> Iterator[str]:
    entries, groups = {entry["case"]: entry for entry in facts["failing"]}, facts["groups"]
    yield "## Failing cases"
    if not entries:
        yield (
            "None fails." if facts["deterministic"] or facts["revision"] else "None fails steadily: look for flakiness."
        )
    if facts["scheduled_case"]:
        yield f"Work on this one now; it is one of {facts['failing_count']:,}."
    if any(entry["evidence_file"] for entry in entries.values()):
        yield (
            "The files named here are in the folder `$FOCUS_EVIDENCE`. Each has the whole feedback and evidence of one rollout "
            "on the commit that the workspace starts from. This brief has only excerpts, so read a file of each group "
            "before you edit, if you can."
        )
    for group in groups:  # half of the room is shared evenly, so that a large group cannot crowd out a small one
        room = int(ROOM / 2 * (1 / len(groups) + len(group["cases"]) / len(entries)))
        yield from _group(group["kind"], [entries[case] for case in group["cases"]], room, facts)
    if not facts["scheduled_case"] and facts["failing_count"] > len(entries):
        yield f"{facts['failing_count'] - len(entries):,} more fail, and are not listed."


def _names(criteria: Sequence[str]) -> str:
    return some(map(code, criteria), 8)


def _group(kind: str, entries: Sequence[Facts], room: int, facts: Facts) -> Iterator[str]:
    yield _heading(kind, entries)
    shared = entries[0]["feedback"] if kind == "alike" else ""
    if shared:
        same = all(entry["feedback"] == shared for entry in entries)
        said = "The feedback of each:" if same else "The first one's feedback, which the others resemble:"
        yield f"{said}\n\n{fenced(shared, min(2100, max(MIN_FEEDBACK, room // 4)))}"
    common = _common_lines(entries)
    if common:
        yield "The evidence of each has these lines, which the excerpts below leave out:"
        yield fenced("\n".join(common), 2400)
    lines = [_line(entry, facts) for entry in entries]
    for_details = max(room - sum(map(len, lines)), room // 2)
    limit = max(MIN_FEEDBACK, for_details // len(entries) // 2)
    parts: list[str] = []
    for entry, line in zip(entries, lines, strict=True):
        details = [fenced(entry["feedback"], limit)] if entry["feedback"] not in ("", shared) else []
        own = "\n".join(text for text in entry["excerpt"].split("\n") if text not in common)
        details += [fenced(own, 2400)] if own else []
        described = "\n\n".join([line, *details])
        for_details -= len(described) - len(line)
        parts.append(described if for_details >= 0 or not parts else line)
    yield from within(parts, max(room, len(parts[0])), len(parts))


def _common_lines(entries: Sequence[Facts]) -> list[str]:
    first, *others = (entry["excerpt"].split("\n") for entry in entries)
    shared = set(first).intersection(*others) if others else set()
    return [line for line in first if line and line in shared]


def _heading(kind: str, entries: Sequence[Facts]) -> str:
    cases, low = plural(len(entries), "case"), entries[0]["low"]
    if kind == "noise":
        return (
            f"### Perhaps only noise: {cases}\n\nThese passed on the base, and have too few failures to tell a break from "
            "bad luck. Leave them unless the evidence points to the patch."
        )
    if kind == "mixed":
        return f"### Other failures: {cases}"
    likeness = " that fail alike" if kind == "alike" and entries[0]["feedback"] else ""
    return f"### {cases}{likeness}, low on {_names(low)}" if low else f"### {cases}{likeness}"


def _line(entry: Facts, facts: Facts) -> str:
    names = sorted(entry["scores"], key=lambda name: (name not in facts["blocking"], name not in entry["low"]))
    scores = ", ".join(within((f"{code(name)} {entry['scores'][name]:.9g}" for name in names), 600, len(names)))
    worse = "passed on the base" if entry["maybe_noise"] else "worse than on the base"
    role = "a target" if entry["target"] else worse if entry["regressed"] else "not a target"
    file = f" File: `{entry['evidence_file']}`" if entry["evidence_file"] else ""
    return f"- {code(entry['case'], 500)} ({role}): {scores} over {plural(entry['rollouts'], 'rollout')}.{_why(entry)}{file}"


def _why(entry: Facts) -> str:
    """What the means do not show: that some rollouts pass, or that the case is listed for a drop."""
    why = ""
    if 0 < entry["passing_rollouts"] < entry["rollouts"]:
        why = (
            f" Only {entry['passing_rollouts']:,} of the {entry['rollouts']:,} reach the bar, "
            f"and {RELIABLE:.0%} must, whatever the mean."
        )
    for drop in entry["drops"]:
        why += f" {code(drop['criterion'])} fell from {drop['before']:g} on the base, which blocks the goal."
    return why
