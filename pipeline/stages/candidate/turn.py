"""A candidate from one turn of an agent."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pipeline.core.artifacts import Candidate, Control, Turn
from pipeline.core.contract import Budget
from pipeline.core.errors import FocusError, ProgramError
from pipeline.core.lease import InProgress
from pipeline.core.manifest import CaseManifest
from pipeline.core.round_data import RoundData
from pipeline.core.settings import AgentSettings
from pipeline.core.spend import OutOfBudget, Spend, require_prices, usd_left
from pipeline.core.stage_errors import StageError
from pipeline.core.state import IssueState
from pipeline.core.text import clip
from pipeline.evaluation.runner import Runner
from pipeline.git import scan
from pipeline.log import describe, log
from pipeline.programs import agent as agents
from pipeline.programs.agent.transcript import transcript_at
from pipeline.programs.agent.try_channel import TryChannel
from pipeline.programs.checkouts import Checkouts
from pipeline.programs.holdout import Holdout
from pipeline.progress import Progress
from pipeline.record.case_evidence_store import SeenEvidence
from pipeline.record.ledger import Ledger
from pipeline.render.brief import brief_text
from pipeline.sandbox.job import Checkout
from pipeline.stages.candidate.commits import submit
from pipeline.stages.candidate.copies import shown_by_cases
from pipeline.stages.candidate.edits import Snapshots, TurnEdits
from pipeline.stages.candidate.patch import Patch
from pipeline.stages.candidate.tries import Tries
from pipeline.stages.candidate.try_budget import TryBudget, reserved_rollouts
from pipeline.stages.results import Completed, Failed, Output, StageResult, Superseded

BuildBrief = Callable[[Turn], dict[str, Any] | OutOfBudget]


@dataclass(frozen=True)
class AgentTurn:
    step: InProgress
    state: IssueState
    checkouts: Checkouts
    runner: Runner
    ledger: Ledger

    def take(
        self, turn: Turn, budget: Budget, build_brief: BuildBrief, still_wanted: Callable[[], bool], progress: Progress
    ) -> StageResult:
        require_prices(budget, self.ledger.spend, self.state.controls.excused)
        agent = next(agent for agent in self.checkouts.launcher.settings.agents if agent.name == turn.agent)
        turn = turn.model_copy(update={"thread": self._thread(agent, turn)})
        brief = build_brief(turn)
        if isinstance(brief, OutOfBudget):
            return brief
        if not still_wanted():
            return Superseded()
        progress.doing(f"{agent.name} is working on attempt {self.step.attempt}")
        return self._run(agent, turn.model_copy(update={"case": brief["scheduled_case"]}), brief, budget)

    def recover(self) -> Failed:
        """For a turn whose controller died: save what its workspace, or else its last snapshot, holds."""
        step, turn = self.step, self.step.turn
        assert turn
        edits, base = self._edits(turn), step.scope.base_sha
        if self.ledger.inherited_disk and self.checkouts.reopen_turn(
            self._turn_name(), turn.start_sha, base, self._holdout.withheld
        ):
            tree = edits.patch().tree
        else:
            tree = self.checkouts.repo.tree_id(step.saved_sha or turn.start_sha)
        error = StageError("agent_lost", "The controller died while the agent was working.")
        return Failed(error, saved_sha=edits.save(tree), turn=turn, turn_usd=step.usd)

    @property
    def _round_data(self) -> RoundData:
        return self.ledger.round_data(self.state.graph.baselines[-1])

    @property
    def _manifest(self) -> CaseManifest:
        return self._round_data.manifest

    @cached_property
    def _seen(self) -> SeenEvidence:
        return SeenEvidence(self.ledger.folder / "evidence" / "seen")

    @cached_property
    def _holdout(self) -> Holdout:
        return Holdout.of(self.checkouts, self.step.scope.base_sha, self._manifest)

    @property
    def _last_turn_file(self) -> Path:
        return self.ledger.folder / "last-turn"

    @property
    def _transcript(self) -> Path:
        name = f"turn-{self.ledger.spend.turns + 1:03}-attempt-{self.step.attempt}.log"
        return self.ledger.folder / "transcripts" / name

    def _home(self, turn: Turn) -> Path:
        return self.ledger.folder / "homes" / turn.repair

    def _edits(self, turn: Turn) -> TurnEdits:
        return TurnEdits(self.step, turn, self.state.graph.parent_sha, self.checkouts, self._manifest)

    def _turn_name(self, back: int = 0) -> str:
        """Names the turn that begins next, or one before it, so that files left on this disk are known to be that turn's."""
        return f"{self.ledger.folder.name}:{self.ledger.spend.turns - back}"

    def _thread(self, agent: AgentSettings, turn: Turn) -> Literal["new", "continued", "rebuilt"]:
        if not turn.resume:
            return "new"
        ran_here = self._last_turn_file.exists() and self._last_turn_file.read_text() == self._turn_name(back=1)
        return "continued" if ran_here and agents.can_resume(agent, self._home(turn)) else "rebuilt"

    def _run(self, agent: AgentSettings, turn: Turn, brief: dict[str, Any], budget: Budget) -> StageResult:
        ledger, launcher, home, edits = self.ledger, self.checkouts.launcher, self._home(turn), self._edits(turn)
        for other in set(home.parent.glob("*")) - {home}:
            scan.remove(other)
        parent, base = self.state.graph.parent_sha, self.step.scope.base_sha
        checkout = self.checkouts.for_agent(turn.start_sha, parent, base, self._turn_name(), self._holdout.withheld)
        turn = turn.model_copy(update={"holdout_hidden": self._holdout.is_hidden_from(agent, checkout, turn.start_sha)})
        step = self.step.model_copy(update={"turn": turn, "usd": 0.0 if launcher.settings.is_metered(agent) else None})
        snapshots = Snapshots(step, edits, ledger, launcher.settings.forge.lease_seconds, checkout.on_tick)
        checkout = replace(checkout, on_tick=snapshots.on_tick, on_spend=snapshots.on_spend)
        try:
            with ExitStack() as stack:
                checkout, variables, facts = self._equip(agent, checkout, budget, edits, snapshots, stack)
                brief, on_output = brief | facts, stack.enter_context(transcript_at(self._transcript, agent)).add
                ledger.begin(step)
                self._last_turn_file.write_text(self._turn_name())
                resume = turn.thread == "continued"
                ended = agents.run_agent(
                    launcher, agent, checkout, home, brief_text(brief), brief, resume, variables, on_output
                )
        except StageError as interruption:
            error = StageError("agent_lost", str(interruption))
            return Failed(error, saved_sha=edits.save(edits.patch().tree), turn=turn, turn_usd=snapshots.step.usd)
        except FocusError:
            ledger.check_lease()
            ledger.end()  # the agent never began, so this was no turn
            raise
        if not self._may_publish_output(agent):
            ended = self._without_output(ended)
        return self._conclude(turn.model_copy(update={"tokens": ended.tokens}), ended, edits, budget)

    def _may_publish_output(self, agent: AgentSettings) -> bool:
        """As the log of a failed turn. A preset prints its whole conversation, and any agent may print evidence."""
        return not (agent.preset or any(rollout.has_evidence for rollout in self._round_data.in_order))

    def _without_output(self, ended: agents.TurnResult) -> agents.TurnResult:
        if ended.status == "failed":
            log.info("%s", describe(ProgramError("The agent's last lines:", ended.exit.log)))
        return replace(ended, exit=replace(ended.exit, log=f"The agent's output is in {self._transcript}"))

    def _equip(
        self,
        agent: AgentSettings,
        checkout: Checkout,
        budget: Budget,
        edits: TurnEdits,
        snapshots: Snapshots,
        stack: ExitStack,
    ) -> tuple[Checkout, dict[str, str], dict[str, Any]]:
        """Give the agent its evidence, its tries and its dollar limit: the checkout, its variables, and facts for the brief."""
        ledger, manifest = self.ledger, self._manifest
        shown = ledger.folder / "evidence" / "shown"
        shown.mkdir(parents=True, exist_ok=True)
        checkout, variables = replace(checkout, readable=[*checkout.readable, shown]), {"FOCUS_EVIDENCE": str(shown)}
        if not agents.runs_commands(agent):
            limit = usd_left(budget, ledger.spend, reserved_rollouts(manifest))
            return replace(checkout, usd_limit=limit), variables, {"tries": None}
        spending = TryBudget(budget, ledger.spend, manifest, self.runner, snapshots)
        channel, withheld = TryChannel(ledger.folder / "try"), self._holdout.withheld
        tries = Tries(self.step, manifest, withheld, self.checkouts, self.runner, edits, spending, channel, self._seen)
        variables["FOCUS_TRY"] = str(channel.script)
        return stack.enter_context(tries.served(checkout)), variables, {"tries": tries.facts()}

    def _conclude(self, turn: Turn, ended: agents.TurnResult, edits: TurnEdits, budget: Budget) -> StageResult:
        written = {
            name: text for name in ("summary", "process", "journal", "insights") if (text := getattr(ended, name))
        }
        notes = self.ledger.put_text(json.dumps(written)) if written else None
        summary = clip(ended.summary, 1500) if self.ledger.publish else ""
        candidate = Candidate(parent_sha=self.state.graph.parent_sha, turn=turn, summary=summary, notes=notes)
        if ended.status == "give_up":
            return Completed(self._hand_off(candidate, turn.agent), Spend.of_turn(ended.usd))
        patch = edits.patch()
        if error := self._error_in(turn, ended, patch):
            spent = OutOfBudget.at_gateway(budget) if ended.exit.over_budget else None
            saved = edits.save(patch.tree)
            return Failed(error, saved_sha=saved, turn=turn, turn_usd=ended.usd, notes=notes, out_of_budget=spent)
        shown = shown_by_cases(self._round_data, self._seen.trimmed())
        candidate = candidate.model_copy(update={"copied": edits.copies.find(patch.tree, shown)})
        return submit(self.checkouts.repo, self.state, self.step, candidate, patch.tree, Spend.of_turn(ended.usd))

    def _error_in(self, turn: Turn, ended: agents.TurnResult, patch: Patch) -> StageError | None:
        if ended.status == "failed":
            return StageError("agent_failed", ended.failure, ended.exit.log, patch.violations)
        if patch.violations:
            return patch.violation_error()
        useless = [self.state.graph.parent_sha]
        if (resumed := self.state.repair.error) and resumed.error == "tests_broken":
            useless.append(turn.start_sha)
        if ended.status == "silent" and patch.tree in map(self.checkouts.repo.tree_id, useless):
            return StageError("agent_failed", "The agent left with no change and no report.", ended.exit.log)
        return None

    def _hand_off(self, candidate: Candidate, agent: str) -> list[Output]:
        outputs = [
            Output(candidate.model_copy(update={"gave_up": True, "reason": f"{agent} gave up."}), "no_candidate")
        ]
        gone = {agent, *self.state.repair.given_up}
        if successor := next((each for each in self.checkouts.launcher.settings.agents if each.name not in gone), None):
            outputs.append(Output(Control(action="hand-off", message=f"{successor.name} takes over from {agent}.")))
        return outputs
