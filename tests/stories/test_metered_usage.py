"""What gateways count during a confirmation reaches the PR."""

import pytest


@pytest.mark.parametrize("prices", [None, {"input": 0, "output": 1000}])
def test_the_pr_gives_the_tokens_that_a_gateway_counted(tell, prices):
    story = tell(cases={"T-1": 0})
    story.settings["gateways"]["story"]["prices"] = prices

    def judge(case, value):
        story.metered = {"usage": {"output_tokens": 400 if value == "1" else 100}}
        return story.score(case, value)

    story.judge = judge
    story.run()
    [pull_request] = story.host.pull_requests()
    assert "from 100 to 400" in pull_request.body
    assert ("from $0.10 to $0.40" in pull_request.body) == bool(prices)
    story.focus("replay")
