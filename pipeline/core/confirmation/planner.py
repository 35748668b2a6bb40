"""Designs a confirmation, and picks its rollouts. It stops as soon as the claim has failed."""

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from itertools import pairwise
from math import ceil

from pipeline.core.confirmation.means import Depths, MeanTest
from pipeline.core.confirmation.result import Claim, Design, Terms
from pipeline.core.confirmation.samples import FreshSamples
from pipeline.core.confirmation.verifier import Findings
from pipeline.core.gate.planner import regressions
from pipeline.core.gate.planner.requests import Planning, Request, ensure_samples
from pipeline.core.gate.planner.targets import TargetPlanner
from pipeline.core.gate.samples import Experiment
from pipeline.core.gate.verdict import MAX_LISTED, label
from pipeline.core.gate.verifier import method_for
from pipeline.core.gate.verifier.regressions import RegressionTest
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import Purpose

PAIRS, MAX_DEPTH = 48, 16  # each group of cases gets about this many pairs of rollouts
BLOCKS, HOLDOUT_BLOCKS = 8, 4  # launches on each side, so that a provider's change spoils only a small part
RECHECKS = 4  # a case that passes half the time looks fixed in this many more pairs once in 256 tries
BASE_RECHECKS = 2 * RECHECKS  # the base has no other side, so it takes as many rollouts by itself
TARGET_ROLLOUTS = 16  # about what it takes to confirm one sound target

Confirming = Generator[tuple[Purpose, Request], None, None]


def design_for(fresh: FreshSamples, claim: Claim, terms: Terms) -> Design:
    changed = fresh.failing_targets() if claim == "met" else fresh.clearly_changed_cases()
    if fresh.subject.round_data.manifest.runs_whole:  # then only launches cost, so each holds every case
        depths = dict.fromkeys(("target_depth", "other_depth", "changed_depth"), BLOCKS)
        return Design(claim=claim, terms=terms, holdout_depth=HOLDOUT_BLOCKS, **depths)
    return Design(
        claim=claim,
        terms=terms,
        target_depth=_depth(len(fresh.cases("targets"))),
        other_depth=_depth(len(fresh.cases("others"))),
        holdout_depth=_depth(len(fresh.holdout.cases)),
        changed_depth=_depth(len(changed)),
    )


def _depth(cases: int) -> int:
    return min(MAX_DEPTH, ceil(PAIRS / max(1, cases)))


def rollouts_needed(manifest: CaseManifest) -> int:
    """About what a confirmation costs that goes well. The search keeps this much of the budget back."""
    cases, targets, holdout = len(manifest.visible_cases), len(manifest.targets), len(manifest.holdout)
    if manifest.runs_whole:
        return whole_launches_needed(manifest) * len(manifest.cases)
    if manifest.deterministic:
        return 2 * (_recheck_pairs(manifest) + holdout)
    rules = manifest.focus.gate
    visible = sum(2 * count * _depth(count) for count in (targets, cases - targets))
    for_targets = ceil(rules.pass_rate * targets) * (TARGET_ROLLOUTS - _depth(targets))
    second_look = visible if rules.draft_on_improvement else 0
    return (
        visible + max(for_targets, second_look) + cases + 2 * holdout * _depth(holdout)
    )  # `cases`: to follow up drops


def whole_launches_needed(manifest: CaseManifest) -> int:
    """The same for a runner that runs every case at each launch."""
    if manifest.deterministic:
        return 4 if manifest.holdout else 2
    return BLOCKS + TARGET_ROLLOUTS + (2 * HOLDOUT_BLOCKS if manifest.holdout else 0)


