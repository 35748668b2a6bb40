"""The worker's side of one shard: ask for its grant, measure, and report until the controller has everything."""

import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import accumulate

from pipeline.core.errors import FocusError, LuigidDown
from pipeline.core.result import Result
from pipeline.core.text import plural
from pipeline.evaluation.runner import OnResults, Receipt
from pipeline.evaluation.workers.messages import Ending, Grant, Reply, ShardStatus
from pipeline.evaluation.workers.queue import ShardQueue
from pipeline.log import describe, log, plain_lines

MAX_REPORT = 500  # results
MAX_REPORT_TEXT = 2 << 20  # characters of feedback and evidence, after its first result
MAX_UNSENT_TEXT = 32 << 20
BEAT_SECONDS = 0.25
HURRIED_SECONDS = 0.05  # while no program runs


class _Stopped(Exception):
    pass


class ShardRunner:
    def __init__(self, queue: ShardQueue, shard: str, silence: float, leaving: threading.Event) -> None:
        self._queue, self._shard, self._silence, self._leaving = queue, shard, silence, leaving
        self._taker = secrets.token_hex(16)
        self._results: list[Result] = []
        self._work: Future[Ending] | None = None
        self._sent = self._answered = self._have = self._total = 0
        self._heard_at, self._shown_at = time.monotonic(), 0.0
        self._stop = False

    @property
    def _controller_is_gone(self) -> bool:
        return time.monotonic() - self._heard_at > self._silence

    def tick(self) -> None:
        """Raises once nobody would keep what the programs are spending money on."""
        if self._stop or self._controller_is_gone or self._leaving.is_set():
            raise _Stopped

    def run(self, measure: Callable[[Grant, OnResults], list[Receipt]]) -> None:
        over = False
        with ThreadPoolExecutor(1) as pool:
            try:
                while not (over or self._controller_is_gone or (self._leaving.is_set() and not self._work)):
                    with suppress(LuigidDown):
                        try:
                            ending = self._report()
                        finally:
                            self._pause()
                        reply = self._reply()
                        if reply and reply.grant and not (self._work or self._stop):
                            self._total = len(reply.grant.order.cases)
                            self._work = pool.submit(self._measure, measure, reply.grant)
                        over = self._stop and bool(ending or not self._work)
            finally:
                self._stop = True
        self._conclude(over)

    def _pause(self) -> None:
        if self._work and not self._work.done():
            wait([self._work], BEAT_SECONDS)
        else:
            time.sleep(HURRIED_SECONDS)

    def _measure(self, measure: Callable[[Grant, OnResults], list[Receipt]], grant: Grant) -> Ending:
        log.info("Measuring %s on %s.", plural(self._total, "case"), grant.order.sha[:12])
        try:
            return Ending(receipts=tuple(measure(grant, self._add)))
        except _Stopped:
            return Ending(failure="It was stopped.", cut_short=True)
        except (FocusError, OSError) as error:
            log.error("%s", describe(error) if isinstance(error, FocusError) else error)
            return Ending(failure=plain_lines.secrets.scrub(str(error)), cut_short=bool(self._results))

    def _add(self, results: list[Result]) -> None:
        """Waits while the controller is far behind, so that evidence does not pile up in memory."""
        self._results.extend(results)
        while not self._stop and sum(result.text_length for result in self._results[self._have :]) > MAX_UNSENT_TEXT:
            time.sleep(HURRIED_SECONDS)

    def _next_results(self) -> tuple[Result, ...]:
        unsent = self._results[self._have : self._have + MAX_REPORT]
        fitting = sum(length <= MAX_REPORT_TEXT for length in accumulate(result.text_length for result in unsent[1:]))
        return tuple(unsent[: 1 + fitting])

    def _report(self) -> Ending | None:
        ending = self._work.result() if self._work and self._work.done() else None  # first: no result comes after it
        results = self._next_results()
        ending = ending if self._have + len(results) == len(self._results) else None
        self._sent += 1
        facts = {"granted": bool(self._work), "start": self._have, "results": results, "ending": ending}
        self._queue.send(self._shard, ShardStatus(taker=self._taker, number=self._sent, **facts))
        if time.monotonic() - self._shown_at > 1:
            self._shown_at = time.monotonic()
            self._queue.ping()
            self._show("Measuring" if self._work else "Waiting for the controller")
        return ending

    def _reply(self) -> Reply | None:
        reply = self._queue.receive(self._shard, Reply)
        if not reply or reply.taker != self._taker or reply.number <= self._answered:
            return None
        for at in range(self._have, reply.have):  # only their number matters from now on
            self._results[at] = Result(self._results[at].case, None)
        self._answered, self._have, self._heard_at = reply.number, reply.have, time.monotonic()
        self._stop |= reply.stop
        return reply

    def _show(self, what: str) -> None:
        status = f"{what}: {self._have:,} of {self._total:,}" if self._total else what
        self._queue.show(self._shard, status, 100 * self._have // (self._total or 1))

    def _conclude(self, answered: bool) -> None:
        done = bool(answered and self._work and self._work.result().receipts)
        what = "Measured" if done else "Handed back" if answered else "Dropped, with no word from a controller"
        log.info("%s: %s.", what, plural(self._have, "result"))
        self._show(what)
        self._queue.finish(self._shard, done)
