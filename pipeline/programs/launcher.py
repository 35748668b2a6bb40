"""Launch programs in the sandbox. Nothing here ever runs one without it."""

from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from pathlib import Path

from pipeline.core.settings import Program, Settings
from pipeline.core.text import Secrets
from pipeline.programs.job import Exit, Job
from pipeline.programs.sandbox import bubblewrap
from pipeline.programs.sandbox.files import open_output, read_output, temporary
from pipeline.programs.sandbox.plan import Access, plan
from pipeline.programs.sandbox.process import supervise

__all__ = ["Launcher", "open_output", "read_output"]


class Launcher:
    backend = "bubblewrap"

    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._settings = settings
        self.secrets = secrets

    def scratch(self) -> AbstractContextManager[Path]:
        """A private temporary folder."""
        return temporary()

    def run(self, program: Program, job: Job) -> Exit:
        with ExitStack() as stack:
            gateways, access = None, Access()
            if program.gateways:
                from pipeline.programs.gateway.server import Gateways  # brings in an HTTP client and server

                gateways = Gateways(self._settings, program.gateways, job.site.usd_limit)
                stack.callback(gateways.close)
                access = gateways.open()
            policy = plan(self._settings, program, job, stack.enter_context(temporary()), access)
            start = bubblewrap.start(policy, stack)
            ended = supervise(start, job, program.timeout_seconds, self.secrets, gateways.adopt if gateways else None)
        metered = not program.network and all(self._settings.gateways[name].prices for name in program.gateways)
        usd, refused = (gateways.purse.close(), gateways.purse.refused) if gateways else (0.0, False)
        return replace(ended, usd=usd if metered else None, over_budget=refused)
