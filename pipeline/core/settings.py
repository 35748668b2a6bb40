"""The operator's settings, `focus.toml`. Commands come only from here."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from pipeline.core.errors import SettingsError
from pipeline.core.shape import Typed, digest, explain
from pipeline.core.text import Secrets

MAX_BYTES = 1 << 20
_FORGE_TOKENS = frozenset({"GITHUB_TOKEN", "GH_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN"})
_SECRET_NAME = re.compile(r"(^|_)(API_?KEY|ACCESS_KEY|PRIVATE_KEY|TOKEN|SECRET|SECRET_KEY|PASSWORD|WEBHOOK)$", re.I)
_PUBLIC_NAME = re.compile(r"PATH|LANG|LC_\w+|TZ|TERM|CI|\w*_(FILE|DIR|BUNDLE|CERTS?|CAINFO|REGION|MODEL)")


def _safe_url(url: str) -> str:
    parts = urlsplit(url)
    loopback = re.fullmatch(r"localhost|127(\.\d+){3}|::1", parts.hostname or "")
    if not parts.hostname or parts.scheme not in (("https", "http") if loopback else ("https",)):
        raise ValueError("must start with https:// (plain http works only on loopback, since it would expose the key)")
    if parts.username or parts.password:
        raise ValueError("must not hold a user or password; name the credential's variable instead")
    return url.rstrip("/")


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise ValueError("must be the name of an environment variable, not its value")
    return name


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError('is not a known time zone; use a name such as "Asia/Shanghai"') from None
    return name


def check_pattern(pattern: str) -> str:
    if "\\" in re.sub(r"\\[][*?!# ]", "", pattern):
        raise ValueError("must separate folders with /, not with a backslash")
    return pattern


def normalize_pattern(pattern: str) -> str:
    """A gitignore pattern names the top folder with `/`, where people often type `./`."""
    return re.sub(r"^\./", "/", pattern.strip())


Url = Annotated[str, AfterValidator(_safe_url)]
Variable = Annotated[str, AfterValidator(_variable)]
Pattern = Annotated[
    str, Field(min_length=1, max_length=1000), AfterValidator(check_pattern), AfterValidator(normalize_pattern)
]
Command = tuple[str, ...]


class ForgeSettings(Typed):
    kind: Literal["github", "gitea", "local"] = "local"
    repo: str
    api_url: Url | None = None
    git_url: str | None = None
    base: str | None = None
    label: str = "focus"
    lease_seconds: PositiveFloat = 120
    token_env: Variable = "GITHUB_TOKEN"
    token_command: Command = ()


class PolicySettings(Typed):
    allow: tuple[Pattern, ...] = Field(min_length=1)
    add: tuple[Pattern, ...] = ()
    forbid: tuple[Pattern, ...] = ()
    hidden: tuple[Pattern, ...] = ()
    max_files: PositiveInt = 16


class Program(Typed):
    """A command and what it may reach from inside the sandbox."""

    command: Command = ()
    timeout_seconds: PositiveFloat = 3600
    env: dict[Variable, str] = Field(default_factory=dict)
    pass_env: tuple[Variable, ...] = ()
    read: tuple[str, ...] = ()
    gateways: tuple[str, ...] = ()
    network: bool = False

    @model_validator(mode="after")
    def _runnable(self) -> Self:
        if not self.command and not getattr(self, "preset", None):
            raise ValueError(f"needs a `command`{' or a `preset`' if hasattr(self, 'preset') else ''}")
        return self


class EvaluatorSettings(Program):
    preset: Literal["pytest", "promptfoo", "inspect", "deepeval"] | None = None
    args: Command = ()
    list_command: Command = ()
    format: Literal["jsonl", "junit"] = "jsonl"
    deterministic: bool = False
    workers: int = Field(default=1, ge=1, le=256)
    baseline_max_age_hours: NonNegativeFloat = 20
    publish_feedback: bool | None = None
    evidence: bool = False

    @model_validator(mode="after")
    def _listable(self) -> Self:
        if not (self.list_command or self.preset or self.format == "junit"):
            raise ValueError("needs a `list_command` that prints one case id per line")
        return self


class AgentSettings(Program):
    name: str = Field(pattern=r"^\w[\w. -]{0,63}$")
    preset: Literal["claude-code", "codex", "gemini", "aider", "mini-swe-agent", "opencode"] | None = None
    model: str | None = None
    args: Command = ()


class Prices(Typed):
    """US dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cache_read: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None


class GatewaySettings(Typed):
    upstream: Url
    key_env: Variable
    url_env: Variable
    header: str | None = None
    ca_file: str | None = None
    prices: Prices | None = None
    methods: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class NotifySettings(Typed):
    kind: Literal["feishu", "feishu-app", "slack"]
    webhook_env: Variable | None = None
    secret_env: Variable | None = None
    app_id: str | None = None
    chat_id: str | None = None
    api_url: Url = "https://open.feishu.cn"

    @model_validator(mode="after")
    def _addressed(self) -> Self:
        needed = ("app_id", "secret_env", "chat_id") if self.kind == "feishu-app" else ("webhook_env",)
        if missing := [f"`{name}`" for name in needed if not getattr(self, name)]:
            raise ValueError(f'kind = "{self.kind}" needs {" and ".join(missing)}')
        return self


class RepairSettings(Typed):
    resume_limit: int = Field(default=3, ge=0)


class ReportSettings(Typed):
    database: str | None = None
    database_env: Variable | None = None
    timezone: Annotated[str, AfterValidator(_zone)] = "UTC"


