"""The facts of a brief, as the agent also gets them in JSON. Nothing of a holdout case is among them."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from pipeline.core.checkpoint import Candidate, Challenger, RunError, Stored, Turn
from pipeline.core.decide import parent_sha
from pipeline.core.evidence import Roster
from pipeline.core.history import Attempt
from pipeline.core.lease import InProgress
from pipeline.core.text import clip, mentions, without_lines
from pipeline.stages.brief.cases import case_facts
from pipeline.stages.context import Context
from pipeline.stages.suite import describe_failure
from pipeline.stages.workshop import MAX_EDITABLE

LEDGER, DIFFS, JOURNAL = 20, 4, 30
MISSING = "(missing: no handover was written, or it stayed on another machine)"


def gather(ctx: Context, at: InProgress, turn: Turn) -> dict[str, Any]:
    history, base = ctx.history, at.scope.base_sha
    assert history.baseline
    evidence = ctx.evidence(history.baseline)
    roster, policy = evidence.roster, ctx.workshop.policy(evidence.roster)
    cases = case_facts(ctx, at, turn, evidence)
    hide, handovers = partial(without_lines, naming=roster.holdout), list(islice(_handovers(ctx), JOURNAL))[::-1]
    for failing in cases["failing"]:
        failing["feedback"] = hide(failing["feedback"])
    rejected = (attempt for attempt in reversed(history.attempts.values()) if attempt.outcome and attempt.made.tree)
    ledger = [
        _entry(ctx, a, at, set(roster.holdout), hide, rank < DIFFS) for rank, a in enumerate(islice(rejected, LEDGER))
    ]
    changed = [path for path, entry in ctx.repo.changes(base, turn.start_sha).items() if entry]
    allowed = ctx.workshop.editable(base, roster.focus.allow, roster.scorer)
    return {
        "goal": mentions(roster.focus.goal, roster.holdout).sub("[held out]", roster.focus.goal),
        "issue": at.scope.issue,
        "attempt": at.attempt,
        "base_sha": base,
        "parent_sha": parent_sha(history),
        "blocking": roster.focus.blocking,
        "pass_score": roster.focus.gate.pass_score,
        "pass_rate": roster.focus.gate.pass_rate,
        "allow": policy.narrowed or policy.allow,
        "within": policy.allow if policy.narrowed else (),
        "forbid": [
            *ctx.settings.policy.forbid,
            *(path for path in roster.scorer[:50] if not policy.hidden.match(path)),
        ],
        "max_files": policy.max_files,
        "editable": list(dict.fromkeys([*changed, *allowed]))[:MAX_EDITABLE],
        "schedule": roster.focus.schedule,
        **cases,
        "stall": history.stall,
        "ledger": ledger[::-1],
        "journal": [{"attempt": n, "text": hide(notes.get("journal", MISSING))} for n, notes in handovers],
        "insights": [{"attempt": n, "text": hide(notes["insights"])} for n, notes in handovers if "insights" in notes],
        "reviews": [hide(review) for review in _reviews(ctx)],
        "resume": _resume(ctx, turn, roster, hide),
    }


def _notes(ctx: Context, stored: Stored | None) -> dict[str, str]:
    notes: dict[str, str] = json.loads(ctx.journal.get(stored) or "{}")
    return notes


def _handovers(ctx: Context) -> Iterator[tuple[int, dict[str, str]]]:
    """What each turn left for the next, newest first."""
    for checkpoint in reversed(ctx.history.checkpoints.values()):
        if isinstance(it := checkpoint.artifact, Candidate | RunError) and it.turn:
            yield checkpoint.attempt, _notes(ctx, it.notes)


def _entry(
    ctx: Context, attempt: Attempt, at: InProgress, holdout: set[str], hide: Callable[[str], str], in_full: bool
) -> dict[str, Any]:
    made, notes = attempt.made, _notes(ctx, attempt.made.notes)
    measured = attempt.challenger.of(Challenger) if attempt.challenger else None
    regressions = attempt.judged.verdict.regressions if attempt.judged else ()
    visible = in_full and not any(
        map(ctx.workshop.sites.workspace.hidden.match, ctx.repo.changes(made.parent_sha, attempt.sha))
    )
    return {
        "attempt": attempt.number,
        "historical": attempt.baseline.scope != at.scope,
        "paths": made.paths,
        "outcome": attempt.outcome,
        "promoted": bool(attempt.judged and attempt.judged.promoted),
        "reason": hide(attempt.reason),
        "regressions": [each.model_dump() for each in regressions if each.case not in holdout],
        "fixed": [case for case in measured.fixed if case not in holdout] if measured else [],
        "broken": [case for case in measured.broken if case not in holdout] if measured else [],
        "summary": hide(notes.get("summary", "")),
        "process": hide(notes.get("process", "")),
        "diff": clip(ctx.repo.patch(made.parent_sha, attempt.sha), 5000) if visible else "",
    }


def _reviews(ctx: Context) -> list[str]:
    """What people with write access said on the PRs that were closed."""
    closed = [number for number, state in ctx.history.settled.items() if state == "closed"][-3:]
    comments = [comment for number in closed for comment in ctx.forge.reviews(number) if comment.body.strip()]
    return [clip(ctx.secrets.scrub(c.body), 3000) for c in comments if ctx.forge.can_write(c.author)][-20:]


def _resume(ctx: Context, turn: Turn, roster: Roster, hide: Callable[[str], str]) -> dict[str, Any] | None:
    if not ctx.history.trouble:
        return None
    causes = []
    for checkpoint in reversed(
        ctx.history.checkpoints.values()
    ):  # a crash must not hide what the resume before it was for
        if isinstance(it := checkpoint.artifact, RunError) and (it.turn or it.saved_sha):
            causes.append(_cause(ctx, checkpoint.base_sha, it, roster, hide))
            if not (it.turn and it.turn.resume) or len(causes) == 4:
                break
    return {
        "repair": turn.repair,
        "number": turn.resume,
        "limit": ctx.settings.repair.resume_limit,
        "thread": turn.thread,
        "saved_work": turn.start_sha != parent_sha(ctx.history),
        "causes": causes,
        "patch": clip(ctx.repo.patch(work.base_sha, work.sha), 24_000) if (work := ctx.history.conflicted) else "",
    }


def _cause(ctx: Context, base: str, error: RunError, roster: Roster, hide: Callable[[str], str]) -> dict[str, Any]:
    log = ctx.journal.get(error.log)
    if (
        log is None
        and error.error == "tests_broken"
        and error.saved_sha
        and ctx.settings.tests
        and base == ctx.scope.base_sha
    ):
        log = describe_failure(ctx, error.saved_sha, base, roster)
    limit = 24_000 if error.error == "tests_broken" else 2000
    return {
        "error": error.error,
        "message": error.message,
        "names": [hide(n) for n in error.names],
        "log": clip(hide(log or ""), limit),
    }
