"""The bubblewrap backend: new namespaces, into which only the policy's paths are mounted."""

import functools
import marshal
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pipeline.core.errors import SandboxError
from pipeline.sandbox.files import temporary
from pipeline.sandbox.policy import SandboxPolicy, under
from pipeline.sandbox.process import PYTHON, Start, memory_file, script

FIX = (
    "install bubblewrap 0.8 or later (`apt install bubblewrap`) and allow user namespaces (on Ubuntu 24.04 and "
    "GitHub's runners: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`)"
)
_FEW, _MOST = 32, 2500  # read-only paths: that bubblewrap mounts quickly, and that it takes at all
_TMPFS = ("--size", str(2 << 30), "--tmpfs")
# Runs inside, before the program. The controller serves these sockets, though they belong to the sandbox's network.
_LISTEN = """
import _signal, _socket, os, sys
channel, ports, *argv = sys.argv[1:]
servers = []
for port in ports.split():
    servers.append(_socket.socket())
    servers[-1].bind(("127.0.0.1", int(port)))
    servers[-1].listen(128)
fds = b"".join(server.fileno().to_bytes(4, sys.byteorder) for server in servers)
_socket.socket(fileno=int(channel)).sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, fds)])
for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(number, _signal.SIG_DFL)
try:
    os.execv(argv[0], argv)
except OSError as error:
    sys.exit(f"{argv[0]}: {error.strerror}")
"""


def start(policy: SandboxPolicy, stack: ExitStack) -> Start:
    bwrap = shutil.which("bwrap")
    if not bwrap:
        raise SandboxError("`bwrap` is not on PATH")
    user, group = os.getuid() or 1000, os.getgid() or 1000  # several agents refuse to run as root
    options = ["--unshare-all", "--unshare-user", "--disable-userns", "--uid", str(user), "--gid", str(group)]
    options += ["--cap-drop", "ALL", "--die-with-parent", "--new-session"]
    options += ["--share-net"] if policy.network else ["--hostname", "localhost"]
    options += ["--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys", "--dev", "/dev"]
    options += [*_TMPFS, "/dev/shm", *_TMPFS, "/tmp"]
    files = {
        "/etc/passwd": f"focus:x:{user}:{group}::{policy.env['HOME']}:/bin/sh\n",
        "/etc/group": f"focus:x:{group}:\n",
    }
    if not policy.network:
        files["/etc/hosts"] = "127.0.0.1 localhost\n::1 localhost\n"
    sealed = [*policy.masked, *_mount_parents(policy)]
    options += _mounts(policy, sealed, {Path(name) for name in files})
    protection, before = _protect(policy, stack)
    options += protection
    fds = list(before.fds)
    for name, text in files.items():
        fds.append(memory_file(os.fsencode(text), stack))
        options += ["--ro-bind-data", str(fds[-1]), name]
    for folder in (*sealed, "/dev", "/"):
        options += ["--remount-ro", str(folder)]
    options += ["--chdir", str(policy.tree)]
    for name, value in policy.env.items():  # not as bwrap's own environment, where LD_PRELOAD would act outside
        options += ["--setenv", name, value]
    argv, ours = list(policy.argv), None
    if policy.ports and not policy.network:
        ours, theirs = map(stack.enter_context, socket.socketpair())
        fds.append(theirs.fileno())
        argv = [*PYTHON, "-c", _LISTEN, str(fds[-1]), " ".join(map(str, policy.ports)), *argv]
    fds.append(memory_file(b"".join(os.fsencode(option) + b"\0" for option in options), stack))
    return Start([*before.argv, bwrap, "--args", str(fds[-1]), "--", *argv], fds=fds, listeners=ours)


def _mount_parents(policy: SandboxPolicy) -> set[Path]:
    """The folders in /tmp that lead to a mount. Left writable, they would let a program swap the tree for its own."""
    paths = [*policy.readable, *policy.writable]
    tops = {folder for path in paths for folder in path.parents if str(folder.parent) in ("/tmp", "/dev/shm")}
    return {folder for folder in tops if not under(folder, paths)}


def _mounts(policy: SandboxPolicy, sealed: list[Path], generated: set[Path]) -> Iterator[str]:
    kinds = dict.fromkeys(policy.readable, "--ro-bind") | dict.fromkeys(policy.writable, "--bind")
    kinds |= dict.fromkeys(sealed, "--tmpfs")
    for path in sorted(kinds.keys() - generated):
        yield from (kinds[path], str(path)) if kinds[path] == "--tmpfs" else (kinds[path], str(path), str(path))
    for link, target in policy.links.items():
        holder = next((kinds[folder] for folder in link.parents if folder in kinds), "--tmpfs")
        if holder == "--tmpfs" and link not in generated and not under(link, [Path("/proc")]):
            yield from ("--symlink", target, str(link))


def _protect(policy: SandboxPolicy, stack: ExitStack) -> tuple[list[str], Start]:
    """bubblewrap's options for the read-only paths, and the command, if any, that must run before it.

    A folder cannot be renamed while something is mounted on it, even out of sight. Pinning folders out of sight
    leaves the tree one mount, so that files still move between its folders.
    """
    tree, pinned = policy.tree, policy.pinned
    files = [path for path in policy.read_only if not path.is_symlink()]
    count = len(pinned) + len(policy.read_only)
    if (count > _FEW or len(files) < len(policy.read_only)) and _can_mount():
        return _mount_beforehand(policy, stack)
    if count > _MOST:
        raise SandboxError(
            f"{count:,} paths are read-only, and bubblewrap takes {_MOST:,} here. "
            'Forbid whole folders instead of single files, or set `[sandbox] backend = "landlock"`.'
        )
    mounts = [("--bind", folder) for folder in ([*pinned, tree] if pinned else [])]
    mounts += [("--ro-bind", path) for path in files]
    return [word for kind, path in mounts for word in (kind, str(path), str(path))], Start([])


def _mount_beforehand(policy: SandboxPolicy, stack: ExitStack) -> tuple[list[str], Start]:
    """Leave the read-only paths to `mounts.py`, which is quicker than bubblewrap and can mount on a symlink."""
    shadow, empty = policy.private / "pins", policy.private / "empty"
    shadow.mkdir()
    empty.mkdir()
    pins = [shadow / folder.relative_to(policy.tree) for folder in reversed(policy.pinned)]
    binds = [(policy.tree, shadow), *((empty, pin) for pin in pins), *((path, path) for path in policy.read_only)]
    arguments_fd = memory_file(marshal.dumps([(str(source), str(target)) for source, target in binds]), stack)
    return ["--ro-bind", str(shadow), str(shadow)], Start([*script("mounts.py"), str(arguments_fd)], fds=[arguments_fd])


@functools.cache
def _can_mount() -> bool:
    """Ubuntu's AppArmor profile, for one, lets bubblewrap alone make namespaces."""
    with ExitStack() as stack:
        folder = str(stack.enter_context(temporary()))
        arguments_fd = memory_file(marshal.dumps([(folder, folder)]), stack)
        command = [*script("mounts.py"), str(arguments_fd), "/bin/sh", "-c", ""]
        return (
            subprocess.run(command, pass_fds=[arguments_fd], env={}, capture_output=True, check=False).returncode == 0
        )
