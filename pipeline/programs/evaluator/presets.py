"""How each known tool is started. A plugin, loaded by the team's own copy of the tool, speaks the plain protocol."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.core.settings import Command, EvaluatorSettings, Program


@dataclass(frozen=True)
class Preset:
    """`${FOCUS_PLUGINS}` is a writable folder with a copy of `plugins`; it lasts for one launch."""

    command: Command  # unless the operator gives one
    args: Command  # after the command, before the operator's
    plugins: tuple[str, ...]
    env: Mapping[str, str] = field(default_factory=dict)
    test_runner: bool = False  # it calls no model of its own

    def program(self, settings: EvaluatorSettings, folder: Path, env: Mapping[str, str]) -> Program:
        """The program to launch, once the plugins have been copied to `folder`."""
        folder.mkdir()
        for name in self.plugins:
            (folder / name).write_bytes((Path(__file__).with_name("plugins") / name).read_bytes())
        given = {**{name: os.environ.get(name) for name in settings.pass_env}, **env, **settings.env}
        path = os.pathsep.join(filter(None, [str(folder), given.get("PYTHONPATH")]))
        command = (*(settings.command or self.command), *self.args, *settings.args)
        return settings.model_copy(update={"command": command, "env": {**settings.env, **self.env, "PYTHONPATH": path}})


_PYTEST = ("-p", "focus_pytest", "-o", "cache_dir=${FOCUS_PLUGINS}/cache", "--color=no")

PRESETS = {
    "pytest": Preset(("pytest",), _PYTEST, ("focus_pytest.py",), test_runner=True),
}
