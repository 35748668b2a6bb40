"""What a program can and cannot reach, on both backends."""

import json
import os
import select
import socket
import ssl
from pathlib import Path

import pytest

from pipeline.core.errors import SettingsError

ATTEMPT = """
import os, socket, sys
for statement in sys.argv[1:]:
    try:
        exec(statement)
        print(statement)
    except OSError:
        pass
"""


def succeeding(box, *statements, **options):
    ended = box.python(ATTEMPT, *statements, **options)
    assert ended.ok, ended.log
    return ended.log.splitlines()


def test_the_doctor_finds_nothing_wrong(box):
    assert [ok for _, ok, _ in box.launcher.check()] == [True] * 4


def test_nothing_around_the_tree_can_be_read_or_changed(box):
    names = [
        ".ssh/id",
        "checkout/.env",
        "checkout/forge/issue.md",
        "checkout/.focus/holdout",
        "checkout/.focus/trees/b",
    ]
    files = [str(box.write(box.home / name)) for name in names]
    (box.tree / "link").symlink_to(files[0])
    actions = [
        "open({!r})",
        "os.chmod({!r}, 0o777)",
        "os.remove({!r})",
        "os.link({!r}, 'mine')",
        "os.truncate({!r}, 0)",
    ]
    attempts = [action.format(file) for file in files for action in actions]
    attempts += ["open('link')", "open('link', 'a')", "os.chmod('link', 0o777)", "open('/etc/shadow')"]
    for read_only in ([], [box.write("protected")]):
        assert succeeding(box, *attempts, checkout={"read_only": read_only}) == []
    assert {(Path(file).read_text(), Path(file).stat().st_mode & 0o777) for file in files} == {("private", 0o644)}


def test_a_program_has_no_capabilities(box):
    assert box.sh("grep CapEff /proc/self/status").log.split() == ["CapEff:", "0" * 16]


def test_the_environment_comes_from_an_allowlist(box, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "made-up-forge-token")
    monkeypatch.setenv("REGION", "north")
    ended = box.python(
        "import json, os, sys; print(json.dumps([dict(os.environ), sys.argv[1:]]))",
        *("${FOCUS_SEED}", "${GITHUB_TOKEN}", "${REGION}", "$FOCUS_SEED"),
        env={"CACHE": "${HOME}/cache", "STOLEN": "${GITHUB_TOKEN}"},
        pass_env=["REGION"],
        job={"env": {"FOCUS_SEED": "7"}, "home": box.root / "kept"},
    )
    env, arguments = json.loads(ended.log)
    assert arguments == ["7", "${GITHUB_TOKEN}", "${REGION}", "$FOCUS_SEED"]
    assert (env["CACHE"], env["STOLEN"], env["REGION"]) == (f"{box.root}/kept/cache", "${GITHUB_TOKEN}", "north")
    usual = {"PATH", "HOME", "TMPDIR", "LANG", "TERM", "NO_COLOR", "PYTHONDONTWRITEBYTECODE", "GIT_CONFIG_NOSYSTEM"}
    assert env.keys() - {"PWD"} == usual | {"CACHE", "STOLEN", "REGION", "FOCUS_SEED"}


def test_the_controller_cannot_be_inspected_or_signalled(box):
    me = os.getpid()
    (box.tree / "link").symlink_to(f"/proc/{me}/environ")
    attempts = [f"open('/proc/{me}/{name}')" for name in ("environ", "mem", f"root/{box.checkout}/focus.toml")]
    (box.tree / "arguments").symlink_to(f"/proc/{me}/cmdline")
    assert succeeding(box, *attempts, "open('link')", "open('arguments')", f"os.kill({me}, 0)") == []


def test_a_passed_secret_is_on_no_command_line_and_in_no_log(box, monkeypatch):
    monkeypatch.setenv("JUDGE_TOKEN", "made-up-judge-token")
    box.configure()
    lines = []

    def look(_):
        pending = [os.getpid()]
        while pending:
            process = Path(f"/proc/{pending.pop()}")
            lines.append((process / "cmdline").read_bytes())
            pending += [child for file in process.glob("task/*/children") for child in file.read_text().split()]
        box.write("done")

    code = "import os, time; print(os.environ['JUDGE_TOKEN'], flush=True)\nwhile not os.path.exists('done'): time.sleep(.01)"
    assert box.python(code, pass_env=["JUDGE_TOKEN"], job={"on_line": look}).log == "[secret]\n"
    assert len(lines) > 3 and not any(b"made-up-judge-token" in line for line in lines)


