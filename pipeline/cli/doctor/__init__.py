"""`focus doctor`: is everything ready? It gives no agent a turn, and buys at most two rollouts."""

from collections.abc import Sequence

from pipeline.cli.doctor import outside, programs
from pipeline.cli.doctor.breakage import breakage
from pipeline.cli.doctor.budget import budget
from pipeline.cli.doctor.holdout import holdout
from pipeline.cli.doctor.rows import Rows
from pipeline.cli.survey import Base, Survey, criteria, open_checkout, surveying
from pipeline.core.contract import Focus
from pipeline.core.errors import ContractError, FocusError
from pipeline.core.evidence import select
from pipeline.core.policy import Policy
from pipeline.core.result import Result
from pipeline.core.settings import Settings, load_settings
from pipeline.core.text import plural, some
from pipeline.log import plain_lines
from pipeline.programs.launcher import Launcher
from pipeline.stages.connection import Connection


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
        with rows.trying("programs"), surveying(settings, base) as survey:
            results = _programs(rows, survey, focus)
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
        issue, focus = connection.required()
        rows.add("Focus issue", "ok", issue.url)
    return base, focus


def _programs(rows: Rows, survey: Survey, focus: Focus | None) -> Sequence[Result]:
    settings, failed = survey.settings, rows.marks["FAIL"]
    if settings.setup:
        with rows.trying("setup"):
            rows.add("setup", *programs.setup(survey))
    if rows.marks["FAIL"] > failed:
        rows.add("other programs", "skip", "they need what [setup] installs")
        return ()
    for name, program, check in (("probe", settings.probe, programs.probe), ("tests", settings.tests, programs.tests)):
        if program and (program.gateways or (program.network and program.pass_env)):
            rows.add(name, "skip", "not run: it has a key and a way out, so it may cost")
        elif program:
            with rows.trying(name):
                rows.add(name, *check(survey, program))
    for agent in settings.agents:
        with rows.trying(f"agent {agent.name}"):
            rows.add(
                f"agent {agent.name}",
                *programs.agent(survey, agent, survey.workshop.checkout(survey.tree, survey.tree)),
            )
    if survey.listing_costs:
        rows.add("evaluator", "warn", "It was not tried: it must run every case to list them, which may cost.")
        return ()
    with rows.trying("evaluator"):
        return _evaluator(rows, survey, focus)
    return ()


def _evaluator(rows: Rows, survey: Survey, focus: Focus | None) -> Sequence[Result]:
    cases = survey.cases
    targets: Sequence[str] = ()
    held: Sequence[str] = ()
    if focus:
        with rows.trying("targets"):
            targets, held = select(focus, dict.fromkeys(cases))
    if held:
        with rows.trying("holdout"):
            rows.add("holdout", *holdout(survey, held, survey.workshop.checkout(survey.tree, survey.tree)))
    if survey.may_cost and survey.workshop.evaluator.may_run_whole:
        rows.add(
            "evaluator",
            "warn",
            f"It lists {plural(len(cases), 'case')}. It may run them all at a cost, so none was run.",
        )
        return ()
    tried = [*targets, *cases][:1] if survey.may_cost else sorted({*cases} - {*held})
    results = survey.scored(tried)
    paid = "; it may cost, so one case is run, here and for the next row" * survey.may_cost
    rows.add("evaluator", "ok", f"{plural(len(cases), 'case')}, scored on {some(criteria(results), 20)}{paid}")
    with rows.trying("broken files"):
        rows.add(
            "broken files",
            *breakage(survey, Policy(survey.settings, focus.allow if focus else None, survey.scorer), results),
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
