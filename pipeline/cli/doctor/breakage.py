"""Does the evaluator measure the checkout that it is given? Break the files that an agent may edit, and see."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from pipeline.cli.base_inspector import BaseInspector
from pipeline.cli.doctor.rows import Finding
from pipeline.core.policy import Patterns, Policy
from pipeline.core.result import Result
from pipeline.core.text import some
from pipeline.git.repo import EXECUTABLE, FILE

MAX_TRIALS = 4
_BROKEN_CONTENT = b")( ]} broken by focus doctor\n"
# Breaking one of these stops the runner itself, wherever it takes the code from.
_MANIFESTS = ("package.json", "tsconfig*.json", "*.config.*", "pyproject.toml", "setup.cfg", "tox.ini")
_FIX = (
    "It may be measuring another copy, such as an install from your own checkout, a plain `pip install .` or a build "
    'made on the base. Have [setup] run `pip install -e .`, or set `env = { PYTHONPATH = "src" }`, or build in the '
    "evaluator's command. If no case uses these files, correct `allow`."
)


def breakage(inspector: BaseInspector, policy: Policy, before: Sequence[Result]) -> Finding:
    """Whole folders are broken at once, since a healthy evaluator need not use any one file."""
    files = inspector.checkouts.files(inspector.tree)
    editable = [
        path for path, entry in files.items() if entry.mode in (FILE, EXECUTABLE) and not policy.objection(path)
    ]
    if not editable:
        return "FAIL", "The agent may edit no file of the base. Correct `allow` and `forbid`, here or in the Focus."
    groups = _by_top_folder(editable)
    names = sorted(groups, key=lambda name: -len(groups[name]))
    apart = 0 if inspector.may_cost else MAX_TRIALS - 1
    scored = [result for result in before if result.scores]
    seen: dict[str, list[str]] = defaultdict(list)
    for trial in filter(None, [*([name] for name in names[:apart]), names[apart:]]):
        edits = {
            path: inspector.repo.blob(_BROKEN_CONTENT, files[path].mode) for name in trial for path in groups[name]
        }
        after, _ = inspector.measure([result.case for result in scored], inspector.repo.edit(inspector.tree, edits))
        seen[_noticed(scored, after, inspector.evaluator.deterministic)] += trial
    return _finding(seen, names, inspector.may_cost)


def _by_top_folder(editable: list[str]) -> dict[str, list[str]]:
    """Manifests are left out, unless there is nothing else."""
    manifests = Patterns(_MANIFESTS)
    groups: dict[str, list[str]] = defaultdict(list)
    for path in [path for path in editable if not manifests.match(path)] or editable:
        groups[path.partition("/")[0] + "/" if "/" in path else "the top folder"].append(path)
    return groups


def _finding(seen: dict[str, list[str]], names: list[str], may_cost: bool) -> Finding:
    """`seen` holds the folders' names, by whether the evaluator noticed that they were broken."""
    if seen["yes"] and not (missed := seen["no"] + seen["perhaps"]):
        return "ok", f"the evaluator notices broken files in {some(seen['yes'])}"
    if seen["yes"]:
        return "warn", f"The evaluator notices broken files in {some(seen['yes'])}, but not in {some(missed)}. {_FIX}"
    if seen["perhaps"] or may_cost:
        return "warn", f"These cases cannot show whether the evaluator notices broken files in {some(names)}."
    return "FAIL", f"With the editable files in {some(names)} broken, the evaluator's scores did not fall. {_FIX}"


def _noticed(before: Sequence[Result], after: Sequence[Result], deterministic: bool) -> Literal["yes", "no", "perhaps"]:
    now = {result.case: sum(result.scores.values()) for result in after if result.scores}
    was = {result.case: sum(result.scores.values()) for result in before if result.scores}
    fell, rose = (sum(sign * (was[case] - now[case]) > 0 for case in now) for sign in (1, -1))
    # Under noise alone, falls and rises are about as many: this is a sign test at two standard deviations.
    if len(now) < len(was) or (fell if deterministic else fell - rose >= 2 * max(fell + rose, 1) ** 0.5):
        return "yes"
    return "perhaps" if not any(was.values()) or (fell and not any(now.values())) else "no"
