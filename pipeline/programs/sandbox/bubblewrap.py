"""The bubblewrap backend: new namespaces, into which only the policy's paths are mounted."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from pipeline.core.errors import SandboxError
from pipeline.programs.sandbox.policy import Policy, under
from pipeline.programs.sandbox.process import PYTHON, Start, memory_file

FIX = (
    "install bubblewrap 0.8 or later (`apt install bubblewrap`) and allow user namespaces (on Ubuntu 24.04 and "
    "GitHub's runners: `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`)"
)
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


def start(policy: Policy, stack: ExitStack) -> Start:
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
    options += _mounts(policy, {Path(name) for name in files})
    fds = []
    for name, text in files.items():
        fds.append(memory_file(os.fsencode(text), stack))
        options += ["--ro-bind-data", str(fds[-1]), name]
    for folder in (*policy.masked, "/dev", "/"):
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
    return Start([bwrap, "--args", str(fds[-1]), "--", *argv], fds=fds, listeners=ours)


def _mounts(policy: Policy, generated: set[Path]) -> Iterator[str]:
    kinds = dict.fromkeys(policy.readable, "--ro-bind") | dict.fromkeys(policy.writable, "--bind")
    kinds |= dict.fromkeys(policy.masked, "--tmpfs")
    for path in sorted(kinds.keys() - generated):
        yield from (kinds[path], str(path)) if kinds[path] == "--tmpfs" else (kinds[path], str(path), str(path))
    for link, target in policy.links.items():
        holder = next((kinds[folder] for folder in link.parents if folder in kinds), "--tmpfs")
        if holder == "--tmpfs" and link not in generated and not under(link, [Path("/proc")]):
            yield from ("--symlink", target, str(link))
    # A mount point cannot be renamed, even when covered. Covering these keeps moves between folders on one mount.
    for folder in (*policy.pinned, policy.tree) if policy.pinned else ():
        yield from ("--bind", str(folder), str(folder))
    for path in policy.read_only:
        if not path.is_symlink():
            yield from ("--ro-bind", str(path), str(path))
