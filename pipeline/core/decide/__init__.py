"""`decide`: the next step, from the state, the contract, the settings and what this run has seen. Nothing else chooses one."""

from pipeline.core.artifacts import Baseline, Control
from pipeline.core.confirmation.result import MAX_HOLDOUT_LOOKS
from pipeline.core.contract import Focus
from pipeline.core.decide.revisions import (
    answer_step,
    decline_revisions,
    is_ours_to_repair,
    revision_requests,
    revision_rule,
)
from pipeline.core.decide.shared import new_turn, next_agent, no_budget_for_a_turn, stage_step, still_binds, stop_step
from pipeline.core.settings import Settings
from pipeline.core.stage_errors import ERROR_RULES, MAX_PAID_FAILURES
from pipeline.core.state import IssueState
from pipeline.core.state.attempt import Attempt
from pipeline.core.steering import best_on_offer, control_for
from pipeline.core.step import Change, Observed, ObservedPR, Step, record_control, rest, triage
from pipeline.core.text import plural

__all__ = ["answer_to_command", "best_on_offer", "decide", "error_ends_run"]

_AFTER_CHANGE: dict[Change, Step] = {
    "deactivated": rest("no_active_focus", "The Focus is no longer active. All work so far is saved."),
    "edited": rest("working", "The contract was edited. All work so far is saved; the next run takes up the new one."),
    "merged": rest("waiting", "The PR was merged during this run. The next run measures the new base."),
}
_PROBE_FAILS = "The probe fails. Each run probes again, and pays for nothing until it passes."


