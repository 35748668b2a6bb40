"""An issue's page after many attempts: one status comment, few others, and no branch of a rejected attempt."""

import os
from collections import Counter

import pytest

from tests.support.hosts import git, gitea_host, gitea_server
from tests.support.story import Act, fixes, sets

QUEUES = ["refunds", "invoices", "shipping", "returns", "passwords"]
CASES = {**{f"{queue}-{n}": 0 for queue in QUEUES for n in (1, 2)}, **{f"faq-{n}": 1 for n in range(10)}}


def routes(queue, summary):
    return fixes(f"{queue}-1", f"{queue}-2", summary=summary)


TEN_ATTEMPTS = [
    routes("refunds", "Ask the ledger before the FAQ for refunds."),
    sets({"prompt": 1}, summary="Reword the system prompt."),
    routes("invoices", "Treat receipt and bill as invoice."),
    sets({"faq-1": 0, "faq-2": 0}, summary="Drop the FAQ fallback."),
    sets({"prompt": 2}, summary="Add two examples to the prompt."),
    routes("shipping", "Look up tracking numbers in the carrier's API."),
    sets({"returns-1": 1, "faq-3": 0, "faq-4": 0}, summary="Send every complaint to returns."),
    routes("returns", "Match the order's date against the return window."),
    sets({"prompt": 3}, summary="Lower the temperature."),
    routes("passwords", "Route sign-in trouble to the account service."),
]


def comments_of_each_attempt(story):
    firsts = [each.body.rpartition('"attempt":')[2].partition(",")[0] for each in story.comments()]
    return Counter(map(int, firsts))


@pytest.mark.presets
def test_ten_attempts_on_gitea_leave_a_page_that_leads_with_where_things_stand(tell, tab):
    """With FOCUS_TEST_SCREENSHOT set to a file's name, it also makes the README's picture."""
    with gitea_server() as server, gitea_host(server) as host:
        story = tell(host, cases=CASES, goal="Route every ticket to the right source.", budget={"usd": 20})
        story.script = list(TEN_ATTEMPTS)
        story.run()
        assert comments_of_each_attempt(story) == {0: 1, **dict.fromkeys(range(1, 11), 2)}
        kept = [1, 3, 6, 8, 10]
        assert sorted(int(name.split("-")[1]) for name in story.branches() if "attempt" in name) == kept
        host.call("PATCH", "", private=False)
        tab.goto(f"{server.url}{host.path.removeprefix('/repos')}/issues/1")
        status = tab.locator(".timeline-item.comment").nth(1)
        text = status.inner_text()
        assert (
            "The goal is met" in text and "Review PR 2" in text and "$4.90 of at most $20.00; 10 of 10 attempts" in text
        )
        assert status.locator("tbody tr").count() == 10
        status.frame_locator("iframe").locator("svg .bar-plot-0 rect").nth(10).wait_for()
        if file := os.environ.get("FOCUS_TEST_SCREENSHOT"):
            status.locator(".comment-container").screenshot(path=file)
        assert "replays clean" in story.focus("replay")


@pytest.mark.parametrize("on", ["local", "github"])
def test_the_status_comment_is_edited_in_place_and_comes_back_and_a_persons_branch_stays(tell, on):
    story, during = tell(on, budget={"attempts": 3}), []
    story.add("tests")
    if on == "github":
        story.host.post(story.issue, "<!-- focus-status -->\nNot ours.", author="stranger")

    def ours():
        return [each for each in story.host.comments(story.issue) if "Updated 20" in each.body]

    def take_over(sources):
        if "mine" in sources:
            [branch] = [name for name in story.branches() if "attempt-2" in name]
            git(story.clone, "push", "-qf", story.host.git_url, f"main:refs/heads/{branch}")
        return {}

    story.tests = take_over
    story.script = [Act({"src/junk": "1"}, then=lambda: during.extend(ours())), sets({"mine": 1}), fixes("T-1")]
    story.run()
    [first], [last] = during, ours()
    assert "A run is at work" in first.body and "Ask first for attempt 1" in first.body
    assert last.id == first.id and "`budget_spent`" in last.body and "focus-checkpoint" not in last.body
    assert comments_of_each_attempt(story)[1] == comments_of_each_attempt(story)[2] == 3
    assert sorted(name.split("-")[1] for name in story.branches()) == ["2", "3"]

    story.host.delete_comment(story.issue, last.id)
    paid = story.paid
    story.lose_disk()
    story.run()
    [again] = ours()
    assert again.body.partition("Updated")[0] == last.body.partition("Updated")[0] and story.paid == paid
    before = story.host.comments(story.issue), story.git("for-each-ref")
    story.run()
    assert (story.host.comments(story.issue), story.git("for-each-ref")) == before
    story.focus("pause")
    assert "`paused`" in ours()[0].body and "replays clean" in story.focus("replay")
