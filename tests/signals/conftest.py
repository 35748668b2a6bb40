import itertools
import json
import os
import pwd
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import Path

import psycopg
import pytest
import sqlalchemy

import pipeline
from pipeline.core.settings import load_settings
from pipeline.notify import wire
from pipeline.signals.database import locate
from pipeline.signals.produce import produce
from pipeline.signals.window import Window
from tests.support import tools
from tests.support.chat import chat_server
from tests.support.forked import Forked
from tests.support.github_http import Response, json_response, serving
from tests.support.hosts import git

PASSWORD = "made-up-db-password"

# It asks the model, through a gateway, which cases the window has and how each one did.
EVALUATOR = """\
import json, os, sys, urllib.request

def ask(**question):
    window = {"start": os.environ["FOCUS_WINDOW_START"], "end": os.environ["FOCUS_WINDOW_END"]}
    request = urllib.request.Request(os.environ["MODEL_URL"] + "/ask", json.dumps(question | window).encode())
    return json.load(urllib.request.urlopen(request))

if "-l" in sys.argv:
    files = {os.path.join(at, name)[2:]: open(os.path.join(at, name), "rb").read().decode("latin-1")
             for at, _, names in os.walk(".") for name in names}
    print(*ask(files=files), sep="\\n")
else:
    for case in open(os.environ["FOCUS_CASES"]).read().splitlines():
        answer = ask(case=case, seed=os.environ["FOCUS_SEED"])
        with open(os.environ["FOCUS_RESULTS"], "a") as results:
            print(json.dumps({"case": case, **answer}), file=results)
"""


class Team:
    """A team's checkout, with its model, its chat, and a forge that is down."""

    def __init__(self, folder, chat):
        self.folder, self.chat = folder, chat
        self.cases = {"T-1": 1, "T-2": 1, "T-3": 0}  # id -> its score, or a whole result line
        self.by_day = {}  # ISO date -> the cases of that day, instead
        self.paid, self.listings, self.forge_requests, self.started = [], [], [], []
        self.before_answer = lambda question: None

    def model(self, request):
        question = json.loads(request.body)
        cases = self.by_day.get(question["start"][:10], self.cases)
        if "case" not in question:
            self.listings.append(question)
            return json_response(200, list(cases))
        self.before_answer(question)
        self.paid.append(question["case"])
        answer = cases[question["case"]]
        if not isinstance(answer, dict):
            answer = {"scores": {"route": answer}, "feedback": "private feedback", "cost": 0.01}
        return json_response(200, answer)

    def forge(self, request):
        self.forge_requests.append(request)
        return Response(503)

    def configure(self, **tables):
        """Merge into the settings; None removes a table or a key."""
        for name, table in tables.items():
            self.tables[name] = table and (self.tables.get(name) or {}) | table
        lines = []
        for name, table in self.tables.items():
            if table:
                lines += [f"[{name}]", *(f"{key} = {json.dumps(at)}" for key, at in table.items() if at is not None)]
        (self.folder / "focus.toml").write_text("\n".join(lines))

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(exist_ok=True)
            (self.folder / name).write_text(text)
        git(self.folder, "add", *files)
        git(self.folder, "commit", "-qm", "Change")
        return git(self.folder, "rev-parse", "HEAD")

    def report(self, first, period="day"):
        settings = load_settings()
        produce(settings, Window(period, date.fromisoformat(first), settings.reports.timezone))

    def start(self, *arguments):
        self.started.append(Forked("luigi", ["--module", "pipeline", *arguments], Path.cwd(), os.environ))
        return self.started[-1]

    def luigi(self, *arguments, ok=True):
        process = self.start(*arguments)
        output = process.communicate(timeout=300)[0]
        assert (process.returncode == 0) == ok, output
        assert "Traceback" not in output, output
        return output

    def sql(self, statement):
        with sqlalchemy.create_engine(locate(load_settings()), poolclass=sqlalchemy.NullPool).begin() as connection:
            result = connection.exec_driver_sql(statement)
            return [tuple(row) for row in result] if result.returns_rows else None


@pytest.fixture
def team(tmp_path, monkeypatch):
    folder = tmp_path / "checkout"
    folder.mkdir()
    git(folder, "init", "-qb", "main")
    monkeypatch.chdir(folder)
    monkeypatch.setattr(wire, "RETRY", replace(wire.RETRY, first_wait=0))
    with chat_server("feishu") as chat:
        team = Team(folder, chat)
        with serving(team.model) as model, serving(team.forge) as forge:
            made_up = {"MODEL_KEY": "sk-made-up-model-key", "GITHUB_TOKEN": "made-up-forge-token"}
            places = {"FOCUS_CONFIG": folder / "focus.toml", "PYTHONPATH": Path(pipeline.__file__).parents[1]}
            for name, value in (chat.env | made_up | places).items():
                monkeypatch.setenv(name, str(value))
            git(folder, "remote", "add", "origin", f"{forge}/acme/support.git")
            team.head = team.commit({"evals/run.py": EVALUATOR, "evals/holdout/cases.txt": "hidden from agents"})
            run = [sys.executable, "-S", "evals/run.py"]
            team.tables = {
                "forge": {"kind": "github", "repo": "acme/support", "api_url": forge, "git_url": f"{forge}/a.git"},
                "policy": {"allow": ["src/**"], "hidden": ["evals/holdout/**"]},
                "evaluator": {"command": run, "list_command": [*run, "-l"], "gateways": ["model"]},
                "gateways.model": {"upstream": model, "key_env": "MODEL_KEY", "url_env": "MODEL_URL"},
                "notify": chat.settings,
            }
            team.configure()
            yield team
            for process in team.started:
                process.kill()
                process.communicate()
    assert team.forge_requests == []


@pytest.fixture(scope="session")
def postgres():
    """A real server on loopback. Gives a function that makes an empty database and returns its URL."""
    programs = tools.conda("postgresql=17") / "bin"
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="postgres-") as name:
        folder, options = Path(name), {"cwd": name, "env": {"PATH": os.environ["PATH"]}}
        (folder / "password").write_text(PASSWORD)
        if not os.getuid():  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (folder, folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        login = ["-U", "focus", "-A", "scram-sha-256", "--pwfile=password"]
        subprocess.run([programs / "initdb", "-D", "data", "-E", "UTF8", "--no-sync", *login], check=True, **options)
        url, serial = f"postgresql://focus:{PASSWORD}@127.0.0.1:{port}", itertools.count()

        def create():
            database = f"reports{next(serial)}"
            with psycopg.connect(f"{url}/postgres", autocommit=True) as connection:
                connection.execute(f"create database {database}")
            return f"{url}/{database}"

        command = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with (folder / "log").open("w") as log, subprocess.Popen(command, stderr=log, **options) as server:
            try:
                for _ in range(600):
                    assert server.poll() is None, (folder / "log").read_text()
                    with suppress(psycopg.OperationalError), psycopg.connect(f"{url}/postgres"):
                        break
                    time.sleep(0.1)
                yield create
            finally:
                server.send_signal(signal.SIGINT)


@pytest.fixture
def on_postgres(team, postgres, monkeypatch):
    monkeypatch.setenv("REPORTS_URL", postgres())
    team.configure(reports={"database_env": "REPORTS_URL"})


@pytest.fixture(params=["sqlite", "postgresql"])
def each_database(request):
    if request.param == "postgresql":
        request.getfixturevalue("on_postgres")
