"""The wrapper backend: the operator's own command, which gets the policy in a file and the program as its arguments."""

import json
import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from pipeline.core.errors import SandboxError
from pipeline.sandbox.policy import SandboxPolicy
from pipeline.sandbox.process import Start

FIX = "set `[sandbox] wrapper` to a command that runs its arguments in a sandbox, as FOCUS_SANDBOX_POLICY describes"
_INHERITED = ("PATH", "HOME", "XDG_RUNTIME_DIR")


def start(wrapper: Sequence[str], folder: Path, policy: SandboxPolicy, stack: ExitStack) -> Start:
    """A relative path to the wrapper starts in `folder`, never in the program's tree."""
    if not wrapper:
        raise SandboxError("none is set")
    found = shutil.which(folder / Path(wrapper[0]).expanduser() if "/" in wrapper[0] else wrapper[0])
    if not found:
        raise SandboxError(f"`{wrapper[0]}` is not an executable file")
    described = asdict(policy) | {
        "links": {str(link): to for link, to in policy.links.items()},
        "pinned": policy.pinned,
    }
    del described["private"]
    file = policy.private / "policy.json"
    file.write_text(json.dumps(described, default=str))
    # The program's own variables stay in the file: its PATH or HOME would let it choose what the wrapper runs.
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return Start([os.path.abspath(found), *wrapper[1:], *policy.argv], env | {"FOCUS_SANDBOX_POLICY": str(file)})  # noqa: PTH100
