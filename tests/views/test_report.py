"""`focus report`, read in a real browser."""

import random

import pytest

from pipeline.render.html.timeline import Timeline
from tests.support.story import crashes, fixes, sets
from tests.views.records import archive, show


def states(tab, case):
    row = tab.locator("#heatmap tbody tr", has_text=case)
    return row.locator("td").evaluate_all("cells => cells.map(cell => cell.className)")


def levels(record):
    return [column.level for column in Timeline(record, lambda *_: None).columns]


def test_the_report_tells_the_whole_search_and_an_export_gives_the_same_page_offline(tell, tab):
    story = tell("github", cases={"T-1": 0, "T-2": 0, "K-1": 1, "H-1": 0}, holdout=["H-*"])
    story.script = [sets({"K-1": 0}), fixes("T-1", summary="Ask the ledger first."), crashes(), fixes("T-2")]
    story.run(ok=False)
    story.push({"README.md": "Moved.\n"})
    story.run()
    assert "focus-report.html" in story.focus("report")
    story.focus("replay", "--export", "export.json")
    story.lose_disk()
    story.host.requests.clear()
    story.focus("report", "--from", "export.json", "--output", "offline.html")
    file = story.folder / "offline.html"
    assert not story.host.requests and file.read_text() == (story.folder / "focus-report.html").read_text()
    assert "H-1" not in file.read_text() and str(story.folder) not in file.read_text()

    tab.goto(file.as_uri())
    assert (tab.asked, tab.complaints) == ([file.as_uri()], [])
    assert tab.locator("#lineage summary strong").all_inner_texts() == [
        "Baseline",
        "Attempt 1 was rejected",
        "Attempt 2 was promoted",
        "Attempt 3 is unfinished",
        "Baseline",
        "Attempt 4 was promoted",
        "Attempt 5 meets the Focus",
        "Draft PR opened",
    ]
    assert tab.locator("#lineage .figure").all_inner_texts() == ["0.33", "0.00", "0.67", "", "0.33", "0.67", "1.00"]
    assert tab.locator("#lineage mark").all_inner_texts() == ["1 error", "new base"]
    assert "from the base, rebasing attempt 2" in tab.inner_text("#attempt-4 summary")
    assert states(tab, "K-1") == ["pass", "fail", "pass", "pass", "pass", "pass"]
    check_the_attempts(tab)
    whole = tab.text_content(".draft_pr .diff")
    assert "b/src/T-1" in whole and "b/src/T-2" in whole
    assert tab.get_attribute("#to-do a", "href") == story.host.pull_requests()[0].url
    assert f"at least ${story.status()['spend']['usd']:.2f}" in tab.inner_text(".figures"), "the crash had no price"


def check_the_attempts(tab):
    tab.click("#scores a[href='#attempt-2'] circle")
    tab.wait_for_selector("#attempt-2[open]")
    second = tab.inner_text("#attempt-2")
    assert (
        "Ask the ledger first." in second and "+++ b/src/T-1" in second and "1 agent turn, 3 rollouts, $0.28" in second
    )
    assert "Newly passing against the base: T-1." in second
    assert "Newly failing against the base: K-1." in " ".join(tab.text_content("#attempt-1").split())
    tab.click("#attempt-2 .changed button")
    assert tab.locator("#heatmap tbody th").all_inner_texts() == ["T-1"]
    assert "Segmentation fault" in tab.text_content("#attempt-3")


def test_an_empty_record_says_so_and_unpublished_text_stays_out(tell, tab):
    story = tell("github", private=False)
    story.focus("report")
    assert "Nothing is measured yet" in (story.folder / "focus-report.html").read_text()
    story.script = [crashes(), fixes("T-1", "T-2", summary="A private thought.")]
    story.run(ok=False)
    story.run()
    story.focus("report")
    text = (story.folder / "focus-report.html").read_text()
    assert "Draft PR opened" in text
    assert not any(private in text for private in ("wrong queue", "private thought", "Segmentation"))
    tab.goto((story.folder / "focus-report.html").as_uri())
    tab.locator("#heatmap .fail").first.click()
    assert "Its feedback was withheld" in tab.inner_text("#panel")


