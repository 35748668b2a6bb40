"""What the controller may rely on, whichever forge it is given."""

import time
from dataclasses import replace

import pygit2
import pytest

from pipeline.core.errors import ForgeError
from pipeline.forge import api
from tests.support import hosts

TEXT = '---\ntitle: no header\n---\n  账单 ✓ `code` <!-- focus-checkpoint {"v": 1} -->\n\nlast line'
HEAD = "focus/1/pr-1"


@pytest.fixture(params=["local", "github", "gitea"])
def host(request, tmp_path):
    place = request.getfixturevalue("gitea") if request.param == "gitea" else tmp_path
    with getattr(hosts, f"{request.param}_host")(place) as host:
        yield host


def test_the_repository_can_be_pushed_to_with_what_the_forge_gives(host, connect, push, tmp_path):
    sha = push(host, "main")
    forge = connect(host)
    facts = forge.repository()
    assert (facts.base, facts.private, facts.can_push) == ("main", True, True)
    assert connect(host, base="develop").repository() == replace(facts, base="develop")

    callbacks = pygit2.RemoteCallbacks(pygit2.UserPass("x-access-token", forge.git_token() or ""))
    clone = pygit2.clone_repository(facts.git_url, tmp_path / "clone", bare=True, callbacks=callbacks)
    clone.remotes["origin"].push(["refs/heads/main:refs/focus/1/record"], callbacks=callbacks)
    assert hosts.git(tmp_path, f"--git-dir={host.bare}", "rev-parse", "refs/focus/1/record") == sha
    assert host.settings["kind"] == "local" or forge.commit_url(sha).endswith(f"{host.settings['repo']}/commit/{sha}")


def test_only_open_labelled_issues_count_and_only_writers_are_trusted(host, connect):
    first = host.open_issue(TEXT, title="Route: 账单")
    plain = host.open_issue("no label", labelled=False)
    closed = host.open_issue("closed")
    foreign = host.open_issue("", author="stranger")
    host.close_issue(closed)
    forge = connect(host)

    ours, theirs = forge.issues()
    assert (ours.number, ours.title, ours.body, ours.author) == (first, "Route: 账单", TEXT, "writer")
    assert (theirs.number, theirs.body, theirs.author) == (foreign, "", "stranger")
    assert [forge.can_write(login) for login in ("writer", forge.login(), "stranger", "")] == [True, True, False, False]
    assert [forge.issue(number) for number in (first, plain, closed, 999)] == [ours, None, None, None]
    assert connect(host, label="FOCUS").issues() == [ours, theirs]
    assert connect(host, label="no-such-label").issues() == []

    host.edit_issue(first, "edited")
    assert forge.issue(first).body == "edited"


def test_comments_come_back_as_people_left_them(host, connect):
    number = host.open_issue("goal")
    forge = connect(host)
    assert forge.comments(number) == []
    foreign = host.post(number, TEXT, author="stranger")
    first, second = forge.comment(number, TEXT), forge.comment(number, TEXT)
    assert (first.body, first.author) == (TEXT, connect(host).login())
    assert forge.comments(number)[1:] == [first, second]
    assert [comment.id for comment in host.comments(number)] == [foreign, first.id, second.id]

    host.edit_comment(number, first.id, "altered")
    host.delete_comment(number, second.id)
    assert [(c.author, c.body) for c in forge.comments(number)] == [("stranger", TEXT), (first.author, "altered")]

    assert forge.edit_comment(number, first.id, TEXT) and not forge.edit_comment(number, second.id, TEXT)
    assert forge.comments(number)[1:] == [first]


def test_a_failed_read_is_never_an_empty_list(host, connect, monkeypatch):
    monkeypatch.setattr(api, "RETRY", replace(api.RETRY, tries=1))  # Gitea answers 500 for an issue that does not exist
    with pytest.raises(ForgeError, match="999"):
        connect(host).comments(999)
    with pytest.raises(ForgeError, match="999"):
        connect(host).comment(999, "lost")
    with pytest.raises(ForgeError, match="`repo`"):
        connect(host, repo=host.settings["repo"] + "-typo").issues()