def test_a_missing_variable_is_named(box):
    with pytest.raises(SettingsError, match="FOCUS_TEST_UNSET, which is not set"):
        box.run("true", pass_env=["FOCUS_TEST_UNSET"])


def test_home_is_empty_unless_the_job_keeps_one(box):
    script = 'ls -A "$HOME"; touch "$HOME/note" "$TMPDIR/x" ' + str(box.scratch / "out")
    kept = {"home": box.root / "kept"}
    ends = [box.sh(script), box.sh(script), box.sh(script, job=kept), box.sh(script, job=kept)]
    assert [(ended.code, ended.log) for ended in ends] == [(0, ""), (0, ""), (0, ""), (0, "note\n")]


def test_without_a_network_no_outside_socket_is_reached(box):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as named,
        socket.socket(socket.AF_UNIX) as abstract,
        box.launcher.scratch() as folder,
    ):
        udp.bind(("127.0.0.1", 0))
        for server, address in ((named, str(folder / "socket")), (abstract, f"\0{folder}")):
            server.bind(address)
            server.listen()
        succeeding(
            box,
            "own = socket.create_server(('127.0.0.1', 0))",
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(proto=socket.IPPROTO_MPTCP).connect({tcp.getsockname()})",
            f"socket.socket().sendto(b'x', socket.MSG_FASTOPEN, {tcp.getsockname()})",
            f"socket.socket().sendmsg([b'x'], [], socket.MSG_FASTOPEN, {tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp.getsockname()})",
            *(f"socket.socket(socket.AF_UNIX).connect({server.getsockname()!r})" for server in (named, abstract)),
        )
        assert select.select([tcp, udp, named, abstract], [], [], 0)[0] == []


def test_with_a_network_names_resolve_and_certificates_are_there(box, upstream):
    code = f"""
import os, socket, ssl, urllib.request
socket.socket(type=socket.SOCK_DGRAM).connect(("127.0.0.1", {upstream.server_port}))
print(urllib.request.urlopen("http://localhost:{upstream.server_port}").read().decode())
print(len(ssl.create_default_context().get_ca_certs()), len(open("/etc/resolv.conf").read()))
"""
    ended = box.python(code, network=True)
    outside = len(ssl.create_default_context().get_ca_certs()), len(Path("/etc/resolv.conf").read_text())
    assert (ended.log.split(), ended.usd) == (["hello", *map(str, outside)], None)


@pytest.mark.parametrize("protected", [False, True])
def test_everyday_programs_work(box, node, protected):
    checkout = {"read_only": [box.write("evals/run.py")] if protected else []}
    code = """
import concurrent.futures, multiprocessing, socket, sqlite3, tempfile
for host in ("127.0.0.1", "", "localhost"):
    with socket.create_server((host, 0)) as server:
        socket.create_connection(("localhost", server.getsockname()[1])).sendall(b"x")
        assert server.accept()[0].recv(1) == b"x"
for name in ("\\0" + tempfile.gettempdir(), tempfile.gettempdir() + "/socket"):
    with socket.create_server(name, family=socket.AF_UNIX):
        socket.socket(socket.AF_UNIX).connect(name)
with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
    print(pool.map(abs, [-1]), manager.list([2]))
sqlite3.connect("data.db").executescript("pragma journal_mode=wal; create table t (x)")
tempfile.TemporaryFile(dir=".").write(b"x")
"""
    assert box.python(code, checkout=checkout).log == "[1] [2]\n"
    git = "git init -q . && git add . && git -c user.name=a -c user.email=a@b commit -qm one && git log --format=%s"
    shell = "printf '#!/bin/sh\\necho two >/dev/stdout' >x && chmod +x x && cp -p x y && ./y | awk 1 && umask 77 && >z"
    assert box.sh(f"{git} && {shell} && stat -c %a z", checkout=checkout).log == "one\ntwo\n600\n"
    serve = """
const server = require("http").createServer((_, reply) => reply.end("three")).listen(0, async () => {
  console.log(await (await fetch(`http://127.0.0.1:${server.address().port}`)).text()); process.exit() })
"""
    assert box.run(node, "-e", serve, checkout=checkout).log == "three\n"


