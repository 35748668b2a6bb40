"""The controller's side: cut an order into shards, and see each one through."""

import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from pipeline.core.errors import FocusError, LuigidDown, SettingsError
from pipeline.core.result import Result
from pipeline.core.spend import Spend
from pipeline.core.text import Secrets, one_line, plural
from pipeline.evaluation.limits import LaunchStopped
from pipeline.evaluation.runner import OnResults, Order, Receipt, Runner
from pipeline.evaluation.workers.messages import Ending, Grant, Reply, Seal, ShardStatus, terms
from pipeline.evaluation.workers.queue import PRESENT_SECONDS, ShardQueue, Workers, new_shard_id
from pipeline.log import log
from pipeline.record.ledger import Ledger

MAX_SHARD = 2000  # cases
POLL_SECONDS = 0.1
LAST_WORDS_SECONDS = 3


class WorkerPool:
    """One run's way to launch: on the workers where that pays, and otherwise here."""

    def __init__(
        self,
        url: str | None,
        runner: Runner,
        ledger: Ledger,
        secrets: Secrets,
        issue: int,
        refs: tuple[str, ...],
        on_tick: Callable[[], None],
    ) -> None:
        """`url` is luigid's. A worker finds every commit through `refs`."""
        assert runner.settings.workers
        self.table = runner.settings.workers
        self.runner, self.ledger, self.secrets = runner, ledger, secrets
        self.issue, self.refs, self.on_tick = issue, refs, on_tick
        self.barred: set[tuple[str, str]] = set()  # workers that failed, each with the commit that it failed on
        self._url = url
        self._said: set[str] = set()
        self._pace = math.inf  # one machine's seconds a case, in the last large batch

    def __call__(self, order: Order, on_results: OnResults) -> list[Receipt]:
        slots, count = self.runner.settings.evaluator.workers, len(order.cases)
        if count < self.table.min_cases or count <= slots:
            return self.runner.launch_here(order, on_results)
        began, machines, receipts = time.monotonic(), 1, list[Receipt]()
        if count * self._pace >= self.table.min_seconds and self._queue:
            shared = _Round(self, self._queue, order, on_results)
            receipts, order = shared.run()
            machines = shared.machines
        if order.cases:
            receipts += self.runner.launch_here(order, on_results)
        if not any(receipt.problem for receipt in receipts):  # a crash says nothing about speed
            self._pace = (time.monotonic() - began) * machines / count
        return receipts or [Receipt(None, False, "", "")]  # a worker may die between its last result and its receipt

    @cached_property
    def _queue(self) -> ShardQueue | None:
        try:
            if not self._url:
                raise SettingsError("[workers] needs a luigid. Set `scheduler_url` in luigi.cfg.")
            return ShardQueue(self._url, Seal(self.table), "controller")
        except SettingsError as error:
            self.say(f"Measuring on this machine. {error}")
            return None

    def say(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            log.info("%s", line)


def _scrubbed(result: Result, secrets: Secrets) -> Result:
    """A worker does not know all of the controller's secrets."""
    return result._replace(
        feedback=secrets.scrub(result.feedback),
        whole_feedback=secrets.scrub(result.whole_feedback),
        evidence={secrets.scrub(name): secrets.scrub(text) for name, text in result.evidence.items()},
    )


@dataclass(eq=False)
class _Shard:
    cases: Sequence[str]
    id: str = field(default_factory=new_shard_id)
    offered: set[str] = field(default_factory=set)
    worker: str = ""  # empty until luigid has given it to one
    heard_at: float = 0
    taker: str = ""
    number: int = 0
    grant: Grant | None = None
    have: int = 0
    scored: bool = False

    def __post_init__(self) -> None:
        self.owed = Counter(self.cases)


class _Round:
    """A shard is granted once. What it leaves undone becomes a new one, so its late results have nowhere to go."""

    def __init__(self, pool: WorkerPool, queue: ShardQueue, order: Order, on_results: OnResults) -> None:
        self._pool, self._queue, self._settings = pool, queue, pool.runner.settings
        self._order, self._on_results = order, on_results
        self._shards = [_Shard(order.cases)]
        self._here: list[str] = []
        self._receipts: list[Receipt] = []
        self._usd = order.usd_limit  # what is neither spent nor granted
        self._stopping = False
        self.machines = 1

    def run(self) -> tuple[list[Receipt], Order]:
        """The workers' receipts, and what is left for this machine."""
        try:
            self._share()
        except LuigidDown as error:
            self._pool.say(f"Measuring on this machine. {error}")
            for shard in [shard for shard in self._shards if shard.grant]:
                self._close(shard, Ending(cut_short=True))
        except FocusError:
            with suppress(LuigidDown):
                self._stop()
            raise
        left = [*self._here, *(case for shard in self._shards for case in shard.cases)]
        return self._receipts, replace(self._order, cases=left, usd_limit=self._usd)

    def _share(self) -> None:
        crew = self._queue.crew()
        self._cut(len(self._able(crew)))
        patience, busy_at = self._pool.table.silence_seconds + PRESENT_SECONDS, time.monotonic()
        while self._shards:
            if any(shard.worker for shard in self._shards):
                busy_at = time.monotonic()
            elif not self._able(crew) or time.monotonic() - busy_at > patience:
                self._pool.say("Measuring on this machine, since no worker with this secret is ready.")
                self._withdraw()
                return
            self._offer(self._able(crew))
            time.sleep(POLL_SECONDS)
            self._pool.on_tick()
            self._listen(crew := self._queue.crew())

    def _able(self, crew: Workers) -> list[str]:
        return [name for name in crew.present if (name, self._order.sha) not in self._pool.barred]

    def _cut(self, workers: int) -> None:
        """Two shards a worker even out their speeds, where the shards are large enough to pay for a second launch."""
        if workers:
            self.machines = workers
            cases, slots = self._order.cases, self._settings.evaluator.workers
            each = 2 if len(cases) >= 2 * workers * max(self._pool.table.min_cases, 4 * slots) else 1
            count = max(min(each * workers, math.ceil(len(cases) / slots)), math.ceil(len(cases) / MAX_SHARD))
            self._shards = [_Shard(cases[start::count]) for start in range(count)]

    def _offer(self, workers: list[str]) -> None:
        """One more shard a worker at each turn, so that a large crew cannot keep the controller from listening."""
        for worker in workers:
            unoffered = (shard for shard in self._shards if not shard.worker and worker not in shard.offered)
            if shard := min(unoffered, key=lambda shard: len(shard.offered), default=None):
                shard.offered.add(worker)
                params = {"issue": self._pool.issue, "commit": self._order.sha[:12], "cases": len(shard.cases)}
                self._queue.offer(shard.id, {name: str(value) for name, value in params.items()}, worker)

    def _listen(self, crew: Workers) -> None:
        for shard in list(self._shards):
            if not shard.worker and shard.id in crew.running:
                shard.worker, shard.heard_at = crew.running[shard.id], time.monotonic()
            if not shard.worker:
                continue
            report = self._queue.receive(shard.id, ShardStatus)
            if report and report.number > shard.number and shard.taker in ("", report.taker):
                self._answer(shard, report)
            elif time.monotonic() - shard.heard_at > self._pool.table.silence_seconds:
                self._close(shard, Ending(failure="It went silent.", cut_short=True))
                self._queue.show(shard.id, "Its worker went silent. The missing cases are measured elsewhere.", 0)

    def _answer(self, shard: _Shard, report: ShardStatus) -> None:
        shard.taker, shard.number, shard.heard_at = report.taker, report.number, time.monotonic()
        refused = not shard.grant and (self._stopping or (shard.worker, self._order.sha) in self._pool.barred)
        if not (shard.grant or refused):
            shard.grant = self._grant(shard)
        self._accept(shard, report.results[shard.have - report.start :])
        if ending := Ending(cut_short=True) if refused else report.ending:
            self._close(shard, ending)
        grant, stop = None if report.granted else shard.grant, bool(ending) or self._stopping
        self._queue.send(
            shard.id, Reply(taker=shard.taker, number=shard.number, have=shard.have, grant=grant, stop=stop)
        )

    def _grant(self, shard: _Shard) -> Grant:
        share = None
        if self._usd is not None:
            waiting = len(self._here) + sum(len(other.cases) for other in self._shards if not other.grant)
            share = self._usd * len(shard.cases) / waiting
            self._usd = max(0.0, self._usd - share)
        return Grant(
            order=replace(self._order, cases=shard.cases, usd_limit=share),
            refs=self._pool.refs,
            terms=terms(self._settings),
        )

    def _accept(self, shard: _Shard, results: Sequence[Result]) -> None:
        shard.have += len(results)
        fresh = []
        for result in results:
            if result.void:
                fresh.append(result)
            elif shard.owed[result.case]:
                shard.owed[result.case] -= 1
                if result.skipped:  # perhaps for want of a tool there; a skip is free to ask for again
                    self._here.append(result.case)
                else:
                    fresh.append(_scrubbed(result, self._pool.secrets))
        shard.scored |= any(result.scores for result in fresh)
        if fresh:
            with suppress(LaunchStopped) if self._stopping else nullcontext():  # they are stored before it objects
                self._on_results(fresh)

    def _close(self, shard: _Shard, ending: Ending) -> None:
        self._shards.remove(shard)
        self._receipts += ending.receipts
        missing = list(shard.owed.elements())
        if missing and not ending.receipts:
            self._shards.append(_Shard(missing))
        if ending.failure or (ending.receipts and not shard.scored):
            self._pool.barred.add((shard.worker, self._order.sha))
        if ending.failure and not self._stopping:
            left = f"{shard.worker} left {plural(len(missing), 'case')} to be measured elsewhere."
            self._pool.say(f"{one_line(left)} {one_line(ending.failure, 500)}")
        if shard.grant:
            self._return_dollars(shard, shard.grant.order.usd_limit, ending)

    def _return_dollars(self, shard: _Shard, share: float | None, ending: Ending) -> None:
        """Take back what the shard left of its dollars. Work with no receipt is estimated at the highest price seen."""
        ledger, prices = self._pool.ledger, [receipt.usd for receipt in ending.receipts]
        used = (share or 0) if None in prices else sum(filter(None, prices))
        if ending.cut_short and not self._pool.runner.evaluator.free:
            used = len(shard.cases) * (ledger.spend.max_rollout_cost or 0)
            unknown = len(shard.cases) if self._settings.evaluator_is_metered else shard.owed.total()
            if not self._stopping:  # a stopped launch is accounted for as it is on this machine
                ledger.update(ledger.step, Spend(unpriced_rollouts=unknown))
        if self._usd is not None and share is not None:
            self._usd += max(0.0, share - used)

    def _withdraw(self) -> None:
        for shard in self._shards:
            if shard.offered and not shard.worker:
                self._queue.withdraw(shard.id)

    def _stop(self) -> None:
        """Have the workers kill their programs, and keep what those had finished."""
        self._stopping, deadline = True, time.monotonic() + LAST_WORDS_SECONDS
        self._withdraw()
        while time.monotonic() < deadline:
            crew = self._queue.crew()
            if not any(shard.worker or shard.id in crew.running for shard in self._shards):
                break
            self._listen(crew)
            time.sleep(POLL_SECONDS)
