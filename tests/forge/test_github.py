"""GitHub on a bad day, as the stand-in plays it."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import requests

from pipeline import retry
from pipeline.core.errors import ForgeError, SettingsError
from pipeline.forge import api, github, token
from tests.support import github_spec
from tests.support.github_http import (
    Fault,
    Response,
    act_then_answer,
    act_then_drop,
    answer,
    drop,
    json_response,
    rate_limit,
    serving,
)
from tests.support.hosts import git, github_host

HEAD = "focus/1/pr-1"
FAULTS = {"502": answer(502), "stored-502": act_then_answer(), "drop": drop(), "stored-drop": act_then_drop()}


@pytest.fixture
def host(tmp_path):
    with github_host(tmp_path) as host:
        host.open_issue("goal")
        yield host


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Time passes only in sleeps, which are noted instead of slept."""
    sleeps = []
    clock = SimpleNamespace(sleeps=sleeps, sleep=sleeps.append, monotonic=lambda: sum(sleeps), time=time.time)
    monkeypatch.setattr(api, "time", clock)
    monkeypatch.setattr(retry, "time", clock)
    monkeypatch.setattr(token, "time", clock)
    return clock


def inject(host, *faults, when=lambda request: request.is_write):
    left = list(faults)
    host.intercept = lambda request: left.pop(0) if left and when(request) else None


def reads(request):
    return not request.is_write


def bodies(host):
    return [comment.body for comment in host.comments(1)]


def test_an_idle_run_asks_little(host, connect):
    forge = connect(host)
    for _ in range(2):
        forge.repository()
        assert forge.can_write("writer")
    forge.issues()
    forge.comments(1)
    forge.pull_requests([HEAD, "focus/1/pr-2"])
    assert [request.is_write for request in host.requests] == [False] * 6


def test_long_lists_are_read_to_the_end_and_a_lost_page_is_an_error(host, connect):
    host.post_many(1, map(str, range(201)))
    for _ in range(100):
        host.open_issue("more")
    forge = connect(host)
    assert [issue.number for issue in forge.issues()] == list(range(1, 102))
    assert [comment.body for comment in forge.comments(1)] == list(map(str, range(201)))
    host.intercept = lambda request: answer(500) if "page=3" in request.query else None
    with pytest.raises(ForgeError, match=r"500.*after 5 tries"):
        forge.comments(1)


@pytest.mark.parametrize("kind", ["user", "app", "actions"])
@pytest.mark.parametrize("fault", FAULTS)
def test_each_write_happens_once_whatever_became_of_its_answer(tmp_path, connect, push, fault, kind):
    with github_host(tmp_path, token_kind=kind) as host:
        host.open_issue("goal")
        push(host, "main", HEAD)
        forge = connect(host)
        assert forge.repository().can_push is (True if kind == "user" else None)
        inject(host, FAULTS[fault])
        assert [forge.comment(1, "once")] == host.comments(1)
        assert forge.login() == host.login
        inject(host, FAULTS[fault])
        assert [forge.open_draft(HEAD, "One", "1")] == host.pull_requests()
        inject(host, FAULTS[fault])
        forge.update(2, "Two", "2")
        assert [(pull.title, pull.draft) for pull in host.pull_requests()] == [("Two", True)]


def test_a_retried_comment_is_not_confused_with_an_older_one_or_a_strangers_copy(host, connect):
    host.post(1, "same", author=host.login)
    inject(host, drop(lambda: host.post(1, "same", author="stranger")))
    posted = connect(host).comment(1, "same")
    assert [comment.author for comment in host.comments(1)] == [host.login, "stranger", host.login]
    assert posted == host.comments(1)[-1]


def test_a_write_stored_on_the_last_try_is_found(host, connect):
    inject(host, *[answer(503)] * 4, act_then_answer())
    assert [connect(host).comment(1, "late")] == host.comments(1)


