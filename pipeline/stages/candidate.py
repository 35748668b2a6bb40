"""The `candidate` stage: an agent's turn, or earlier work carried to a new base."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import replace

from pipeline.core.checkpoint import LISTED, Candidate, Control, Outcome, RunError, Stored, Turn
from pipeline.core.decide import Step, parent_sha
from pipeline.core.errors import FocusError
from pipeline.core.evidence import Roster
from pipeline.core.lease import InProgress
from pipeline.core.settings import AgentSettings
from pipeline.core.spend import BudgetSpent, Need, Spend, require_prices
from pipeline.core.text import clip, plural
from pipeline.core.trouble import Trouble
from pipeline.git import scan
from pipeline.programs import agent as agents
from pipeline.record.journal import NOTHING
from pipeline.stages.brief import gather, write
from pipeline.stages.context import Context
from pipeline.stages.failure import Recorded, record_error
from pipeline.stages.patch import Patch, collect, vet

SNAPSHOT_SECONDS = 10


def _roster(ctx: Context) -> Roster:
    assert ctx.history.baseline
    return ctx.evidence(ctx.history.baseline).roster


def _turn_name(ctx: Context, back: int = 0) -> str:
    """Names the turn that begins next, or one before it, so that files left on this disk are known to be that turn's."""
    return f"{ctx.folder.name}:{ctx.journal.spend.turns - back}"


def _commit(ctx: Context, at: InProgress, tree: str, parent: str, what: str) -> str:
    return ctx.repo.commit(tree, [parent], f"{what} {at.attempt} of Focus issue {at.scope.issue} [skip ci]\n")


def _edits(ctx: Context, turn: Turn, base: str) -> Patch:
    agent = next((agent for agent in ctx.settings.agents if agent.name == turn.agent), None)
    return collect(
        ctx, ctx.workshop.policy(_roster(ctx)), turn.start_sha, base, agents.generated_files(agent) if agent else ()
    )


def _saved(ctx: Context, at: InProgress, tree: str) -> str | None:
    """A commit for unfinished work; None while there is none."""
    assert at.turn
    if tree == ctx.repo.tree_id(parent_sha(ctx.history)):
        return None
    unchanged = tree == ctx.repo.tree_id(at.turn.start_sha)
    return at.turn.start_sha if unchanged else _commit(ctx, at, tree, at.turn.start_sha, "Unfinished attempt")


def take_turn(ctx: Context, step: Step, at: InProgress) -> None:
    assert step.turn
    require_prices(ctx.focus.budget, ctx.journal.spend, ctx.history.excused)
    agent = next(agent for agent in ctx.settings.agents if agent.name == step.turn.agent)
    home, last_turn = ctx.folder / "homes" / step.turn.repair, ctx.folder / "last-turn"
    survives = last_turn.exists() and last_turn.read_text() == _turn_name(ctx, 1) and agents.can_resume(agent, home)
    thread = "new" if not step.turn.resume else "continued" if survives else "rebuilt"
    facts = gather(ctx, at, step.turn.model_copy(update={"thread": thread}))
    if not ctx.unchanged(step):
        return
    turn = step.turn.model_copy(update={"thread": thread, "case": facts["scheduled_case"]})
    for other in set(home.parent.glob("*")) - {home}:
        scan.remove(other)
    checkout = ctx.workshop.agent_checkout(turn.start_sha, parent_sha(ctx.history), at.scope.base_sha, _turn_name(ctx))
    at = at.model_copy(update={"turn": turn, "usd": 0.0 if ctx.settings.is_metered(agent) else None})
    cap = ctx.focus.budget.usd
    limit = None if cap is None else cap - ctx.journal.spend.reckoned(rollouts=len(_roster(ctx).cases))
    ctx.progress.doing(f"{agent.name} is working on attempt {at.attempt}")
    watch = _Watch(ctx, at)
    try:
        ctx.journal.begin(at)
        last_turn.write_text(_turn_name(ctx))
        checkout = replace(checkout, on_tick=watch.tick, on_spend=watch.spent, usd_limit=limit)
        said = agents.run_agent(
            ctx.workshop.launcher, agent, checkout, home, write(facts), facts, thread == "continued"
        )
    except Trouble as stopped:
        saved = _saved(ctx, at, _edits(ctx, turn, at.scope.base_sha).tree)
        raise record_error(ctx, at, Trouble("agent_lost", str(stopped), saved_sha=saved), usd=watch.at.usd) from None
    except FocusError:
        ctx.journal.fence()
        ctx.journal.note(None)  # the agent never began, so this was no turn
        raise
    try:
        _conclude(ctx, at, agent, said)
    except Recorded:
        if said.exit.over_budget:
            raise BudgetSpent("usd", Need(usd_over=cap)) from None
        raise


