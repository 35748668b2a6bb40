"""`focus init`: from a checkout to settings, a drafted Focus and a scheduler's recipe."""

import os
import shlex
from pathlib import Path

import pygit2

from pipeline.cli.base_inspector import Base, inspecting, open_checkout
from pipeline.cli.init import programs
from pipeline.cli.init.project import Project
from pipeline.cli.init.remote import LOCAL, Kind, forge_table
from pipeline.cli.init.schedulers import Scheduler, write_recipe
from pipeline.cli.init.text import failing, focus_text, holdout_patterns, settings_text
from pipeline.controller.connection import Connection
from pipeline.core.errors import FocusError, ProgramError, SandboxError
from pipeline.core.result import Result
from pipeline.core.settings import Settings, load_settings
from pipeline.core.text import plural, some
from pipeline.forge.local import LocalForge
from pipeline.forge.token import Token
from pipeline.git.remote import Remote
from pipeline.git.repo import Repo
from pipeline.log import plain_lines
from pipeline.programs.launcher import Launcher


def initialise(scheduler: Scheduler | None, forge: Kind | None = None, pay: bool = False) -> None:
    git, remote = open_checkout(Path.cwd())
    root = Path(git.workdir)
    file = Path(os.environ.get("FOCUS_CONFIG") or ("" if Path("focus.toml").exists() else root) / Path("focus.toml"))
    if file.exists():
        print(f"{_shown(file)} exists, and stays as it is.")
    else:
        _write_settings(file, git, remote, forge)
    settings = load_settings(file)
    plain_lines.secrets = settings.secrets()
    local = settings.forge.kind == "local"
    base = _local_base(settings, git) if local else Base.in_checkout(git, remote, settings.forge.base)
    if scheduler:
        print(f"\n{write_recipe(scheduler, settings, root)}")
    if git.diff(base.sha if base.sha in git else "HEAD").stats.files_changed:
        print(f"\nYour checkout differs from {base}. Only what is committed and pushed there is measured.")
    results, holdout = _measured(settings, base, pay)
    if results and not failing(results):
        print(
            "\nNothing fails, so there is no Focus to draft. Add a case that shows what should work (with pytest, "
            "`xfail` keeps your CI green), commit and push it, and run `focus init` again."
        )
    else:
        _offer(settings, *focus_text(results, holdout))


def _shown(path: Path) -> str:
    return shlex.quote(min(os.path.relpath(path), str(path), key=len))


def _write_settings(file: Path, git: pygit2.Repository, remote: str | None, kind: Kind | None) -> None:
    forge = forge_table(git.remotes[remote].url if remote else None, kind)
    local = forge["kind"] == "local"
    project = Project(git, Base.in_checkout(git, None if local else remote).sha)
    backend = _backend()
    (found, tables), agents = programs.evaluation(project), programs.agents(backend)
    if "preset" in tables["evaluator"]:
        tables["evaluator"] = {**tables["evaluator"], "evidence": True}
    policy = project.policy({*tables["evaluator"].get("args", ())} & {*project.files})
    gateways = programs.gateways([tables["evaluator"], *agents])
    with file.open("x", encoding="utf-8") as out:
        out.write(settings_text({"forge": forge, "policy": policy, **tables}, agents, gateways))
    why = "" if kind else ", since no remote is on GitHub or Gitea"
    facts = {
        "Forge": f"a local folder{why}" if local else " ".join(forge.values()),
        "Evaluator": found or "none found",
        "May edit": some(policy["allow"], 8),
        "May add to": some(policy.get("add", ()), 8) or "no test folder was found",
        "Hidden": some(policy.get("hidden", ()), 8) or "no file is named for a holdout",
        "Agents": some(agent["name"] for agent in agents)
        or "none on PATH that works in this sandbox; the file says how to add one",
    }
    print(f"Wrote {_shown(file)}.", *(f"  {name:<12}{fact}" for name, fact in facts.items()), sep="\n")
    if not found:
        raise FocusError(
            "The base has no pytest, vitest, jest, mocha or `node --test` suite, and no promptfoo, Inspect or DeepEval "
            f"evals. Commit some and delete {_shown(file)}, or put your own commands under [evaluator]. Then run "
            "`focus init` again."
        )


def _backend() -> str:
    """The sandbox that this machine would use, or "" if none works."""
    bare = {"forge": LOCAL, "policy": {"allow": ["*"]}, "evaluator": programs.OWN_EVALUATOR}
    try:
        return Launcher(Settings.model_validate(bare), plain_lines.secrets).backend
    except SandboxError:
        return ""


