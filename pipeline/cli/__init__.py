"""The `focus` command. Each command imports what it needs when it is called, so that none pays for another."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from pipeline.core.errors import FocusError
from pipeline.log import describe, log

app = typer.Typer(
    context_settings={"terminal_width": 110},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
IssueOption = Annotated[int | None, typer.Option(help="This issue, even a closed one, instead of the active Focus.")]
FromOption = Annotated[Path | None, typer.Option("--from", help="Read this export, and no forge.")]
ConfigOption = Annotated[Path | None, typer.Option(help="The settings. Default: FOCUS_CONFIG, else ./focus.toml.")]


@app.callback()
def focus(config: ConfigOption = None) -> None:
    """From one quality goal in an issue to a measured Draft PR."""
    if config:
        os.environ["FOCUS_CONFIG"] = str(config)


@app.command()
def run(
    until_done: Annotated[bool, typer.Option("--until-done", help="Repeat runs until a person is needed.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="One attempt on a local copy; writes nothing outside.")
    ] = False,
    backoff: Annotated[float, typer.Option(min=0, help="Seconds before the first repeat; grows to 15 minutes.")] = 5,
) -> None:
    """Do the scheduled run: go through attempts until a Draft PR, a limit or an error."""
    from pipeline.cli import runs

    if until_done and dry_run:
        raise FocusError("`--dry-run` makes one attempt, so it cannot go with `--until-done`. Leave one out.")
    raise typer.Exit(runs.dry_run() if dry_run else runs.until_done(backoff) if until_done else runs.once())


@app.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="For scripts.")] = False) -> None:
    """Show the state, what the next run will do, the attempts and the spend."""
    from pipeline.cli.status import show_status

    show_status(as_json)


@app.command()
def replay(
    config: ConfigOption = None,
    issue: IssueOption = None,
    export: Annotated[Path | None, typer.Option(help="Also write the record and comments to this file.")] = None,
    source: FromOption = None,
) -> None:
    """Check every checkpoint, and give every verdict again from the stored evidence."""
    from pipeline.cli.records import check

    focus(config)
    check(issue, source, export)


@app.command()
def evaluate(
    output: Annotated[Path | None, typer.Option(help="Write the measurement here, for `import-baseline`.")] = None,
    trials: Annotated[int, typer.Option(min=1, help="Rollouts a case, unless the evaluator is deterministic.")] = 3,
) -> None:
    """Evaluate the base, and say how noisy the cases are. Writes to no outside system."""
    from pipeline.cli.measuring import evaluate_base

    evaluate_base(output, trials)


@app.command()
def import_baseline(file: Path) -> None:
    """Record a file from `evaluate --output` as the next run's baseline."""
    from pipeline.cli.measuring import import_measurement

    import_measurement(file)


@app.command()
def pause() -> None:
    """Stop the work before its next step."""
    from pipeline.cli.steering import pause_work

    pause_work()


@app.command()
def resume() -> None:
    """Go on after a pause or triage, with the failure counts at zero."""
    from pipeline.cli.steering import resume_work

    resume_work()


@app.command()
def offer() -> None:
    """Measure the best patch so far afresh, and open it as a PR that says what is and is not confirmed."""
    from pipeline.cli.steering import offer_best

    offer_best()


@app.command()
def init(
    scheduler: Annotated[
        Literal["actions", "kubernetes", "systemd"] | None, typer.Option(help="Also write this recipe.")
    ] = None,
    forge: Annotated[
        Literal["github", "gitea", "local"] | None, typer.Option(help="The forge's kind. Default: the remote's.")
    ] = None,
    pay: Annotated[bool, typer.Option("--pay", help="Run each case once, even if the evaluator may cost.")] = False,
) -> None:
    """Write focus.toml for this repository, and print a Focus drafted from the cases that fail."""
    from pipeline.cli.init import initialise

    initialise(scheduler, forge, pay)


@app.command()
def doctor() -> None:
    """Check that everything is ready, before any money is spent."""
    from pipeline.cli.doctor import examine

    examine()


@app.command()
def cases() -> None:
    """List the case ids, the criteria and the protected paths."""
    from pipeline.cli.cases import show_cases

    show_cases()


@app.command()
def report(
    output: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("focus-report.html"),
    issue: IssueOption = None,
    source: FromOption = None,
) -> None:
    """Write one self-contained HTML page from the record."""
    from pipeline.cli.records import write_report

    write_report(output, issue, source)


@app.command()
def worker() -> None:
    """Take evaluation shards from the central luigid."""
    from pipeline.cli.worker import serve

    serve()


@app.command()
def demo(folder: Annotated[Path, typer.Argument(help="Where to set it up.")] = Path("focus-demo")) -> None:
    """Watch a search mend a small ticket router. Needs no key and no account."""
    from pipeline.cli.demo import run_demo

    run_demo(folder)


def main() -> None:
    try:
        app()
    except (FocusError, OSError) as error:
        log.error(
            "%s", describe(error) if isinstance(error, FocusError) else f"{error}. Check the path and its rights."
        )
        sys.exit(1)
