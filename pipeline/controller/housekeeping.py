"""Keep the issue easy to read: one status comment that is current, and no branch of a rejected attempt.

No result depends on either, so a forge that refuses them stops nothing.
"""

import time

from pipeline.controller.active_focus import ActiveFocus
from pipeline.core.errors import ForgeError
from pipeline.log import log
from pipeline.record.situation import Situation
from pipeline.record.status_comment import StatusComment
from pipeline.render.overview import Overview
from pipeline.render.status_comment import status_comment_text


class Housekeeping:
    def __init__(self, active: ActiveFocus) -> None:
        self.status = StatusComment(active.connection.forge, active.issue.number, active.record.comments)
        self._active = active
        self._swept: set[str] = set()

    def show_status(self, *, run_ends: bool = False) -> None:
        active, record = self._active, self._active.record
        lease = None if run_ends else record.ref.state.lease
        situation = Situation.of(active.next_step(), active.focus, active.observed.prs, lease)
        overview = Overview(active.state, record.spend, situation)
        try:
            self.status.show(status_comment_text(overview, active.summary, record.comments.url_of, time.time()))
        except ForgeError as error:
            log.warning("The status comment could not be updated. %s", error)

    def delete_spent_branches(self) -> None:
        """The record keeps their commits. A branch that a person has pushed to stays."""
        spent = {ref: sha for ref, sha in self._spent_branches().items() if ref not in self._swept}
        if not spent:
            return
        self._swept.update(spent)
        try:
            self._active.connection.remote.delete(spent, self._active.record.check_lease)
        except ForgeError as error:
            log.warning("The branch of a rejected attempt could not be deleted. %s", error)

    def _spent_branches(self) -> dict[str, str]:
        state = self._active.state
        graph = state.graph
        needed = {graph.best_to_offer, *graph.open_attempts, *state.prs.offered.values()}
        needed |= {each for each in graph.promoted if each.is_kept and each.number >= graph.scope_start}
        return {
            f"refs/heads/{attempt.candidate.branch}": attempt.sha
            for attempt in graph.attempts.values()
            if attempt.has_candidate and attempt.candidate.branch and attempt not in needed
        }
