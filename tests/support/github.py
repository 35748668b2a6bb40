"""A GitHub that remembers: one repository, real git, and only the routes that it knows."""

import base64
import itertools
import json
import re
import secrets
import threading
import traceback
from datetime import UTC, datetime
from urllib.parse import parse_qsl, unquote, urlencode

import pygit2

from pipeline.forge.base import Comment, PullRequest
from tests.support import github_spec as spec
from tests.support.github_http import Response, git_backend, json_response
from tests.support.hosts import Host, git, merge

REPO_ID = 4242
MAX_COMMENTS = 2500
ACCOUNTS = {"user": "focus-bot", "app": "focus-app[bot]", "actions": "github-actions[bot]"}
PEOPLE = "/people"  # their git traffic comes in here, and is neither logged nor intercepted


class Refusal(Exception):
    def __init__(self, status, message, **detail):
        errors = {"errors": [{"resource": "Issue", "code": "custom", **detail}]} if detail else {}
        self.status, self.body = status, {"message": message, "documentation_url": "", **errors}


def _invalid(text):
    refusal = Refusal(422, "Validation Failed", field="body")
    refusal.body["errors"][0]["message"] = text
    return refusal


def _user(login):
    return login and {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class GitHubHost(Host):
    """`requests` logs what the controller sent. `intercept(request)` may give a fault from `github_http`."""

    def __init__(self, folder, private, token_kind, validate):
        self.bare = folder / "github.git"
        self.name = "acme/support"
        self.private = private
        self.login = ACCOUNTS[token_kind]
        self.rights = {"writer": "write", "focus-bot": "write", "stranger": "none" if private else "read"}
        self.requests = []
        self.intercept = lambda request: None
        self.violations = []  # of GitHub's description; any of them fails the test
        self.items = {}  # issues and pull requests, by number
        self._validate = validate
        self._old_names = set()
        self._ids = itertools.count(2**32)
        self._pushes = itertools.count(1)
        self._lock = threading.RLock()
        self._password = secrets.token_hex(16)
        self.rotate_token()
        self._git = pygit2.init_repository(self.bare, bare=True, initial_head="main")
        for name, value in {"receive.autogc": False, "core.fsync": "none", "receive.hideRefs": "refs/pull"}.items():
            self._git.config[name] = value

    def listen(self, url):
        self.url = url
        self.settings = {"kind": "github", "repo": self.name, "api_url": f"{url}/api/v3"}
        self.git_url = f"{url.replace('://', f'://writer:{self._password}@')}{PEOPLE}/{self.name}.git"

    # What people do.

    def rotate_token(self):
        """The old token stops working."""
        self.token = ("ghs_" if self.login.endswith("[bot]") else "ghp_") + secrets.token_hex(18)
        self.env = {"GITHUB_TOKEN": self.token}

    def rename(self, name):
        self._old_names.add(self.name)
        self.name = name

    def open_issue(self, body, title="Focus", author="writer", labelled=True):
        return self._add(title, body, author, labels=["focus"] * labelled)["number"]

    def edit_issue(self, number, body):
        self.items[number]["body"] = body

    def close_issue(self, number):
        self.items[number]["state"] = "closed"

    def comments(self, number):
        with self._lock:
            found = [self._comment(number, comment) for comment in self.items[number]["comments"]]
        return [Comment(c["id"], c["body"], c["user"]["login"] if c["user"] else "", c["html_url"]) for c in found]

    def post(self, number, body, author="writer"):
        return self._write(number, "comments", body, author)["id"]

    def post_many(self, number, bodies, author=None):
        """Fill an issue at once, by default under the controller's account."""
        for body in bodies:
            self.post(number, body, author or self.login)

    def edit_comment(self, number, id, body):
        next(comment for comment in self.items[number]["comments"] if comment["id"] == id)["body"] = body

    def delete_comment(self, number, id):
        with self._lock:
            self.items[number]["comments"] = [c for c in self.items[number]["comments"] if c["id"] != id]

    def pull_requests(self):
        with self._lock:
            return [
                PullRequest(
                    p["number"],
                    p["head"],
                    p["sha"],
                    p["state"],
                    p["draft"],
                    p["title"],
                    p["body"] or "",
                    self._link(p),
                )
                for p in self._pulls()
            ]

    def open_fork_pr(self, head):
        """A pull request from another repository of the same owner, which the `head` filter lets through."""
        return self._add("From a fork", "", "stranger", head=head, sha="f" * 40, draft=False, fork=True)["number"]

    def close_pr(self, number):
        self._pulls()
        self.close_issue(number)

    def merge_pr(self, number):
        with self._lock:
            self._pulls()
            merge(self.bare, self.items[number]["sha"])
            self._pulls()

    def mark_ready(self, number):
        self.items[number]["draft"] = False

    def review(self, number, body, author="writer", lines=(), verdict="comment"):
        state = {"comment": "commented", "request_changes": "changes_requested", "approve": "approved"}[verdict]
        review = self._write(number, "reviews", body or None, author, state=state)["id"]
        for path, line, text in lines:
            self._write(number, "lines", text, author, path=path, line=line, pull_request_review_id=review)

    # State, and how the API shows it.

    def _add(self, title, body, author, **more):
        with self._lock:
            number = max(self.items, default=0) + 1
            item = {"number": number, "title": title, "body": body or None, "author": author, "state": "open"}
            self.items[number] = item | {"labels": [], "comments": [], "reviews": [], "lines": []} | more
            return self.items[number]

    def _write(self, number, kind, body, author, **more):
        with self._lock:
            comment = {"id": next(self._ids), "body": body, "user": _user(author), **more}
            comment["submitted_at" if kind == "reviews" else "created_at"] = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
            self.items[number][kind].append(comment)
            return comment

    def _tip(self, branch):
        reference = self._git.references.get(f"refs/heads/{branch}")
        return reference and str(reference.target)

    def _within(self, sha, branch):
        tip = self._tip(branch)
        return tip == sha or self._git.descendant_of(tip, sha)

    def _pulls(self):
        """An open pull request follows its branch, closes with it, and is merged once the base holds it."""
        with self._lock:
            pulls = [item for item in self.items.values() if "head" in item]
            for pull in pulls:
                if pull["state"] == "open" and not pull.get("fork"):
                    tip = self._tip(pull["head"])
                    pull["sha"] = tip or pull["sha"]
                    pull["state"] = "merged" if self._within(pull["sha"], pull["base"]) else "open" if tip else "closed"
            return pulls

    def _link(self, item):
        return f"{self.url}/{item.get('moved_to', self.name)}/{'pull' if 'head' in item else 'issues'}/{item['number']}"

    def _comment(self, number, comment):
        return comment | {"html_url": f"{self._link(self.items[number])}#issuecomment-{comment['id']}"}

    def _shown(self, item):
        state = "open" if item["state"] == "open" else "closed"
        shared = {name: item[name] for name in ("number", "title", "body")}
        return shared | {"state": state, "user": _user(item["author"]), "html_url": self._link(item)}

    def _issue(self, item):
        pull = {"pull_request": {}} if "head" in item else {}
        return self._shown(item) | {"labels": [{"name": name} for name in item["labels"]]} | pull

    def _pull(self, item):
        label, repo = f"{self.name.partition('/')[0]}:{item['head']}", {"id": REPO_ID + item.get("fork", 0)}
        return self._shown(item) | {
            "draft": item["draft"],
            "merged_at": "2027-01-01T00:00:00Z" if item["state"] == "merged" else None,
            "head": {"label": label, "ref": item["head"], "sha": item["sha"], "repo": repo},
        }

    def _item(self, number):
        if int(number) not in self.items:
            raise Refusal(404, "Not Found")
        return self.items[int(number)]

    # The operations, named as in GitHub's description.

    def users_get_authenticated(self, query, body):
        if self.login.endswith("[bot]"):
            raise Refusal(403, "Resource not accessible by integration")
        return _user(self.login)

    def repos_get(self, query, body):
        right = self.rights.get(self.login)
        return {
            "id": REPO_ID,
            "full_name": self.name,
            "html_url": f"{self.url}/{self.name}",
            "clone_url": f"{self.url}/{self.name}.git",
            "default_branch": "main",
            "private": self.private,
            "permissions": {"admin": right == "admin", "push": right in ("admin", "write"), "pull": True},
        }

    def repos_get_collaborator_permission_level(self, query, body, username):
        if username not in self.rights:
            raise Refusal(404, f"{username} is not a user")
        return {"permission": self.rights[username], "role_name": self.rights[username]}

    def issues_list_for_repo(self, query, body):
        self._pulls()
        labels = set(filter(None, query.get("labels", "").lower().split(",")))
        found = [self._issue(item) for item in self.items.values() if labels <= set(map(str.lower, item["labels"]))]
        return _by_state(found, query)

    def issues_get(self, query, body, issue_number):
        return self._issue(self._item(issue_number))

    def issues_list_comments(self, query, body, issue_number):
        return [self._comment(int(issue_number), comment) for comment in self._item(issue_number)["comments"]]

    def issues_create_comment(self, query, body, issue_number):
        item = self._item(issue_number)
        if len(item["comments"]) >= MAX_COMMENTS:
            raise Refusal(403, "Commenting is disabled on issues with more than 2500 comments")
        if not body["body"].strip():
            raise _invalid("Body cannot be blank")
        if len(body["body"].encode()) > 262_144:
            raise _invalid("Body is too long (maximum is 65536 characters)")
        return self._comment(item["number"], self._write(item["number"], "comments", body["body"], self.login))

    def issues_update_comment(self, query, body, comment_id):
        for number, item in self.items.items():
            for comment in item["comments"]:
                if comment["id"] == int(comment_id):
                    comment["body"] = body["body"]
                    return self._comment(number, comment)
        raise Refusal(404, "Not Found")

    def pulls_list(self, query, body):
        head = query.get("head", "")
        found = [self._pull(pull) for pull in self._pulls()]
        return _by_state([pull for pull in found if ":" not in head or pull["head"]["label"] == head], query)

    def pulls_create(self, query, body):
        _check_sizes(body)
        head, base = body["head"], body["base"]
        for name in ("head", "base"):
            if not self._tip(body[name]):
                raise Refusal(422, "Validation Failed", field=name, code="invalid")
        if any(p["state"] == "open" and p["head"] == head and not p.get("fork") for p in self._pulls()):
            raise _invalid(f"A pull request already exists for acme:{head}.")
        if self._within(self._tip(head), base):
            raise _invalid(f"No commits between {base} and {head}")
        more = {"head": head, "base": base, "sha": self._tip(head), "draft": body.get("draft", False)}
        return self._pull(self._add(body["title"], body.get("body"), self.login, **more))

    def pulls_update(self, query, body, pull_number):
        _check_sizes(body)
        self._pulls()
        self._item(pull_number).update(body)
        return self._pull(self._item(pull_number))

    def issues_list_events_for_timeline(self, query, body, issue_number):
        item = self._item(issue_number)
        written = [{"event": "commented", **comment} for comment in item["comments"]]
        written += [{"event": "reviewed", **review} for review in item["reviews"]]
        commits = [{"event": "committed", "sha": item["sha"]}] if "sha" in item else []
        return commits + [self._comment(item["number"], each) for each in sorted(written, key=lambda each: each["id"])]

    def pulls_list_review_comments(self, query, body, pull_number):
        return [self._comment(int(pull_number), line) for line in self._item(pull_number)["lines"]]

    # From a request to its operation.

    def respond(self, request):
        try:
            if request.path.startswith(PEOPLE):
                return self._serve_git(request, f"writer:{self._password}")
            self.requests.append(request)
            fault = self.intercept(request)
            if fault is None:
                return self._act(request)
            if fault.act:
                self._act(request)
            fault.callback()
            return fault.response
        except Exception:  # noqa: BLE001 - in this thread it would pass for a dropped connection
            return self._violation(request, traceback.format_exc())

    def _violation(self, request, *problems):
        self.violations += [f"{request.method} {request.path}: {problem}" for problem in problems]
        return json_response(400, {"message": f"The stand-in objects: {problems[0]}"})

    def _act(self, request):
        if request.is_git:
            if request.path.partition(".git/")[0][1:] not in {self.name, *self._old_names}:
                return Response(404)
            return self._serve_git(request, f"x-access-token:{self.token}")
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            return json_response(401, {"message": "Bad credentials"})
        if request.headers.get("X-GitHub-Api-Version") != "2022-11-28" or not request.headers.get("User-Agent"):
            return self._violation(request, "no API version or no User-Agent")
        body = json.loads(request.body or b"null")
        if (request.path, body) == ("/api/graphql", {"query": "{ viewer { login } }"}):
            return json_response(200, {"data": {"viewer": {"login": self.login}}})
        with self._lock:
            return self._serve_api(request, body)

    def _serve_git(self, request, credentials):
        given = request.headers.get("Authorization")
        pushing = "git-receive-pack" in request.path + request.query
        if (given or pushing or self.private) and given != f"Basic {base64.b64encode(credentials.encode()).decode()}":
            return Response(401, headers={"WWW-Authenticate": 'Basic realm="GitHub"'})
        if pushing and not request.path.startswith(PEOPLE) and self.rights.get(self.login) == "read":
            return Response(403)
        response = git_backend(self.bare, request)
        if request.is_write:
            with self._lock:
                self._pulls()
                if next(self._pushes) % 200 == 0:  # loose objects and small packs slow every later fetch
                    git(self.bare, "repack", "-dqn", "--geometric=2")
        return response

    def _check_access(self, request, repository):
        if repository.lower() != self.name.lower():
            raise Refusal(404, "Not Found")
        if request.is_write and self.rights.get(self.login) == "read":
            raise Refusal(403, "Resource not accessible by personal access token")

    def _serve_api(self, request, body):
        path = re.sub(rf"^/api/v3/repositories/{REPO_ID}\b", f"/api/v3/repos/{self.name}", request.path)
        operation, values = spec.route(request.method, path.removeprefix("/api/v3"))
        if not operation or not path.startswith("/api/v3/"):
            return self._violation(request, "unknown route")
        query = dict(parse_qsl(request.query))
        if self._validate and (wrong := spec.check_request(operation, query, body)):
            return self._violation(request, *wrong)
        name = f"{values.pop('owner')}/{values.pop('repo')}" if "owner" in values else self.name
        by_id = self.url + path.replace(f"/repos/{name}", f"/repositories/{REPO_ID}")
        if name in self._old_names:
            moved = {"Location": f"{by_id}?{request.query}".rstrip("?")}
            return json_response(301 if request.method == "GET" else 307, {"message": "Moved Permanently"}, moved)
        headers = {}
        try:
            self._check_access(request, name)
            act = getattr(self, re.sub(r"\W", "_", operation["operationId"]))
            status = 201 if request.method == "POST" else 200
            value = act(query, body, **{key: unquote(text) for key, text in values.items()})
            if isinstance(value, list):
                value, headers = _page(value, query, by_id)
            value = spec.complete(operation, status, value)
        except Refusal as refusal:
            status, value = refusal.status, refusal.body
        if self._validate and (wrong := spec.check_response(operation, status, value)):
            return self._violation(request, *wrong)
        return json_response(status, value, headers)


def _by_state(items, query):
    found = [item for item in items if query.get("state", "open") in ("all", item["state"])]
    return found if query.get("direction") == "asc" else found[::-1]


def _page(items, query, url):
    size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
    link = {"Link": f'<{url}?{urlencode(query | {"page": page + 1})}>; rel="next"'}
    return items[(page - 1) * size : page * size], link if page * size < len(items) else {}


def _check_sizes(pull):
    for name, limit in {"title": 256, "body": 65_536}.items():
        if len(pull.get(name) or "") > limit:
            raise _invalid(f"{name} is too long (maximum is {limit} characters)")
