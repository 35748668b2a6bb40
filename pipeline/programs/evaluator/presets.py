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
    env: Mapping[str, str] = field(default_factory=dict)  # wins over the operator's
    files: Mapping[str, str] = field(default_factory=dict)  # written beside the plugins
    test_runner: bool = False  # it calls no model of its own

    def program(self, settings: EvaluatorSettings, folder: Path, env: Mapping[str, str]) -> Program:
        """The program to launch, once the plugins have been copied to `folder`."""
        folder.mkdir()
        for plugin in Path(__file__).with_name("plugins").glob("focus_*"):
            (folder / plugin.name).write_bytes(plugin.read_bytes())
        for name, text in self.files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        given = {**{name: os.environ.get(name) for name in settings.pass_env}, **env, **settings.env}
        path = os.pathsep.join(filter(None, [str(folder), given.get("PYTHONPATH")]))
        command = (*(settings.command or self.command), *self.args, *settings.args)
        return settings.model_copy(update={"command": command, "env": {**settings.env, **self.env, "PYTHONPATH": path}})


_PYTEST = ("-p", "focus_pytest", "-o", "cache_dir=${FOCUS_PLUGINS}/cache", "--color=no")

PRESETS = {
    "pytest": Preset(("pytest",), _PYTEST, test_runner=True),
    # `deepeval test run` is pytest with some variables set; pytest itself also lists and selects.
    "deepeval": Preset(
        ("pytest",),
        (*_PYTEST, "-p", "focus_deepeval"),
        env={
            "IGNORE_DEEPEVAL_ERRORS": "1",  # a judge's error is then kept with its metric
            "ENABLE_DEEPEVAL_CACHE": "0",
            "DEEPEVAL_CACHE_FOLDER": "${FOCUS_PLUGINS}/deepeval-cache",
            "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
            "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
        },
    ),
    "inspect": Preset(
        ("inspect",),
        ("eval", "--no-fail-on-error", "--display=plain", "--log-dir=${FOCUS_PLUGINS}/logs"),
        env={
            "INSPECT_CACHE_DIR": "${FOCUS_PLUGINS}/cache",
            "INSPECT_REQUIRED_HOOKS": "focus",  # without the plugin, Inspect would pay for every sample
        },
        files={
            "focus_inspect-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: focus_inspect\nVersion: 1\n",
            "focus_inspect-1.dist-info/entry_points.txt": "[inspect_ai]\nfocus_inspect = focus_inspect\n",
        },
    ),
    "promptfoo": Preset(
        ("promptfoo",),
        (
            *("eval", "--extension", "file://${FOCUS_PLUGINS}/focus_promptfoo.cjs:enlist"),
            *("--output", "${FOCUS_PLUGINS}/output.json"),
            *("--no-cache", "--no-share", "--no-table", "--no-progress-bar"),
        ),
        env={
            "PROMPTFOO_CACHE_ENABLED": "false",
            "PROMPTFOO_CONFIG_DIR": "${FOCUS_PLUGINS}/promptfoo",
            "PROMPTFOO_DISABLE_SHARING": "1",
            "PROMPTFOO_DISABLE_TELEMETRY": "1",
            "PROMPTFOO_DISABLE_UPDATE": "1",
            "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
        },
    ),
}