def decide(state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> Step:
    """The first rule that has an answer wins."""
    if observed.change:
        return _AFTER_CHANGE[observed.change]
    if answer := answer_to_command(state, focus, settings, observed):
        return answer
    step = _work(state, focus, settings, observed)
    if step.is_rest and step.status in ("budget_spent", "criteria_met") and not state.graph.revision:
        step = decline_revisions(state, observed, "The PR conflicts with the base, and its repair has stopped") or step
    return _after_probe(step, state, settings, observed)


def _work(state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> Step:
    return (
        _held_by_a_person(state, focus)
        or _pr_news(state, observed)
        or revision_rule(state, focus, settings, observed)
        or _awaiting_review(state, observed)
        or _failing_at_a_cost(state)
        or _offer_asked(state, focus)
        or _base_meets_focus(state, focus)
        or _holdout_used_up(state)
        or _budget_spent(state, focus, observed)
        or _resumes_used_up(state, settings)
        or _search(state, focus, settings, observed)
    )


def error_ends_run(state: IssueState, observed: Observed) -> bool:
    """It does, unless the last error is a waiting repair's own work, which this run rebased. Were the run to end there,
    a base that moves between runs would keep the repair from ever getting its turn."""
    last, error = state.failures.last, state.failures.error
    attempt = state.graph.attempts.get(last.attempt) if last else None
    if not (error and attempt and attempt.rebase and attempt.rebase.during_repair):
        return True
    return attempt.number < observed.first_attempt or bool(attempt.turns) or not ERROR_RULES[error.error].resume


def _after_probe(step: Step, state: IssueState, settings: Settings, observed: Observed) -> Step:
    """After an error that ended a run, no stage begins until the probe has passed."""
    error = state.failures.error
    needs_probe = step.stage and settings.probe and error and ERROR_RULES[error.error].probe
    if not needs_probe or observed.probe_passed or not error_ends_run(state, observed):
        return step
    waiting = state.controls.wait is not None
    if observed.probe_passed is None:
        says = f"Run the probe. If it passes: {step.says[0].lower()}{step.says[1:]}"
        return Step(says, "waiting" if waiting else "working", probe=True)
    if waiting:
        return rest("waiting", _PROBE_FAILS)
    return record_control("waiting", Control(action="wait", message=_PROBE_FAILS))


# Commands in comments


def answer_to_command(state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> Step | None:
    """For the oldest that has none. Requests to revise an open PR wait for their turn, in `revision_rule`."""
    waiting = revision_requests(state, observed)
    request = next((each for each in observed.requests if state.requests.is_open(each) and each not in waiting), None)
    if not request:
        return None
    if request.word == "resume" and (due := _work(state, focus, settings, observed)).control and due.status == "triage":
        return due  # no run has recorded it yet, and it is what the person means to resume from
    return answer_step(control_for(request.word, state, focus, observed), request)


# What holds the work back


def _held_by_a_person(state: IssueState, focus: Focus) -> Step | None:
    offer_is_last_word = _offer_asked(state, focus) and not state.controls.paused_since_offer
    if offer_is_last_word and not state.failures.too_costly:
        return None
    if state.controls.paused:
        return rest("paused", "Paused by a person. Run `focus resume` to go on.")
    return rest("triage", state.controls.triage.message) if state.controls.triage else None


def _pr_news(state: IssueState, observed: Observed) -> Step | None:
    """Record what the forge shows of a PR and the record does not."""
    for pr in observed.prs:
        attempt = _attempt_behind(pr, state)
        if attempt and not attempt.draft:
            return (
                stage_step("draft_pr", attempt) if attempt.confirmation else stage_step("confirmation", attempt, "gain")
            )
        if pr.number in state.prs.offered and state.prs.state_of(pr.number) != pr.state:
            return _pr_changed(pr)
    return None


def _attempt_behind(pr: ObservedPR, state: IssueState) -> Attempt | None:
    if attempt := state.graph.offering(pr.head_sha):
        return attempt
    best = state.graph.best_to_offer
    was_due = best is not None and (best.is_open or state.controls.stop is not None or state.controls.offer_asked)
    # It was opened just before a crash, and a person has pushed to it since.
    return best if was_due and pr.state == "open" and pr.number not in state.prs.offered else None


def _pr_changed(pr: ObservedPR) -> Step:
    if pr.state == "open":
        reopened = Control(action="reopened", pr=pr.number, message=f"PR {pr.number} is open again.")
        return record_control("awaiting_review", reopened)
    if pr.state == "merged":
        return record_control("working", Control(action="merged", pr=pr.number, message=f"PR {pr.number} was merged."))
    return triage("pr_closed", f"PR {pr.number} was closed without a merge. Say on it what should change", pr.number)


def _awaiting_review(state: IssueState, observed: Observed) -> Step | None:
    for pr in observed.prs:
        if pr.state == "open" and not is_ours_to_repair(pr, state):
            note = " It conflicts with the base, but a person has taken it over." if pr.conflicts else ""
            return rest("awaiting_review", f"The PR is waiting for review: {pr.url}{note}")
    return None


def _failing_at_a_cost(state: IssueState) -> Step | None:
    why = f"The same candidate or baseline failed {MAX_PAID_FAILURES} times, at a cost. Mend the cause"
    return triage("failures", why) if state.failures.too_costly else None


def _offer_asked(state: IssueState, focus: Focus) -> Step | None:
    best = best_on_offer(state, focus)
    if not (best and state.controls.offer_asked):
        return None
    if best.is_open and not state.controls.stop:  # it is on its way to a PR
        return stage_step(best.next_stage, best)
    measured = best.number in state.controls.measured_for_offer
    return stage_step("draft_pr", best) if measured else stage_step("confirmation", best, "gain")


def _holdout_used_up(state: IssueState) -> Step | None:
    why = (
        f"The holdout has had its {MAX_HOLDOUT_LOOKS} looks, and the last turned the patch down. Open a new issue with "
        "other holdout cases. Or accept that no further PR is measured on it"
    )
    return (
        triage("holdout", why) if state.confirmations.holdout_used_up and state.confirmations.holdout_objects else None
    )


def _base_meets_focus(state: IssueState, focus: Focus) -> Step | None:
    baseline = state.controls.base_met
    if baseline and baseline.focus_digest == focus.digest:
        return rest("criteria_met", "The base already meets the Focus. Set `status: ready_to_close`, or edit the goal.")
    return None


def _budget_spent(state: IssueState, focus: Focus, observed: Observed) -> Step | None:
    stop = state.controls.stop
    if not stop or not still_binds(stop.of(Control), state, focus, observed):
        return None
    if state.graph.best_to_offer and stop.focus_digest != focus.digest:  # the best may meet the edited goal
        return None
    best, wants_pr = best_on_offer(state, focus), focus.gate.draft_on_improvement
    if best and best.number not in state.controls.measured_for_offer:
        return stage_step("confirmation", best, "gain" if wants_pr else "estimate")
    if best and wants_pr and best.confirmation and best.confirmation.confirmed:
        return stage_step("draft_pr", best)
    return rest("budget_spent", stop.of(Control).message)


def _resumes_used_up(state: IssueState, settings: Settings) -> Step | None:
    repair, limit = state.repair, settings.repair.resume_limit
    if not repair.error:
        return None
    if not repair.error.turn:  # no agent has seen this error yet, so it gets one turn even with a limit of 0
        limit = max(limit, 1)
    why = f"{plural(repair.resumes, 'resume')} in a row led to nothing measured. Mend the cause"
    return triage("resume_limit", why) if repair.resumes >= limit else None


# The search


def _search(state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> Step:
    if not _baseline_holds(state, focus, settings, observed):
        return Step(f"Measure the base, {observed.base_sha[:12]}.", stage="baseline")
    graph = state.graph
    if graph.base_awaits_confirmation:
        return Step("Measure the base afresh, since it seems to meet the Focus.", stage="confirmation")
    attempt = next(iter(graph.open_attempts), None)
    if attempt and attempt.has_candidate:
        return stage_step(attempt.next_stage, attempt)
    if work := state.to_rebase.unfinished or (None if attempt else state.to_rebase.best):
        says = f"Rebase {work.sha[:12]} onto the current base."
        step = Step(says, stage="candidate", attempt=graph.next_number, rebase=work)
    else:
        step = _next_turn(state, focus, settings, observed, attempt.number if attempt else graph.next_number)
    starts_from = step.turn.start_sha if step.turn else work and work.sha
    if starts_from in observed.lost_commits:
        return triage("work_gone", "The saved work is gone from the record. Accept its loss")
    return step


def _baseline_holds(state: IssueState, focus: Focus, settings: Settings, observed: Observed) -> bool:
    latest = state.graph.baseline
    if not latest or state.controls.remeasure:
        return False
    baseline = latest.of(Baseline)
    measured = latest.focus_digest, latest.base_sha, baseline.programs
    if measured != (focus.digest, observed.base_sha, settings.programs_digest()):
        return False
    if state.confirmations.stale_baseline:
        return bool(state.graph.open_attempts)
    is_young = observed.now - baseline.at < settings.evaluator.baseline_max_age_hours * 3600
    is_unused_import = baseline.imported and all(each.baseline is not latest for each in state.graph.attempts.values())
    return is_young or is_unused_import or bool(state.graph.open_attempts)


def _next_turn(state: IssueState, focus: Focus, settings: Settings, observed: Observed, number: int) -> Step:
    repair = state.repair
    charged = not repair.error or ERROR_RULES[repair.error.error].new_attempt
    if spent := no_budget_for_a_turn(state, focus, observed, charged):
        return stop_step(spent)
    agent = next_agent(state, settings)
    if isinstance(agent, Step):
        return agent
    turn = new_turn(state, agent, charged)
    says = f"Ask {agent.name} for attempt {number}."
    if turn.resume:
        says = f"Resume {agent.name} in attempt {number} ({turn.resume} of {settings.repair.resume_limit})."
    return Step(says, stage="candidate", attempt=number, turn=turn)
