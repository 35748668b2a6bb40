"""One scheduled run, from its first read to giving up the lease. `focus run` and `luigi --module` both come here."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import FrameType

from pipeline.core.decide import Step
from pipeline.core.errors import FocusError, SettingsError
from pipeline.core.settings import Settings, load_settings
from pipeline.core.shape import digest
from pipeline.git.repo import clear_locks
from pipeline.lock import take_lock
from pipeline.log import log
from pipeline.record.writer import is_live
from pipeline.stages import controls
from pipeline.stages.connection import Connection, state_folder
from pipeline.stages.context import Context

BUSY = Step("rest", "Another run is at work on this Focus, so this one has nothing to do.")


class Run:
    def __init__(self, settings: Settings | None = None) -> None:
        self._quiet = False
        self.failure: FocusError | None = None
        self.ended = False
        self._settings = settings
        self.opened: Context | None = None
        self._rest: Step | None = None
        self._desk: str | None = None
        self._held = ExitStack()
        self._pid = os.getpid()

    @cached_property
    def ctx(self) -> Context | None:
        """None where there is no Focus to work on."""
        settings = self._settings or load_settings()
        if not self._lock(settings):
            self._rest = BUSY
            return None
        connection = Connection(settings, lambda: self.opened.journal.fence() if self.opened else None)
        if found := connection.active():
            self.opened = Context(connection, *found)
        else:
            self._rest = Step("rest", connection.none_active, "no_active_focus")
        return self.opened

    def _lock(self, settings: Settings) -> bool:
        """One run at a time in a state folder. The lock dies with its holder, which the lease alone cannot tell."""
        state = state_folder(settings)
        try:
            file = self._held.enter_context(take_lock(state / "lock", wait=False))
        except BlockingIOError:
            return False
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        status = os.fstat(file.fileno())  # a copy of the folder, or a new one in its place, is another desk
        self._desk = digest([socket.gethostname(), boot, status.st_dev, status.st_ino, status.st_ctime_ns])[:16]
        clear_locks(state / "cache.git")
        return True

    def next_step(self) -> Step:
        ctx = self.ctx
        step = self._rest or (ctx and ctx.next_step())
        assert step
        return step

    def is_idle(self) -> bool:
        """Whether there is nothing at all to write, so that no lease is needed."""
        if not (ctx := self.ctx):
            return True
        lease = ctx.journal.ref.state.lease
        if lease and not ctx.journal.writer and is_live(lease, self._desk):
            self._rest = BUSY
            return True
        probe = ctx.settings.probe  # one that may spend needs the lease
        if self.next_step().do == "probe" and ctx.history.wait and not (lease or (probe and probe.gateways)):
            self._probe(ctx)
        return self.next_step().do == "rest" and not (lease or ctx.journal.has_unposted or controls.untold(ctx))

    def begin(self) -> None:
        """Take the lease, read again, and finish what an earlier run left half done."""
        if os.getpid() != self._pid:
            raise SettingsError(
                "The stages run one after another in one process. Run Luigi with one worker and no time-out."
            )
        ctx = self.ctx
        if not ctx or ctx.journal.writer or self._rest:
            return
        self._held.enter_context(self._signals(ctx))
        if not ctx.journal.take(ctx.settings.forge.lease_seconds, self._desk or ""):
            self._rest = BUSY
            return
        ctx.look_at_prs()
        ctx.journal.post()
        if ctx.journal.step:
            from pipeline.stages.perform import record_interruption

            record_interruption(ctx)

    def advance(self) -> None:
        from pipeline.stages.perform import perform  # an idle run imports no stage

        ctx, step = self.ctx, self.next_step()
        assert ctx
        ctx.tick()
        if step.do != "probe":
            perform(ctx, step)
        elif not self._probe(ctx) and not ctx.history.wait:
            controls.note(ctx, controls.wait_control())

    def _probe(self, ctx: Context) -> bool:
        from pipeline.stages.probe import probe_passes

        if not (passed := probe_passes(ctx)):
            ctx.halt = Step("rest", controls.wait_control().message, "waiting")
        return passed

    @contextmanager
    def _signals(self, ctx: Context) -> Iterator[None]:
        """The first signal lets the run kill its programs and save their work; a second one ends it at once."""

        def stop(number: int, frame: FrameType | None) -> None:
            ctx.interrupted.set()
            signal.signal(number, signal.SIG_DFL)

        numbers = (
            (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
            if threading.current_thread() is threading.main_thread()
            else ()
        )
        before = {
            number: signal.signal(number, stop) for number in numbers if signal.getsignal(number) != signal.SIG_IGN
        }
        yield
        for number, handler in before.items():
            signal.signal(number, handler)

    def end(self, failure: FocusError | None = None) -> None:
        """Record what is free to record, tell chat and give up the lease. Raises the run's first failure."""
        if not self.ended:
            self.ended, self.failure = True, failure
            with self._held:
                if self.opened and self.opened.journal.writer:
                    for act in (self._last_words, self.opened.journal.release):
                        try:
                            act()
                        except FocusError as error:
                            self.failure = self.failure or error
            if not self.failure and not self._quiet:
                says = self.next_step().says
                if not (self.opened and self.opened.progress.last_line.endswith(says)):
                    log.info("%s", says)
        if self.failure:
            raise self.failure

    def _last_words(self) -> None:
        ctx = self.opened
        assert ctx
        if ctx.journal.step:  # left for the next run to record as interrupted
            return
        if self.failure and (control := ctx.next_step().control):
            controls.note(ctx, control)
        while news := controls.untold(ctx):
            controls.tell(ctx, news)

    @contextmanager
    def leased(self) -> Iterator[Context]:
        """For a command that does one stage's work itself, outside Luigi."""
        self._quiet = True
        with self.guarded():
            self.begin()
            if self._rest or not self.opened:
                raise FocusError(self.next_step().says)
            with self.opened.progress.shown():
                yield self.opened
        self.end()

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Whatever goes wrong inside ends the run."""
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
