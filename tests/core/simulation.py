"""An issue's life on the pure core: the real `fold` and `decide`, with stages that only make up their checkpoints.

A commit is a base and a set of edits. The edits T-1 and T-2 each fix a target, `harm` breaks another case, and `bug`
breaks the tests. An edit of T-1 conflicts with a base that has changed that file since.
"""

from dataclasses import replace
from typing import NamedTuple

from pipeline.core import artifacts
from pipeline.core import checkpoint as cp
from pipeline.core.confirmation.result import ConfirmationResult, Design, Terms
from pipeline.core.contract import Focus
from pipeline.core.decide import decide, error_ends_run
from pipeline.core.gate.verdict import RolloutsUsed, Verdict
from pipeline.core.revision import keeps_partial_gain
from pipeline.core.settings import Settings
from pipeline.core.shape import digest
from pipeline.core.spend import Need, Spend, shortfall
from pipeline.core.state import IssueState
from pipeline.core.steering import best_on_offer
from pipeline.core.step import Observed, ObservedPR, stop_control

CASES, ISSUE = 4, 100
MOVES = [
    "fix one",
    "fix all",
    "harm",
    "junk",
    "undo",
    "nothing",
    "break the tests",
    "crash",
    "crash with work",
    "give up",
]
MAX_STEPS = 200  # in one run


class Commit(NamedTuple):
    base: int
    edits: frozenset


def sha_of(*what):
    return digest([sorted(each) if isinstance(each, frozenset) else each for each in what])[:40]


def score(edits):
    return (2 + len(edits & {"T-1", "T-2"}) - ("harm" in edits)) / CASES


