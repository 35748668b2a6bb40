"""A team's repository, Focus issue and settings, with programs whose every move the test scripts and counts.

The code under test is one file a case, `src/<case>`, which holds the chance that the case passes, or the word `error`.
"""

import ast
import json
import os
import random
import re
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

from pipeline.core.checkpoint import checkpoint_lines
from pipeline.record.status_comment import MARKER
from tests.support.forked import Forked
from tests.support.hosts import git

ACTOR = Path(__file__).with_name("actor.py")
PYTHON = [os.path.realpath(sys.executable), "-ISB"]
KEY = "story-key-0f3a9c51d7"
CASES = {"T-1": 0, "T-2": 0, "K-1": 1, "K-2": 1}


@dataclass
class Act:
    """One turn of a scripted agent."""

    write: dict = field(default_factory=dict)
    shell: str = ""
    report: dict | None = None
    exit: int = 0
    sleep: float = 0
    say: str = ""
    then: object = None  # called in the test once the files are written, while the agent still runs


def sets(values, **report):
    return Act(
        {f"src/{case}": f"{value}\n" for case, value in values.items()},
        report={"status": "done", "cost": 0.25, **report},
    )


def fixes(*cases, **report):
    return sets(dict.fromkeys(cases, 1), **report)


def crashes(write=None):
    return Act(write or {}, exit=1, say="Segmentation fault")


def gives_up():
    return Act(report={"status": "give_up", "summary": "Beyond me.", "cost": 0.25})


def fixes_next(turn):
    """An agent with no memory, so that a turn that is repeated gives the same patch."""
    return fixes(turn.context["failing"][0]["case"])


def contract(**fields):
    fields = {"focus": 1, "status": "active", "goal": "Route every ticket.", "blocking": ["right"], **fields}
    return (
        "Some prose.\n\n```yaml\n" + "".join(f"{key}: {json.dumps(value)}\n" for key, value in fields.items()) + "```\n"
    )


def toml(value):
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items() if item is not None)
            + "}"
        )
    return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


