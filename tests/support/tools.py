"""Third-party programs for tests, installed by name on first use and kept between runs.

Where one cannot be installed the test is skipped with the reason, except under CI, where that is a failure.
"""

import fcntl
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import uv

# Not under the home folder: servers that refuse to run as root must be able to read it.
ROOT = Path(os.environ.get("FOCUS_TEST_TOOLS") or f"/var/tmp/focus-optimizer-tools-{os.getuid()}")


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def installed(kind, packages, commands):
    folder = ROOT / re.sub(r"[^\w.]+", "-", "-".join([kind, *packages]))[:150]
    ROOT.mkdir(parents=True, exist_ok=True)
    with Path(f"{folder}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".ready").exists():
            shutil.rmtree(folder, ignore_errors=True)
            for command in commands(str(folder)):
                if not shutil.which(command[0]):
                    unavailable(f"{packages[0]} cannot be installed: `{command[0]}` is not on PATH")
                done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
                if done.returncode:
                    unavailable(f"{packages[0]} cannot be installed: {done.stderr[-500:]}")
            (folder / ".ready").touch()
    return folder


def conda(*packages):
    """A prefix with conda-forge's packages; programs are in `bin`."""
    return installed(
        "conda", packages, lambda to: [["micromamba", "create", "-yq", "-p", to, "-c", "conda-forge", *packages]]
    )


def bubblewrap():
    """A folder that has `bwrap`."""
    return Path(found).parent if (found := shutil.which("bwrap")) else conda("bubblewrap") / "bin"


def venv(*packages):
    """A virtual environment with these requirements; programs are in `bin`."""
    tool = uv.find_uv_bin()
    return installed(
        "venv",
        packages,
        lambda to: [
            [tool, "venv", "-q", "--python", sys.executable, to],
            [tool, "pip", "install", "-q", "--compile-bytecode", "--python", f"{to}/bin/python", *packages],
        ],
    )


def npm(*packages):
    """An npm prefix, as `npm install --global` makes it; programs are in `bin`."""
    return installed("npm", packages, lambda to: [["npm", "install", "--global", "--prefix", to, *packages]])
