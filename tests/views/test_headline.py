"""The report's headline in every state, read in a real browser and held against `focus status`."""

import json
import re
from functools import cache
from pathlib import Path

from pipeline.record.archive import Archive
from tests.support.steps import steps_of
from tests.support.story import crashes, fixes
from tests.views.records import archive, show

TESTS = Path(__file__).parents[1]
DOCUMENTED = (TESTS.parent / "docs" / "states.md").read_text().partition("## Errors")[0]
HALF_WAY = "Attempt 1 takes the score from 0.50 to 0.75 (+0.25). A fresh measurement confirms the gain."
MERGED = "PR 2, now merged, took the score from 0.50 to 1.00 (+0.50). A fresh measurement confirms the gain."


def read(tab):
    parts = {part: tab.inner_text(f"#{part}") for part in ("result", "gain", "cost", "to-do")}
    assert "`" not in tab.inner_text("body") and not tab.complaints
    return {**parts, "state": tab.locator("#state code").first.inner_text()}


class Reader:
    def __init__(self, story, tab):
        self.story, self.tab, self.states = story, tab, set()

    def headline(self, *arguments):
        self.story.focus("report", *arguments)
        self.tab.goto((self.story.folder / "focus-report.html").as_uri())
        shown = read(self.tab)
        self.states.add(shown["state"])
        return shown

    def expect(self, state, result, gain, to_do):
        shown, status = self.headline(), self.story.status()
        assert (shown["state"], shown["gain"]) == (state, gain) == (status["state"], status["gain"]["text"])
        assert shown["result"] == status["result"] and shown["result"].startswith(result)
        assert status["goal_met"] == result.startswith("The goal is met")
        assert shown["cost"] == status["budget"]["text"]
        assert to_do in shown["to-do"] and shown["to-do"].startswith(status["to_do"].replace("`", ""))
        return shown

    def from_an_old_export(self):
        """One that holds only the record."""
        self.story.focus("replay", "--export", "export.json")
        export = json.loads((self.story.folder / "export.json").read_text())
        show(self.tab, self.story.folder, Archive.model_validate(export | {"situation": None}))
        return read(self.tab)


def test_the_headline_gives_the_goal_the_gain_the_cost_and_what_to_do_in_every_state(tell, tab):
    story = tell("github", budget={"attempts": 1, "usd": 5})
    story.settings["probe"] = {"command": ["false"]}
    story.script = [fixes("T-1"), crashes(), fixes("T-2")]
    reader = Reader(story, tab)
    reader.expect("working", "Nothing is measured yet", "No gain.", "Run focus run")

    story.run()
    shown = reader.expect("budget_spent", "The goal is not met", HALF_WAY, "Raise budget.attempts")
    assert shown["cost"] == "$0.37 of at most $5.00; 1 of 1 attempt; 12 of 1,000 rollouts"
    assert "focus offer" in shown["to-do"]
    assert reader.from_an_old_export() == shown

    story.edit(budget={"attempts": 4, "usd": 9})
    story.focus("pause")
    shown = reader.expect("paused", "The goal is not met", HALF_WAY, "focus resume")
    assert shown["cost"].startswith("$0.37 of at most $9.00; 1 of 4 attempts"), "today's budget, and not the baseline's"

    story.focus("resume")
    story.run(ok=False)
    story.run()
    reader.expect("waiting", "The goal is not met", HALF_WAY, "Mend the environment")

    story.settings["probe"] = {"command": ["true"]}
    story.run()
    whole_way = "Attempt 2 takes the score from 0.50 to 1.00 (+0.50). A fresh measurement confirms the gain."
    reader.expect(
        "awaiting_review", "The goal is met. Attempt 2 meets it, and its PR 2 is not", whole_way, "Review PR 2"
    )

    story.host.merge_pr(2)
    story.host.edit_issue(story.issue, "No contract is left.")
    shown = reader.headline("--issue", "1")
    assert (shown["state"], shown["gain"], shown["to-do"]) == ("no_active_focus", MERGED, "Nothing.")
    assert shown["result"] == "The goal is met. Attempt 2 meets it, and its PR 2 is merged.", "which no run has seen"

    story.edit(budget={"attempts": 4, "usd": 9})
    story.run()
    reader.expect("criteria_met", "The goal is met. The base meets it", MERGED, "status: ready_to_close")
    story.host.close_issue(story.issue)
    assert reader.headline("--issue", "1")["gain"] == MERGED and "The issue is closed" in tab.inner_text("#state")

    declined = tell()
    declined.script = [fixes("T-1", "T-2")]
    declined.run()
    declined.host.close_pr(declined.host.pull_requests()[0].number)
    reader.story = declined
    reader.expect("triage", "The goal is not met. Attempt 1 met it", "No gain. The base scores 0.50.", "focus resume")
    assert reader.states == set(re.findall(r"^\| `(\w+)` \|", DOCUMENTED, re.M))


