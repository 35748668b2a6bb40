"""Can an agent read the cases that are held out?"""

from collections.abc import Sequence

from pipeline.cli.base_inspector import BaseInspector
from pipeline.cli.doctor.rows import Finding
from pipeline.core.text import plural, some

_NOT_CLAIMED = "Until then, a PR says that the agent may have read the holdout."


def holdout(inspector: BaseInspector, cases: Sequence[str]) -> Finding:
    held, tree = inspector.holdout(cases), inspector.tree
    readable, unplaced = held.whereabouts(tree)
    if readable:
        return "FAIL", (
            f"The agent can read holdout cases or their ids in {some(readable)}. "
            "Keep them in files of their own, and list those under `hidden` in [policy]."
        )
    checkout = inspector.checkouts.writable(tree, tree, withheld=held.withheld)
    for agent in inspector.settings.agents:
        if opened := held.copies_open_to(agent, checkout):
            return "FAIL", f"The agent {agent.name} can read {some(opened)}. Narrow its `read`, or what [setup] copies."
    if unplaced:
        fix = "Give them ids that stand only in their own files, and list those under `hidden`."
        return "warn", f"No hidden file is shown to hold {some(unplaced)}. {fix} {_NOT_CLAIMED}"
    if online := [agent.name for agent in inspector.settings.agents if held.could_fetch(agent)]:
        return "warn", f"With `network`, {some(online)} might fetch the repository. Use a gateway. {_NOT_CLAIMED}"
    return "ok", f"{plural(len(cases), 'case')}, all in files that the agent cannot read"
