"""Recipes that start `focus run` every hour."""

import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Literal

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pipeline.core.errors import FocusError
from pipeline.core.settings import Settings
from pipeline.core.text import Secrets
from pipeline.forge.token import Token
from pipeline.programs.agent import PRESETS

Scheduler = Literal["actions", "kubernetes", "systemd"]
INSTALL = {
    **{name: preset.install for name, preset in PRESETS.items()},
    "promptfoo": "npm install --global promptfoo@0.121.20",
}


def write_recipe(scheduler: Scheduler, settings: Settings, root: Path) -> str:
    """Write the files that are not there yet, and say how to use them."""
    forge = settings.forge
    if forge.kind == "local" and scheduler != "systemd":
        raise FocusError("A local forge lives on this machine. Use `--scheduler systemd`, or a hosted forge.")
    if scheduler == "actions" and not settings.file.resolve().is_relative_to(root.resolve()):
        raise FocusError(f"A workflow reads its settings from the repository. Move {settings.file} into {root}.")
    name = f"focus-{re.sub(r'[^a-z0-9]+', '-', root.name.lower())[:40]}".strip("-")
    files = {
        "actions": {"actions.yml": f".{forge.kind}/workflows/focus.yml"},
        "kubernetes": {"cronjob.yaml": "deploy/focus/cronjob.yaml", "Dockerfile": "deploy/focus/Dockerfile"},
        "systemd": {kind: f"deploy/focus/{name}.{kind}" for kind in ("service", "timer")},
    }[scheduler]
    templates = _templates()
    facts = _facts(settings, root, name)
    said = []
    for template, target in files.items():
        path = root / target
        said.append(f"{target} exists, and stays as it is." if path.exists() else f"Wrote {target}.")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(templates.get_template(f"{template}.j2").render(facts), encoding="utf-8")
    said.append("The comment at the top says how to switch it on.")
    here = _paths_on_this_machine(settings)
    if here and scheduler != "systemd":
        said.append(f"{settings.file.name} names {here[0]}, which that machine must have too.")
    return "\n".join(said)


def _templates() -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("recipes")),
        undefined=StrictUndefined,
        variable_start_string="<<",  # workflows use the braces themselves
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"json": json.dumps, "shell": lambda text: shlex.quote(str(text)), "unit": _unit_word}
    return templates


def _facts(settings: Settings, root: Path, name: str) -> dict[str, object]:
    """What the templates fill in."""
    forge = settings.forge
    token = None if forge.kind == "local" or forge.token_command else Token(settings, Secrets()).source
    presets = [settings.evaluator.preset, *(agent.preset for agent in settings.agents)]
    first_words = [program.command[0] for _, program in settings.programs() if program.command]
    return {
        "name": name,
        "kind": forge.kind,
        "root": root,
        "config": settings.file,
        "relative_config": os.path.relpath(settings.file, root),
        "token": token,
        "secrets": _variables(settings),
        "installs": [INSTALL[preset] for preset in presets if preset in INSTALL],
        "version": next((word[6:] for word in first_words if re.fullmatch(r"python3\.\d+", word)), "3.12"),
        "python": sys.executable,
        "path": os.environ.get("PATH", os.defpath),
    }


def _paths_on_this_machine(settings: Settings) -> list[str]:
    return [
        word
        for _, program in settings.programs()
        for word in (*program.command[:1], *program.read)
        if word.startswith(("/", "~"))
    ]


def _variables(settings: Settings) -> list[str]:
    """What a run needs in its environment, besides the forge's token."""
    names: list[str | None] = [gateway.key_env for gateway in settings.gateways.values()]
    names += [name for _, program in settings.programs() for name in program.pass_env]
    names += [settings.notify.webhook_env, settings.notify.secret_env] if settings.notify else []
    return sorted({name for name in names if name} - {"PATH", "HOME", "LANG", "CI"})


def _unit_word(text: object) -> str:
    return json.dumps(str(text).replace("%", "%%"), ensure_ascii=False)
