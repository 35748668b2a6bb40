"""Can every program's cost be known, as `budget.usd` needs?"""

from collections.abc import Sequence

from pipeline.cli.doctor.rows import Finding
from pipeline.core.result import Result
from pipeline.core.settings import Settings
from pipeline.core.text import some
from pipeline.programs.agent import PRESETS


def budget(settings: Settings, usd: float | None, results: Sequence[Result]) -> Finding:
    unknown, unsure = _unmetered(settings, results)
    fix = "Give its gateways `prices` and no `network`"
    if usd is None:
        able = f"To set one, the cost of {some(unknown)} must be known. {fix}." if unknown else "You can set one."
        return "ok", f"The Focus has no `budget.usd`, so only attempts and rollouts are capped. {able}"
    if unknown:
        return "FAIL", f"`budget.usd` cannot be kept: the cost of {some(unknown)} is unknown. {fix}, or remove `usd`."
    if unsure:
        return "warn", f"`budget.usd` holds only if {some(unsure)} reports its `cost`. {fix}, to be sure."
    return "ok", f"every program's cost is metered or reported, so ${usd:,.2f} can be kept"


def _unmetered(settings: Settings, results: Sequence[Result]) -> tuple[list[str], list[str]]:
    """The programs whose cost cannot be known, and those whose cost is known only if they report it."""
    unmetered = [agent for agent in settings.agents if not (agent.gateways and settings.is_metered(agent))]
    unknown = [f"agent {agent.name}" for agent in unmetered if agent.preset and not PRESETS[agent.preset].reports_usd]
    unknown += _unmetered_checks(settings)
    unsure = [f"agent {agent.name}" for agent in unmetered if not agent.preset]
    if not settings.evaluator_is_metered and all(result.cost is None for result in results):
        if results:
            unknown.append("the evaluator")
        else:
            unsure.append("the evaluator")
    return unknown, unsure


def _unmetered_checks(settings: Settings) -> list[str]:
    checks = {"the tests": settings.tests, "the probe": settings.probe}
    return [name for name, check in checks.items() if check and check.gateways and not settings.is_metered(check)]
