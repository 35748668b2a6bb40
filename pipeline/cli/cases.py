"""`focus cases`."""

from collections.abc import Sequence

from pipeline.cli.base_inspector import Base, BaseInspector, criteria, inspecting, open_checkout
from pipeline.controller.connection import Connection
from pipeline.core.contract import Focus
from pipeline.core.errors import ContractError, ForgeError, SettingsError
from pipeline.core.manifest import select_cases
from pipeline.core.policy import Policy
from pipeline.core.settings import Settings, load_settings
from pipeline.core.text import clean, plural, some
from pipeline.log import log


def show_cases() -> None:
    settings = load_settings()
    base, focus = _base_and_focus(settings)
    with inspecting(settings, base) as inspector:
        if inspector.listing_costs:
            raise SettingsError("To list its cases this evaluator must run them, which may cost. Add a `list_command`.")
        cases = inspector.cases
        print(f"{plural(len(cases), 'case')} on {base}:")
        marks = _marks(focus, cases)
        for case in cases:
            print(f"  {marks.get(case, ''):<{9 * bool(marks)}}{clean(case)}")
        print(f"\nCriteria: {_criteria(inspector, [case for case in cases if marks.get(case) != 'holdout'])}")
        policy, files = (
            Policy(settings, focus.allow if focus else None, inspector.scorer),
            inspector.checkouts.files(inspector.tree),
        )
        editable = [path for path in files if not policy.objection(path)]
        print(f"\nThe agent may edit {plural(len(editable), 'file')}{':' * bool(editable)} {some(editable, 10)}")
        if settings.policy.add:
            print(f"It may add files, but change none, under: {some(settings.policy.add, 20)}")
        print("\nProtected paths:")
        for path in policy.protected(files):
            name = path if path in files else f"{path}/"
            print(f"  {clean(name)}{'  (hidden)' * policy.hidden.match(path if path in files else f'{name}_')}")
        if withheld := inspector.holdout([case for case, mark in marks.items() if mark == "holdout"]).withheld:
            print(f"\nHidden from the agent, since they hold only holdout cases: {some(withheld, 20)}")


def _base_and_focus(settings: Settings) -> tuple[Base, Focus | None]:
    """People list the cases in order to write or mend a Focus, often before they have a token, so neither is needed."""
    try:
        connection = Connection(settings)
        base = Base.on_forge(connection)
    except (SettingsError, ForgeError) as error:
        if settings.forge.kind == "local":
            raise
        log.warning("%s\nUntil then, these are the checkout's cases, and no Focus is read.", error)
        return Base.in_checkout(*open_checkout(settings.file.parent), settings.forge.base), None
    try:
        found = connection.active()
    except ContractError as error:
        log.warning("%s", error)
        return base, None
    return base, found[1] if found else None


def _marks(focus: Focus | None, cases: Sequence[str]) -> dict[str, str]:
    try:
        targets, holdout = select_cases(focus, dict.fromkeys(cases)) if focus else ((), ())
    except ContractError as error:
        log.warning("The active Focus does not fit these cases. %s", error)
        return {}
    return dict.fromkeys(targets, "target") | dict.fromkeys(holdout, "holdout")


def _criteria(inspector: BaseInspector, cases: Sequence[str]) -> str:
    if inspector.evaluator.may_run_whole or inspector.settings.evaluator.preset == "pytest":
        return "pass"
    if inspector.may_cost:
        known = "pass, and the tool's own metrics. " * bool(inspector.settings.evaluator.preset)
        return f"{known}Only results name them, and a result may cost; `focus doctor` buys one and shows its criteria."
    return some(criteria(inspector.scored(cases)), 100)
