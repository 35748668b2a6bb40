"""The confirmation's benchmark: `python -m tests.bench.confirmation`. docs/confirmation.md gives the method."""

import argparse
import random
import sys
from collections import defaultdict
from functools import partial
from multiprocessing import Pool
from statistics import fmean

from tests.bench.gate_worlds import FIXED_TO, binary, graded
from tests.bench.issues import SimulatedIssue

ATTEMPTS = 10
BUDGET = {"attempts": ATTEMPTS + 2, "stall": ATTEMPTS + 2, "rollouts": 100_000}


def suite(rng, on_target, holdout=0, flaky=True):
    """1 to 4 targets and 8 to 24 other cases. Of the rest, 40% always pass, 20% always fail and 40% are flaky."""

    def other():
        return rng.choice((1.0, 1.0, 0.0, *(rng.uniform(0.2, 0.9) if flaky else 1.0 for _ in range(2))))

    cases = {f"T-{n}": on_target() for n in range(rng.randint(1, 4))}
    cases |= {f"K-{n}": other() for n in range(rng.randint(8, 24))}
    return cases | {f"H-{n}": other() for n in range(holdout)}


def no_ops(base, count):
    return [(f"no-op {number}", base) for number in range(count)]


def no_op_issue(rng, *, step=False, swing=0.0, pytest=False, confirm_each=False):
    # Targets that no step can lift to the goal keep an issue going, so that all its no-ops are confirmed.
    base = suite(rng, lambda: rng.uniform(0.1, 0.3) if confirm_each else rng.uniform(0.3, 0.8), flaky=not pytest)
    if pytest:  # one flaky test is the target, and the suite is otherwise steady
        base = {case: mean for case, mean in base.items() if case == "T-0" or case[0] == "K"}
    size = rng.uniform(-0.4, 0.4) if step else 0.0
    # Early moments, between the baseline and the first attempts, are the dangerous ones, so they are drawn more often.
    moment = rng.uniform(0, 3000) if confirm_each else len(base) * 2 ** rng.uniform(-1, 6)
    if step and rng.random() < 0.5:  # the step that is likeliest to make a no-op look like a fix
        size, base = 0.4, base | {case: 0.6 for case in base if case[0] == "T" and not confirm_each}

    swings = defaultdict(lambda: rng.uniform(-swing, swing))  # of the provider, by launch

    def score(mean, rollouts):
        return binary(rng, mean + size * (rollouts > moment) + swings[issue.launches])

    budget, gate = BUDGET | {"attempts": ATTEMPTS}, {"draft_on_improvement": True}
    issue = SimulatedIssue(base, score, pytest, targets=["T-*"], budget=budget, gate=gate)
    offered = issue.run(no_ops(base, ATTEMPTS), confirm_each)
    return {"pr": offered is not None, "base_met": issue.status == "criteria_met"}


def fix_issue(rng, *, score=binary, holdout_drop=0.0):
    """Nine no-ops, and then the fix, which the agent proposes up to three times."""
    base = suite(rng, lambda: rng.choice((0.0, 0.25, 0.5)), holdout=20)
    if holdout_drop:
        base |= {case: rng.uniform(holdout_drop, 1.0) for case in base if case[0] == "H"}
    fixed = {case: {"T": FIXED_TO, "K": mean, "H": mean - holdout_drop}[case[0]] for case, mean in base.items()}
    gate = {"pass_score": 0.7} if score is graded else {}
    issue = SimulatedIssue(
        base, lambda mean, _: score(rng, mean), targets=["T-*"], holdout=["H-*"], budget=BUDGET, gate=gate
    )
    offered = issue.run([*no_ops(base, ATTEMPTS - 1), *[("fix", fixed)] * 3])
    results = [each.confirmation for each in issue.state.graph.attempts.values() if each.confirmation]
    facts = {"pr": offered is not None, "at_once": offered is not None and offered.number == ATTEMPTS}
    facts["blocked"] = any(result.reason == "holdout_drop" for result in results)
    if offered:
        facts["rollouts"] = offered.confirmation.bought
        for group, letter in (("targets", "T"), ("others", "K"), ("holdout", "H")):
            change = offered.confirmation.score(group).change
            error = change.value - fmean(fixed[case] - base[case] for case in base if case[0] == letter)
            facts |= {f"{group} error": error, f"{group} covered": abs(error) <= change.margin}
    return facts


ROWS = {
    "steady": no_op_issue,
    "step": partial(no_op_issue, step=True),
    "flaky": partial(no_op_issue, pytest=True),
    "alone": partial(no_op_issue, step=True, confirm_each=True),
    "swings": partial(no_op_issue, swing=0.3, confirm_each=True),
    "binary": fix_issue,
    "graded": partial(fix_issue, score=graded),
    "drop": partial(fix_issue, holdout_drop=0.3),
}


def play(row, seed, number):
    return ROWS[row](random.Random(f"{row} {seed} {number}"))


def measure(pool, row, issues, seed):
    """The mean of each fact, over the issues that have it."""
    values = defaultdict(list)
    for facts in pool.imap_unordered(partial(play, row, seed), range(issues), chunksize=10):
        for name, value in facts.items():
            values[name].append(value)
    means = {name: fmean(each) for name, each in values.items()}
    print(row, *(f"{name}={value:.4g}" for name, value in means.items()), file=sys.stderr, flush=True)
    return means


def targets(found):
    """Each measure with its figure, and the least and the most that it may be."""
    yield "No-ops get a PR: steady noise", found["steady"]["pr"], 0, 0.025
    yield "The same, with a step of up to 0.4 in the provider", found["step"]["pr"], 0, 0.025
    yield "The same, with a flaky test under the pytest preset", found["flaky"]["pr"], 0, 0.025
    yield "The same, with a step, and all ten no-ops sent to confirmation", found["alone"]["pr"], 0, 0.025
    yield "All ten sent, and the provider swings by up to 0.3 from launch to launch", found["swings"]["pr"], 0, 0.025
    for kind in ("binary", "graded"):
        row, groups = found[kind], ("targets", "others", "holdout")
        yield f"Intervals hold the true change, {kind}, worst group", min(row[f"{g} covered"] for g in groups), 0.92, 1
        yield f"Mean error, {kind}, worst group", max(abs(row[f"{g} error"]) for g in groups), 0, 0.01
        yield f"A real fix opens its PR, {kind}", row["pr"], 0.95, 1
        yield f"The same at its first proposal, {kind}", row["at_once"], 0, 1
        yield f"A sound patch is blocked by its holdout, {kind}", row["blocked"], 0, 0.05
    yield "A holdout drop of 0.3 on 20 cases blocks", found["drop"]["blocked"], 0.8, 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--issues", type=int, default=2000, help="a row")
    parser.add_argument("--seed", type=int, default=11)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    with Pool(options.processes) as pool:
        found = {row: measure(pool, row, options.issues, options.seed) for row in ROWS}
    print("| Measure | Target | Measured | Result |\n|---|---|---|---|")
    missed = False
    for name, value, least, most in targets(found):
        form = ".3f" if name.startswith("Mean error") else ".1%"
        target = f"at least {least:{form}}" if least else f"at most {most:{form}}" if most < 1 else ""
        missed |= not least <= value <= most
        print(
            f"| {name} | {target} | {value:{form}} | {'met' * bool(target) if least <= value <= most else 'MISSED'} |"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
