"""The probe: is the environment ready for another try?"""

from pipeline.core.errors import ProgramError
from pipeline.core.settings import Program
from pipeline.core.spend import OutOfBudget
from pipeline.stages.suite import SuiteRunner


def probe_passes(probe: Program, base: str, runner: SuiteRunner) -> bool:
    runner.progress.doing("Probing the environment")
    try:
        run = runner.run(probe, base, base)
    except ProgramError:  # `[setup]` failed, which is as much a sign of an unready environment
        return False
    return isinstance(run, OutOfBudget) or run.exit.ok  # the next step finds a spent budget too, and records it
