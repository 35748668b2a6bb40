"""The probe: is the environment ready for another try?"""

from dataclasses import replace

from pipeline.core.errors import ProgramError
from pipeline.core.spend import BudgetSpent
from pipeline.stages.context import Context
from pipeline.stages.suite import run_within_budget


def probe_passes(ctx: Context) -> bool:
    assert ctx.settings.probe
    ctx.progress.doing("Probing the environment")
    base = ctx.observed.base_sha
    try:
        passed = run_within_budget(ctx, ctx.settings.probe, base, base).exit.ok
    except ProgramError:  # `[setup]` failed, which is as much a sign of an unready environment
        passed = False
    except BudgetSpent:  # the next step finds that too, and records it
        passed = True
    ctx.observed = replace(ctx.observed, probed=passed)
    return passed
