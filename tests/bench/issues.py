"""A whole issue in memory: the product's own `decide`, stages and evaluation service, on an evaluator whose truth is known.

Only the programs, git and the forge are stand-ins. A tree is the name of a patch, and a patch is each case's true mean.
"""

from types import SimpleNamespace

from pipeline.core.artifacts import Candidate as CandidateArtifact
from pipeline.core.artifacts import StoredObject, Tests
from pipeline.core.checkpoint import Checkpoint, Scope
from pipeline.core.contract import Focus
from pipeline.core.decide import decide
from pipeline.core.lease import InProgress
from pipeline.core.manifest import CaseManifest
from pipeline.core.result import Result
from pipeline.core.round_data import RoundData
from pipeline.core.settings import Settings
from pipeline.core.shape import digest
from pipeline.core.spend import NO_SPEND, OutOfBudget, Spend
from pipeline.core.state import IssueState
from pipeline.core.step import Observed, stop_control
from pipeline.evaluation.step import StepEvaluation
from pipeline.programs.evaluator import Listing
from pipeline.progress import Progress
from pipeline.stages import baseline, candidate_gate, challenger, confirmation
from pipeline.stages.candidate.commits import submit
from pipeline.stages.results import Completed, Output

BASE = "b" * 40
PROGRAM = {"command": ["true"]}
SETTINGS = Settings.model_validate(
    {
        "forge": {"repo": "forge"},
        "policy": {"allow": ["src/**"]},
        "evaluator": {**PROGRAM, "list_command": ["true"]},
        "agents": [{"name": "scripted", **PROGRAM}],
    }
)


class Repo:
    def __init__(self):
        self.trees = {BASE: BASE}

    def commit(self, tree, parents, message):
        self.trees[sha := f"{len(self.trees):040x}"] = tree
        return sha

    def tree_id(self, sha):
        return self.trees[sha]

    def changes(self, parent, tree):
        return ["src/patch"]

    def patch_id(self, base, tree):
        return tree


class Ledger:
    publish = False

    def __init__(self):
        self.spend, self._texts, self._rounds, self._round_data = NO_SPEND, {}, {}, {}

    def begin(self, step):
        pass

    def end(self, spend=NO_SPEND):
        self.spend += spend

    def add_rollouts(self, name, rollouts, spend, step):
        self._rounds.setdefault(name, []).extend(rollouts)
        self.spend += spend

    def rollouts(self, name):
        return list(self._rounds.get(name, ()))

    def put_text(self, text, ours):
        self._texts[name := digest(text)] = text
        return StoredObject(id=name, published=True)

    def manifest(self, baseline):
        return CaseManifest.model_validate_json(self._texts[baseline.artifact.manifest.id])

    def round_data(self, baseline):
        if (name := baseline.artifact.round) not in self._round_data:
            self._round_data[name] = RoundData(name, BASE, self.manifest(baseline), self.rollouts(name))
        return self._round_data[name]


class SimulatedIssue:
    """`score(mean, rollouts so far)` gives one rollout's scores. With `pytest`, the suite is taken as that preset's is."""

    remote, settings = None, SETTINGS

    def __init__(self, base, score, pytest=False, **contract):
        self.focus = Focus.model_validate(
            {"focus": 1, "status": "active", "goal": "Fix.", "blocking": ["pass"], **contract}
        )
        self.state, self.ledger, self.repo = IssueState(), Ledger(), Repo()
        self.means, self.score, self.rollouts = {BASE: base}, score, 0
        self.launches = 0
        traits = dict.fromkeys(("lists_by_running", "may_run_whole", "runs_whole", "unasked"), 0)
        self.evaluator = SimpleNamespace(deterministic=pytest, free=pytest, **traits)

    # As the evaluator's runner

    def list_cases(self, base, usd_limit):
        return Listing(dict.fromkeys(self.means[BASE], ""), (), [])

    def launch_here(self, order, on_results, one_process=False):
        means, results = self.means[self.repo.trees[order.sha]], []
        self.launches += 1
        for case in order.cases:
            self.rollouts += 1
            results.append(Result(case, self.score(means[case], self.rollouts), cost=0.0))
        on_results(results)
        return []

    # As the controller

    def run(self, patches, confirm_each=False):
        """`patches` has each turn's (name, means). Returns the attempt that a PR would hold, if any.

        With `confirm_each`, every patch is confirmed as a gain whatever the search made of it.
        """
        patches = iter(patches)
        while not (step := self._next_step()).is_rest:
            if step.stage == "draft_pr":
                return self.state.graph.attempts[step.attempt]
            if step.control:
                self._add(step.attempt, Completed([Output(step.control)]))
                continue
            self._take(step.stage, step.attempt, step.claim, step.turn and (step.turn, *next(patches)))
            if confirm_each and step.stage == "candidate_gate":
                self._take("confirmation", step.attempt, "gain")
                if (attempt := self.state.graph.attempts[step.attempt]).confirmation.confirmed:
                    return attempt
        return None

    def _next_step(self):
        return decide(self.state, self.focus, SETTINGS, Observed(BASE, 0.0, self.ledger.spend, 1))

    @property
    def status(self):
        return self._next_step().status

    @property
    def _scope(self):
        latest = self.state.graph.baseline
        return latest.scope if latest else Scope(1, self.focus.digest, BASE, None)

    def _take(self, stage, number, claim, turn=None):
        state, attempt = self.state, self.state.graph.attempts.get(number)
        place = InProgress(scope=self._scope, stage=stage, attempt=number, inputs=())
        evaluation = StepEvaluation(place, self, self.ledger, self.focus.budget, NO_SPEND, Progress(), False)
        result = {
            "baseline": lambda: baseline.measure_base(state, self.focus, evaluation, None),
            "candidate": lambda: self._turn(place, *turn),
            "tests": lambda: Completed([Output(Tests(status="not_configured"))]),
            "challenger": lambda: challenger.measure_candidate(attempt, evaluation),
            "candidate_gate": lambda: candidate_gate.judge_candidate(
                attempt, self.ledger.round_data(attempt.baseline), self.repo
            ),
            "confirmation": lambda: confirmation.confirm(state, claim, evaluation),
        }[stage]()
        self._add(number, Completed([Output(stop_control(result))]) if isinstance(result, OutOfBudget) else result)

    def _turn(self, place, turn, name, means):
        self.means[tree := digest(name)[:40]] = means
        candidate = CandidateArtifact(parent_sha=self.state.graph.parent_sha, turn=turn)
        return submit(self.repo, self.state, place, candidate, tree, Spend.of_turn(0.0))

    def _add(self, number, result):
        scope = self._scope._replace(evaluation_digest=result.evaluation_digest or self._scope.evaluation_digest)
        self.ledger.end(result.spend)
        for artifact, outcome in result.outputs:
            stamped = artifact.model_copy(update={"at": float(len(self.state.checkpoints))})
            self.state.add(Checkpoint.make(scope, stamped, number, (), result.candidate_sha, outcome))
