"""A real Gitea on loopback, and people who use it through its API."""

import itertools
import os
import pwd
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import requests

from pipeline.forge.base import Comment, PullRequest
from tests.support import tools
from tests.support.hosts import Host

ACCOUNTS = {"writer": "all", "stranger": "all", "focus-bot": "write:issue,write:repository,read:user"}
CONFIG = """\
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[repository]
ROOT = {folder}/repositories
[api]
; small pages, so that ordinary tests cross them
MAX_RESPONSE_ITEMS = 2
[security]
INSTALL_LOCK = true
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Warn
"""


def eventually(check, what):
    """Gitea starts, and digests pushes, in the background."""
    deadline = time.monotonic() + 120
    while not check():
        assert time.monotonic() < deadline, f"Gitea never {what}"
        time.sleep(0.1)


class GiteaServer:
    def __init__(self, url, folder, tokens):
        self.url, self.folder, self.tokens = url, folder, tokens
        self.serial = itertools.count(1)

    def send(self, method, path, user="writer", **body):
        headers = {"Authorization": f"Bearer {self.tokens[user]}"}
        return requests.request(method, f"{self.url}/api/v1{path}", json=body or None, headers=headers, timeout=120)

    def call(self, method, path, user="writer", **body):
        response = self.send(method, path, user, **body)
        assert response.ok, f"{method} {path}: {response.status_code} {response.text}"
        return response.json() if response.content else None


@contextmanager
def running():
    program = tools.conda("gitea=1.25.5") / "bin/gitea"
    account = pwd.getpwuid(os.getuid()) if os.getuid() else pwd.getpwnam("nobody")  # Gitea is not meant to run as root
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "app.ini").write_text(CONFIG.format(user=account.pw_name, port=port, folder=folder))
        env = {"PATH": f"{os.environ['PATH']}:{program.parent}", "HOME": name, "USER": account.pw_name}
        options = {"cwd": folder, "env": env, "text": True}
        if not os.getuid():
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
            for path in (folder, folder / "app.ini"):
                os.chown(path, account.pw_uid, account.pw_gid)
        command = [program, "--work-path", name, "--config", f"{name}/app.ini"]

        def run(*arguments):
            done = subprocess.run([*command, *arguments], capture_output=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout.strip()

        run("migrate")
        tokens = {}
        for user, scopes in ACCOUNTS.items():
            login = ("--username", user)
            secret = ("--random-password", "--must-change-password=false")
            run("admin", "user", "create", *login, *secret, "--email", f"{user}@example.invalid")
            tokens[user] = run("admin", "user", "generate-access-token", *login, "--scopes", scopes, "--raw")
        server = GiteaServer(f"http://127.0.0.1:{port}", folder, tokens)

        def healthy():
            assert process.poll() is None, (folder / "web.log").read_text()
            with suppress(requests.RequestException):
                return requests.get(f"{server.url}/api/healthz", timeout=5).ok

        with (
            (folder / "web.log").open("w") as log,
            subprocess.Popen([*command, "web"], stdout=log, stderr=log, **options) as process,
        ):
            try:
                eventually(healthy, "started")
                yield server
            finally:
                process.terminate()


class GiteaHost(Host):
    """`writer` owns the repository or its organisation. The controller may write, but is no administrator."""

    def __init__(self, server, organisation):
        self.server = server
        name = f"support{next(server.serial)}"
        self.owner = f"org-{name}" if organisation else "writer"
        if organisation:
            server.call("POST", "/orgs", username=self.owner)
        place = f"/orgs/{self.owner}/repos" if organisation else "/user/repos"
        server.call("POST", place, name=name, private=True, default_branch="main")
        repo = f"{self.owner}/{name}"
        self.path = f"/repos/{repo}"
        self.call("PUT", "/collaborators/focus-bot", permission="write")
        self.call("PUT", "/collaborators/stranger", permission="read")
        self._label = self.call("POST", "/labels", name="focus", color="#00aabb")["id"]
        self.settings = {"kind": "gitea", "repo": repo, "api_url": f"{server.url}/api/v1"}
        self.env = {"GITEA_TOKEN": server.tokens["focus-bot"]}
        self.git_url = server.url.replace("://", f"://writer:{server.tokens['writer']}@") + f"/{repo}.git"
        self.bare = server.folder / f"repositories/{repo}.git"

    def call(self, method, path, user="writer", **body):
        return self.server.call(method, self.path + path, user, **body)

    def open_issue(self, body, title="Focus", author="writer", labelled=True):
        number = self.call("POST", "/issues", author, title=title, body=body)["number"]
        if labelled:
            self.call("POST", f"/issues/{number}/labels", labels=[self._label])
        return number

    def edit_issue(self, number, body):
        self.call("PATCH", f"/issues/{number}", body=body)

    def close_issue(self, number):
        self.call("PATCH", f"/issues/{number}", state="closed")

    def comments(self, number):
        found = self.call("GET", f"/issues/{number}/comments")
        return [Comment(c["id"], c["body"], c["user"]["login"], c["html_url"]) for c in found]

    def post(self, number, body, author="writer"):
        return self.call("POST", f"/issues/{number}/comments", author, body=body)["id"]

    def edit_comment(self, number, id, body):
        self.call("PATCH", f"/issues/comments/{id}", body=body)

    def delete_comment(self, number, id):
        self.call("DELETE", f"/issues/comments/{id}")

    def pull_requests(self):
        pages = (self.call("GET", f"/pulls?state=all&sort=oldest&page={page}") for page in itertools.count(1))
        return [
            PullRequest(
                p["number"],
                p["head"]["label"],
                p["head"]["sha"],
                "merged" if p["merged"] else p["state"],
                p["draft"],
                p["title"].removeprefix("WIP: "),
                p["body"],
                p["html_url"],
            )
            for page in itertools.takewhile(bool, pages)
            for p in page
        ]

    def close_pr(self, number):
        self.close_issue(number)

    def merge_pr(self, number):
        self.mark_ready(number)
        eventually(lambda: self.server.send("POST", f"{self.path}/pulls/{number}/merge", Do="merge").ok, "merged")

    def mark_ready(self, number):
        title = self.call("GET", f"/pulls/{number}")["title"]
        self.call("PATCH", f"/pulls/{number}", title=title.removeprefix("WIP: "))

    def review(self, number, body, author="writer", lines=(), verdict="comment"):
        event = {"comment": "COMMENT", "request_changes": "REQUEST_CHANGES", "approve": "APPROVED"}[verdict]
        comments = [{"path": path, "body": text, "new_position": line} for path, line, text in lines]
        self.call("POST", f"/pulls/{number}/reviews", author, event=event, body=body, comments=comments)
