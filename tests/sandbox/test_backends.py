"""Choosing a backend, the operator's wrapper, and use without root."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pipeline
from pipeline.core.errors import SandboxError

WRAPPER = """
import json, os, sys
policy = json.load(open(os.environ["FOCUS_SANDBOX_POLICY"]))
options = ["--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev", "--chdir", policy["tree"]]
for flag, key in (("--ro-bind", "readable"), ("--bind", "writable"), ("--ro-bind", "read_only")):
    options += [word for path in policy[key] for word in (flag, path, path)]
for link in ("/bin", "/lib", "/lib64"):
    options += ["--symlink", policy["links"][link], link] if link in policy["links"] else []
os.execve(sys.argv[1], ["bwrap", *options, *sys.argv[2:]], policy["env"])
"""
only_bubblewrap = pytest.mark.parametrize("box", ["bubblewrap"], indirect=True)


def use_wrapper(box, *command):
    box.backend = "wrapper"
    box.configure(f"wrapper = {json.dumps(command)}")


@pytest.mark.parametrize("box", ["landlock"], indirect=True)
def test_a_broken_bubblewrap_gives_way_to_landlock_unless_forced(box, monkeypatch):
    broken = box.write(box.root / "bin/bwrap", "#!/bin/sh\necho 'setting up uid map: Permission denied'; exit 1", 0o755)
    monkeypatch.setenv("PATH", f"{broken.parent}:{os.environ['PATH']}")
    box.backend = "auto"
    box.configure()
    assert box.launcher.backend == "landlock"
    box.backend = "bubblewrap"
    box.configure()
    with pytest.raises(SandboxError, match=r"uid map: Permission denied.*apparmor_restrict_unprivileged_userns"):
        box.sh("touch ran")
    assert not (box.tree / "ran").exists()
    assert [ok for _, ok, _ in box.launcher.check()] == [False]


@only_bubblewrap
def test_a_wrapper_gets_the_policy(box):
    use_wrapper(box, sys.executable, "-c", WRAPPER, shutil.which("bwrap"))
    assert [ok for _, ok, _ in box.launcher.check()] == [True] * 4
    ended = box.sh("echo $NAME; rm kept 2>/dev/null", env={"NAME": "x"}, checkout={"read_only": [box.write("kept")]})
    assert (ended.code, ended.log) == (1, "x\n")


@only_bubblewrap
def test_the_doctor_finds_a_wrapper_that_leaves_the_network_open(box):
    leaky = WRAPPER.replace('"--unshare-all"', '"--unshare-all", "--share-net"')
    use_wrapper(box, sys.executable, "-c", leaky, shutil.which("bwrap"))
    assert [name for name, ok, _ in box.launcher.check() if not ok] == ["sandbox blocks the network"]


@only_bubblewrap
def test_a_wrapper_that_confines_nothing_is_refused(box):
    use_wrapper(box, "env")
    with pytest.raises(SandboxError, match="lets a program read files outside"):
        box.sh("touch ran")


def test_an_ordinary_user_is_served_too(box):
    if os.geteuid():
        pytest.skip("the whole suite is already running without root")
    version = f"python3.{sys.version_info.minor}"
    python = shutil.which(version, path=os.defpath) or sys.executable
    env = {"PYTHONPATH": ":".join([str(Path(pipeline.__file__).parents[1]), *sys.path[1:]]), "HOME": "/nonexistent"}
    env["PYTHONPATH"] = ":".join(path for path in env["PYTHONPATH"].split(":") if not path.startswith(sys.base_prefix))
    env["PATH"] = os.environ["PATH"]

    def as_nobody(code):
        try:
            return subprocess.run(
                [python, "-c", code], user=65534, group=65534, extra_groups=[], env=env, cwd="/", capture_output=True
            )
        except PermissionError:
            pytest.skip("other users cannot run this interpreter")

    if as_nobody("import pipeline.core.settings, sandlock").returncode:
        pytest.skip("other users cannot read this installation")
    done = as_nobody(f"""
from pipeline.core.settings import Program, Settings
from pipeline.sandbox.job import Job, Checkout
from pipeline.programs.launcher import Launcher
settings = Settings(
    forge={{"repo": "forge"}}, policy={{"allow": ["*"]}}, evaluator={{"preset": "pytest"}},
    sandbox={{"backend": {box.backend!r}}},
)
launcher = Launcher(settings, settings.secrets())
with launcher.scratch() as tree:
    files = [tree / str(n) for n in range(50)]
    for file in files:
        file.touch()
    script = "rm -f 7 2>/dev/null; mkdir -p a/b && chmod 0 a/b a && ls 7"
    print(launcher.run(Program(command=["sh", "-c", script]), Job(Checkout(tree, files), tree)).log.strip())
print(tree.exists(), [ok for _, ok, _ in launcher.check()])
""")
    assert done.stdout.decode() == "7\nFalse [True, True, True, True]\n", done.stderr.decode()
