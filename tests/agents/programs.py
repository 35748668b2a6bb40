"""The six real programs, and what a model must say to make each of them act."""

import json

from pipeline.programs.agent import PRESETS
from tests.support import tools
from tests.support.model import Say, Shell

PACKAGES = {
    "claude-code": (tools.npm, "@anthropic-ai/claude-code@2.1.358"),
    "codex": (tools.npm, "@openai/codex@0.177.4"),
    "gemini": (tools.npm, "@google/gemini-cli@0.72.0"),
    "aider": (tools.venv, "aider-chat==0.86.2"),
    "mini-swe-agent": (tools.venv, "mini-swe-agent==2.4.6", "litellm==1.81.10"),
    "opencode": (tools.npm, "opencode-ai@1.19.5"),
}


def table(name):
    """The agent's settings, with its program installed."""
    install, *packages = PACKAGES[name]
    program = install(*packages) / "bin" / PRESETS[name].program
    env = {"MSWEA_MODEL_RETRY_STOP_AFTER_ATTEMPT": "1"} if name == "mini-swe-agent" else {}  # or it retries for minutes
    return {"preset": name, "command": [str(program)], "model": PRESETS[name].model, "gateways": ["model"], "env": env}


def steps(name, edit=None, report=None, first=None):
    """A whole turn. `edit` is a path, a line in it and its replacement; `first` is a shell command."""
    if name == "aider":
        block = "{}\n```\n<<<<<<< SEARCH\n{}\n=======\n{}\n>>>>>>> REPLACE\n```\n".format(*edit) if edit else "No.\n"
        return [Say(block + (f"\nFOCUS_REPORT {json.dumps(report)}" if report else ""))]
    commands = [first] if first else []
    if edit:
        commands.append("sed -i 's/{1}/{2}/' {0}".format(*edit))
    if report:
        commands.append(f"cat > \"$FOCUS_REPORT\" <<'END'\n{json.dumps(report)}\nEND")
    last = Shell("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT") if name == "mini-swe-agent" else Say("Finished.")
    return [*([Shell("\n".join(commands))] if commands else []), last]
