"""The `draft_pr` stage: score the holdout, then open or update the one PR."""

from contextlib import suppress

from pipeline.core.checkpoint import Draft, Holdout
from pipeline.core.decide import Step
from pipeline.core.evidence import Evidence, mean_score
from pipeline.core.history import Attempt
from pipeline.core.lease import InProgress
from pipeline.core.spend import BudgetSpent
from pipeline.stages.buyer import Buyer
from pipeline.stages.context import Context
from pipeline.stages.pr_text import pr_body, pr_title


def offer(ctx: Context, step: Step, at: InProgress) -> None:
    history, attempt = ctx.history, ctx.history.attempts[step.attempt]
    assert attempt.judged and attempt.judged.offer_sha
    sha, evidence = attempt.judged.offer_sha, ctx.evidence(attempt.baseline)
    if not ctx.unchanged(step):
        return
    holdout = _holdout(ctx, at, attempt, evidence)
    if holdout and not ctx.unchanged(step):
        return
    partial = not attempt.judged.verdict.met
    title, body = pr_title(evidence.roster.focus, partial), pr_body(ctx, attempt, evidence, holdout)
    prs = ctx.observed.prs
    unrecorded = (pr for pr in prs if pr.head_sha == sha or (pr.number not in history.drafts and pr.state == "open"))
    known = next(unrecorded, None) or next((pr for pr in prs if pr.state == "open"), None)
    branch = known.branch if known else ctx.pr_branch(len({pr.branch for pr in prs}) + 1)
    updated = bool(known and known.number in history.drafts)
    if updated or not known:
        ctx.remote.put(f"refs/heads/{branch}", sha, history.offers.__contains__, ctx.journal.fence)
    if known and updated and known.state == "open":
        ctx.forge.update(known.number, title, body)
    pr = known or ctx.forge.open_draft(branch, title, body)
    artifact = Draft(
        number=pr.number, url=pr.url, branch=branch, head_sha=sha, partial=partial, updated=updated, holdout=holdout
    )
    ctx.record([ctx.checkpoint(at, artifact)])
    if known and known.state != "open":
        ctx.look_at_prs()
    else:  # a forge may go on showing the old head for a while
        ctx.halt = Step("rest", f"The PR is waiting for review: {pr.url}", "awaiting_review")


def _holdout(ctx: Context, at: InProgress, attempt: Attempt, evidence: Evidence) -> Holdout | None:
    cases, focus, shas = evidence.roster.holdout, evidence.roster.focus, (evidence.base_sha, attempt.sha)
    if not cases:
        return None
    with suppress(BudgetSpent):  # the PR then says that they were not measured
        for sha in shas:
            elsewhere = {
                r.case for r in evidence.on(sha) if r.purpose == "holdout" and r.attempt != at.attempt and r.scores
            }
            Buyer(ctx, at, evidence, "holdout").buy(0, sha, [case for case in cases if case not in elsewhere])
    before, after = (evidence.facts(sha, holdout=True) for sha in shas)
    skipped = {rollout.case for rollout in evidence.on(evidence.base_sha) if rollout.mark == "skipped"}
    both = [
        case
        for case in cases
        if case not in skipped and all(case in side and side[case].samples for side in (before, after))
    ]
    means = mean_score(before, focus, both), mean_score(after, focus, both)
    return Holdout(cases=len(set(cases) - skipped), measured=len(both), before=means[0], after=means[1])
