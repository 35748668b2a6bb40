"""The local forge's files, as people and crashes leave them."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.errors import ForgeError
from pipeline.forge.local import LocalForge
from tests.support.hosts import git, local_host

WRITER = """
import sys
from pathlib import Path
from pipeline.forge.local import LocalForge
forge = LocalForge(Path(sys.argv[1]))
print("requests" in sys.modules, flush=True)
sys.stdin.readline()
for count in range(25):
    forge.comment(1, f"{sys.argv[2]} {count}")
"""
DIES = "import os, signal; os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)"


@pytest.fixture
def forge(tmp_path):
    forge = LocalForge.create(tmp_path / "my forge", base="trunk")
    forge.open_issue("Goal", "first\n\nsecond")
    return forge


def writer(forge, name, prelude=""):
    command = [sys.executable, "-c", prelude + WRITER, forge.folder, name]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "False\n", "the local forge must not load the HTTP client"
    return process


def test_creating_twice_keeps_everything_and_numbers_are_never_reused(forge):
    assert LocalForge.create(forge.folder).repository().base == "trunk"
    assert forge.open_issue("Copy", "text", number=41).number == 41
    with pytest.raises(ForgeError, match="already has"):
        forge.open_issue("Again", "text", number=41)
    forge.comment(41, "left behind")
    (forge.folder / "issues/41.md").unlink()
    assert forge.open_issue("Next", "text").number == 42


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n\n" + text.rstrip(),
        lambda text: text.replace("---", "--- ").replace("state: open", "\nState :  Open\nlabels: [bug, 'Focus']"),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(forge, save):
    before, file = forge.issues(), forge.folder / "issues/1.md"
    file.write_bytes(save(file.read_text()).encode())
    for litter in ("1.md~", ".1.md.swp", ".#1.md", "._1.md", "Thumbs.db"):
        (file.parent / litter).write_bytes(b"\xff")
    assert forge.issues() == before


def test_plain_markdown_is_an_issue_or_a_comment_by_the_owner(forge):
    (forge.folder / "issues/7-billing.md").write_text("# 账单\n")
    forge.comment(7, "first")
    (forge.folder / "comments/7/2.md").write_text("mine\n")
    assert (forge.issue(7).body, forge.can_write(forge.issue(7).author)) == ("# 账单", True)
    assert [(comment.author, comment.body) for comment in forge.comments(7)] == [("focus", "first"), ("owner", "mine")]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("2.md", "text".encode("utf-16"), "again as UTF-8"),
        ("2.md", b"---\ntitle: x\n", "header has no end"),
        ("2.md", b"---\nstat: closed\n---\n", "stat: closed"),
        ("2.md", b"---\nstate: open\nstate: closed\n---\n", "at most once"),
        ("2.md", b"---\nstate: done\n---\n", "one of: open, closed"),
        pytest.param("2.md", b"x" * (2**20 + 1), "over 1 MiB", id="large"),
        ("goal.md", b"text", "number of its own"),
        ("1 copy.md", b"text", "number of its own"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_fix(forge, name, data, message):
    (forge.folder / "issues" / name).write_bytes(data)
    with pytest.raises(ForgeError, match=rf"issues/.*{message}"):
        forge.issues()


def test_text_stays_text(forge):
    texts = st.lists(st.sampled_from(["---", "\n", "state: closed", " ", "账", "\u2028", "\ufeff"])).map("".join)

    @settings(derandomize=True, max_examples=40, deadline=None, database=None)
    @given(texts, texts)
    def check(title, body):
        number = forge.open_issue(title, body).number
        assert forge.issue(number).body == forge.comment(number, body).body == body

    check()


def test_two_processes_lose_no_comment(forge):
    with writer(forge, "a") as one, writer(forge, "b") as other:
        one.stdin.close()
        other.stdin.close()
    assert sorted(c.body for c in forge.comments(1)) == sorted(f"{name} {n}" for name in "ab" for n in range(25))


def test_a_writer_killed_mid_write_leaves_no_comment_and_no_lock(forge):
    with writer(forge, "lost", DIES) as process:
        process.stdin.close()
    assert (process.returncode, forge.comments(1)) == (-9, [])
    assert [forge.comment(1, "next")] == forge.comments(1)


def test_a_pull_request_follows_what_people_do_with_git(tmp_path, connect, push):
    with local_host(tmp_path) as host:
        push(host, "main", "merged", "dropped")
        forge = connect(host)
        for head in ("merged", "dropped"):
            forge.open_draft(head, "Fix", "text")
        git(host.bare, "update-ref", "refs/heads/main", "merged")
        with pytest.raises(ForgeError, match="adds nothing"):
            forge.open_draft("merged", "Again", "text")
        git(host.bare, "branch", "-D", "merged", "dropped")
        assert [pull.state for pull in forge.pull_requests(["merged", "dropped"])] == ["merged", "closed"]
