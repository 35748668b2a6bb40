"""What `pause`, `resume` and `offer` do, whether they are typed in a terminal or in a comment."""

from pipeline.core.artifacts import Control
from pipeline.core.commands import Word
from pipeline.core.contract import Focus
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.core.step import Observed

_COMMANDS = (
    "That is no command. They are `/focus pause`, `/focus resume`, `/focus offer` to open the best so far as a PR, and "
    "`/focus revise` with what to change in the open PR. Write one in a new comment, at the start of a line."
)


def control_for(word: Word, state: IssueState, focus: Focus, observed: Observed) -> Control:
    """Its action is `decline` where the command cannot act. A `revise` comes here only when no PR is open."""
    match word:
        case "pause":
            return Control(action="pause", message="No run pays for anything until `focus resume`.")
        case "resume":
            return _resume(state, focus, observed)
        case "offer":
            return _offer(state, focus, observed)
        case "revise":
            return decline("No PR is open, so there is none to revise. A plain comment on the issue reaches the agent.")
        case "unknown":
            return decline(_COMMANDS)


def decline(why: str) -> Control:
    return Control(action="decline", message=why)


def best_on_offer(state: IssueState, focus: Focus) -> Attempt | None:
    """The best so far, if it was measured against this contract and no PR has held it."""
    best = state.graph.best_to_offer
    return best if best and not best.draft and best.baseline.focus_digest == focus.digest else None


def _resume(state: IssueState, focus: Focus, observed: Observed) -> Control:
    held = state.controls.paused or state.controls.triage or state.controls.base_met
    failing = state.failures.last or state.repair.resumes
    unexcused = focus.budget.usd is not None and observed.spend != state.controls.excused
    if not (held or failing or unexcused):
        return decline("There is nothing to resume.")
    return Control(action="resume", message="The failure counts start again from zero.")


def _offer(state: IssueState, focus: Focus, observed: Observed) -> Control:
    if pr := observed.open_pr:
        return decline(f"PR {pr.number} is already open. Merge or close it first.")
    if not (best := best_on_offer(state, focus)):
        return decline("There is nothing to offer: no new patch has beaten the base on this contract. Run `focus run`.")
    return Control(action="offer", message=f"Attempt {best.number} is to be measured afresh and opened as a PR.")