@pytest.mark.parametrize("others", [0, 3500])
def test_read_only_paths_hold_and_the_rest_stays_writable(box, others):
    files = [box.write(name) for name in ("conftest.py", "a/b/test.py", "evals/deep/case.json")]
    many = [box.write(f"tests/{n % 50}/test_{n}.py") for n in range(others)]
    box.write("a/b/free.py")
    checkout = {"read_only": [*files[:2], box.tree / "evals", box.tree / "absent", *many]}
    actions = [
        "open({!r}, 'a')",
        "os.truncate({!r}, 0)",
        "os.remove({!r})",
        "os.chmod({!r}, 0o600)",
        "os.rename({!r}, 'moved')",
        "open('new', 'w'); os.replace('new', {!r})",
        "os.link({!r}, 'hard')",
        "os.link({!r}, os.environ['TMPDIR'] + '/hard')",
        "os.symlink({!r}, soft := os.urandom(4).hex()); open(soft, 'w')",
        "open('/proc/self/fd/%d' % os.open({!r}, os.O_RDONLY), 'w')",
    ]
    refused = [action.format(str(file)) for file in (*files, *many[-1:]) for action in actions]
    refused += [f"os.rename({name!r}, 'moved')" for name in ("a", "a/b", "evals", "evals/deep")]
    refused += [f"os.rename('{folder}', '{folder}-moved')" for folder in (box.tree, box.state)]
    refused += ["open('evals/new', 'w')", "os.mkdir('evals/deep/new')"]
    allowed = [
        "open('conftest.py').read()",
        "open('beside', 'w').write('x')",
        "open('a/b/free.py', 'a').write('x')",
        "os.rename('a/b/free.py', 'free.py')",
        "os.makedirs('a/b/c/d/'); os.rename('a/b/c', 'c'); os.removedirs('c/d')",
        "os.remove('beside')",
        "open('naïve 名' + chr(0xDCFF), 'w')",
    ]
    assert succeeding(box, *refused, *allowed, checkout=checkout) == allowed
    assert {file.read_text() for file in files} == {"private"}


def test_a_read_only_symlink_stays_and_reveals_nothing(box):
    secret = box.write(box.home / "folder/secret")
    (box.tree / "file").symlink_to(secret)
    (box.tree / "folder").symlink_to(secret.parent)
    checkout = {"read_only": [box.tree / "file", box.tree / "folder/secret"]}
    assert succeeding(box, "open('file')", "open('folder/secret')", f"open('{secret}')", checkout=checkout) == []
    assert succeeding(box, "os.remove('file')", "os.remove('folder')", checkout=checkout) == []


def test_listed_paths_are_readable_and_no_more(box):
    data, objects = box.write(box.checkout / "data/x"), box.write(box.state / "objects/x")
    reads = [f"open('{file}')" for file in (data, objects)]
    writes = [f"open('{file}', 'a')" for file in (data, objects)]
    assert succeeding(box, *reads, *writes, read=["data"], checkout={"readable": [objects.parent]}) == reads


def test_private_folders_under_a_readable_one_are_masked(box):
    hidden = [box.write(folder / "x") for folder in (box.home, box.checkout, box.state, box.checkout / "forge")]
    shared, objects = box.write(box.root / "shared/x"), box.write(box.state / "objects/x")
    allowed = [f"open('{shared}')", f"open('{objects}')", f"os.listdir('{box.root}')", "open('new', 'w')"]
    attempts = [*(f"open('{file}')" for file in hidden), *allowed]
    assert succeeding(box, *attempts, read=[str(box.root)], checkout={"readable": [objects.parent]}) == allowed


@pytest.mark.parametrize("name", ["~", ".", ".focus", ".focus/trees", "forge", "/", "absent"])
def test_reading_a_private_folder_is_refused(box, name):
    with pytest.raises(SettingsError, match="`read` names"):
        box.run("true", read=[name])
