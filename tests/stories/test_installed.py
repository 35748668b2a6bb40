"""The product as a user installs it, far from the checkout."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import uv

from tests.support.hosts import git

ROOT = Path(__file__).parents[2]


def sh(folder, *command, **env):
    done = subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("source", ["wheel", pytest.param("git URL", marks=pytest.mark.presets)])
def test_the_demo_and_the_luigi_command_run(tmp_path, source):
    tool, copy = uv.find_uv_bin(), tmp_path / "source"
    for name in ("pipeline", "schemas"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"), symlinks=True)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    if source == "wheel":
        sh(copy, tool, "build", "--python", sys.executable)
        [requirement] = copy.glob("dist/*.whl")
    else:
        for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
            git(copy, *command)
        requirement = f"git+{copy.as_uri()}"
    sh(tmp_path, tool, "venv", "--python", sys.executable, "env")
    sh(tmp_path, tool, "pip", "install", "--compile-bytecode", "--python", "env/bin/python", requirement)
    shutil.rmtree(copy)
    programs = tmp_path / "env/bin"

    shown = sh(tmp_path, programs / "focus", "demo")
    for part in ("Attempt 3", "timeline", "Refs #1", "+++ b/router.py", "focus-report.html"):
        assert part in shown
    report = re.search(r"Open the report in a browser: (\S+)", shown)[1]
    assert "Attempt 3 meets the Focus" in (tmp_path / report).read_text()
    shutil.rmtree(tmp_path / "focus-demo/.focus")
    settings = {"FOCUS_CONFIG": "focus-demo/focus.toml"}
    assert "waiting for review" in sh(tmp_path, programs / "luigi", "--module", "pipeline", "DraftPR", **settings)
    assert "replays clean" in sh(tmp_path, programs / "focus", "replay", **settings)
    assert list(tmp_path.glob("env/lib/*/site-packages/pipeline/schemas/focus.v1.json"))
