"""The project that the stored records were made on. Its programs are shell scripts, so its digests are the same everywhere.

A case is a file in `src` that holds its chance to pass. The test writes the agent's next turns into `turns/`.
"""

import json
import os
import time

from tests.support.forked import Forked
from tests.support.hosts import LocalHost, git
from tests.support.story import ACTOR, contract, toml

# The evaluator is deterministic in the first mode and noisy in the others.
MODES = ["exact", "auto", "paired", "significant", "strict", "threshold"]
STATES = ["mid-attempt", "mid-evaluation", "repair", "conflict", "open-pr"]
CASES = {**{f"T-{n}": 0 for n in range(1, 9)}, **{f"K-{n}": 1 for n in range(1, 9)}, "H-1": 0, "H-2": 1}
FLAKY = {f"N-{n}": 0.5 for n in range(1, 5)}
EVALUATOR = r"""awk -v seed="$FOCUS_SEED" -v hang="$(cat "$HANG" 2>/dev/null)" 'BEGIN { srand(seed) } {
  file = "src/" $0; getline chance < file; close(file)
  if (hang && chance == 1 && /^T-5/) { system("sleep 600") }
  right = rand() < chance
  printf "{\"case\": \"%s\", \"scores\": {\"right\": %d}, \"feedback\": \"%s\"}\n", $0, right, right ? "" : "wrong queue"
  fflush()
}' "$FOCUS_CASES" >> "$FOCUS_RESULTS"
"""
AGENT = """attempt=$(sed -n '1s/# Attempt //p' "$FOCUS_BRIEF")
if [ -f "$TURNS/$attempt" ]; then . "$TURNS/$attempt"; else . "$TURNS/any"; fi
"""


def fixing(*numbers):
    return "".join(f"echo 1 > src/T-{number}\n" for number in numbers)


class Project:
    def __init__(self, folder, mode):
        self.folder, self.mode, self.host = folder, mode, LocalHost(folder / "forge")
        self.turns, self._runs = folder / "turns", 0
        self.turns.mkdir()
        (self.turns / "any").write_text(fixing(*range(1, 9)) + "rm -f src/bug")
        settings = {
            "forge": self.host.settings | {"lease_seconds": 8},
            "policy": {"allow": ["src/**"]},
            "evaluator": {
                "command": ["sh", "evals/run.sh"],
                "list_command": ["cat", "evals/cases.txt"],
                "deterministic": mode == "exact",
                "pass_env": ["HANG"],
                "read": [str(self.turns)],
            },
            "tests": {"command": ["test", "!", "-e", "src/bug"]},
            "agents": [
                {"name": "first", "command": ["sh", "-c", AGENT], "pass_env": ["TURNS"], "read": [str(self.turns)]}
            ],
        }
        (folder / "focus.toml").write_text("".join(f"{key} = {toml(value)}\n" for key, value in settings.items()))
        self.env = {"PATH": os.environ["PATH"], "TURNS": str(self.turns), "HANG": str(self.turns / "hang")}

    def begin(self):
        cases = CASES if self.mode == "exact" else CASES | FLAKY
        git(self.folder, "init", "-qb", "main", "clone")
        listing = {"evals/run.sh": EVALUATOR, "evals/cases.txt": "".join(f"{case}\n" for case in cases)}
        self.push(listing | {f"src/{case}": f"{chance}\n" for case, chance in cases.items()})
        gate = {} if self.mode in ("exact", "auto") else {"mode": self.mode, "trials": 2}
        self.host.open_issue(contract(targets=["T-*"], holdout=["H-*"], gate=gate, budget={"rollouts": 5000}))

    def push(self, files):
        clone = self.folder / "clone"
        for name, text in files.items():
            (clone / name).parent.mkdir(exist_ok=True)
            (clone / name).write_text(text)
        git(clone, "add", "-A")
        git(clone, "commit", "-qm", "Change")
        git(clone, "push", "-q", self.host.git_url, "main")

    def as_of(self, seconds):
        """Set the controller's clock, so that a stored baseline has not aged."""
        self.env |= {"PYTHONPATH": str(ACTOR.with_name("clock")), "STORY_SECONDS_LATER": str(seconds - time.time())}

    def start(self, *arguments):
        self._runs += 1
        return Forked("focus", arguments, self.folder, self.env | {"STORY_SEED": f"{self.mode} {self._runs}"})

    def stored(self, folder):
        """The lines of the record's files in `folder`, parsed."""
        ref = "refs/focus/1/record"
        if not git(self.host.bare, "for-each-ref", ref):
            return []
        paths = git(self.host.bare, "ls-tree", "-r", "--name-only", ref, folder).split()
        lines = git(self.host.bare, "show", *(f"{ref}:{path}" for path in paths)).splitlines() if paths else []
        return [json.loads(line) for line in lines]
