"""However a launch ends, no process is left, and its output is bounded and clean."""

import fcntl
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

SECRET = "made-up-secret-0123456789"
# Leaves a detached grandchild that holds a lock for as long as it lives.
DETACH = """
import fcntl, os, signal, sys, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
lock = open("lock", "w")
fcntl.flock(lock, fcntl.LOCK_EX)
if not os.fork():
    os.setsid()
    os.fork() or time.sleep(300)
    os._exit(0)
os.wait()
print("detached", flush=True)
time.sleep(float(sys.argv[1]))
"""
CONTROLLER = """
import sys
from pathlib import Path
from pipeline.core.settings import Program, load_settings
from pipeline.sandbox.job import Job, Checkout
from pipeline.programs.launcher import Launcher
file, tree, *command = sys.argv[1:]
settings = load_settings(Path(file))
job = Job(Checkout(Path(tree)), Path(tree), on_line=lambda line: print(line, flush=True))
Launcher(settings, settings.secrets()).run(Program(command=command), job)
"""


def assert_all_dead(box, flags=fcntl.LOCK_NB):
    with (box.tree / "lock").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | flags)


def test_exit_code_and_both_streams(box):
    ended = box.sh("cat /dev/stdin; echo err >&2; exit 3", job={"stdin": b"in\n"})
    assert (ended.code, ended.timed_out, ended.log, ended.usd) == (3, False, "in\nerr\n", 0)
    assert box.sh("kill -SEGV $$").code == 139
    assert box.sh("yes | head -1", job={"stdin": bytes(5 << 20)}).log == "y\n"


def test_children_die_when_the_program_exits(box):
    assert box.python(DETACH, 0).ok
    assert_all_dead(box)


def test_children_die_on_a_time_out(box):
    for seconds in (0.7, 3, 20):  # a busy machine may need longer to get that far
        ended = box.python(DETACH, 300, timeout_seconds=seconds)
        assert ended.timed_out
        if ended.log:
            break
    assert ended.log == "detached\n"
    assert_all_dead(box)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("callback", ["on_tick", "on_line"])
def test_children_die_when_a_callback_raises(box, error, callback):
    lines = []

    def stop(*line):
        if line or lines:
            raise error

    with pytest.raises(error):
        box.python(
            DETACH, 300, checkout={"on_tick": stop}, job={"on_line": stop if callback == "on_line" else lines.append}
        )
    assert_all_dead(box)


def test_children_die_with_a_killed_controller(box, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(box.scratch))
    command = [sys.executable, "-c", CONTROLLER, box.checkout / "focus.toml", box.tree, sys.executable, "-c", DETACH]
    with subprocess.Popen([*command, "300"], stdout=subprocess.PIPE) as controller:
        assert controller.stdout.readline() == b"detached\n"
        controller.kill()
    with ThreadPoolExecutor() as pool:
        pool.submit(assert_all_dead, box, 0).result(30)


def test_threads_launch_at_once(box):
    script = "touch {0}.ready; until [ $(ls *.ready | wc -l) = 6 ]; do sleep 0.05; done; echo {0}"
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda n: box.sh(script.format(n)).log, range(6))) == [f"{n}\n" for n in range(6)]


def test_an_endless_line_stays_in_bounded_memory(box):
    lines = []
    tracemalloc.start()
    try:
        ended = box.sh("head -c 200000000 /dev/zero | tr '\\0' x; echo; printf end", job={"on_line": lines.append})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (lines, ended.log) == (["end"], "x" * 16380 + "\nend")
    assert peak < 20 << 20


def test_a_flood_does_not_outlast_the_time_out(box):
    assert box.run("yes", timeout_seconds=0.5, job={"on_line": len}).timed_out


def test_output_is_clean_text(box):
    lines = []
    ended = box.sh(r"printf '\033[31mred\033[0m \377 名\r\nlast'", job={"on_line": lines.append})
    assert (lines, ended.log) == (["red \ufffd 名", "last"], "red \ufffd 名\nlast")


def test_no_part_of_a_secret_survives_a_cut(box):
    box.launcher.secrets.add(SECRET)
    for filler in ("'.' * (16384 - 10)", "'\\0' * (262144 - 10)"):
        ended = box.python(f"print('.' * 300000, {SECRET!r}, {filler}, sep='', end='')")
        assert ended.ok and SECRET[-4:] not in ended.log
    assert SECRET[:9] not in box.sh(f"printf 'key {SECRET[:-1]}'; sleep 300", timeout_seconds=0.5).log
