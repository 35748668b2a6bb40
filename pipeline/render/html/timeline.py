"""The record in the order in which it happened: baselines and attempts, with what came between them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import ValidationError

from pipeline.core.artifacts import Baseline, Challenger, RunError
from pipeline.core.checkpoint import Checkpoint, checkpoint_lines
from pipeline.core.confirmation.result import Interval
from pipeline.core.errors import RecordError
from pipeline.core.lease import RecordState
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import Rollout
from pipeline.core.round_data import RoundData
from pipeline.core.scores import CaseResults
from pipeline.core.spend import Spend
from pipeline.core.state import fold
from pipeline.core.text import clean, clip
from pipeline.record import layout
from pipeline.record.archive import Archive
from pipeline.record.situation import Situation
from pipeline.render.html import levels
from pipeline.render.overview import Overview
from pipeline.render.summary import AttemptSummary, summarize

MAX_DIFFS = 3_000_000  # characters on one page; the newest are kept
MAX_LOG = 3000


@dataclass
class Column:
    """A baseline or an attempt."""

    index: int
    baseline: Checkpoint
    attempt: AttemptSummary | None
    last: Checkpoint
    change: str = ""  # what sets a baseline apart from the one before
    parent: "Column | None" = None
    rebased: "Column | None" = None
    level: levels.Level | None = None
    ran: int = 0  # cases with a score
    spend: Spend = field(default_factory=Spend)

    @property
    def label(self) -> str:
        return str(self.attempt.number) if self.attempt else "base"

    @property
    def anchor(self) -> str:
        return f"attempt-{self.attempt.number}" if self.attempt else f"base-{self.index}"

    @property
    def name(self) -> str:
        return f"attempt {self.attempt.number}" if self.attempt else "the base"

    @property
    def kind(self) -> str:
        if not self.attempt:
            return "base"
        if self.attempt.accepted:
            return "met"
        if self.attempt.kept:
            return "promoted"
        return "rejected" if self.attempt.outcome else "open"

    @property
    def fresh(self) -> Interval | None:
        """Its score by its confirmation, where that is more than a repeat of an exact one."""
        result = self.attempt.confirmation if self.attempt else None
        figure = result.score("visible") if result and not result.exact else None
        return figure.after if figure else None

    @property
    def standing(self) -> str:
        return f"Attempt {self.attempt.number} {self.attempt.standing}" if self.attempt else "Baseline"


class Timeline:
    def __init__(self, archive: Archive, on_cases: Callable[[Column, CaseManifest, CaseResults], None]) -> None:
        """`on_cases` is shown each column's cases in turn, so that they are never all in memory."""
        self._archive = archive
        self._links = {line: c.url for c in reversed(archive.comments) for line in checkpoint_lines(c.body)}
        self.columns: list[Column] = []
        self.events: list[Column | Checkpoint] = []
        self.manifest: CaseManifest | None = None  # the latest
        try:
            self._state = fold(map(Checkpoint.parse, archive.log()))
            spend = RecordState.model_validate_json(archive.read(layout.STATE) or "{}").spend
            self.summary = summarize(self._state, spend)
            self._arrange()
            self._measure(on_cases)
        except (RecordError, ValidationError):
            raise RecordError(f"The record of issue {archive.issue} is damaged. `focus replay` says where.") from None
        self.diffs = self._diffs()
        self.overview = Overview(self._state, spend, self._situation(spend))

    def _situation(self, spend: Spend) -> Situation:
        """Where today's contract cannot be read, the latest baseline's stands in."""
        situation, focus = self._archive.situation, self.manifest.focus if self.manifest else None
        if not situation:
            return Situation.as_recorded(self._state, focus, spend)
        return situation.model_copy(update={"focus": situation.focus or focus})

    def _arrange(self) -> None:
        by_number: dict[int, Column] = {}
        before: Checkpoint | None = None
        spent = Spend()
        for checkpoint in self._state.checkpoints.values():
            attempt = self.summary.attempts.get(checkpoint.attempt)
            if checkpoint.stage in ("case_refresh", "notification"):
                continue
            if checkpoint.stage == "baseline":
                column = self._open(checkpoint, None, checkpoint)
                column.change, before = _change(before, checkpoint), checkpoint
            elif checkpoint.stage == "confirmation" and not attempt and self.base:
                column = self.base
                self.events.append(checkpoint)
            elif attempt and checkpoint.stage != "control":
                baseline = self._state.graph.attempts[attempt.number].baseline
                column = by_number.get(attempt.number) or self._open(baseline, attempt, checkpoint)
                by_number[attempt.number] = column
            else:
                self.events.append(checkpoint)
                continue
            if checkpoint.stage == "draft_pr":
                self.events.append(checkpoint)
            elif column.attempt:
                column.last = checkpoint
            column.spend += _since(spent, checkpoint.artifact.spend)
            spent = checkpoint.artifact.spend

    def _open(self, baseline: Checkpoint, attempt: AttemptSummary | None, first: Checkpoint) -> Column:
        column = Column(len(self.columns), baseline, attempt, first)
        self.columns.append(column)
        self.events.append(column)
        return column

    def _measure(self, on_cases: Callable[[Column, CaseManifest, CaseResults], None]) -> None:
        rounds: dict[str, list[Column]] = defaultdict(list)
        for column in self.columns:
            rounds[column.baseline.id].append(column)
        by_sha: dict[str, Column] = {}
        for base, *attempts in rounds.values():
            self.manifest = manifest = layout.read_manifest(self._archive.read, base.baseline)
            results_on = self._results(base.baseline, manifest)
            cases = levels.scored(results_on(base.baseline.base_sha, 0), manifest)
            for column in (base, *attempts):
                sha = _place(column, by_sha)
                results = results_on(sha, column.attempt.number if column.attempt else 0) if sha else {}
                column.ran = len(levels.scored(results, manifest))
                column.level = levels.measured(results, manifest, cases)
                verdict = column.attempt.verdict if column.attempt else None
                if not column.level and verdict and column.parent and column.parent.level:
                    column.level = levels.estimated(column.parent.level, verdict)
                on_cases(column, manifest, results)

    def _results(self, baseline: Checkpoint, manifest: CaseManifest) -> Callable[[str, int], CaseResults]:
        """A round's rollouts stay text until their commit is asked for, since parsed they take far more room.

        A column shows its commit as its own comments did, without what later attempts bought on it.
        """
        name, first = baseline.of(Baseline).round, []
        later: dict[str, list[str]] = defaultdict(list)
        for lines in layout.series(self._archive.read, layout.rollouts_folder(name)):
            for line in lines:
                rollout = Rollout.model_validate_json(line)
                if rollout.attempt:
                    later[rollout.sha].append(line)
                else:
                    first.append(rollout)

        def results_on(sha: str, attempt: int) -> CaseResults:
            rollouts = [*first, *map(Rollout.model_validate_json, later[sha])]
            return RoundData(name, baseline.base_sha, manifest, rollouts).results(sha, until_attempt=attempt)

        return results_on

    def _diffs(self) -> dict[str, str]:
        diffs, room = {}, MAX_DIFFS
        for checkpoint in reversed(self._state.checkpoints.values()):
            if room > 0 and (text := self._archive.diff(checkpoint)):
                diffs[checkpoint.id] = clean(text)
                room -= len(text)
        return diffs

    @property
    def news(self) -> Checkpoint | None:
        """The last thing that happened."""
        last = reversed(self._state.checkpoints.values())
        return next((each for each in last if each.stage not in ("case_refresh", "notification")), None)

    @property
    def error_count(self) -> int:
        return sum(checkpoint.stage == "run_error" for checkpoint in self._state.checkpoints.values())

    @property
    def base(self) -> Column | None:
        return next((column for column in reversed(self.columns) if not column.attempt), None)

    def candidate_checkpoint(self, attempt: AttemptSummary) -> Checkpoint:
        return self._state.graph.attempts[attempt.number].stages["candidate"]

    def challenger(self, attempt: AttemptSummary) -> Challenger | None:
        return self._state.graph.attempts[attempt.number].challenger

    def link(self, checkpoint: Checkpoint) -> str:
        return self.web(self._links.get(checkpoint.text(), ""))

    def web(self, url: str) -> str:
        """An export may come from anyone, and a local forge's paths mean nothing on another machine."""
        return url if url.startswith(("https://", "http://")) else ""

    def log(self, error: Checkpoint) -> str:
        stored = error.of(RunError).log
        text = layout.read_object(self._archive.read, stored).decode() if stored and stored.published else ""
        return clip(clean(text).strip("\n"), MAX_LOG)


def _place(column: Column, by_sha: dict[str, Column]) -> str | None:
    """Link `column` to those that it came from, and give its commit, if it has one."""
    attempt, sha = column.attempt, column.baseline.base_sha
    if attempt:
        by_sha |= {saved: column for error in attempt.errors if (saved := error.of(RunError).saved_sha)}
        if not attempt.candidate:
            return None
        column.parent = by_sha.get(attempt.candidate.parent_sha)
        column.rebased = by_sha.get(attempt.candidate.rebased_from or "")
        if not attempt.candidate_sha:
            return None
        sha = attempt.candidate_sha
    by_sha[sha] = column
    return sha


def _change(before: Checkpoint | None, now: Checkpoint) -> str:
    if not before:
        return ""
    names = {"base_sha": "new base", "focus_digest": "new contract", "evaluation_digest": "new evaluation"}
    return ", ".join(name for key, name in names.items() if getattr(before, key) != getattr(now, key))


def _since(before: Spend, now: Spend) -> Spend:
    totals = ("turns", "rollouts", "usd", "unpriced_turns", "unpriced_rollouts")
    return Spend(**{name: max(0, getattr(now, name) - getattr(before, name)) for name in totals})
