"""Where a real Gitea differs."""

import pytest

from pipeline.core.errors import ForgeError
from tests.support.hosts import gitea_host


def test_lists_longer_than_a_page_are_read_whole(gitea, connect):
    with gitea_host(gitea) as host:
        numbers = [host.open_issue("goal") for _ in range(3)]
        ids = [host.post(1, text) for text in "abc"]
        forge = connect(host, api_url=gitea.url)
        assert [issue.number for issue in forge.issues()] == numbers
        assert [comment.id for comment in forge.comments(1)] == ids


def test_the_token_is_never_githubs_unless_it_is_named(gitea, connect, monkeypatch):
    with gitea_host(gitea) as host:
        monkeypatch.setenv("GITHUB_TOKEN", gitea.tokens["writer"])
        assert connect(host).login() == "focus-bot"
        assert connect(host, token_env="GITHUB_TOKEN").login() == "writer"


def test_a_comment_reaches_a_repository_renamed_during_the_run(gitea, connect):
    with gitea_host(gitea) as host:
        number, forge = host.open_issue("goal"), connect(host)
        forge.comments(number)
        host.call("PATCH", "", name=host.path.rpartition("/")[2] + "-renamed")
        posted = forge.comment(number, "after")
        assert connect(host).comments(number) == [posted]
        assert forge.issue(number).body == "goal"


def test_a_team_that_only_reads_is_never_taken_for_writers(gitea, connect):
    with gitea_host(gitea, organisation=True) as host:
        assert [connect(host).can_write(login) for login in ("writer", "stranger")] == [True, False]

        def add_team(name, right):
            units = dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), right)
            fields = {"name": name, "permission": right, "units_map": units, "includes_all_repositories": True}
            return gitea.call("POST", f"/orgs/{host.owner}/teams", **fields)["id"]

        add_team("builders", "write")
        assert connect(host).can_write("writer")
        gitea.call("PUT", f"/teams/{add_team('readers', 'read')}/members/stranger")
        with pytest.raises(ForgeError, match="administrator of the repository"):
            connect(host).can_write("stranger")

        host.call("PUT", "/collaborators/focus-bot", permission="admin")
        forge = connect(host)
        assert [forge.can_write(login) for login in ("writer", "stranger", "Ghost")] == [True, False, False]


def test_an_update_does_not_undo_a_persons_ready_for_review(gitea, connect, push):
    with gitea_host(gitea) as host:
        push(host, "main", "fix")
        forge = connect(host)
        number = forge.open_draft("fix", "One", "1").number
        host.call("PATCH", f"/pulls/{number}", title="[wip] Mine")
        assert [(pull.title, pull.draft) for pull in forge.pull_requests(["fix"])] == [("Mine", True)]
        host.call("PATCH", f"/pulls/{number}", title="Mine")
        forge.update(number, "Two", "2")
        assert [(pull.title, pull.draft) for pull in forge.pull_requests(["fix"])] == [("Two", False)]
