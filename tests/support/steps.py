"""The steps that each story and random life takes, held against those stored in `tests/steps`.

A change of behaviour shows as a change of those files. Write them again with `FOCUS_TEST_STORE_STEPS=1`, and read the diff.
"""

import json
import os
from pathlib import Path

from pipeline.lock import take_lock

FOLDER = Path(__file__).parents[1] / "steps"


def steps_of(story):
    """One word for each checkpoint in the record, then what was paid for."""
    ref = f"refs/focus/{story.issue}/record"
    paths = story.git("ls-tree", "-r", "--name-only", ref, "log").split() if story.git("for-each-ref", ref) else []
    lines = story.git("show", *(f"{ref}:{path}" for path in paths)).splitlines() if paths else []
    checkpoints = [checkpoint for checkpoint in map(json.loads, lines) if checkpoint["stage"] != "case_refresh"]
    paid = f"({len(story.turns)} turns, {len(story.rollouts)} rollouts, {len(story.checks)} checks)"
    return " ".join([*map(_word, checkpoints), paid])


def _word(checkpoint):
    artifact = checkpoint["artifact"]
    name = artifact.get("error") or artifact.get("action") or checkpoint["stage"]
    details = [checkpoint["attempt"], artifact.get("cause") or artifact.get("cap")]
    details += [mark for mark in ("carried_from", "promoted", "partial", "updated") if artifact.get(mark)]
    if checkpoint["stage"] != "run_error":
        details.append(checkpoint["outcome"])
    return ":".join([name, *(str(detail) for detail in details if detail)])


def check_steps(group, name, steps):
    file = FOLDER / f"{group}.json"
    if not os.environ.get("FOCUS_TEST_STORE_STEPS"):
        assert steps == json.loads(file.read_text()).get(name), f"{name} took other steps than those in {file.name}"
        return
    with take_lock(file):
        stored = json.loads(file.read_text() or "{}") | {name: steps}
        file.write_text(json.dumps(stored, indent=1, sort_keys=True) + "\n")