def test_a_write_is_not_repeated_while_it_cannot_be_looked_for(host, connect):
    forge = connect(host)
    forge.comments(1)
    host.intercept = lambda request: act_then_answer()
    with pytest.raises(ForgeError, match="502"):
        forge.comment(1, "once")
    assert bodies(host) == ["once"]


def test_a_write_whose_answer_times_out_is_found(host, connect, monkeypatch):
    forge = connect(host)
    forge.comments(1)

    def until_the_client_moves_on():
        while host.requests[-1].is_write:
            time.sleep(0.01)

    inject(host, act_then_drop(until_the_client_moves_on))
    monkeypatch.setattr(api, "TIMEOUT", (10, 1))
    assert [forge.comment(1, "slow")] == host.comments(1)


def test_losing_the_race_to_open_a_draft_gives_the_winners(host, connect, push):
    push(host, "main", HEAD)

    def rival(request):
        if request.is_write:
            host.intercept = lambda request: None
            connect(host).open_draft(HEAD, "First", "1")

    host.intercept = rival
    assert connect(host).open_draft(HEAD, "Second", "2").title == "First"
    assert len(host.pull_requests()) == 1


def test_the_lease_is_checked_again_after_each_wait(host, connect, clock):
    def check():
        if clock.sleeps:
            raise InterruptedError

    inject(host, rate_limit(200))
    with pytest.raises(InterruptedError):
        connect(host, before_write=check).comment(1, "late")
    assert bodies(host) == []


def test_retries_start_quickly_and_end(host, connect, clock):
    host.intercept = lambda request: drop()
    with pytest.raises(ForgeError, match=r"no answer.*after 5 tries"):
        connect(host).issues()
    assert (clock.sleeps, len(host.requests)) == ([0.1, 0.4, 1.6, 6.4], 5)


