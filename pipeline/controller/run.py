"""One scheduled run, from its first read to giving up the lease. `focus run` and `luigi --module` both come here.

begin:  take the lease, and record what an earlier run left half done
repeat: ask `decide` for the next step; take it; record its result
end:    tell chat, and give up the lease
"""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial

from pipeline.controller import chat
from pipeline.controller.active_focus import ActiveFocus
from pipeline.controller.checkpoints import CheckpointWriter, RunFailed
from pipeline.controller.connection import Connection, state_folder
from pipeline.controller.housekeeping import Housekeeping
from pipeline.controller.process import lock_state_folder, stopping_on_signals
from pipeline.controller.stages import Stages
from pipeline.core.artifacts import Candidate, Challenger, Control, Draft, Gate
from pipeline.core.decide import error_ends_run
from pipeline.core.errors import FocusError, ForgeError, RecordError, SettingsError
from pipeline.core.lease import InProgress
from pipeline.core.settings import Settings, load_settings
from pipeline.core.shape import digest
from pipeline.core.spend import OutOfBudget, Spend
from pipeline.core.stage_errors import StageError, as_stage_error
from pipeline.core.step import Step, rest, stop_control
from pipeline.log import log, never_silent
from pipeline.progress import Progress
from pipeline.record.ledger import Ledger
from pipeline.record.writer import LeaseLost, is_live
from pipeline.render.overview import dollars
from pipeline.stages.results import Completed, Failed, StageResult

BUSY = rest("working", "Another run is at work on this Focus, so this one has nothing to do.")


