"""A long trace with its fault in the middle, and a way to see what an agent finds in `FOCUS_EVIDENCE`."""

from tests.support.story import Act

FAULT = 'WARN the index "kb-2019" is stale, so 0 documents were retrieved'
_STEPS = [f"step {number}: ranked passage {number} of the knowledge base" for number in range(250)]
TRACE = "\n".join([*_STEPS[:125], FAULT, *_STEPS[125:]])
assert len(TRACE) > 12_000


def reading(act=None):
    """The agent prints each file of the folder before it does as `act` says."""
    act = act or Act(report={"status": "done", "cost": 0.25})
    act.shell = (
        r'cd "$FOCUS_EVIDENCE" && for it in *; do [ -f "$it" ] && printf "\001%s\002" "$it" && cat -- "$it"; done'
    )
    return act


def files_read(story):
    """For each turn that was `reading`, the files' texts by name."""
    outputs = (saw.output for saw in story.saw if saw.role == "agent")
    return [dict(file.split("\x02") for file in output.split("\x01")[1:]) for output in outputs]
