"""Records as someone who can push could rewrite them."""

import json
from dataclasses import replace

from pipeline.core.checkpoint import Checkpoint
from pipeline.core.shape import digest


def rewritten(archive, change):
    """After `change` has edited each checkpoint in place: with fitting ids and inputs, in the log and in the comments."""
    ids, lines = {}, {}
    for line in archive.log():
        fields = json.loads(line)
        old_id = fields.pop("id")
        change(fields)
        fields["inputs"] = [ids[each] for each in fields["inputs"]]
        ids[old_id] = digest(fields)
        lines[line] = Checkpoint.parse(json.dumps({**fields, "id": ids[old_id]})).text()

    def updated(text):
        for old, new in lines.items():
            text = text.replace(old, new)
        return text

    files = {path: updated(text) for path, text in archive.files.items()}
    comments = tuple(replace(comment, body=updated(comment.body)) for comment in archive.comments)
    return archive.model_copy(update={"files": files, "comments": comments})


def with_rollout_flipped(archive, **fields):
    """The first rollout with these fields gets the opposite scores."""
    for path in sorted(path for path in archive.files if path.startswith("rollouts/")):
        for line in archive.files[path].splitlines():
            rollout = json.loads(line)
            if rollout.get("scores") and fields.items() <= rollout.items():
                rollout["scores"] = {name: 1 - score for name, score in rollout["scores"].items()}
                text = archive.files[path].replace(line, json.dumps(rollout), 1)
                return archive.model_copy(update={"files": archive.files | {path: text}})
    raise AssertionError(f"no rollout has {fields}")