class Run:
    def __init__(self, settings: Settings | None = None) -> None:
        self.failure: FocusError | None = None
        self.ended = False
        self.found: ActiveFocus | None = None  # once it has been read
        self.progress = Progress()
        self.interrupted = threading.Event()
        self._given_settings = settings
        self._no_work: Step | None = None  # why this run does not get as far as `decide`
        self._held = ExitStack()
        self._pid = os.getpid()

    # The loop

    def begin(self) -> None:
        if os.getpid() != self._pid:
            raise SettingsError(
                "The stages run one after another in one process. Run Luigi with one worker and no time-out."
            )
        if not self._has_work() or self.active.record.holds_lease:
            return
        self._held.enter_context(stopping_on_signals(self.interrupted))
        if not self._take_lease():
            self._no_work = BUSY
            return
        self.progress.spent = partial(self._spent, self.active.record.ledger)
        self.active.read_prs_again()
        self.active.record.comments.post()
        if unfinished := self.active.record.ledger.step:
            self._record_interruption(unfinished)

    def next_step(self) -> Step:
        return self.active.next_step() if self._has_work() else self._no_work or BUSY

    def take(self, step: Step) -> None:
        """Raises if the step ends the run."""
        self._check_may_go_on()
        self.progress.begin(step.says)
        if step.probe:
            with self.progress.shown():
                self.active.note_probe(self.stages.probe())
        elif step.control:
            self._record_control(step.control)
        else:
            assert step.stage
            self._run_stage(step, self.stages.place_of(step.stage, step.attempt))

    def _run_stage(self, step: Step, place: InProgress) -> None:
        self.active.record.comments.require_room()
        if step.stage in ("baseline", "candidate"):
            self._tidy_up()
        elif step.stage == "confirmation":
            self._housekeeping.show_status()
        try:
            self.record_result(place, self.stages.run(step, place))
        except (RunFailed, LeaseLost, RecordError):
            raise
        except FocusError as error:
            place = self.active.record.ledger.step or place
            if not place.turn:  # a turn that is still open stays in the lease, and the next run saves its workspace
                with suppress(ForgeError):  # the forge may be what failed; the first error is the one to show
                    raise self._record_failure(place, Failed(as_stage_error(error))) from None
            raise

    def record_result(self, place: InProgress, result: StageResult) -> None:
        if isinstance(result, Completed):
            self._writer.completed(place, result, hold=self._shares_next_comment(result))
            if isinstance(draft := result.outputs[0].artifact, Draft):
                self.active.note_draft(draft)
        elif isinstance(result, OutOfBudget):
            self._record_control(stop_control(result))
        elif isinstance(result, Failed):
            failure = self._record_failure(place, result)
            if result.out_of_budget:
                self._record_control(stop_control(result.out_of_budget))
            elif error_ends_run(self.active.state, self.active.observed):
                raise failure
            else:
                log.info("%s", failure)

    def _shares_next_comment(self, result: Completed) -> bool:
        artifact, outcome = result.outputs[0]
        if isinstance(artifact, Candidate):
            return not outcome and not self._settings.tests
        to_be_confirmed = isinstance(artifact, Gate) and not outcome
        return isinstance(artifact, Challenger) or to_be_confirmed or outcome == "candidate_accepted"

    def end(self, failure: FocusError | None = None, *, quiet: bool = False) -> None:
        """Record what is free to record, tell chat and give up the lease. Raises the run's first failure."""
        if not self.ended:
            self.ended = True
            self.progress.begin("Saving the run's work")
            self.failure = failure
            with self._held:
                if self.found and self.found.record.holds_lease:
                    self._give_up_lease()
            if not (self.failure or quiet):
                self._say_why_it_rests()
        if self.failure:
            raise self.failure

    # Before the lease

    @cached_property
    def _settings(self) -> Settings:
        return self._given_settings or load_settings()

    @cached_property
    def _instance_id(self) -> str | None:
        return lock_state_folder(state_folder(self._settings), self._held)

    @cached_property
    def name(self) -> str:
        """The same for every run in this state folder, of which only one can be alive. Empty without the folder's lock."""
        with suppress(FocusError, OSError):  # `next_step` raises it again
            if self._instance_id:
                return f"{socket.gethostname()}-{digest(str(self._settings.state))[:8]}"
        return ""

    def _has_work(self) -> bool:
        """Reads the active Focus, the first time."""
        if not (self.found or self._no_work):
            self._find_focus()
        return not self._no_work

    def _find_focus(self) -> None:
        if not self._instance_id:
            self._no_work = BUSY
            return
        self._held.enter_context(never_silent(self.progress.line))
        connection = Connection(self._settings, lambda: self.found.record.check_lease() if self.found else None)
        if issue_and_focus := connection.active():
            self.found = ActiveFocus(connection, *issue_and_focus)
        else:
            self._no_work = rest("no_active_focus", connection.none_active)

    @property
    def active(self) -> ActiveFocus:
        assert self.found
        return self.found

    @cached_property
    def stages(self) -> Stages:
        return Stages(self.active, self.progress, self._check_may_go_on)

    @cached_property
    def _writer(self) -> CheckpointWriter:
        return CheckpointWriter(self.active.record)

    @cached_property
    def _housekeeping(self) -> Housekeeping:
        return Housekeeping(self.active)

    def is_idle(self) -> bool:
        """Whether there is nothing at all to write, so that no lease is needed."""
        if not self._has_work():
            return True
        record, probe = self.active.record, self._settings.probe
        lease = record.ref.state.lease
        if lease and not record.holds_lease and is_live(lease, self._instance_id):
            self._no_work = BUSY
            return True
        free_probe = probe and not probe.gateways  # one that may spend needs the lease
        if free_probe and not lease and self.active.state.controls.wait and (step := self.next_step()).probe:
            self.take(step)
        if lease or record.comments.has_unposted or chat.unsent_news(self.active):
            return False
        return self.next_step().is_rest and not self._housekeeping.status.is_missing

    # Under the lease

    def _take_lease(self) -> bool:
        assert self._instance_id
        publish = self._settings.evaluator.publish_feedback
        if publish is None:
            publish = self.active.connection.repository.private
        seconds = self._settings.forge.lease_seconds
        return self.active.record.take_lease(self.active.folder, seconds, self._instance_id, publish)

    def _spent(self, ledger: Ledger) -> str:
        """With what gateways have metered of a turn that is still open."""
        step = ledger.step
        spend = ledger.spend + Spend(usd=step.usd) if step and step.usd else ledger.spend
        return f"spent {dollars(spend, self.active.focus.budget.usd)}"

    def _check_may_go_on(self) -> None:
        """Called several times a second while a program runs. If it raises, the program is killed."""
        self.active.record.check_lease()
        if self.interrupted.is_set():
            raise StageError(
                "interrupted", "A signal stopped the run. Its work is saved, and the next run goes on from it."
            )

    def _record_control(self, control: Control) -> None:
        self._writer.note(self.active.scope, control, about=self.active.state.news.latest)

    def _record_failure(self, place: InProgress, result: Failed) -> RunFailed:
        lost = self.stages.cost_of_lost_rollouts(place)
        return self._writer.failed(place, result, lost, self.stages.without_local_details)

    def _record_interruption(self, place: InProgress) -> None:
        """The lease that this run took over names a step that its holder never finished."""
        died = StageError("interrupted", "The controller died. The rollouts that it had saved are kept.")
        self._record_failure(place, self.stages.recover_turn(place) if place.turn else Failed(died))

    def _tidy_up(self, *, run_ends: bool = False) -> None:
        if isinstance(self.failure, ForgeError):  # the next run catches up, without waiting for the forge again now
            return
        self.active.record.comments.post_held()
        self._housekeeping.delete_spent_branches()
        self._housekeeping.show_status(run_ends=run_ends)

    def _give_up_lease(self) -> None:
        for act in (self._last_checkpoints, partial(self._tidy_up, run_ends=True), self.active.record.release_lease):
            try:
                act()
            except FocusError as error:
                self.failure = self.failure or error

    def _last_checkpoints(self) -> None:
        if self.active.record.ledger.step:  # left for the next run to record as interrupted
            return
        if self.failure and (control := self.next_step().control):
            self._record_control(control)
        chat.send_news(self.active, self._writer)

    def _say_why_it_rests(self) -> None:
        says = self.next_step().says
        if not (self.found and self._writer.last_line.endswith(says)):
            log.info("%s", says)

    @contextmanager
    def ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except FocusError as error:
            self.end(error)
        except OSError as error:
            self.end(FocusError(f"{error}. Check the disk, and the rights on `state_dir`."))
        except Exception as error:
            with suppress(FocusError):
                self.end(FocusError(f"focus-optimizer met a fault of its own: {error!r}. Please report it."))
            raise

    @contextmanager
    def leased(self) -> Iterator[ActiveFocus]:
        """For a command that takes steps itself, outside Luigi."""
        with self.ending_on_error():
            self.begin()
            if self._no_work:
                raise FocusError(self._no_work.says)
            with self.progress.shown():
                yield self.active
        self.end(quiet=True)