def test_a_draft_is_opened_once_then_rewritten_reviewed_and_merged(host, connect, push):
    sha = push(host, "main", HEAD)
    forge = connect(host)
    assert forge.pull_requests([HEAD]) == []
    pull = forge.open_draft(HEAD, "Fix 账单", TEXT)
    assert (pull.head, pull.head_sha, pull.state, pull.draft) == (HEAD, sha, "open", True)
    assert (pull.title, pull.body) == ("Fix 账单", TEXT)
    assert connect(host).open_draft(HEAD, "Again", "again") == pull
    assert forge.issue(pull.number) is None

    sha = push(host, HEAD)
    forge.update(pull.number, "Better", "new text")
    assert forge.pull_requests([HEAD]) == [replace(pull, head_sha=sha, title="Better", body="new text")]

    assert forge.conversation(pull.number) == []
    host.review(pull.number, "a review", lines=[("notes.txt", 2, "on a line")], verdict="request_changes")
    forge.pull_requests([HEAD])
    [review] = forge.conversation(pull.number)
    assert (review.kind, review.author) == ("changes_requested", "writer") and abs(review.at - time.time()) < 60
    host.review(pull.number, "fine", author="stranger", verdict="approve")
    host.post(pull.number, "a remark", author="stranger")
    remarks = forge.reviews(pull.number)
    line = remarks.pop(remarks.index(review) - 1)
    assert (line.kind, line.author, line.path, line.line, line.body) == ("line", "writer", "notes.txt", 2, "on a line")
    assert sorted((each.kind, each.body) for each in remarks) == [
        ("approved", "fine"),
        ("changes_requested", "a review"),
        ("comment", "a remark"),
    ]

    host.mark_ready(pull.number)
    assert [(p.draft, p.title, p.state) for p in forge.pull_requests([HEAD])] == [(False, "Better", "open")]
    host.merge_pr(pull.number)
    assert [(p.state, p.head_sha) for p in forge.pull_requests([HEAD])] == [("merged", sha)]
    assert len(host.pull_requests()) == 1


def test_closed_pull_requests_are_found_even_when_their_branch_is_gone(host, connect, push, tmp_path):
    push(host, "main", HEAD)
    sha = push(host, f"{HEAD}0")
    forge = connect(host)
    first, other = forge.open_draft(HEAD, "One", "1"), forge.open_draft(f"{HEAD}0", "Ten", "10")
    host.close_pr(first.number)
    second = forge.open_draft(HEAD, "Two", "2")
    assert forge.pull_requests([HEAD]) == [replace(first, state="closed"), second]
    assert [p.number for p in forge.pull_requests([other.head, HEAD])] == [first.number, other.number, second.number]
    assert forge.pull_requests([]) == []

    host.close_pr(other.number)
    hosts.git(tmp_path / "work", "push", "-q", host.git_url, f":{other.head}")
    assert [(p.head, p.head_sha, p.state) for p in forge.pull_requests([other.head])] == [(other.head, sha, "closed")]
    with pytest.raises(ForgeError):
        forge.open_draft("never-pushed", "None", "none")


def test_a_controller_that_lost_its_lease_writes_nothing(host, connect, push):
    def lost():
        raise InterruptedError

    push(host, "main", HEAD, "other")
    number, pull = host.open_issue("goal"), connect(host).open_draft(HEAD, "One", "1")
    forge = connect(host, before_write=lost)
    for write in (
        lambda: forge.comment(number, "late"),
        lambda: forge.open_draft("other", "Late", "late"),
        lambda: forge.update(pull.number, "Late", "late"),
    ):
        with pytest.raises(InterruptedError):
            write()
    assert (forge.comments(number), forge.pull_requests([HEAD, "other"])) == ([], [pull])