@pytest.mark.parametrize("status", [403, 429])
def test_rate_limits_are_waited_out_unless_they_are_long(host, connect, clock, status):
    now = int(time.time())
    clock.time = lambda: now
    primary = answer(status, "Limit", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": now + 100})
    inject(host, rate_limit(7, status=status), primary, answer(status, "A secondary rate limit"))
    connect(host).comment(1, "patient")
    assert (clock.sleeps, bodies(host)) == ([7, 101, 240], ["patient"])
    inject(host, rate_limit(1800, primary=True, status=status), when=reads)
    with pytest.raises(ForgeError, match="again in 30 minutes"):
        connect(host).issues()


@pytest.mark.parametrize(
    ("fault", "fix"),
    [
        (answer(403, "GitHub Actions is not permitted to create or approve pull requests."), "Settings > Actions"),
        (answer(422, "Draft pull requests are not supported in this repository."), "plan or server"),
        (answer(403, "Resource not accessible by integration"), "write access"),
        (answer(401, "Bad credentials"), "Renew the token that GITHUB_TOKEN"),
    ],
)
def test_a_refusal_is_final_and_names_the_fix(host, connect, push, fault, fix):
    push(host, "main", HEAD)
    inject(host, fault)
    with pytest.raises(ForgeError, match=fix):
        connect(host).open_draft(HEAD, "One", "1")
    assert host.pull_requests() == []


def test_size_limits_and_the_comment_cap(tmp_path, connect, push):
    with github_host(tmp_path, validate=False) as host:
        host.post_many(host.open_issue("goal"), ["old"] * 2499)
        push(host, "main", HEAD)
        forge = connect(host)
        with pytest.raises(ForgeError, match="too long"):
            forge.comment(1, "账" * 87_382)
        forge.comment(1, "账" * 87_381)
        with pytest.raises(ForgeError, match=r"2500 comments.*open a new one"):
            forge.comment(1, "one too many")
        with pytest.raises(ForgeError, match="body is too long"):
            forge.open_draft(HEAD, "One", "x" * 65_537)


def test_a_renamed_repository_still_works_even_when_renamed_during_a_run(host, connect, push):
    push(host, "main", HEAD)
    running = connect(host)
    pull = running.open_draft(HEAD, "One", "1")
    host.rename("moved/helpdesk")
    running.comment(1, "after")
    assert (bodies(host), running.issue(1).body) == (["after"], "goal")
    assert [found.number for found in connect(host).pull_requests([HEAD])] == [pull.number]
    assert connect(host).repository().git_url.endswith("/moved/helpdesk.git")


def test_an_issue_that_left_is_gone_but_one_that_cannot_be_seen_is_an_error(host, connect):
    forge = connect(host)
    forge.repository()
    inject(host, answer(410), when=reads)
    assert forge.issue(1) is None
    host.items[1]["moved_to"] = "acme/other"
    assert forge.issue(1) is None
    host.intercept = lambda request: answer(404)
    with pytest.raises(ForgeError, match="token may see"):
        forge.issue(1)


def test_bots_deleted_accounts_readers_and_forks_are_not_trusted(tmp_path, connect):
    with github_host(tmp_path, private=False) as host:
        for author in ("github-actions[bot]", None, "stranger", "renamed-away"):
            host.post(host.open_issue("goal", author=author), "hello", author=author)
        host.items[host.open_fork_pr(HEAD)]["labels"] = ["focus"]
        forge = connect(host)
        assert [forge.can_write(issue.author) for issue in forge.issues()] == [False] * 4
        assert (forge.comments(2)[0].author, forge.pull_requests([HEAD])) == ("", [])
        assert not forge.repository().private


def test_a_token_that_only_reads_is_known_before_any_write(host, connect):
    host.rights[host.login] = "read"
    assert connect(host).repository().can_push is False
    with pytest.raises(ForgeError, match="Give the token write access"):
        connect(host).comment(1, "refused")


def test_a_failed_permission_lookup_is_not_a_no(host, connect):
    forge = connect(host)
    inject(host, answer(403), when=lambda request: "permission" in request.path)
    with pytest.raises(ForgeError):
        forge.can_write("writer")
    assert forge.can_write("writer")


def test_the_token_goes_to_no_other_server(host, connect):
    seen = []
    with serving(lambda request: seen.append(request) or Response(200)) as elsewhere:
        inject(host, answer(307, headers={"Location": f"{elsewhere}/x"}))
        with pytest.raises(ForgeError, match="not followed"):
            connect(host).comment(1, "secret")
        link = Fault(False, json_response(200, [], {"Link": f'<{elsewhere}/x?page=2>; rel="next"'}))
        inject(host, link, when=lambda request: request.path.endswith("/comments"))
        connect(host).comments(1)
        assert host.requests[-1].query == "page=2"
        inject(host, Fault(False, json_response(200, host.repos_get({}, None) | {"clone_url": elsewhere})), when=reads)
        with pytest.raises(SettingsError, match="set `git_url`"):
            connect(host).repository()
        with pytest.raises(SettingsError, match="https://"):
            connect(host, git_url=elsewhere).repository()
    assert seen == []


def test_a_netrc_file_does_not_replace_the_token(host, connect, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login someone password made-up-password\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert connect(host).login() == host.login


def test_a_token_command_is_run_again_after_a_401_or_a_minute(host, connect, secrets, tmp_path, clock):
    file, runs = tmp_path / "token", tmp_path / "runs"
    forge = connect(host, token_command=["sh", "-c", 'echo >> "$1"; cat "$0"', str(file), str(runs)])
    file.write_text(f"{(old := host.token)}\r\n")
    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(lambda _: forge.git_token(), range(8))) == {old}
    forge.comments(1)
    host.rotate_token()
    file.write_text(host.token)
    forge.comment(1, "fresh")
    assert (bodies(host), len(runs.read_text())) == (["fresh"], 2)
    assert secrets.scrub(f"{old} {host.token}") == "[secret] [secret]"
    clock.sleep(61)
    assert (forge.git_token(), len(runs.read_text())) == (host.token, 3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"token_env": "FOCUS_UNSET"}, "FOCUS_UNSET is not set"),
        ({"token_command": ["/no/such/program"]}, "cannot start"),
        ({"token_command": ["echo", "token: made-up"]}, "more than a token"),
        ({"token_command": [sys.executable, "-c", "exit('made-up')"]}, "exited with 1"),
        ({"repo": "git@example.invalid:acme/support.git"}, "owner and the name"),
        ({"repo": "acme/.."}, "owner and the name"),
        ({"kind": "gitea", "api_url": None}, "needs `api_url`"),
    ],
)
def test_wrong_settings_name_the_cause_and_send_nothing(host, connect, changes, message):
    with pytest.raises((SettingsError, ForgeError), match=message) as caught:
        connect(host, **changes).issues()
    assert ("made-up" in str(caught.value), host.requests) == (False, [])