def test_a_damaged_export_is_refused_with_the_fix(tell):
    story, record = tell(), archive({"A": [0]})
    record.files["log/0000/00.jsonl"] = record.files["log/0000/00.jsonl"].replace('"attempt":0', '"attempt":1')
    (story.folder / "export.json").write_text(record.model_dump_json())
    assert "focus replay" in story.focus("report", "--from", "export.json", ok=False)
    assert not (story.folder / "focus-report.html").exists()


def test_the_heatmap_tells_unmeasured_from_failed_by_sign_as_well_as_colour(tab, tmp_path):
    scores = [[1], [1, 0], [0], [None]]
    attempts = [*({"scores": {"A": each}} for each in scores), {"scores": {"B": [1]}}]
    show(tab, tmp_path, archive({"A": [0], "B": [1]}, attempts, url="javascript:alert(1)"))
    assert states(tab, "A") == ["fail", "pass", "part", "fail", "error", "none"]
    buttons = tab.locator("#heatmap tbody tr", has_text="A").locator("button")
    assert buttons.all_inner_texts() == ["✕", "✓", ".50", "✕", "?", "·"]
    buttons.nth(2).click()
    assert tab.locator("#about > :not(pre)").all_inner_texts() == [
        "A, attempt 2",
        "Fails: 0.50 over 2 rollouts. On the base: 0.00.",
        "right: 0.50, below 1 in 1 of 2 rollouts.",
    ]
    assert tab.inner_text("#panel pre").split("\n") == ["Attempt 2 sent A astray."] * 20
    assert not tab.locator("a[href^=javascript]").count()


def test_a_candidate_that_ran_only_its_hardest_cases_is_not_scored_by_their_mean():
    base = {f"C-{n}": [int(n >= 2)] for n in range(10)}
    hardest = {"scores": {"C-0": [1], "C-1": [0]}, "gain": 0.1, "margin": 0.05}
    first, second = levels(archive(base, [hardest]))
    assert (first.score, first.estimated) == (0.8, False)
    assert (second.score, second.estimated) == (pytest.approx(0.9), True) and second.margin > first.margin > 0


@pytest.mark.parametrize(
    ("chances", "rollouts"), [([0.5] * 12, 1), ([0.95] * 12, 1), ([0.1, 0.6, 1] * 4, 6), ([0.7] * 60, 2)]
)
def test_the_interval_holds_the_true_score(chances, rollouts):
    luck, truth = random.Random(1), sum(chances) / len(chances)
    bases = (
        {str(n): [int(luck.random() < p) for _ in range(rollouts)] for n, p in enumerate(chances)} for _ in range(200)
    )
    found = [levels(archive(base))[0] for base in bases]
    assert sum(abs(level.score - truth) <= level.margin for level in found) >= 184  # 95%, less two standard errors
    assert max(level.margin for level in found) < 1.1 / (len(chances) * rollouts) ** 0.5


def test_twenty_thousand_cases_give_a_small_page_in_which_one_case_can_be_found(tab, tmp_path):
    base = {f"case-{n:05}": [n % 2] for n in range(20_000)}
    file = show(tab, tmp_path, archive(base, [{"scores": base | {"case-12345": [0]}, "gain": 0.1}], deterministic=True))
    assert file.stat().st_size < 8_000_000
    assert tab.locator("#heatmap tbody tr").count() == 25 and tab.inner_text("#range") == "1 to 25 of 20,000"
    assert tab.inner_text("#heatmap tbody th") == "case-12345", "what got worse comes first"
    tab.locator("canvas").first.click(position={"x": 5, "y": 90})
    assert tab.inner_text("#range").startswith(("14,9", "15,0"))
    tab.fill("#find", "case-00002")
    tab.locator("#heatmap .fail").first.click()
    assert "only the newest feedback" in tab.inner_text("#panel")
    tab.fill("#find", "CASE-19999")
    assert tab.inner_text("#range") == "1 to 1 of 1" and states(tab, "case-19999") == ["pass", "pass"]
    tab.select_option("#show", "worse")
    assert tab.inner_text("#range") == "No case matches." and not tab.complaints
