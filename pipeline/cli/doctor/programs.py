"""Checks that each program can start. An agent is never given a turn, a gateway or a network."""

from pathlib import Path

from pipeline.cli.base_inspector import BaseInspector
from pipeline.cli.doctor.rows import Finding
from pipeline.core.errors import ProgramError
from pipeline.core.settings import AgentSettings, Program, Settings
from pipeline.core.text import plural, some
from pipeline.gateway.server import Gateways
from pipeline.programs.agent import PRESETS
from pipeline.programs.agent.command import expand
from pipeline.programs.holdout import without_model
from pipeline.sandbox.job import Checkout, Job
from pipeline.sandbox.plan import Access, plan
from pipeline.sandbox.policy import under
from pipeline.sandbox.runtime_paths import real


def gateway(settings: Settings, name: str) -> Finding:
    Gateways(settings, (name,), None).close()
    return "ok", f"{settings.gateways[name].key_env} is set; {settings.gateways[name].upstream} was not called"


def setup(inspector: BaseInspector) -> Finding:
    inspector.checkouts.protected(inspector.tree, inspector.tree)
    if made := inspector.checkouts.dependencies.links(inspector.tree):
        return "ok", f"installed {some(sorted(made))}"
    return "warn", "It left nothing in the checkout, and all else is thrown away. Install into .venv or node_modules."


def tests(inspector: BaseInspector, program: Program) -> Finding:
    run = inspector.run_suite(program)
    if run.failing and not run.exit.timed_out:
        return "ok", f"the base fails {plural(len(run.failing), 'test')}; only new failures will count"
    if not run.exit.ok:
        fix = "Make them pass, or have the command write JUnit to ${FOCUS_RESULTS}, so that only new failures count."
        raise ProgramError(f"On the base, the tests {run.exit.ending}. {fix}", run.exit.log)
    return "ok", "pass on the base"


def probe(inspector: BaseInspector, program: Program) -> Finding:
    ended = inspector.run_suite(program).exit
    if not ended.ok:
        raise ProgramError(f"The probe {ended.ending}, so runs would wait. Mend it, or its environment.", ended.log)
    return "ok", "passes"


def agent(inspector: BaseInspector, agent: AgentSettings, checkout: Checkout) -> Finding:
    launcher, settings = inspector.checkouts.launcher, inspector.settings
    with launcher.scratch() as scratch, launcher.scratch() as private:
        job = Job(checkout, scratch, home=private)
        whole = expand(launcher, agent, job, private, None, ())
        policy = plan(settings, whole, job, private, Access())
        for word in (policy.argv[0], *agent.command[1:], *agent.args):
            inside = checkout.tree / word
            exists = "\n" not in word and len(word) < 255 and (settings.file.parent / word).is_file()
            reachable = exists and inside.exists() and under(real(inside), [*policy.readable, *policy.writable])
            if (exists and not reachable) or (word == policy.argv[0] and not Path(word).exists()):
                name = word.removeprefix(f"{policy.tree}/")
                return "FAIL", f"{name} is not in the sandbox. Commit it, or give its full path here and in `read`."
        if not agent.preset:
            return "ok", f"{agent.command[0]} is in the sandbox; it was not started, since that would be a turn"
        ended = launcher.run(without_model(agent, *(agent.command or [PRESETS[agent.preset].program]), "--help"), job)
    if not ended.ok:
        fix = "Install it again, or add the folders that it needs to its `read`."
        raise ProgramError(f"In the sandbox, its `--help` {ended.ending}. {fix}", ended.log)
    return "ok", f"{agent.preset} starts in the sandbox"
