"""From a preset and the operator's settings to the command of one turn."""

import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ruamel.yaml import YAML

from pipeline.core.errors import SandboxError, SettingsError
from pipeline.core.settings import AgentSettings, Settings
from pipeline.programs.agent.home import put
from pipeline.programs.agent.presets import PRESETS, PROVIDERS, Preset
from pipeline.programs.launcher import Launcher
from pipeline.sandbox import bubblewrap
from pipeline.sandbox.job import Job

# Named files are sent whole with every request. The tool asks for others by itself.
MAX_NAMED_FILES = 20
MAX_NAMED_BYTES = 100_000


def expand(
    launcher: Launcher, agent: AgentSettings, job: Job, home: Path, thread: str | None, editable: Sequence[str]
) -> AgentSettings:
    """The agent as a plain command. This also writes the preset's files."""
    if not agent.preset:
        return agent.model_copy(update={"command": (*agent.command, *agent.args)})
    preset, limit = PRESETS[agent.preset], job.checkout.usd_limit
    if launcher.backend in preset.fails_on:
        raise SandboxError(
            f"agent {agent.name}: {agent.preset} cannot run commands in the {launcher.backend} sandbox. "
            f"Use another preset, or {bubblewrap.FIX}."
        )
    values = _model_values(launcher.settings, agent, preset) | {
        "thread": thread,
        "usd": None if limit is None else f"{max(limit, 0.0001):.4f}",  # to some tools, 0 is no limit
        "brief": job.stdin.decode(),
        "scratch": str(job.scratch),
    }
    known = {name: value for name, value in values.items() if value is not None}
    _write_files(preset, known, home, job.scratch)
    command = [*(agent.command or [preset.program])]
    command += _arguments(preset, known)
    if preset.file_flag:
        command += [f"{preset.file_flag}={name}" for name in _named(job.checkout.tree, editable)]
    command += agent.args
    if thread and preset.resume:
        command += [_substitute(word, known) for word in preset.resume.split()]
    # A variable that would be set to itself is the gateway's own.
    env = {name: value for name, value in _fill(preset.env, known).items() if value != f"${{{name}}}"}
    return agent.model_copy(update={"command": tuple(command), "env": env | agent.env})


def _write_files(preset: Preset, values: Mapping[str, str], home: Path, scratch: Path) -> None:
    for name, content in preset.files.items():
        text = io.StringIO()
        dump = YAML().dump if name.endswith(".yaml") else json.dump
        dump(_fill(content, values), text)
        put(home if name.startswith("~/") else scratch, name.removeprefix("~/"), text.getvalue())


def _arguments(preset: Preset, values: Mapping[str, str]) -> list[str]:
    """A group of arguments is left out if it needs a value that is not known."""
    arguments = []
    for group in preset.command:
        with suppress(KeyError):
            arguments += [_substitute(word, values) for word in group.split()]
    return arguments


def _model_values(settings: Settings, agent: AgentSettings, preset: Preset) -> dict[str, str | None]:
    values, api = {"model": agent.model}, preset.gateway
    if "/" in preset.model:
        provider, _, model_id = (agent.model or "").partition("/")
        if not (provider.replace("-", "_").isidentifier() and model_id):
            raise SettingsError(f'agent {agent.name}: set `model` with its provider, such as "{preset.model}".')
        api = PROVIDERS.get({"google": "gemini"}.get(provider, provider), PROVIDERS["openai"])
        values |= {"provider": provider, "PROVIDER": provider.upper().replace("-", "_"), "model_id": model_id}
    if not agent.gateways:
        if not agent.network:
            raise SettingsError(f'agent {agent.name} cannot reach a model. Give it `gateways`, such as ["model"].')
        return values
    gateway = settings.gateways[agent.gateways[0]]
    url, path = f"${{{gateway.url_env}}}", urlsplit(gateway.upstream).path
    # OpenAI's clients take a URL with the version in it. The others add it themselves.
    versioned = url if path and api is PROVIDERS["openai"] else url + api.version
    return values | {
        "url": versioned if api is PROVIDERS["openai"] else url,
        "versioned_url": versioned,
        "litellm_url": url if api is PROVIDERS["anthropic"] else versioned,
        "key": f"${{{gateway.key_env}}}",  # the gateway replaces whatever is sent as the key
        "key_env": gateway.key_env,
    }


def _substitute(text: str, values: Mapping[str, str]) -> str:
    """Raises KeyError for a value that is not known. `${NAME}` is left for the launcher."""
    return re.sub(r"\$([a-z_]+|PROVIDER)", lambda match: values[match[1]], text)


def _fill(data: Any, values: Mapping[str, str]) -> Any:
    if not isinstance(data, Mapping):
        return _substitute(data, values) if isinstance(data, str) else data
    filled = {}
    for key, value in data.items():
        with suppress(KeyError):
            filled[_substitute(key, values)] = _fill(value, values)
    return filled


def _named(tree: Path, editable: Sequence[str]) -> Iterator[str]:
    room = MAX_NAMED_BYTES
    for name in editable[:MAX_NAMED_FILES]:
        path = tree.resolve() / name
        if path.resolve() == path and path.is_file() and (size := path.stat().st_size) <= room:
            room -= size
            yield name
