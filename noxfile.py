"""Plain `nox` runs what CI runs."""

import os

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.reuse_venv = "yes"
nox.options.sessions = ["lint", "tests"]
PROJECT = nox.project.load_toml("pyproject.toml")
BENCHMARKS = ("gate", "confirmation", "controller", "workers")
# Many tests wait for a lease or a time-out, so there are more of them at once than cores.
IN_PARALLEL = ("-n", str(min(2 * (os.cpu_count() or 1), 16)), "--dist", "worksteal")


def install(session: nox.Session, *groups: str) -> None:
    requirements = nox.project.dependency_groups(PROJECT, *groups)
    session.install("-e", ".", *requirements, env={"UV_COMPILE_BYTECODE": "1"})


@nox.session
def lint(session: nox.Session) -> None:
    """Ruff and a limit on complexity for all code, strict mypy on the source, and the direction of imports."""
    install(session, "lint")
    session.run("ruff", "format", "--check", ".")
    session.run("ruff", "check", ".")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")
    session.run("python", "-m", "tests.support.complexity", "pipeline", "tests", "noxfile.py")


@nox.session
def tests(session: nox.Session) -> None:
    install(session, "test")
    session.run("pytest", *IN_PARALLEL, *session.posargs)


@nox.session
def crash(session: nox.Session) -> None:
    """Every crash point, many more random lives, and every stored record taken on to its PR."""
    install(session, "test")
    session.run(
        "pytest", *IN_PARALLEL, "tests/crash", "tests/formats", *session.posargs, env={"FOCUS_TEST_EXHAUSTIVE": "1"}
    )


@nox.session
def presets(session: nox.Session) -> None:
    """The real agent and evaluator programs, installed by name."""
    install(session, "test")
    folders = ["tests/agents", "tests/evaluators", "tests/onboarding"]
    folders += [
        "tests/views/test_status_comment.py",
        "tests/stories/test_installed.py",
        "tests/stories/test_real_package.py",
    ]
    session.run("pytest", *IN_PARALLEL, "-m", "", *folders, *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """All benchmarks, or one: `nox -s bench -- gate`, `confirmation`, `controller` or `workers`. Further words go to it."""
    install(session, "test")
    missed = []
    for name in session.posargs[:1] or BENCHMARKS:
        try:
            session.run("python", "-m", f"tests.bench.{name}", *session.posargs[1:])
        except nox.command.CommandFailed:
            missed.append(name)
    if missed:
        session.error(f"A target was missed in: {', '.join(missed)}")


@nox.session
def demo(session: nox.Session) -> None:
    install(session)
    session.run("focus", "demo", *session.posargs)


@nox.session
def replay(session: nox.Session) -> None:
    """`focus replay` on the Focus that FOCUS_CONFIG names, or `-- --config F --issue N`, or `-- --from F`."""
    install(session)
    session.chdir(session.invoked_from)
    session.run("focus", "replay", *session.posargs)


@nox.session
def schemas(session: nox.Session) -> None:
    """Write `schemas/` from the models, all but `focus.v1.json`, which is kept by hand."""
    install(session)
    session.run("python", "-m", "tests.support.schemas")