class SandboxSettings(Typed):
    backend: Literal["auto", "bubblewrap", "landlock", "wrapper"] = "auto"
    wrapper: Command = ()


class WorkerSettings(Typed):
    secret_env: Variable = "FOCUS_WORKER_SECRET"
    min_cases: PositiveInt = 20
    min_seconds: NonNegativeFloat = 3
    silence_seconds: float = Field(default=10, ge=2)


class Settings(Typed):
    state_dir: str = ".focus"
    forge: ForgeSettings
    policy: PolicySettings
    evaluator: EvaluatorSettings
    agents: tuple[AgentSettings, ...] = ()
    tests: Program | None = None
    probe: Program | None = None
    setup: Program | None = None
    gateways: dict[str, GatewaySettings] = Field(default_factory=dict)
    notify: NotifySettings | None = None
    repair: RepairSettings = Field(default_factory=RepairSettings)
    reports: ReportSettings = Field(default_factory=ReportSettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    workers: WorkerSettings | None = None

    _file: Path = Path("focus.toml")
    _credentials: frozenset[str] = _FORGE_TOKENS

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({agent.name for agent in self.agents}) < len(self.agents):
            raise ValueError("two agents share a `name`; give each its own")
        keys = {gateway.key_env for gateway in self.gateways.values()}
        for name, program in self.programs():
            if unknown := set(program.gateways) - set(self.gateways):
                raise ValueError(f"{name} uses the gateway `{min(unknown)}`; add [gateways.{min(unknown)}]")
            if leaked := set(program.pass_env) & self.credential_names():
                raise ValueError(f"{name}: `pass_env` would hand over the controller's own {min(leaked)}; remove it")
            if leaked := set(program.pass_env) & keys:
                raise ValueError(
                    f"{name}: {min(leaked)} is a gateway's key; remove it from `pass_env` and use `gateways`"
                )
        return self

    @property
    def file(self) -> Path:
        return self._file

    def path(self, name: str) -> Path:
        """A path from the settings; relative ones start beside the file."""
        return (self._file.parent / Path(name).expanduser()).resolve()

    @property
    def state(self) -> Path:
        return self.path(self.state_dir)

    def for_dry_run(self, forge: ForgeSettings, state: Path) -> Self:
        """These settings on another forge and with no chat or workers. What was secret stays so."""
        copy = self.model_copy(update={"forge": forge, "state_dir": str(state), "notify": None, "workers": None})
        copy._credentials = frozenset(self.credential_names())
        return copy

    @property
    def evaluator_is_metered(self) -> bool:
        """Whether its every way out is a gateway with prices."""
        return bool(self.evaluator.gateways) and self.is_metered(self.evaluator)

    def programs(self) -> Iterator[tuple[str, Program]]:
        tables = {"evaluator": self.evaluator, "tests": self.tests, "probe": self.probe, "setup": self.setup}
        yield from ((name, program) for name, program in tables.items() if program)
        yield from ((f"agent {agent.name}", agent) for agent in self.agents)

    def is_metered(self, program: Program) -> bool:
        """Whether every way out of the program's sandbox, if it has any, is a gateway with prices."""
        return not program.network and all(self.gateways[name].prices for name in program.gateways)

    def programs_digest(self) -> str:
        """What in these settings decides a score. Defaults are left out, so a new setting changes no stored digest."""
        fields = {"command", "preset", "args", "list_command", "format", "deterministic", "env"}
        tables = (self.evaluator, self.tests, self.setup)
        dumps = [table and table.model_dump(include=fields, exclude_defaults=True) for table in tables]
        overridden = bool(self.evaluator.preset) and "deterministic" in self.evaluator.model_fields_set
        return digest([*dumps, overridden])

    def credential_names(self) -> set[str]:
        """The variables that hold the forge's, chat's, database's and workers' credentials."""
        chat = (self.notify.webhook_env, self.notify.secret_env) if self.notify else ()
        names = (*self._credentials, self.forge.token_env, self.reports.database_env, "PGPASSWORD", *chat)
        return {name for name in (*names, self.workers and self.workers.secret_env) if name}

    def secrets(self, environ: Mapping[str, str] = os.environ) -> Secrets:
        """Every value that must reach no log, comment or commit."""
        names = self.credential_names() | {gateway.key_env for gateway in self.gateways.values()}
        names |= {
            name for _, program in self.programs() for name in program.pass_env if not _PUBLIC_NAME.fullmatch(name)
        }
        values = [value for name, value in environ.items() if name in names or _SECRET_NAME.search(name)]
        urls = "\n".join([*values, self.reports.database or "", self.forge.git_url or ""])
        return Secrets([*values, *map(unquote, re.findall(r"://[^/:@\s]*:([^@\s]+)@", urls))])


def load_settings(file: Path | None = None) -> Settings:
    """Read `file`, else the one at `FOCUS_CONFIG`, else `focus.toml` in the working directory."""
    file = (file or Path(os.environ.get("FOCUS_CONFIG") or "focus.toml")).absolute()
    try:
        if file.stat().st_size > MAX_BYTES:
            raise SettingsError(f"{file} is over 1 MiB, too large for settings. Check FOCUS_CONFIG.")
        settings = Settings.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SettingsError(f"Cannot read {file}: {error.strerror}. Run `focus init`, or set FOCUS_CONFIG.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8 text. Save it again as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{file} is not valid TOML: {error}. Check the quotes and brackets there.") from None
    except ValidationError as error:
        raise SettingsError(f"{file}: {explain(error)}") from None
    settings._file = file
    return settings
