"""Markup in a case id, feedback or summary, as a real browser shows it."""

import threading

import pytest

from pipeline.core.checkpoint import STAGE_ORDER
from tests.support.gitea import eventually
from tests.support.hosts import gitea_host, gitea_server
from tests.support.luigid import luigid
from tests.support.story import Act, fixes

IMAGE = "<img src=x id=planted onerror=window.ran=1>"
CASE = f"T {IMAGE} `a|b` **bold** @stranger fixes #1"
FORGED = '<!-- focus-checkpoint {"stage":"draft_pr"} -->'
TEXT = (
    f"</script></details></pre>{IMAGE}<script>window.ran=1</script>\n```\n{FORGED}\n"
    "@stranger Closes #1 ![planted](x) [planted](x) {{ 7 * 7 }}"
)


def marked_up(tell, on="local"):
    story = tell(on, cases={CASE: 0, "K-1": 1}, goal=f"Fixes #1 for @stranger {IMAGE}")
    story.script = [fixes(CASE, summary=TEXT)]
    story.script[0].write[f"src/{CASE}.txt"] = TEXT
    story.judge = lambda case, value: {**story.score(case, value), "feedback": TEXT}
    return story


def text_of(tab, selector):
    """What the page says there, once it is known that nothing in it became an element or ran."""
    assert not tab.locator("[id$=planted], img[alt=planted], a:text-is('planted'), strong:text-is('bold')").count()
    assert tab.evaluate("window.ran") is None
    return "\n".join(tab.locator(selector).all_text_contents()).replace("\u2060", "")


def test_in_the_report(tell, tab):
    story = marked_up(tell)
    story.run()
    story.focus("report")
    tab.goto(url := (story.folder / "focus-report.html").as_uri())
    tab.locator("#heatmap .fail button").click()
    assert IMAGE in text_of(tab, "h1") and CASE in text_of(tab, "#heatmap th")
    assert " ".join(TEXT.split()) in text_of(tab, "#cell") and TEXT in text_of(tab, ".said")
    assert FORGED in text_of(tab, ".diff")
    assert (tab.asked, tab.complaints) == ([url], [])
    tab.evaluate("markup => document.body.insertAdjacentHTML('beforeend', markup)", IMAGE)
    tab.wait_for_timeout(500)
    assert tab.evaluate("window.ran") is None and tab.complaints, "the page's policy would stop it too"


def test_on_gitea_where_it_also_mentions_nobody_closes_nothing_and_forges_nothing(tell, tab):
    with gitea_server() as server, gitea_host(server) as host:
        story = marked_up(tell, host)
        story.run()
        assert story.timeline() == list(STAGE_ORDER)
        assert "Ignored" not in story.focus("replay")
        host.call("PATCH", "", private=False)
        site = server.url + host.path.removeprefix("/repos")
        for path in ("issues/1", "pulls/2"):
            tab.goto(f"{site}/{path}")
            cells = text_of(tab, ".markup td")
            assert CASE in cells.split("\n") and TEXT in text_of(tab, ".markup pre")
            assert not tab.locator(".markup a[href$='/stranger'], .issue-title a[href$='/stranger']").count()
        assert IMAGE in text_of(tab, ".markup blockquote")

        host.merge_pr(2)
        # Gitea acts on these in the background. Once it has acted on later ones, it has passed over the earlier.
        other = host.open_issue("For @stranger", labelled=False)
        story.host.call("POST", "/contents/last.txt", content="eA==", message=f"Closes #{other}")
        eventually(lambda: host.call("GET", f"/issues/{other}")["state"] == "closed", "closed an issue")
        eventually(lambda: server.call("GET", "/notifications", "stranger"), "told of a mention")
        [heard] = server.call("GET", "/notifications", "stranger")
        assert heard["subject"]["url"].endswith(f"/{other}") and host.call("GET", "/issues/1")["state"] == "open"


@pytest.fixture
def scheduler(tmp_path):
    with luigid(tmp_path / "luigid") as url:
        yield url


def open_status(tab, scheduler, family):
    """Opens the task's status line, and waits for the refresh in which luigid treats it as HTML."""
    tab.goto("about:blank")
    tab.goto(f"{scheduler}/static/visualiser/index.html")
    row = tab.locator("#taskTable tr").filter(has=tab.locator(f"td:text-is('{family}')")).first
    with tab.expect_response(lambda response: "get_task_progress_percentage" in response.url):
        row.locator(".statusMessage").click()
    tab.wait_for_timeout(1000)
    return row


def test_luigid_shows_each_stage_with_its_progress_status_and_checkpoint(tell, tab, scheduler):
    story = tell("github")
    story.script, story.one_by_one = [fixes("T-1", "T-2")], True
    reached, go = threading.Event(), threading.Event()

    def judge(case, value):
        if story.turns and not reached.is_set():
            reached.set()
            go.wait(300)
        return story.score(case, value)

    story.judge = judge
    run = story.start("--module", "pipeline", "DraftPR", "--scheduler-url", scheduler, module="luigi")
    try:
        assert reached.wait(300)
        row = open_status(tab, scheduler, "Challenger")
        assert "RUNNING" in row.inner_text() and "issue=1, round=1, attempt=1" in row.inner_text()
        assert "digest" not in row.inner_text() and "0 of 4" in text_of(tab, "#statusMessageModal pre")
    finally:
        go.set()
    assert run.wait(300) == 0, run.communicate()
    urls = {
        stage: c.url
        for c in story.comments()
        for stage in ("challenger", "candidate_gate")
        if f'"stage":"{stage}"' in c.body
    }
    row = open_status(tab, scheduler, "Challenger")
    assert row.locator("a[target=_blank]").get_attribute("href") == urls["challenger"]
    assert tab.inner_text("#statusMessageModal .progress-bar").strip() == "100%"
    open_status(tab, scheduler, "CandidateGate")
    status = text_of(tab, "#statusMessageModal pre")
    assert status.startswith("Attempt 1 is due to be confirmed") and status.endswith("/issues/1")


def test_on_luigid(tell, tab, scheduler):
    story = tell()
    story.script = [Act({IMAGE: "x"}, report={"status": "done"})]
    assert IMAGE in story.luigi("--scheduler-url", scheduler, ok=False)
    open_status(tab, scheduler, "Candidate")
    assert "breaks the policy" in text_of(tab, "#statusMessageModal pre") and IMAGE in text_of(
        tab, "#statusMessageModal pre"
    )
