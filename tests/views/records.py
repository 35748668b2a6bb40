"""Records written directly, for sizes and samplings that would take a story too long to reach."""

from pipeline.core.artifacts import Baseline, Candidate, Gate, StoredObject
from pipeline.core.checkpoint import Checkpoint, Scope
from pipeline.core.contract import Focus
from pipeline.core.gate.verdict import Verdict
from pipeline.core.manifest import CaseManifest
from pipeline.core.rollouts import Rollout
from pipeline.core.scores import mean
from pipeline.forge.base import Comment
from pipeline.record import layout
from pipeline.record.archive import Archive
from pipeline.render.html import page

BASE = "b" * 40


def show(tab, folder, record, anchor=""):
    (file := folder / "report.html").write_text(page(record), encoding="utf-8")
    tab.goto(file.as_uri() + anchor)
    return file


def verdict(gain=0.0, margin=0.0):
    rest = {"gate": "0", "met": False, "finding": "gaps_found", "regressions": (), "regression_count": 0}
    return Verdict(promoted=gain > margin, gain=gain, margin=margin, reason="not_met", **rest)


def archive(base, attempts=(), deterministic=False, url="https://forge.invalid/comment"):
    """`base` and each attempt's `scores` map a case to its rollouts' scores, where None is an error."""
    focus = Focus(focus=1, status="active", goal="Route every ticket.", blocking=("right",))
    rest = {"deterministic": deterministic, "holdout": (), "scorer": ()}
    manifest = CaseManifest(focus=focus, cases=dict.fromkeys(base, ""), targets=tuple(base), **rest).model_dump_json()
    stored, scope = (
        StoredObject(id=layout.object_id(manifest.encode()), published=True),
        Scope(1, focus.digest, BASE, "e" * 64),
    )
    score = mean(mean(values) for values in base.values())
    first = Baseline(
        round="r", programs="f" * 64, manifest=stored, cases=len(base), held_out=0, score=score, verdict=verdict()
    )
    log, rollouts, parent = [Checkpoint.make(scope, first)], [_rollouts(0, BASE, base)], BASE
    for number, attempt in enumerate(attempts, 1):
        sha, given = f"{number:040x}", verdict(attempt.get("gain", 0.0), attempt.get("margin", 0.0))
        gate = Gate(promoted=given.promoted, verdict=given, offer_sha=sha if given.promoted else None)
        log.append(Checkpoint.make(scope, Candidate(parent_sha=parent, tree=sha), number, candidate_sha=sha))
        log.append(Checkpoint.make(scope, gate, number, candidate_sha=sha, outcome="candidate_rejected"))
        rollouts.append(_rollouts(number, sha, attempt["scores"]))
        parent = gate.offer_sha or parent
    files = {layout.numbered("log", at): checkpoint.text() for at, checkpoint in enumerate(log)}
    files |= {layout.numbered(layout.rollouts_folder("r"), at): text for at, text in enumerate(rollouts)}
    files[layout.object_path(stored.id)] = manifest
    comments = [Comment(at, checkpoint.line(), "bot", url) for at, checkpoint in enumerate(log)]
    return Archive(issue=1, login="bot", comments=comments, files=files, trees={})


def _rollouts(attempt, sha, scores):
    return "\n".join(
        Rollout(
            attempt=attempt,
            purpose="gate",
            batch=0,
            sha=sha,
            case=case,
            scores=None if score is None else {"right": score},
            feedback="" if score == 1 else f"Attempt {attempt} sent {case} astray.\n" * 20,
        ).model_dump_json(exclude_defaults=True)
        for case, values in scores.items()
        for score in values
    )