def _local_base(settings: Settings, git: pygit2.Repository) -> Base:
    """The local forge's base. A forge that is not there yet starts from the checkout's branch."""
    folder = settings.path(settings.forge.repo)
    bare = settings.path(settings.forge.git_url) if settings.forge.git_url else folder / "repo.git"
    if not settings.forge.git_url and not (bare.exists() and list(Repo(bare).git.references)):
        branch = settings.forge.base or git.head.shorthand
        if git.is_shallow or branch not in git.branches.local:
            raise FocusError("A local forge starts from a branch and its whole history. Check one out in a full clone.")
        if not folder.exists():
            folder.mkdir(parents=True)
            (folder / ".gitignore").write_text("*\n")
        LocalForge.create(folder, branch)
        Remote(Repo(bare), git.path, lambda: None).fetch([f"refs/heads/{branch}"])
    base = Base.on_forge(Connection(settings))
    print(f"\nNew commits reach the local forge only when you push them:\n  git push {_shown(bare)} {base.branch}")
    return base


def _measured(settings: Settings, base: Base, pay: bool) -> tuple[list[Result], list[str]]:
    """The results of the visible cases, and patterns for those in hidden files. No results where they may cost."""
    with inspecting(settings, base) as inspector:
        if inspector.may_cost and not pay:
            print(
                "\nThe evaluator can reach a model, so it was not run, and this Focus takes every case for a target. "
                "`focus init --pay` runs each case once, and drafts one from those that fail."
            )
            if settings.policy.hidden:
                print("Name the cases of the hidden files under `holdout`; `focus cases` lists the ids.")
            return [], []
        fetching = " after [setup], which may download packages" if settings.setup and settings.setup.network else ""
        print(f"\nRunning the cases of {base} in the sandbox{fetching}.", flush=True)
        try:
            held = inspector.cases_in_hidden_files()
            visible = [case for case in inspector.cases if case not in held]
            results = inspector.scored(visible or inspector.cases)
        except ProgramError as error:
            fix = f"Once {_shown(settings.file)} or the base is mended, run `focus init` again."
            raise ProgramError(f"{error} {fix}", error.log) from None
    failed, errors = failing(results), [result.case for result in results if not result.scores]
    print(f"{len(results) - len(failed) - len(errors):,} passing, {len(failed):,} failing.")
    if errors:
        print(f"{plural(len(errors), 'case')} gave an error, and cannot be a target: {some(errors)}")
    return results, holdout_patterns(sorted(held), visible) if visible else []


def _offer(settings: Settings, title: str, body: str) -> None:
    forge, draft = settings.forge, settings.state / "issue.md"
    label, steps = shlex.quote(forge.label), []
    draft.write_text(f"---\ntitle: {title}\n---\n" * (forge.kind == "local") + body, encoding="utf-8")
    print(f"\nA Focus to start from, also saved as {_shown(draft)}:\n\n{body}")
    if settings.file.parent.resolve() != Path.cwd() and "FOCUS_CONFIG" not in os.environ:
        steps.append(f"Run the `focus` commands below in {settings.file.parent}.")
    if forge.kind == "local":
        folder = settings.path(forge.repo)
        numbers = [int(path.stem) for path in folder.glob("*/*") if path.stem.isdecimal()]
        issue = folder / "issues" / f"{max(numbers, default=0) + 1}.md"
        steps.append(f"Put the goal in your own words, and open the issue:\n     cp {_shown(draft)} {_shown(issue)}")
    else:
        command = f"gh issue create --label {label} --title {shlex.quote(title)} --body-file {_shown(draft)}"
        with_gh = f" With GitHub's CLI:\n     gh label create {label}; {command}" * (forge.kind == "github")
        steps.append(f"Put the goal in your own words, and open an issue with the label `{forge.label}`.{with_gh}")
        if not forge.token_command:
            token = Token(settings, plain_lines.secrets).source
            steps.append(f"Export {token}: a token that may write contents, issues and pull requests.")
    if not settings.agents:
        steps.append(f"Add an agent to {_shown(settings.file)}.")
    if keys := [gateway.key_env for gateway in settings.gateways.values() if not os.environ.get(gateway.key_env)]:
        steps.append(f"Export {some(keys)}.")
    steps.append(f"Read [policy] in {_shown(settings.file)}. Then run `focus doctor` and `focus run`.")
    print("Next:", *(f"  {number}. {step}" for number, step in enumerate(steps, 1)), sep="\n")
