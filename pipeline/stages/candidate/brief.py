"""The facts of a brief, as the agent also gets them in JSON. Nothing of a holdout case is among them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pipeline.core.artifacts import Candidate, RunError, StoredObject, Turn
from pipeline.core.gate.verdict import label
from pipeline.core.holdout import without_lines, without_names
from pipeline.core.noise import is_clear_drop
from pipeline.core.round_data import RoundData
from pipeline.core.scores import measured_on_both
from pipeline.core.spend import OutOfBudget
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.core.text import clip
from pipeline.evaluation.step import StepEvaluation
from pipeline.forge.base import Forge
from pipeline.programs.checkouts import MAX_EDITABLE, Checkouts
from pipeline.programs.holdout import Holdout
from pipeline.render.summary import AttemptSummary, IssueSummary, summarize
from pipeline.stages.candidate.brief_cases import BriefCases, Schedule
from pipeline.stages.candidate.people import people_facts

LEDGER, DIFFS, JOURNAL, CAUSES = 20, 4, 30, 4  # how many of each a brief holds
MISSING = "(missing: no handover was written, or it stayed on another machine)"


@dataclass(frozen=True)
class BriefBuilder:
    state: IssueState
    round_data: RoundData
    evaluation: StepEvaluation
    checkouts: Checkouts
    forge: Forge
    schedule: Schedule
    test_again: Callable[[str], str | OutOfBudget] | None  # describes a commit's test failure

    def build(self, turn: Turn) -> dict[str, Any] | OutOfBudget:
        cases = BriefCases(self.state, self.round_data, self.evaluation, self.schedule).facts(turn)
        if isinstance(cases, OutOfBudget):
            return cases
        resume = self._resume(turn) if self.state.repair.error else None
        if isinstance(resume, OutOfBudget):
            return resume
        step, focus = self.evaluation.step, self.round_data.focus
        summary = summarize(self.state, self.evaluation.ledger.spend)
        return {
            "goal": without_names(focus.goal, self.round_data.manifest.holdout),
            "issue": step.scope.issue,
            "attempt": step.attempt,
            "base_sha": step.scope.base_sha,
            "parent_sha": self.state.graph.parent_sha,
            "parent_attempt": next(iter(self._in_parent(summary)), None),
            "attempts": {"used": summary.attempts_used, "budget": self.evaluation.budget.attempts},
            "deterministic": self.round_data.manifest.deterministic,
            "blocking": focus.blocking,
            "pass_score": focus.gate.pass_score,
            "pass_rate": focus.gate.pass_rate,
            **self._paths(turn),
            "schedule": focus.schedule,
            **cases,
            "stall": summary.stall,
            "copied": self._copied(summary),
            "ledger": self._ledger(summary),
            **self._handovers(),
            **people_facts(self.state, self.forge, step.scope.issue, self._from_a_person),
            "resume": resume,
        }

    def _visible(self, text: str) -> str:
        return without_lines(text, self.round_data.manifest.holdout)

    def _notes(self, stored: StoredObject | None) -> dict[str, str]:
        notes: dict[str, str] = json.loads(self.evaluation.ledger.text(stored) or "{}")
        return notes

    def _paths(self, turn: Turn) -> dict[str, Any]:
        manifest, base = self.round_data.manifest, self.round_data.base_sha
        policy = self.checkouts.policy(manifest)
        changed = [path for path, entry in self.checkouts.repo.changes(base, turn.start_sha).items() if entry]
        allowed = self.checkouts.editable(base, manifest.focus.allow, manifest.scorer)
        withheld = Holdout.of(self.checkouts, base, manifest).withheld
        scorer = [path for path in sorted(policy.scorer)[:50] if not policy.hidden.match(path) and path not in withheld]
        return {
            "allow": policy.narrowed or policy.allow,
            "within": policy.allow if policy.narrowed else (),
            "add": self.checkouts.launcher.settings.policy.add,
            "forbid": [*self.checkouts.launcher.settings.policy.forbid, *scorer],
            "max_files": policy.max_files,
            "editable": list(dict.fromkeys([*changed, *allowed]))[:MAX_EDITABLE],
        }

    def _copied(self, summary: IssueSummary) -> list[dict[str, Any]]:
        """The warnings about the patch that the workspace starts from, and about the last attempt."""
        made = [each for each in summary.attempts.values() if each.candidate_sha]
        return [
            {"attempt": each.number, **entry.model_dump()}
            for each in made
            if each.candidate and (each is made[-1] or each.candidate_sha == self.state.graph.parent_sha)
            for entry in each.candidate.copied
        ]

    def _in_parent(self, summary: IssueSummary) -> list[int]:
        """The attempts that the parent is made of, newest first."""
        numbers, sha = [], self.state.graph.parent_sha
        for each in reversed(list(summary.attempts.values())):
            if sha != self.round_data.base_sha and each.candidate and each.candidate_sha == sha:
                numbers.append(each.number)
                sha = each.candidate.parent_sha
        return numbers

    def _handovers(self) -> dict[str, list[dict[str, Any]]]:
        """What each turn left for the next."""

        def newest_first() -> Iterator[tuple[int, dict[str, str]]]:
            for checkpoint in reversed(self.state.checkpoints.values()):
                if isinstance(artifact := checkpoint.artifact, Candidate | RunError) and artifact.turn:
                    yield checkpoint.attempt, self._notes(artifact.notes)

        turns = list(islice(newest_first(), JOURNAL))[::-1]
        return {
            "journal": [
                {"attempt": n, "text": self._visible(notes.get("journal", MISSING)), "missing": "journal" not in notes}
                for n, notes in turns
            ],
            "insights": [
                {"attempt": n, "text": self._visible(notes["insights"])} for n, notes in turns if "insights" in notes
            ],
        }

    def _ledger(self, summary: IssueSummary) -> list[dict[str, Any]]:
        ended = [each for each in summary.attempts.values() if each.outcome and each.candidate_sha][-LEDGER:]
        held, saved = self._in_parent(summary), self.state.repair.saved
        held += [each.number for each in ended if saved and each.candidate_sha == saved.sha]  # it is being repaired
        return [self._entry(each, each in ended[-DIFFS:]) | {"in_workspace": each.number in held} for each in ended]

    def _breaks(self, attempt: AttemptSummary) -> dict[str, Any]:
        """The cases that passed on its parent and not on it, split by whether that is more than noise."""
        node, holdout = self.state.graph.attempts[attempt.number], set(self.round_data.manifest.holdout)
        exact = bool(node.challenger and node.challenger.exact)
        broken = [case for case in attempt.broken if case not in holdout]
        real = set(broken) if exact else {each.case for each in attempt.regressions}
        if not real.issuperset(broken):
            real |= self._clear_drops(node, broken)
        return {
            "exact": exact,
            "broken": [case for case in broken if case in real],
            "maybe_noise": [case for case in broken if case not in real],
        }

    def _clear_drops(self, attempt: Attempt, labels: list[str]) -> set[str]:
        before, after = (
            self.round_data.results_or_base(attempt.candidate.parent_sha),
            self.round_data.results(attempt.sha),
        )
        doubted = (case for case in measured_on_both(before, after) if label(case) in labels)
        return {label(case) for case in doubted if is_clear_drop(before[case], after[case], self.round_data.focus)}

    def _entry(self, attempt: AttemptSummary, with_diff: bool) -> dict[str, Any]:
        assert attempt.candidate and attempt.candidate_sha
        repo, holdout = self.checkouts.repo, set(self.round_data.manifest.holdout)
        notes, commits = self._notes(attempt.candidate.notes), (attempt.candidate.parent_sha, attempt.candidate_sha)
        with_diff = with_diff and not any(map(self.checkouts.workspace.hidden.match, repo.changes(*commits)))
        return {
            "attempt": attempt.number,
            "historical": attempt.scope != self.evaluation.step.scope,
            "paths": attempt.candidate.paths,
            "outcome": attempt.outcome,
            "promoted": attempt.promoted,
            "standing": attempt.standing,
            "reason": self._visible(attempt.reason),
            "regressions": [each.model_dump() for each in attempt.regressions if each.case not in holdout],
            "fixed": [case for case in attempt.fixed if case not in holdout],
            **self._breaks(attempt),
            "summary": self._visible(notes.get("summary", "")),
            "process": self._visible(notes.get("process", "")),
            "diff": clip(repo.patch(*commits), 5000) if with_diff else "",
        }

    def _from_a_person(self, text: str) -> str:
        return self._visible(self.checkouts.launcher.secrets.scrub(text))

    def _resume(self, turn: Turn) -> dict[str, Any] | OutOfBudget:
        causes = []
        for base, error in islice(self._errors_behind_resume(), CAUSES):
            log = self._log_of(error, base)
            if isinstance(log, OutOfBudget):
                return log
            names = [self._visible(name) for name in error.names]
            log = clip(self._visible(log), 24_000 if error.error == "tests_broken" else 2000)
            causes.append({"error": error.error, "message": error.message, "names": names, "log": log})
        work = self.state.repair.before_conflict
        return {
            "repair": turn.repair,
            "number": turn.resume,
            "limit": self.checkouts.launcher.settings.repair.resume_limit,
            "thread": turn.thread,
            "saved_work": turn.start_sha != self.state.graph.parent_sha,
            "causes": causes,
            "patch": clip(self.checkouts.repo.patch(work.base_sha, work.sha), 24_000) if work else "",
        }

    def _errors_behind_resume(self) -> Iterator[tuple[str, RunError]]:
        """Newest first, each with its base. A crash must not hide what the resume before it was for."""
        for checkpoint in reversed(self.state.checkpoints.values()):
            if isinstance(error := checkpoint.artifact, RunError) and (error.turn or error.saved_sha):
                yield checkpoint.base_sha, error
                if not (error.turn and error.turn.resume):
                    return

    def _log_of(self, error: RunError, base: str) -> str | OutOfBudget:
        log = self.evaluation.ledger.text(error.log)
        lost_test_failure = log is None and error.error == "tests_broken" and base == self.round_data.base_sha
        if lost_test_failure and error.saved_sha and self.test_again:
            return self.test_again(error.saved_sha)
        return log or ""
