"""The process between the controller and one sandbox. It outlives neither, and leaves no descendant behind.

It runs as a script on every launch, so it imports as little as it can. Orphans are handed to it by the kernel, which
is how it finds detached children; the controller's death reaches it as SIGTERM.
"""

import ctypes
import marshal
import os
import sys

SIGKILL, SIGPIPE, SIGTERM, SIGCHLD, SIGXFSZ = 9, 13, 15, 17, 25  # importing `signal` would cost a third of the start
PR_SET_PDEATHSIG, PR_SET_CHILD_SUBREAPER = 1, 36
libc = ctypes.CDLL(None, use_errno=True)


def children() -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        try:
            with open(f"/proc/{name}/stat", "rb") as file:  # noqa: PTH123
                if int(file.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue
    return found


def end_descendants() -> None:
    """Kill only direct children, whose ids cannot be reused before they are reaped, until there are none."""
    try:
        while True:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                found = children()
                for child in found:
                    os.kill(child, SIGKILL)
                if found:
                    os.waitpid(-1, 0)
    except ChildProcessError:
        return


def main() -> int:
    signals = __import__("_signal")
    signals.pthread_sigmask(signals.SIG_SETMASK, {SIGTERM, SIGCHLD})
    for number in (SIGPIPE, SIGTERM, SIGCHLD, SIGXFSZ):
        signals.signal(number, signals.SIG_DFL)
    libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    libc.prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0)
    with os.fdopen(int(sys.argv[1]), "rb") as file:
        controller, argv, env = marshal.load(file)
    if os.getppid() != controller:
        return 1
    try:
        program = os.posix_spawn(argv[0], argv, env, setsigmask=())
    except OSError as error:
        sys.exit(f"Cannot start {argv[0]}: {error.strerror}")
    try:
        while signals.sigwait({SIGTERM, SIGCHLD}) == SIGCHLD:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == program:
                    code = os.waitstatus_to_exitcode(ended[1])
                    return code if code >= 0 else 128 - code
        return 128 + SIGKILL
    finally:
        end_descendants()


if __name__ == "__main__":
    os._exit(main())