def test_an_export_of_the_first_version_has_a_headline(tab, tmp_path):
    show(tab, tmp_path, Archive.load(TESTS / "formats" / "record-v1.json"))
    shown = read(tab)
    assert shown["state"] == "awaiting_review" and shown["result"].startswith("The goal is met. Attempt 2")
    assert shown["gain"].startswith("Attempt 2 takes the score") and shown["to-do"].startswith("Review PR")


def test_a_noisy_gain_is_called_an_estimate_and_is_no_mean_of_the_cases_picked(tab, tmp_path):
    base = {f"C-{n}": [int(n >= 2)] for n in range(10)}
    show(tab, tmp_path, archive(base, [{"scores": {"C-0": [1], "C-1": [0]}, "gain": 0.1, "margin": 0.05}]))
    gain = read(tab)["gain"]
    assert "from 0.80 to about 0.90 (+0.10)" in gain and "estimate" in gain


def test_a_noisy_goal_is_not_called_met_before_its_confirmation_whose_figures_then_lead(tell, tab):
    targets = [f"T-{n}" for n in range(16)]  # with few, a confirmation takes many more launches
    cases = {**dict.fromkeys(targets, 0), "N-1": 0.5, "H-1": 1}
    story = tell(cases=cases, targets=["T-*"], holdout=["H-*"], gate={"mode": "strict"})
    story.settings["evaluator"]["deterministic"] = False
    story.script = [fixes(*targets)]
    is_judged = cache(lambda launch: "candidate_gate" in steps_of(story))
    story.judge = lambda case, value: story.kill() if is_judged(len(story.launches)) else story.score(case, value)
    story.run(ok=False)
    reader = Reader(story, tab)
    shown = reader.headline()
    assert shown["result"].startswith("The goal is not confirmed yet. Attempt 1 seems") and "estimate" in shown["gain"]

    story.judge = story.score
    story.run()
    [checkpoint] = story.checkpoints("confirmation")
    fresh = {figure["group"]: figure for figure in checkpoint["artifact"]["result"]["scores"]}["visible"]
    before, after, change = (fresh[part] for part in ("before", "after", "change"))
    figures = f"from {before['value']:.2f} to {after['value']:.2f} ({change['value']:+.2f} ± {change['margin']:.2f})"
    gain = f"Attempt 1 takes the score {figures}. A fresh measurement confirms the gain."
    reader.expect("awaiting_review", "The goal is met", gain, "Review PR")
    assert tab.inner_text("#attempt-1 .figure").startswith(f"{after['value']:.2f} ± {after['margin']:.2f}")
    assert "1 holdout case" in tab.text_content("#attempt-1 .scores") and tab.locator("#scores rect.fresh").count() == 1
    seen = re.search("that the agent [a-z ]+", tab.inner_text(".figures"))[0]
    assert f"1 case {seen}." in story.host.pull_requests()[0].body


def test_a_base_that_passed_by_luck_does_not_meet_the_goal(tell, tab):
    story = tell(cases={"T-1": 0}, budget={"attempts": 0})
    story.settings["evaluator"]["deterministic"] = False
    story.judge = lambda case, value: story.score(case, value if story.comments() else 1)
    story.run()
    assert Reader(story, tab).headline()["result"].startswith("The goal is not met")
    assert tab.locator("#lineage summary strong").all_inner_texts()[:2] == ["Baseline", "The base is not confirmed"]
