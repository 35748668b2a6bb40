"""Comments and the PR's body: what they say first, and how large they can get."""

import pytest

from tests.support.story import Act, fixes, sets

LIMIT = 60_000


def test_the_pr_gives_the_verdict_then_follow_ups_then_figures_and_folds_the_rest(tell):
    story = tell(cases={"T-1": 0, "K-1": 1, "K-2": 0, "H-1": 0}, targets=["T-*"], holdout=["H-*"])
    story.script = [sets({"T-1": 1, "K-1": "1.0", "H-1": 1}, summary="Ask the ledger first.")]
    story.judge = lambda case, value: {"case": case, "scores": {"right": float(value), "tone": value != "1.0"}}
    story.run()
    body = story.host.pull_requests()[0].body
    in_order = [
        "**The goal is met: the target `T-1` passes `right`.** Refs #1",
        "### Look at this first",
        "1 confirmed regression",
        "| `K-1` | `tone` | 1.00 | 0.00 |",
        "**Holdout:** the score goes from 0.00 to 1.00 (+1.00) on 1 case that the agent may have been able to read",
        "**Tests:** none ran",
        "Other cases still failing: `K-2`.",
        "Passing, but short on a criterion that does not block: `K-1`.",
        "| `right` (blocking) | 1 target | 0.00 | 1.00 | +1.00 |",
        "| `tone` | 2 other cases | 1.00 | 0.50 | -0.50 |",
        "<details>",
        "Ask the ledger first.",
    ]
    places = [body.index(part) for part in in_order]
    assert places == sorted(places) and places[0] == 0
    assert all(comment.body.startswith("**") for comment in story.comments())


def longest(letter, number):
    """As long as an id can be that the story's evaluator can still look up as a path."""
    part = letter * (240 // len(letter.encode()))
    return f"{number:02}/" + "/".join([part] * 16)[: min(1990, 16 * len(part))]


@pytest.mark.parametrize("letter", ["@", "😀"])
def test_every_comment_and_the_pr_fit_with_the_longest_ids_and_text(tell, letter):
    story, text = tell(targets=["00/*", "01/*"]), letter * 5000
    cases, paths = ([longest(letter, n) for n in range(count)] for count in (60, 30))
    story.push({"evals/cases.txt": "".join(f"{case}\n" for case in cases)})
    story.settings["policy"]["max_files"] = 40
    story.script = [
        Act({f"evals/{path[:230]}x": "x" for path in paths}, report={"status": "done", "summary": text}),
        fixes("junk", *(f"{path[:230]}x" for path in paths), summary=text),
    ]

    def judge(case, value):
        number, patched = int(case[:2]), story.launches[-1].patched
        right = patched if number < 30 else not patched if number < 45 else True
        others = {longest(letter, n): not patched for n in range(12)}
        return {"case": case, "scores": {"right": right, **others}, "feedback": text}

    story.judge = judge
    story.edit(
        targets=["00/*", "01/*"],
        blocking=["right"],
        goal=text[:4000],
        gate={"draft_on_improvement": True},
        budget={"attempts": 1},
    )
    story.run(ok=False)
    story.run()
    [pr] = story.host.pull_requests()
    assert "Partial" in pr.body and "regression" in pr.body and len(pr.title) < 256
    sizes = [len(body.encode()) for body in (pr.body, *(comment.body for comment in story.comments()))]
    assert max(sizes) < LIMIT, sizes
    assert "replays clean" in story.focus("replay")