def _recheck_pairs(manifest: CaseManifest) -> int:
    """One pass over the cases in all. A very small suite gets enough to catch a flaky case, if that costs nothing."""
    return max(len(manifest.visible_cases) // 2, RECHECKS if manifest.free else 1)


def plan(fresh: FreshSamples, design: Design) -> Confirming:
    """Whoever answers a request stores the rollouts and has `fresh` read them."""
    if Findings(fresh, design).exact:
        yield from _plan_exact(fresh, design)
    if not Findings(fresh, design).exact:
        yield from _plan_noisy(fresh, design)


def _filed_as(purpose: Purpose, planning: Planning[object]) -> Confirming:
    for request in planning:
        yield purpose, request


# A deterministic suite


def _plan_exact(fresh: FreshSamples, design: Design) -> Confirming:
    for depths in _recheck_rounds(fresh):
        yield from _filed_as("recheck", _on_both_sides(fresh.rechecks, depths))
        if fresh.varying_cases():
            return
    if design.terms.holdout and Findings(fresh, design).visible_reason() == "confirmed":
        holdout = fresh.holdout
        yield from _filed_as("holdout", _on_both_sides(holdout, dict.fromkeys(holdout.cases, 1)))
        if Findings(fresh, design).holdout_drops():  # before it blocks a patch, see that it is no flake
            changed = [
                case for case in holdout.cases if holdout.base.rollouts[case] != holdout.candidate.rollouts[case]
            ]
            for depths in _rounds(changed, max(RECHECKS, len(holdout.cases) // 2)):
                yield from _filed_as("holdout", _on_both_sides(holdout, {case: 1 + n for case, n in depths.items()}))


def _recheck_rounds(fresh: FreshSamples) -> Iterable[Depths]:
    manifest = fresh.subject.round_data.manifest
    if manifest.runs_whole:
        return [dict.fromkeys(manifest.targets if fresh.search.is_baseline else fresh.changed_cases(), 1)]
    if not fresh.search.is_baseline:
        return _rounds(fresh.changed_cases(), _recheck_pairs(manifest))
    return _rounds(manifest.targets, len(manifest.visible_cases) * (RECHECKS if manifest.free else 1), BASE_RECHECKS)


def _rounds(cases: Sequence[str], most: int, rounds: int = RECHECKS) -> Iterable[Depths]:
    """Each of `cases` once more in each round, until `most` have been asked for."""
    for depth in range(1, rounds + 1):
        if (left := most - (depth - 1) * len(cases)) > 0:
            yield dict.fromkeys(cases[:left], depth)


# A noisy suite


def _plan_noisy(fresh: FreshSamples, design: Design) -> Confirming:
    yield from _filed_as("confirmation", _plan_visible(fresh, design))
    if design.terms.holdout and (findings := Findings(fresh, design)).visible_reason() == "confirmed":
        yield from _filed_as("holdout", _side_by_side(fresh.holdout, {}, findings.means.depths("holdout")))
        for test in findings.means.holdout_tests():
            yield from _filed_as("holdout", _further_looks(fresh.holdout, test))


def _plan_visible(fresh: FreshSamples, design: Design) -> Planning[None]:
    experiment, findings = fresh.visible, Findings(fresh, design)
    method = method_for(experiment)
    if experiment.is_baseline:
        yield from TargetPlanner(experiment, method).confirm()
        return
    gain = findings.means.gain_test()
    yield from _side_by_side(experiment, {}, {**findings.means.depths("visible"), **gain.depths})
    yield from _further_looks(experiment, gain)
    if not gain.passes() and design.claim != "gain":  # `focus offer` may open a PR without a confirmed gain
        return
    for test in findings.means.drop_tests().values():
        yield from _further_looks(experiment, test)
    if design.claim == "met":
        yield from TargetPlanner(experiment, method).confirm()
        if not findings.targets_pass():
            return
    yield from _on_both_sides(experiment, dict.fromkeys(_regressed_in_search(fresh), method.looks[0]))
    yield from regressions.follow_up(experiment, method, decisive=True)


def _regressed_in_search(fresh: FreshSamples) -> list[str]:
    """A case that only became flaky could pass the first look here."""
    search = fresh.search
    found = {each.case for each in RegressionTest(search, method_for(search)).confirmed()}
    return [case for case in fresh.visible.cases if label(case) in found][:MAX_LISTED] if found else []


def _further_looks(experiment: Experiment, test: MeanTest) -> Planning[None]:
    for look, next_look in pairwise(test.looks):
        if test.passes_at(look) or not test.goes_on(look, next_look):
            return
        yield from _side_by_side(experiment, test.at(look), test.at(next_look))


def _side_by_side(experiment: Experiment, have: Depths, wanted: Depths) -> Planning[None]:
    """In blocks that each hold a like share of the cases, with the base first in every other one."""
    owed = [case for case, depth in wanted.items() for _ in range(depth - have.get(case, 0))]
    is_holdout = not experiment.targets
    blocks, depths = HOLDOUT_BLOCKS if is_holdout else BLOCKS, Counter(have)
    for block in range(blocks):
        depths.update(cases := owed[block::blocks])
        # A candidate's error can be held against it only once the base has scored that case.
        base_first = block % 2 == 0 or (is_holdout and not all(experiment.base.rollouts[case] for case in cases))
        yield from _on_both_sides(experiment, {case: depths[case] for case in cases}, base_first)


def _on_both_sides(experiment: Experiment, depths: Depths, base_first: bool = True) -> Planning[None]:
    sides = [experiment.base] if experiment.is_baseline else [experiment.base, experiment.candidate]
    return ensure_samples(*((samples, depths) for samples in (sides if base_first else reversed(sides))))
