"""The brief's section on `"$FOCUS_TRY"`."""

from collections.abc import Iterator
from typing import Any

from pipeline.core.text import plural


def try_sections(facts: dict[str, Any]) -> Iterator[str]:
    """`facts["tries"]` is None for an agent that runs no commands, and when the budget has no room for a try."""
    if not (tries := facts["tries"]):
        return
    yield (
        "## Try your edits\n\n"
        'The shell command `"$FOCUS_TRY" CASE...` runs the real evaluation of those cases on your current edits, and prints '
        "their scores and feedback. Give ids or quoted globs. Use it to see why a case fails, and to check your fix and a "
        "few passing cases before you stop. It takes as long as the evaluation does, so give the command time."
    )
    cost = "Each try runs the whole suite, and uses a rollout for every case" if tries["whole"] else "A case uses one"
    yield (
        f"This turn has {tries['limit']} tries and {plural(tries['rollouts'], 'rollout')} for them. {cost}. They are "
        "paid from the issue's budget, and do not count towards the verdict: your last edits are measured afresh."
    )