class _Watch:
    """Keeps the lease's account of a turn current, so that losing the machine loses only its last seconds."""

    def __init__(self, ctx: Context, at: InProgress) -> None:
        self.at = at
        self._ctx, self._tree, self._lock = ctx, "", threading.Lock()
        self._every = min(SNAPSHOT_SECONDS, ctx.settings.forge.lease_seconds / 4)
        self._due = time.monotonic() + self._every

    def _note(self, commit: str | None = None, **changes: object) -> None:
        with self._lock:
            self.at = self.at.model_copy(update=changes)
            self._ctx.journal.note(self.at, commits=[commit] if commit else [])

    def spent(self, usd: float) -> None:
        if self.at.usd is not None:
            self._note(usd=usd)

    def tick(self) -> None:
        ctx, at = self._ctx, self.at
        ctx.tick()
        if at.turn and (began := time.monotonic()) >= self._due:
            with suppress(OSError):  # a file went away while it was being read
                if (tree := _edits(ctx, at.turn, at.scope.base_sha).tree) != self._tree:
                    self._tree, saved = tree, _saved(ctx, at, tree)
                    self._note(saved, saved_sha=saved)
            self._due = time.monotonic() + max(self._every, 10 * (time.monotonic() - began))


def record_lost_turn(ctx: Context, at: InProgress) -> None:
    """For a turn whose controller died: save what its workspace, or else its last snapshot, holds."""
    assert at.turn
    tree = ctx.repo.tree_id(at.saved_sha or at.turn.start_sha)
    if ctx.journal.inherited_disk and ctx.workshop.still_holds(_turn_name(ctx)):
        sites = ctx.workshop.sites
        sites.workspace.expect(at.turn.start_sha, links=sites.links(at.scope.base_sha))
        tree = _edits(ctx, at.turn, at.scope.base_sha).tree
    message = "The controller died while the agent was working."
    record_error(ctx, at, Trouble("agent_lost", message, saved_sha=_saved(ctx, at, tree)), usd=at.usd)


def _conclude(ctx: Context, at: InProgress, agent: AgentSettings, said: agents.TurnResult) -> None:
    assert at.turn
    at = at.model_copy(update={"turn": (turn := at.turn.model_copy(update={"tokens": said.tokens}))})
    parent, spend = parent_sha(ctx.history), Spend.of_turn(said.usd)
    written = {name: text for name in ("summary", "process", "journal", "insights") if (text := getattr(said, name))}
    notes: Stored | None = ctx.journal.put(json.dumps(written)) if written else None
    summary = clip(said.summary, 1500) if ctx.journal.publish else ""
    made = Candidate(parent_sha=parent, turn=turn, summary=summary, notes=notes)
    if said.status == "give_up":
        return _hand_off(ctx, at, made, agent, spend)
    patch = _edits(ctx, turn, at.scope.base_sha)
    trouble, before = None, ctx.history.trouble
    broken = before and before.of(RunError).error == "tests_broken" and patch.tree == ctx.repo.tree_id(turn.start_sha)
    if said.status == "failed":
        trouble = Trouble("agent_failed", said.failure, log=said.exit.log, names=patch.violations)
    elif patch.violations:
        trouble = _violation(patch)
    elif said.status == "silent" and (broken or patch.tree == ctx.repo.tree_id(parent)):
        trouble = Trouble("agent_failed", "The agent left with no change and no report.", log=said.exit.log)
    if trouble:
        trouble.saved_sha = _saved(ctx, at, patch.tree)
        raise record_error(ctx, at, trouble, usd=said.usd, notes=notes)
    return _submit(ctx, at, made, patch.tree, turn.start_sha, spend)