class Simulation:
    def __init__(self, agents=("first", "second"), probe=False, resume_limit=3, **contract):
        program = {"command": ["true"]}
        self.settings = Settings.model_validate(
            {
                "forge": {"repo": "forge"},
                "policy": {"allow": ["src/**"]},
                "evaluator": {**program, "list_command": ["true"]},
                "agents": [{"name": name, **program} for name in agents],
                "probe": program if probe else None,
                "repair": {"resume_limit": resume_limit},
            }
        )
        self.edit(**contract)
        self.state, self.spend, self.now = IssueState(), Spend(), 0.0
        self.commits, self.prs, self.lost = {}, [], set()
        self.bases, self.touched_at = [frozenset()], 0  # each base's own edits; the last base that changed T-1
        self.moves, self.turns = ["fix one"], []
        self.probe_passes, self.outage = True, False
        self.confirmations = []  # the reasons that the next ones give; then "confirmed"
        self.requests = []

    # What people do

    def edit(self, **contract):
        self.focus = Focus.model_validate(
            {"focus": 1, "status": "active", "goal": "Fix.", "blocking": ["right"], **contract}
        )

    def push(self, conflicting=False, edits=frozenset()):
        self.bases.append(self.bases[-1] | edits)
        self.touched_at = len(self.bases) - 1 if conflicting else self.touched_at

    def pause(self):
        self._note(artifacts.Control(action="pause", message=""))

    def resume(self):
        if (due := self.next_step().control) and due.action == "triage":
            self._note(due)
        self._note(artifacts.Control(action="resume", message=""))

    def offer(self):
        if best_on_offer(self.state, self.focus) and not any(pr.state == "open" for pr in self.prs):
            self._note(artifacts.Control(action="offer", message=""))

    def write(self, word, on_pr=False):
        """A writer's comment with one command."""
        thread = self.prs[-1].number if on_pr and self.prs else ISSUE
        source = f"comment {len(self.requests)}"
        self.requests.append(artifacts.Request(thread=thread, source=source, author="writer", word=word, words=(word,)))

    def touch_pr(self, push):
        """Push to the open PR, or mark it ready."""
        if self.prs and (pr := self.prs[-1]).state == "open":
            self.prs[-1] = (
                replace(pr, head_sha=self._commit(self._edits(pr.head_sha), self.commits[pr.head_sha].base))
                if push
                else replace(pr, draft=False)
            )

    def review(self, state):
        """Merge or close the open PR, or open the last one again."""
        if self.prs and (self.prs[-1].state == "open") != (state == "open") and self.prs[-1].state != "merged":
            self.prs[-1] = replace(self.prs[-1], state=state)
            if state == "merged":
                self.push(edits=self.commits[self.prs[-1].head_sha].edits)

    # A run

    def observe(self):
        prs = [replace(pr, conflicts=pr.state == "open" and self._conflicts(pr.head_sha)) for pr in self.prs]
        return Observed(
            self._base_sha,
            self.now,
            self.spend,
            self.state.graph.next_number,
            prs,
            lost_commits=self.lost,
            requests=self.requests,
        )

    def next_step(self, observed=None):
        return decide(self.state, self.focus, self.settings, replace(observed or self.observe(), spend=self.spend))

    def run(self, *moves, until=None):
        """One scheduled run. Returns the step at which it ended. It is killed before the stage `until`."""
        self.moves, observed = list(moves) or self.moves, self.observe()
        for _ in range(MAX_STEPS):
            step = self.next_step(observed)
            if step.is_rest or (until and step.stage == until):
                return step
            if step.probe:
                observed = replace(observed, probe_passed=self.probe_passes)
            elif step.control:
                self._note(step.control)
            elif getattr(self, f"_{step.stage}")(step) == "error" and error_ends_run(self.state, observed):
                return step
            observed = replace(observed, prs=self.observe().prs if step.stage != "draft_pr" else self.prs)
        raise AssertionError("the run never ends")

    def timeline(self):
        stored = (checkpoint.artifact for checkpoint in self.state.checkpoints.values())
        return [getattr(each, "error", None) or getattr(each, "action", None) or each.kind for each in stored]

    # The stages

    def _baseline(self, step):
        if not self._pay():
            return
        verdict = self._verdict(self.bases[-1], self.bases[-1])
        manifest = artifacts.StoredObject(id="0" * 64, published=True)
        programs = self.settings.programs_digest()
        baseline = artifacts.Baseline(
            round="", programs=programs, manifest=manifest, cases=CASES, held_out=0, score=0, verdict=verdict
        )
        self._add(baseline, 0, outcome=verdict.finding)

    def _candidate(self, step):
        if step.rebase:
            edits = self.commits[step.rebase.sha].edits
            if self._conflicts(step.rebase.sha):
                return self._error(step, "conflict", saved_sha=self._commit(edits), rebased_from=step.rebase.sha)
            return self._submit(step, edits, rebased_from=step.rebase.sha)
        move = self.moves[len(self.turns) % len(self.moves)]
        self.turns.append((step.turn, move))
        self.spend += Spend.of_turn(0.25)
        edits = self._after(move, self._edits(step.turn.start_sha))
        if move == "give up":
            gave_up = artifacts.Candidate(parent_sha=self.state.graph.parent_sha, turn=step.turn, gave_up=True)
            return self._add(gave_up, step.attempt, outcome="no_candidate")
        if move.startswith("crash"):
            saved = self._commit(edits) if edits != self._edits(self.state.graph.parent_sha) else None
            return self._error(step, "agent_failed", turn=step.turn, saved_sha=saved)
        return self._submit(step, edits, turn=step.turn)

    def _after(self, move, edits):
        next_target = set(sorted({"T-1", "T-2"} - edits)[:1])
        return {
            "fix one": (edits | next_target) - {"bug"},
            "fix all": (edits | {"T-1", "T-2"}) - {"bug", "harm"},
            "harm": edits | {"harm"},
            "junk": edits | {f"junk {len(self.turns)}"},
            "undo": edits - {"T-1"},
            "break the tests": edits | {"bug"},
            "crash with work": edits ^ {"T-1", "half done"},
        }.get(move, edits)

    def _submit(self, step, edits, **source):
        graph, base = self.state.graph, self.bases[self._working_base]
        edits |= base
        if edits in (self._edits(graph.parent_sha), base):
            return self._add(
                artifacts.Candidate(parent_sha=graph.parent_sha, **source), step.attempt, outcome="no_candidate"
            )
        tree, patch_id = sha_of(self._working_base, edits), sha_of(edits - base)
        known = self.state.prs.was_declined(patch_id) or (graph.judged_with(tree) and not graph.revision)
        candidate = artifacts.Candidate(parent_sha=graph.parent_sha, tree=tree, patch_id=patch_id, **source)
        return self._add(candidate, step.attempt, self._commit(edits), "candidate_rejected" if known else None)

    def _tests(self, step):
        sha = self.state.graph.attempts[step.attempt].sha
        if "bug" not in self._edits(sha):
            return self._add(artifacts.Tests(status="passed"), step.attempt, sha)
        self._add(artifacts.Tests(status="failed"), step.attempt, sha, "candidate_rejected")
        return self._error(step, "tests_broken", saved_sha=sha)

    def _challenger(self, step):
        if not self._pay():
            return None
        if self.outage:
            return self._error(step, "inconclusive", paid=True)
        figures = {"rollouts": CASES, "measured": CASES, "before": 0, "after": 0, "fixed_count": 0, "broken_count": 0}
        challenger = artifacts.Challenger(finding="gaps_found", fixed=(), broken=(), **figures)
        return self._add(challenger, step.attempt, self.state.graph.attempts[step.attempt].sha, "gaps_found")

    def _candidate_gate(self, step):
        attempt = self.state.graph.attempts[step.attempt]
        edits = self._edits(attempt.sha)
        verdict = self._verdict(self._edits(attempt.candidate.parent_sha), edits)
        goes_on = verdict.met or keeps_partial_gain(attempt, verdict)
        offer = self._commit(edits) if goes_on or (verdict.promoted and not attempt.revises) else None
        outcome = None if goes_on else "candidate_rejected"
        self._add(
            artifacts.Gate(promoted=verdict.promoted, verdict=verdict, offer_sha=offer),
            step.attempt,
            attempt.sha,
            outcome,
        )

    def _confirmation(self, step):
        attempt = self.state.graph.attempts.get(step.attempt)
        reason = self.confirmations.pop(0) if self.confirmations else "confirmed"
        terms = Terms(number=1, deterministic=False, holdout=True)
        depths = dict.fromkeys(("target_depth", "other_depth", "holdout_depth", "changed_depth"), 1)
        result = ConfirmationResult(
            verifier="0",
            design=Design(claim=step.claim, terms=terms, **depths),
            rollouts=RolloutsUsed(count=0, digest=""),
            reason=reason,
            bought=0,
            drifted=bool(attempt) and reason == "no_gain",
            looked_at_holdout=reason == "holdout_drop",
        )
        if attempt:
            self._add(
                artifacts.Confirmation(result=result), step.attempt, attempt.sha, result.outcome, attempt.baseline.scope
            )
            return
        self._add(artifacts.Confirmation(result=result), 0)
        if result.confirmed:
            self._add(artifacts.Gate(promoted=False, verdict=self.state.graph.baseline.artifact.verdict), 0)

    def _draft_pr(self, step):
        attempt, updated = self.state.graph.attempts[step.attempt], bool(self.prs) and self.prs[-1].state == "open"
        number = len(self.prs) + (not updated)
        assert not updated or self.state.graph.offering(self.prs[-1].head_sha), "a person's commit is overwritten"
        is_draft = not updated or self.prs[-1].draft
        self.prs[number - 1 :] = [
            ObservedPR(number, f"pr-{number}", attempt.offer_sha, "open", is_draft, f"pr-{number}")
        ]
        fields = {"number": number, "url": "", "branch": f"pr-{number}", "head_sha": attempt.offer_sha, "holdout": None}
        draft = artifacts.Draft(partial=attempt.outcome != "candidate_accepted", updated=updated, **fields)
        self._add(draft, step.attempt, attempt.sha, scope=attempt.baseline.scope)

    # Plumbing

    @property
    def _base_sha(self):
        return sha_of("base", len(self.bases))

    def _edits(self, sha):
        return self.commits[sha].edits if sha in self.commits else self.bases[-1]

    @property
    def _working_base(self):
        revision = self.state.graph.revision
        return self.commits[revision.parent.sha].base if revision else len(self.bases) - 1

    def _commit(self, edits, base=None):
        self.commits[sha := sha_of("commit", len(self.commits))] = Commit(
            self._working_base if base is None else base, edits
        )
        return sha

    def _conflicts(self, sha):
        commit = self.commits[sha]
        return "T-1" in commit.edits - self.bases[commit.base] and commit.base < self.touched_at

    def _verdict(self, before, after):
        met = set(self.focus.targets or ("T-1", "T-2")) <= after and "harm" not in after - self.bases[-1]
        gain = score(after) - score(before)
        rest = {"gate": "0", "finding": "gaps_found", "margin": 0, "regressions": (), "regression_count": 0}
        return Verdict(promoted=gain > 0, met=met, gain=gain, reason="met" if met else "not_met", **rest)

    def _pay(self):
        if spent := shortfall(self.focus.budget, self.spend, Need(rollouts=CASES, cases=CASES)):
            self._note(stop_control(spent))
        else:
            self.spend += Spend.of_rollouts([0.01] * CASES)
        return not spent

    def _error(self, step, kind, **fields):
        self._add(
            artifacts.RunError(error=kind, during=step.stage, message=kind, **fields), step.attempt, outcome="run_error"
        )
        return "error"

    def _note(self, control):
        self._add(control, 0)

    def _add(self, artifact, attempt, sha=None, outcome=None, scope=None):
        self.now += 1
        scope = (
            scope
            or (self.state.graph.revision and self.state.graph.baseline.scope)
            or cp.Scope(ISSUE, self.focus.digest, self._base_sha, "e" * 64)
        )
        stamped = artifact.model_copy(update={"at": self.now, "spend": self.spend})
        self.state.add(cp.Checkpoint.make(scope, stamped, attempt, (), sha, outcome))