def test_odd_answers_become_clear_errors_without_the_token(host, connect):
    inject(host, Fault(False, Response(200, b"<html>Sign in</html>")), answer(400, f"bad {host.token}"), when=reads)
    with pytest.raises(ForgeError, match="Check `kind` and `api_url`"):
        connect(host).issues()
    with pytest.raises(ForgeError, match=r"bad \[secret\]"):
        connect(host).issues()


@pytest.mark.parametrize(
    ("setting", "variable", "expected"),
    [
        (None, "", ("https://api.github.com", 1)),
        ("https://github.com", "", ("https://api.github.com", 1)),
        ("https://api.acme.ghe.com", "https://api.github.com", ("https://api.acme.ghe.com", 1)),
        ("https://git.example.invalid", "", ("https://git.example.invalid/api/v3", 0)),
        (None, "https://git.example.invalid/api/v3/", ("https://git.example.invalid/api/v3", 0)),
    ],
)
def test_where_the_api_is_and_whether_writes_are_paced(monkeypatch, setting, variable, expected):
    monkeypatch.setenv("GITHUB_API_URL", variable)
    assert github.endpoint(setting) == expected


@pytest.mark.parametrize(("pace", "sleeps"), [(0, []), (1, [1, 1])])
def test_paced_writes_are_a_second_apart(host, connect, clock, monkeypatch, pace, sleeps):
    monkeypatch.setattr(github, "endpoint", lambda url: (url, pace))
    forge = connect(host)
    for text in "abc":
        forge.comment(1, text)
    assert clock.sleeps == sleeps


def test_the_stand_in_logs_and_intercepts_the_controllers_pushes_only(host, push, tmp_path):
    push(host, "main")
    assert host.requests == []
    url = host.url.replace("://", f"://x-access-token:{host.token}@") + "/acme/support.git"
    for fault, refs in ((answer(502), ""), (act_then_answer(), "refs/focus/1/record")):
        inject(host, fault)
        with pytest.raises(AssertionError, match="git push"):
            git(tmp_path / "work", "push", url, "HEAD:refs/focus/1/record")
        assert git(host.bare, "for-each-ref", "--format=%(refname)", "refs/focus") == refs
    assert [request.is_git for request in host.requests if request.is_write] == [True, True]


def test_the_stand_in_objects_to_what_githubs_description_forbids(host):
    headers = {"Authorization": f"Bearer {host.token}", "X-GitHub-Api-Version": "2022-11-28"}
    repo = f"{host.settings['api_url']}/repos/acme/support"
    host.rights["writer"] = 7
    for method, path, body, problem in [
        ("DELETE", "/issues/comments/1", None, "unknown route"),
        ("GET", "/issues?limit=1", None, "unknown parameter limit"),
        ("GET", "/pulls?state=merged", None, "'merged' is not one of"),
        ("POST", "/issues/1/comments", {"body": "x", "bdy": "x"}, "unknown field bdy"),
        ("POST", "/pulls", {"head": "x"}, "'base' is a required property"),
        ("GET", "/collaborators/writer/permission", None, "7 is not of type"),
    ]:
        assert requests.request(method, repo + path, json=body, headers=headers).status_code == 400
        assert problem in host.violations[0]
        host.violations.clear()
    with pytest.raises(KeyError):
        github_spec.complete(github_spec.route("GET", "/repos/a/b")[0], 200, {"invented": 1})
