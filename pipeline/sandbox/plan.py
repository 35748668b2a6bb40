"""From a program's settings and one job to the policy of that launch."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.core.errors import SandboxError, SettingsError
from pipeline.core.settings import Program, Settings
from pipeline.sandbox.job import Checkout, Job
from pipeline.sandbox.policy import SandboxPolicy, outermost, under
from pipeline.sandbox.process import PYTHON
from pipeline.sandbox.runtime_paths import RuntimePaths, real

_DEFAULTS = {"LANG": "C.UTF-8", "TERM": "dumb", "NO_COLOR": "1", "PYTHONDONTWRITEBYTECODE": "1"}
_DEFAULTS["GIT_CONFIG_NOSYSTEM"] = "1"  # git stops at an /etc/gitconfig that it can see but not read
_STATE, _FORGE = "`state_dir`", "the local forge's folder"
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
_CERTIFICATES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS")


@dataclass(frozen=True)
class Access:
    """How a program finds its gateways."""

    urls: Mapping[str, str] = field(default_factory=dict)
    keys: Mapping[str, str] = field(default_factory=dict)  # placeholders
    ports: Sequence[int] = ()


def plan(settings: Settings, program: Program, job: Job, private: Path, access: Access) -> SandboxPolicy:
    """`private` is an empty folder that lasts for this launch."""
    if not program.command:
        raise SettingsError("A program has no `command`. Give it one, or a `preset`.")
    checkout, home, temporary = job.checkout, job.home or private / "home", private / "tmp"
    for folder in (home, temporary):
        folder.mkdir(parents=True, exist_ok=True)
    certificates = _certificate_variables() if program.network else {}
    defaults = {**_DEFAULTS, "HOME": str(home), "TMPDIR": str(temporary), **certificates}
    argv, variables = _command_and_variables(program, job, access, home)
    env = defaults | variables
    if any("\0" in text for text in (*argv, *env.values())):
        raise SettingsError("A program's `command` or `env` holds a NUL character. Remove it.")

    search = _search_path(program, checkout, env)
    closed = _private_folders(settings)
    writable = [checkout.tree, job.scratch, home, temporary, *checkout.writable]
    runtime_paths = RuntimePaths(list(closed), writable, search, real(settings.file.parent), program.network)
    for path in checkout.readable:
        runtime_paths.depend(path)
    for path in (*_listed(settings, program, closed), *map(Path, certificates.values())):
        runtime_paths.allow(path)
    argv[0] = str(runtime_paths.command(argv[0]))
    for folder in checkout.bin:
        runtime_paths.install(folder / "python")
        if "node_modules" in folder.parts:
            runtime_paths.find("node")
    if access.ports:
        runtime_paths.install(Path(PYTHON[0]))
    env["PATH"] = ":".join(dict.fromkeys(map(str, runtime_paths.search_path())))
    tree = runtime_paths.writable[0]
    return SandboxPolicy(
        argv=argv,
        env=env,
        tree=tree,
        private=private,
        writable=runtime_paths.writable,
        read_only=outermost(_protected(tree, checkout.tree, checkout.read_only)),
        readable=runtime_paths.readable,
        masked=runtime_paths.masked,
        links=runtime_paths.links,
        network=program.network,
        ports=access.ports,
    )


def _certificate_variables() -> dict[str, str]:
    return {name: os.environ[name] for name in _CERTIFICATES if os.environ.get(name)}


def _command_and_variables(program: Program, job: Job, access: Access, home: Path) -> tuple[list[str], dict[str, str]]:
    """With each `${NAME}` that the launch knows filled in."""
    known = {**job.env, "HOME": str(home), **access.urls, **access.keys}

    def expand(text: str) -> str:
        return re.sub(r"\$\{(\w+)\}", lambda match: known.get(match[1], match[0]), text)

    env = {name: variable(name, "`pass_env`") for name in program.pass_env}
    env |= {**job.env, **access.urls, **access.keys}
    env |= {name: expand(value) for name, value in program.env.items()}
    return [expand(word) for word in program.command], env


def _search_path(program: Program, checkout: Checkout, env: Mapping[str, str]) -> list[Path]:
    """A relative entry counts only if the program's own `env` sets PATH."""
    entries = [*env.get("PATH", os.environ.get("PATH", "")).split(":"), *_SYSTEM_PATH]
    folders = [checkout.tree / entry for entry in entries if entry.startswith("/") or "PATH" in program.env]
    return list(dict.fromkeys([*checkout.bin, *folders]))


def variable(name: str, asker: str) -> str:
    if name not in os.environ:
        raise SettingsError(f"{asker} names {name}, which is not set. Set it in the controller's environment.")
    return os.environ[name]


def _private_folders(settings: Settings) -> dict[Path, str]:
    folders = {real(os.path.expanduser("~")): "the home folder", real(settings.file.parent): "the settings' folder"}  # noqa: PTH111
    if settings.forge.kind == "local":
        folders[settings.path(settings.forge.repo)] = _FORGE
    return folders | {settings.state: _STATE}


def _listed(settings: Settings, program: Program, closed: Mapping[Path, str]) -> Iterator[Path]:
    stores = [folder for folder, what in closed.items() if what in (_STATE, _FORGE)]
    for name in program.read:
        path = settings.path(name)
        if not os.access(path, os.F_OK):
            raise SettingsError(f"`read` names {path}, which does not exist. Create it, or remove it from `read`.")
        what = closed.get(path)
        if not what and under(path, stores):
            what = "a part of `state_dir` or the local forge"
        if what or path == Path("/") or under(path, [Path("/proc")]):
            raise SettingsError(
                f"`read` names {path}, {what or 'a view of the whole machine'}, which may hold credentials or hidden "
                "cases. List only the files or folders that the program needs."
            )
        yield settings.file.parent / Path(name).expanduser()


def _protected(tree: Path, spelled: Path, paths: Sequence[Path]) -> Iterator[Path]:
    """The read-only paths that exist. One behind a symlink gives way to that link, which is never followed."""
    is_link: dict[tuple[str, ...], bool] = {}
    for path in paths:
        if ".." in path.parts or not under(path, [spelled]):
            raise SandboxError(f"The read-only path {path} is outside the checkout {spelled}.")
        parts = path.parts[len(spelled.parts) :]
        for end in range(1, len(parts)):
            if parts[:end] not in is_link:
                is_link[parts[:end]] = tree.joinpath(*parts[:end]).is_symlink()
            if is_link[parts[:end]]:
                parts = parts[:end]
                break
        if os.path.lexists(found := tree.joinpath(*parts)):
            yield found