class Story:
    forked = True  # a command skips its imports; see `forked.py`

    def __init__(self, host, folder, url, cases=CASES, files=None, agents=("first",), **focus):
        self.host, self.folder, self.clone = host, folder, folder / "clone"
        self.turns, self.launches, self.rollouts, self.saw, self.checks = [], [], [], [], []
        self.script = fixes_next  # a list of acts, or a function of the turn
        self.judge = self.score  # (case, value) -> a result line, or None for no line
        self.one_by_one = False  # the evaluator asks for each case in turn, so that `judge` can act mid-launch
        self.evaluator_shell, self.evaluator_exit = "", 0
        self.tests = self.probe = lambda sources: {}  # -> exit, say, junit, shell
        self.random = random.Random(1)
        self.metered = {}  # further fields of each reply, for a gateway's meter
        self.env = {"PATH": os.environ["PATH"], "HOME": str(folder / "home"), "STORY_KEY": KEY, **host.env}
        (folder / "home").mkdir()
        self.settings = {
            "forge": dict(host.settings),
            "policy": {"allow": ["src/**"], "forbid": ["evals/**"]},
            "evaluator": {
                **self.program("evals/run.py", "evaluator"),
                "list_command": ["cat", "evals/cases.txt"],
                "deterministic": True,
            },
            "agents": [{"name": name, **self.program(str(ACTOR), "agent", name)} for name in agents],
            "gateways": {"story": {"upstream": url, "key_env": "STORY_KEY", "url_env": "STORY_URL"}},
        }
        git(folder, "init", "-qb", "main", "clone")
        listing = {"evals/run.py": ACTOR.read_text(), "evals/cases.txt": "".join(f"{case}\n" for case in cases)}
        self.push(
            {**listing, **{f"src/{case}": f"{value}\n" for case, value in cases.items()}, **(files or {})}, pull=False
        )
        self.issue = host.open_issue(contract(**focus))

    def program(self, *command):
        return {"command": [*PYTHON, *command], "gateways": ["story"], "read": [str(ACTOR)]}

    def add(self, role):
        """Set `[tests]` or `[probe]`."""
        self.settings[role] = self.program(str(ACTOR), "check", role)

    # What people do

    def push(self, files, pull=True):
        """Commit to `main`; None deletes a file."""
        if pull:
            git(self.clone, "pull", "-q", self.host.git_url, "main")
        for name, text in files.items():
            path = self.clone / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink() if text is None else path.write_text(text)
        git(self.clone, "add", "-A")
        self._base_sources = {
            path.name: path.read_text(errors="replace") for path in self.clone.glob("src/*") if path.is_file()
        }
        date = "2027-01-01T00:00:00Z"  # the gate's seed follows the base's id, so this makes noisy stories repeatable
        git(self.clone, "commit", "-qm", "Change", GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
        git(self.clone, "push", "-q", self.host.git_url, "main")
        return git(self.clone, "rev-parse", "HEAD")

    def edit(self, **focus):
        self.host.edit_issue(self.issue, contract(**focus))

    def later(self, hours):
        ahead = float(self.env.get("STORY_SECONDS_LATER", 0)) + hours * 3600
        self.env |= {"PYTHONPATH": str(ACTOR.with_name("clock")), "STORY_SECONDS_LATER": str(ahead)}

    def kill(self):
        self.process.kill()

    def lose_disk(self):
        shutil.rmtree(self.folder / ".focus", ignore_errors=True)

    def write_settings(self, **overrides):
        name = f"focus-{overrides['state_dir'].strip('.')}.toml" if "state_dir" in overrides else "focus.toml"
        (self.folder / name).write_text(
            "".join(f"{k} = {toml(v)}\n" for k, v in {**self.settings, **overrides}.items())
        )
        return self.folder / name

    def start(self, *arguments, module="pipeline", **overrides):
        env = {**self.env, "FOCUS_CONFIG": self.write_settings(**overrides).name}
        if self.forked:
            self.process = Forked("focus" if module == "pipeline" else module, arguments, self.folder, env)
            return self.process
        command = [sys.executable, "-m", module, *map(str, arguments)]
        self.process = subprocess.Popen(
            command, cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        return self.process

    def focus(self, *arguments, ok=True, **options):
        """Run a command to its end, and give its output. `ok=None` takes any exit code."""
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=900)[0]
        assert not re.search("^Traceback", output, re.M), output
        assert ok is None or (process.returncode == 0) == ok, f"exit {process.returncode}\n{output}"
        return output

    def run(self, **options):
        return self.focus("run", **options)

    def luigi(self, *arguments, **options):
        return self.focus("--module", "pipeline", "DraftPR", *arguments, module="luigi", **options)

    # What can be seen afterwards

    def status(self):
        output = self.focus("status", "--json")
        return json.loads(output[output.index("{") :])  # log lines come first

    def comments(self):
        """All but the status comment."""
        return [each for each in self.host.comments(self.issue) if not each.body.startswith(MARKER)]

    def status_comment(self):
        [comment] = [each for each in self.host.comments(self.issue) if each.body.startswith(MARKER)]
        return comment

    def checkpoints(self, stage=None):
        every = [json.loads(line) for comment in self.comments() for line in checkpoint_lines(comment.body)]
        return [checkpoint for checkpoint in every if stage in (None, checkpoint["stage"])]

    def timeline(self):
        """Each checkpoint as its stage, or as its error's kind or control's action; without the case refreshes."""
        every = (c for c in self.checkpoints() if c["stage"] != "case_refresh")
        return [c["artifact"].get("error") or c["artifact"].get("action") or c["stage"] for c in every]

    def stored_rollouts(self):
        ref = f"refs/focus/{self.issue}/record"
        paths = self.git("ls-tree", "-r", "--name-only", ref, "rollouts").split()
        return list(map(json.loads, self.git("show", *(f"{ref}:{path}" for path in paths)).splitlines()))

    def git(self, *arguments):
        return git(self.folder, "--git-dir", str(self.host.bare), *arguments)

    def branches(self):
        return self.git("for-each-ref", "--format=%(refname:short)", "refs/heads/focus").split()

    def published(self):
        """Everything that reached the forge: comments, PRs, and every git object that is not the team's own."""
        objects = self.git("rev-list", "--objects", "--no-object-names", "--all", "--not", "main")
        command = ["git", "--git-dir", str(self.host.bare), "cat-file", "--batch"]
        stored = subprocess.run(command, input=objects.encode(), capture_output=True, check=True).stdout
        texts = [comment.body for comment in self.host.comments(self.issue)] + [
            pr.title + pr.body for pr in self.host.pull_requests()
        ]
        return "\n".join([*texts, stored.decode(errors="replace")])

    @property
    def paid(self):
        return len(self.turns), len(self.rollouts)

    # What the programs ask

    def score(self, case, value):
        if value == "error":
            return {"case": case, "error": "429 Too Many Requests"}
        passed = self.random.random() < float(value)
        return {
            "case": case,
            "scores": {"right": passed},
            "cost": 0.01,
            "feedback": "" if passed else f"wrong queue for {case}",
        }

    def _lines(self, case, value):
        self.rollouts.append(case)
        line = self.judge(case, value)
        return [json.dumps(line)] if line else []

    def answer(self, what, facts):
        if what == "turn":
            self.turns.append(turn := SimpleNamespace(**facts | {"context": json.loads(facts["context"])}))
            act = self.script(turn) if callable(self.script) else self.script.pop(0)
            self._then = act.then
            return {**vars(act), "then": bool(act.then), "report": act.report and json.dumps(act.report)}
        if what == "launch":
            self.launches.append(SimpleNamespace(**facts, patched=facts["sources"] != self._base_sources))
            lines = (line for case in facts["cases"] for line in self._lines(case, facts["values"][case]))
            return {
                "lines": None if self.one_by_one else list(lines),
                "shell": self.evaluator_shell,
                "exit": self.evaluator_exit,
            }
        if what == "case":
            return {"lines": self._lines(facts["case"], facts["value"])}
        if what in ("tests", "probe"):
            self.checks.append(what)
            return getattr(self, what)(facts["sources"])
        self._then() if what == "then" else self.saw.append(SimpleNamespace(**facts))
        return {}


@contextmanager
def told(host, folder, **options):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            facts = ast.literal_eval(bytes.fromhex(sent["facts"]).decode())
            answer = ascii(story.answer(self.path.rpartition("/")[2], facts))
            body = json.dumps({"answer": answer.encode().hex(), **story.metered}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *_: (
            None if isinstance(sys.exc_info()[1], OSError) else sys.excepthook(*sys.exc_info())
        )
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        story = Story(host, folder, f"http://127.0.0.1:{server.server_port}", **options)
        try:
            yield story
        finally:
            if getattr(story, "process", None) and story.process.poll() is None:
                story.process.kill()
                story.process.communicate()
            server.shutdown()
