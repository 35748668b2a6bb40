"""Hand on a running launch's results as they arrive."""

from collections.abc import Callable, Iterator
from pathlib import Path

from pipeline.core.errors import FocusError
from pipeline.core.result import Result
from pipeline.programs.evaluator.tail import Tail
from pipeline.programs.evaluator.tally import Tally

MAX_BATCH = 8 << 20  # characters of feedback and evidence


class Delivery:
    """The last result waits for the launch's end, which may yet show it to be void.

    So a launch that is killed never answers all that it was asked, and another has to follow it.
    """

    def __init__(self, path: Path, tally: Tally, deliver: Callable[[list[Result]], None]) -> None:
        self.tail = Tail(path, tally.read)
        self._path, self._tally, self._deliver = path, tally, deliver
        self._held: list[Result] = []
        self._void_is_told = False

    def poll(self) -> None:
        results = self._last_batch(self.tail.results())
        self._held = [results.pop()] if results and not self._tally.owed.total() else []
        self._hand_on(results)

    def finish(self) -> None:
        """The program has ended."""
        tally = self._tally
        if self.tail.was_rewritten():
            self.tail = Tail(self._path, tally.read)
            tally.start_again()
        results = self._last_batch(self.tail.results(finished=True))
        tally.finish()
        self._hand_on(results)
        if tally.void and tally.dropped_usd:  # the true results may be among those dropped
            self._deliver([tally.void._replace(cost=tally.dropped_usd)])

    def _last_batch(self, arrived: Iterator[Result]) -> list[Result]:
        """Any batches before it are handed on, so that much evidence is never in memory at once."""
        batch, self._held, length = self._held, [], 0
        for result in arrived:
            batch.append(result)
            length += result.text_length
            if length > MAX_BATCH and self._tally.owed.total():
                try:
                    self._hand_on(batch)
                except FocusError:  # the launch ends here, but the rest has been paid for
                    self._hand_on([later._replace(evidence={}) for later in arrived])
                    raise
                batch, length = [], 0
        return batch

    def _hand_on(self, results: list[Result]) -> None:
        if self._tally.void and not self._void_is_told:
            self._void_is_told = True
            results = [self._tally.void, *results]
        self._deliver(results)
