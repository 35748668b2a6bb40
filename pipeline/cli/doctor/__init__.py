"""`focus doctor`: is everything ready? It gives no agent a turn, and buys at most two rollouts."""

from collections.abc import Sequence

from pipeline.cli.base_inspector import Base, BaseInspector, criteria, inspecting, open_checkout
from pipeline.cli.doctor import outside, programs
from pipeline.cli.doctor.breakage import breakage
from pipeline.cli.doctor.budget import budget
from pipeline.cli.doctor.holdout import holdout
from pipeline.cli.doctor.rows import Rows
from pipeline.controller.connection import Connection
from pipeline.core.contract import Focus
from pipeline.core.errors import ContractError, FocusError
from pipeline.core.manifest import select_cases
from pipeline.core.policy import Policy
from pipeline.core.result import Result
from pipeline.core.settings import Settings, load_settings
from pipeline.core.text import plural, some
from pipeline.log import plain_lines
from pipeline.programs.launcher import Launcher


def examine() -> None:
    rows = Rows()
    with rows.trying("settings"):
        settings = load_settings()
        plain_lines.secrets = settings.secrets()
        rows.add("settings", "ok", str(settings.file))
        _examine(rows, settings)
    if failed := rows.marks["FAIL"]:
        raise FocusError(f"\nNot ready: {plural(failed, 'check')} failed. Each row says how to fix it.")
    print("\nReady. `focus run --dry-run` tries one attempt and writes nothing outside; `focus run` does the work.")


def _examine(rows: Rows, settings: Settings) -> None:
    base, focus = _forge(rows, settings)
    sandbox = Launcher(settings, plain_lines.secrets).check()
    for name, holds, detail in sandbox:
        rows.add(name, "ok" if holds else "FAIL", detail)
    for name in settings.gateways:
        with rows.trying(f"gateway {name}"):
            rows.add(f"gateway {name}", *programs.gateway(settings, name))
    if not settings.agents:
        rows.add(
            "agent", "FAIL", "There is no agent. Add an [[agents]] table, with a `name` and a `preset` or `command`."
        )
    results: Sequence[Result] = ()
    if base and all(holds for _, holds, _ in sandbox):
        with rows.trying("programs"), inspecting(settings, base) as inspector:
            results = _programs(rows, inspector, focus)
    else:
        rows.add("programs", "skip", "they need the base and a sound sandbox")
    if focus:
        rows.add("budget", *budget(settings, focus.budget.usd, results))
    if settings.notify:
        with rows.trying("chat"):
            rows.add("chat", *outside.chat(settings.notify, plain_lines.secrets))
    else:
        rows.add("chat", "skip", "there is no [notify], so results go only to the issue")
    with rows.trying("reports' database"):
        rows.add("reports' database", *outside.database(settings))


def _forge(rows: Rows, settings: Settings) -> tuple[Base | None, Focus | None]:
    base = focus = None
    name = "forge" if settings.forge.kind == "local" else "token"
    with rows.trying(name):
        connection = Connection(settings)
        login, fetched = connection.forge.login(), Base.on_forge(connection)
        connection.forge.pull_requests([fetched.branch])
        base = fetched
        rows.add(name, "ok", f"{login} reads {settings.forge.repo}; the base is {base}")
    if not base:
        rows.add("push, Focus issue", "skip", "they need the forge")
        with rows.trying("base"):
            base = Base.in_checkout(*open_checkout(settings.file.parent), settings.forge.base)
            rows.add("base", "warn", f"The rows below use your checkout's {base} instead.")
        return base, None
    rows.add("push", *outside.push(connection, base))
    with rows.trying("Focus issue"):
        issue, focus = connection.require_active()
        rows.add("Focus issue", "ok", issue.url)
    return base, focus


def _programs(rows: Rows, inspector: BaseInspector, focus: Focus | None) -> Sequence[Result]:
    settings, failed = inspector.settings, rows.marks["FAIL"]
    if settings.setup:
        with rows.trying("setup"):
            rows.add("setup", *programs.setup(inspector))
    if rows.marks["FAIL"] > failed:
        rows.add("other programs", "skip", "they need what [setup] installs")
        return ()
    for name, program, check in (("probe", settings.probe, programs.probe), ("tests", settings.tests, programs.tests)):
        if program and (program.gateways or (program.network and program.pass_env)):
            rows.add(name, "skip", "not run: it has a key and a way out, so it may cost")
        elif program:
            with rows.trying(name):
                rows.add(name, *check(inspector, program))
    for agent in settings.agents:
        with rows.trying(f"agent {agent.name}"):
            rows.add(
                f"agent {agent.name}",
                *programs.agent(inspector, agent, inspector.checkouts.protected(inspector.tree, inspector.tree)),
            )
    if inspector.listing_costs:
        rows.add("evaluator", "warn", "It was not tried: it must run every case to list them, which may cost.")
        return ()
    with rows.trying("evaluator"):
        return _evaluator(rows, inspector, focus)
    return ()


def _evaluator(rows: Rows, inspector: BaseInspector, focus: Focus | None) -> Sequence[Result]:
    cases = inspector.cases
    targets: Sequence[str] = ()
    held: Sequence[str] = ()
    if focus:
        with rows.trying("targets"):
            targets, held = select_cases(focus, dict.fromkeys(cases))
    if held:
        with rows.trying("holdout"):
            rows.add("holdout", *holdout(inspector, held))
    if inspector.may_cost and inspector.evaluator.may_run_whole:
        rows.add(
            "evaluator",
            "warn",
            f"It lists {plural(len(cases), 'case')}. It may run them all at a cost, so none was run.",
        )
        return ()
    tried = [*targets, *cases][:1] if inspector.may_cost else sorted({*cases} - {*held})
    results = inspector.scored(tried)
    paid = "; it may cost, so one case is run, here and for the next row" * inspector.may_cost
    rows.add("evaluator", "ok", f"{plural(len(cases), 'case')}, scored on {some(criteria(results), 20)}{paid}")
    with rows.trying("broken files"):
        rows.add(
            "broken files",
            *breakage(inspector, Policy(inspector.settings, focus.allow if focus else None, inspector.scorer), results),
        )
    if focus and targets:
        with rows.trying("targets"):
            rows.add("targets", "ok", _targets(focus, targets, tried, results))
    return results


def _targets(focus: Focus, targets: Sequence[str], tried: Sequence[str], results: Sequence[Result]) -> str:
    known, wanted = criteria(results), set(targets)
    if absent := [name for name in focus.blocking if name not in known]:
        raise ContractError(f"`blocking`: no case that ran is scored on {some(absent)}. Choose from {some(known, 20)}.")
    theirs = [result for result in results if result.case in wanted]
    if unscored := [result.case for result in theirs if not set(focus.blocking) <= set(result.scores or ())]:
        raise ContractError(f"These targets got no blocking score: {some(unscored)}. Mend them, or narrow `targets`.")
    failing = sum(min(r.scores[name] for name in focus.blocking) < focus.gate.pass_score for r in theirs if r.scores)
    return f"{plural(len(targets), 'target')}; of {len(wanted & set(tried)):,} run on the base, {failing:,} failed"
