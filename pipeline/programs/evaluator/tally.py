"""One launch's results, held against what was asked for: which of them count, and whether the launch is void."""

import hashlib
import hmac
from collections import Counter, defaultdict
from collections.abc import Sequence

from pipeline.core.result import Result, Void
from pipeline.core.scores import Scores
from pipeline.programs.evaluator.lines import Malformed, parse_result


class Tally:
    def __init__(self, cases: Sequence[str], seal: str = "") -> None:
        """A preset's plugin signs each line with `seal`, and runs controls."""
        self.owed = Counter(cases)
        self.void: Result | None = None  # the first sign that the launch is void
        self.dropped_usd = 0.0  # the cost of the results that did not count
        self._asked, self._seal = Counter(cases), seal
        self._scores: dict[str, list[Scores]] = defaultdict(list)  # by case, at most as many as were asked for
        self._to_find_again: dict[str, list[Scores]] = {}
        self._saw_control = False

    def read(self, line: bytes, number: int) -> Result | None:
        """The result in a line of the file, if it counts."""
        if not self._seal:
            return self.count(parse_result(line, number))
        if not line.endswith(b"\n"):
            raise Malformed("is cut off. Find out what ended the evaluator")
        signature, _, body = line[:-1].partition(b" ")
        if signature == self._signature("case", body):
            return self.count(parse_result(body, number))
        if signature == self._signature("control", body):
            self._see_control(parse_result(body, number))
        else:
            self._make_void("foreign_line")
        return None

    def count(self, result: Result) -> Result | None:
        """`result`, if it is owed. An error does not use up a place, since a retry's score may follow it."""
        case, scores = result.case, self._scores[result.case]
        if len(scores) == self._asked[case]:
            if not all(_agree(earlier, result.scores) for earlier in scores):
                self._make_void("disagreement", case)
        elif result.scores:
            scores.append(result.scores)
            if result.scores in self._to_find_again.get(case, ()):
                self._to_find_again[case].remove(result.scores)
                return None
        if not self.owed[case]:
            self.dropped_usd += result.cost or 0
            return None
        self.owed[case] -= 1
        return result

    def start_again(self) -> None:
        """The file was rewritten, and is read again from its start. It must still hold each score that it gave."""
        self._to_find_again, self._scores = self._scores, defaultdict(list)

    def finish(self) -> None:
        if lost := [case for case, scores in self._to_find_again.items() if scores]:
            self._make_void("rewritten", lost[0])
        gained = any(any(scores.values()) for of_case in self._scores.values() for scores in of_case)
        if self._seal and gained and not self._saw_control:
            self._make_void("control_missing")

    def _signature(self, kind: str, body: bytes) -> bytes:
        return hmac.new(f"{self._seal} {kind}".encode(), body, hashlib.sha256).hexdigest().encode()

    def _see_control(self, control: Result) -> None:
        self._saw_control = True
        if control.scores and any(control.scores.values()):
            self._make_void("control_passed")

    def _make_void(self, why: Void, case: str = "") -> None:
        self.void = self.void or Result(case, None, void=why)


def _agree(scores: Scores, other: Scores | None) -> bool:
    return other is not None and all(other.get(name, score) == score for name, score in scores.items())
