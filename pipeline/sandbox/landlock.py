"""The Landlock backend: the kernel refuses what the policy does not grant. It needs no root, namespace or package."""

import importlib.util
import marshal
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from pipeline.core.errors import SandboxError
from pipeline.sandbox.policy import SandboxPolicy, under
from pipeline.sandbox.process import PYTHON, Start, memory_file

FIX = "use Linux 6.12 or later, with `landlock` among the modules in /sys/kernel/security/lsm"
_BOOT = "import os, sys; sys.path += sys.argv[2:]; from supervisor.main import main; os._exit(main(int(sys.argv[1])))"
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")


def start(policy: SandboxPolicy, stack: ExitStack) -> Start:
    package = importlib.util.find_spec("sandlock")
    if not (package and package.origin):
        raise SandboxError("the Python package `sandlock` is not installed")
    shm = policy.private / "shm"
    shm.mkdir()
    brokered = [shm, policy.tree] if policy.read_only else [shm]
    direct = [path for path in policy.writable if path not in brokered]
    if under(policy.tree, direct) and policy.read_only:  # a grant on the outer folder would reach the read-only paths
        brokered, direct = [*brokered, *direct], []
    listable: list[Path] = []
    readable = [part for path in policy.readable for part in _without_masked(path, policy.masked, listable)]
    rules = {
        "fs_readable": _names([*readable, *brokered, Path("/proc")]),
        "fs_writable": [*_names(direct), *_DEVICES],
        "cwd": str(policy.tree),
        "clean_env": True,
        "env": dict(policy.env),
        **({"net_allow": ["tcp://*:*", "udp://*:*"], "net_allow_bind": ["*"]} if policy.network else {}),
    }
    files = {
        "brokered": _names(brokered),
        "writable": _names(direct),
        "read_only": _names(policy.read_only),
        "pinned": _names(policy.pinned),
        "listable": _names(listable),
        "shm": str(shm),
    }
    gateways = None if policy.network else list(policy.ports)
    arguments_fd = memory_file(marshal.dumps((list(policy.argv), rules, files, gateways)), stack)
    folders = _names([Path(__file__).resolve().parent, Path(package.origin).resolve().parents[1]])
    return Start([*PYTHON, "-c", _BOOT, str(arguments_fd), *folders], fds=[arguments_fd])


def _without_masked(path: Path, masked: Sequence[Path], split: list[Path]) -> Iterator[Path]:
    """Grants that cover `path` without the masked folders, since Landlock has no exceptions."""
    if not any(under(mask, [path]) for mask in masked):
        yield path
    elif path not in masked:
        split.append(path)
        for child in path.iterdir():
            if not child.is_symlink():
                yield from _without_masked(child, masked, split)


def _names(paths: Iterable[Path]) -> list[str]:
    return [str(path) for path in paths]