def _violation(patch: Patch) -> Trouble:
    message = f"The patch has {plural(len(patch.violations), 'violation')}, so it was not measured. Its allowed edits are kept."
    return Trouble("policy_violation", message, names=patch.violations)


def _hand_off(ctx: Context, at: InProgress, made: Candidate, agent: AgentSettings, spend: Spend) -> None:
    made = made.model_copy(update={"gave_up": True, "reason": f"{agent.name} gave up."})
    checkpoints = [ctx.checkpoint(at, made, "no_candidate", spend=spend)]
    gone = {agent.name, *ctx.history.given_up}
    if heir := next((other for other in ctx.settings.agents if other.name not in gone), None):
        control = Control(action="hand-off", message=f"{heir.name} takes over from {agent.name}.")
        checkpoints.append(ctx.checkpoint(at, control, after=checkpoints[0], spend=spend))
    ctx.record(checkpoints, spend)


def _submit(ctx: Context, at: InProgress, made: Candidate, tree: str, on: str, spend: Spend = NOTHING) -> None:
    repo, history, base = ctx.repo, ctx.history, at.scope.base_sha
    if tree in (repo.tree_id(made.parent_sha), repo.tree_id(base)):
        reason = "The agent finished with no change." if made.turn else "The base already holds this work."
        return ctx.record(
            [ctx.checkpoint(at, made.model_copy(update={"reason": reason}), "no_candidate", spend=spend)], spend
        )
    sha, paths, patch_id = (
        _commit(ctx, at, tree, on, "Attempt"),
        sorted(repo.changes(made.parent_sha, tree)),
        repo.patch_id(base, tree),
    )
    reason = ""
    if patch_id in history.declined:
        reason = "People closed a PR with this same patch, so it is not offered again."
    elif revived := history.revives(tree, made.parent_sha):
        reason = f"It is the same as attempt {revived.number}, which is the best again."
    elif earlier := history.judged.get(tree):
        reason = f"It is the same as attempt {earlier}, which was already judged."
    fields = {
        "tree": tree,
        "patch_id": patch_id,
        "branch": None if reason else f"focus/{at.scope.issue}/attempt-{at.attempt}-{sha[:12]}",
        "paths": tuple(clip(path, 200) for path in paths[: 2 * LISTED]),
        "path_count": len(paths),
        "reason": reason,
    }
    outcome: Outcome | None = "candidate_rejected" if reason else None
    at = at.model_copy(update={"candidate_sha": sha})
    return ctx.record([ctx.checkpoint(at, made.model_copy(update=fields), outcome, spend=spend)], spend, [sha])


def carry(ctx: Context, step: Step, at: InProgress) -> None:
    assert step.work
    base, ctx.overdue = at.scope.base_sha, bool(ctx.history.trouble)
    merge = ctx.repo.carry(step.work.sha, step.work.base_sha, base)
    patch = vet(ctx, ctx.workshop.policy(_roster(ctx)), merge.tree, base)
    if not merge.conflicts and not patch.violations:
        made = Candidate(parent_sha=parent_sha(ctx.history), carried_from=step.work.sha)
        return _submit(ctx, at, made, patch.tree, base)
    conflicts = sorted({*merge.conflicts, *patch.marked})
    message = f"{plural(len(conflicts), 'file')} changed on both sides. The conflict goes back to the agent."
    trouble = Trouble("conflict", message, names=conflicts) if conflicts else _violation(patch)
    trouble.saved_sha = _commit(ctx, at, patch.tree, base, "Unfinished attempt")
    raise record_error(ctx, at, trouble, carried_from=step.work.sha)
