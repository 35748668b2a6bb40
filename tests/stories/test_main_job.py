"""From a Focus issue to a Draft PR."""

import json

import pytest

from tests.support.hosts import git
from tests.support.story import Act, contract, fixes, sets

ATTEMPT = ["candidate", "tests", "challenger", "candidate_gate"]
OFFER = ["confirmation", "draft_pr"]


@pytest.mark.parametrize("on", ["local", "github"])
def test_two_attempts_climb_to_a_draft_and_a_repeat_pays_for_nothing(tell, on):
    story = tell(on)
    story.add("tests")
    story.luigi()
    assert story.timeline() == ["baseline", *ATTEMPT, *ATTEMPT, *OFFER]
    gates = [(c["outcome"], c["artifact"]["promoted"]) for c in story.checkpoints("candidate_gate")]
    assert gates == [("candidate_rejected", True), (None, True)]
    assert [c["outcome"] for c in story.checkpoints("confirmation")] == ["candidate_accepted"]
    assert story.turns[1].sources["src/T-1"] == "1\n", "the second attempt starts from the first"
    assert "### Attempt 1" in story.turns[1].brief and "+++ b/src/T-1" in story.turns[1].brief
    assert story.paid == (2, 16) and story.checks == ["tests"] * 3
    check_the_pr_holds_the_validated_tree(story)
    check_a_repeat_pays_for_nothing(story)


def check_the_pr_holds_the_validated_tree(story):
    [pr] = story.host.pull_requests()
    validated = story.checkpoints("candidate")[-1]["candidate_sha"]
    assert pr.draft and pr.head == f"focus/{story.issue}/pr-1" and f"Refs #{story.issue}" in pr.body
    assert story.git("rev-parse", f"{pr.head}^{{tree}}") == story.git("rev-parse", f"{validated}^{{tree}}")
    assert story.git("rev-list", "--count", f"main..{pr.head}") == "1"
    assert f"focus/{story.issue}/attempt-2-{validated[:12]}" in story.branches()
    assert "[skip ci]" in story.git("log", "-1", validated) and "skip ci" not in story.git("log", "-1", pr.head)


def check_a_repeat_pays_for_nothing(story):
    before = story.comments(), story.git("for-each-ref"), story.paid
    story.lose_disk()
    assert "waiting for review" in story.luigi()
    assert (story.comments(), story.git("for-each-ref"), story.paid) == before
    assert len(story.host.pull_requests()) == 1
    assert "4 verdicts" in story.focus("replay")
    status = story.status()
    assert (status["state"], status["spend"]["rollouts"], status["spend"]["usd"]) == ("awaiting_review", 16, 0.66)
    assert [attempt["promoted"] for attempt in status["attempts"]] == [True, True]


def test_other_gaps_and_non_blocking_regressions_head_the_pr_and_do_not_block_it(tell):
    story = tell(targets=["T-1"])
    story.script = [sets({"T-1": 1, "K-1": "1.0"})]
    story.judge = lambda case, value: {"case": case, "scores": {"right": float(value), "tone": value != "1.0"}}
    story.luigi()
    assert [c["outcome"] for c in story.checkpoints("challenger")] == ["gaps_found"]
    head, _, rest = story.host.pull_requests()[0].body.partition("Before and after")
    assert "regression" in head and "K-1" in head and "tone" in head and "T-1" in rest


def test_a_blocking_regression_keeps_the_pr_shut_and_a_spent_budget_exits_zero(tell):
    story = tell(targets=["T-*"], budget={"attempts": 1})
    story.script = [sets({"T-1": 1, "T-2": 1, "K-1": 0}), fixes("K-1")]
    assert "budget.attempts" in story.luigi()
    assert story.timeline() == ["baseline", *ATTEMPT, "stop", "confirmation"] and not story.host.pull_requests()
    story.push({"README": "main moves"})
    paid = story.paid
    story.run()
    assert story.paid == paid and story.status()["state"] == "budget_spent"
    story.edit(targets=["T-*"], budget={"attempts": 2})
    story.run()
    assert story.turns[1].context["failing"][0]["regressed"] and len(story.host.pull_requests()) == 1


def test_no_regression_blocks_both_verdicts(tell):
    story = tell(budget={"attempts": 1}, gate={"no_regression": True})
    story.script = [sets({"T-1": 1, "T-2": 1, "K-1": 0})]
    story.run()
    [gate] = story.checkpoints("candidate_gate")
    assert gate["artifact"]["verdict"]["gain"] > 0 and not gate["artifact"]["promoted"]


def test_a_base_that_meets_the_focus_needs_no_agent_until_a_person_acts(tell):
    story = tell(targets=["K-*"])
    assert "ready_to_close" in story.run()
    assert [c["outcome"] for c in story.checkpoints("candidate_gate")] == ["no_candidate"]
    story.push({"src/K-1": "0\n"})
    story.run()
    assert story.paid == (0, 8) and story.status()["state"] == "criteria_met"
    story.focus("resume")
    story.run()
    assert len(story.host.pull_requests()) == 1


def test_no_change_and_a_tree_already_judged_cost_no_rollout(tell):
    story = tell(budget={"attempts": 4})
    story.script = [sets({"K-1": 0}), sets({"K-1": 0}), Act(report={"status": "done"}), Act(report={"status": "done"})]
    story.run()
    assert [c["outcome"] for c in story.checkpoints("candidate")] == [None, "candidate_rejected", *["no_candidate"] * 2]
    assert story.paid == (4, 8) and story.status()["stall"] == 2
    assert [entry["attempt"] for entry in story.turns[3].context["ledger"]] == [1, 2]


@pytest.mark.parametrize("on", ["local", "github"])
def test_a_rename_deletion_binary_mode_and_non_ascii_name_are_pushed_as_tested(tell, on):
    files = {
        "src/old.txt": "moved\n",
        "src/gone.txt": "x\n",
        "src/tool.sh": "true\n",
        ".gitattributes": "* text=auto\n",
    }
    story = tell(on, files={**files, ".gitignore": "*.log\n"})
    story.add("tests")
    listing = "find src -type f ! -name '*.log' ! -name '*.pyc' | xargs git hash-object --no-filters;"
    listing += "find src -type f -perm -100"
    story.tests = lambda _: {"shell": listing}
    edits = (
        "mv src/old.txt src/new.txt; rm src/gone.txt; printf '\\0\\377\\r\\n' > src/logo.bin; chmod +x src/tool.sh;"
        "printf 'a\\r\\nb\\r\\n' > src/票据é.txt; echo > src/a.log; mkdir src/__pycache__; touch src/__pycache__/x.pyc;"
    )
    story.script = [Act(fixes("T-1", "T-2").write, shell=edits + listing)]
    story.run()
    head = story.host.pull_requests()[0].head
    status = story.git("-c", "core.quotepath=off", "diff", "--name-status", "main", head).split("\n")
    assert sorted(status) == sorted(
        [
            "M\tsrc/T-1",
            "M\tsrc/T-2",
            "D\tsrc/gone.txt",
            "A\tsrc/logo.bin",
            "R100\tsrc/old.txt\tsrc/new.txt",
            "M\tsrc/tool.sh",
            "A\tsrc/票据é.txt",
        ]
    )
    pushed = [line.split() for line in story.git("ls-tree", "-r", head, "src").split("\n")]
    expected = sorted([*(line[2] for line in pushed), *(line[3] for line in pushed if line[0] == "100755")])
    agent, tested = story.saw[1:]
    assert sorted(agent.output.split()) == sorted(tested.output.split()) == expected and "src/tool.sh" in expected


def test_no_active_focus_and_strangers_issues_exit_zero(tell):
    story = tell("github")
    story.edit(status="blocked")
    stranger = story.host.open_issue(contract(), author="stranger")
    story.host.open_issue("```yaml\nfocus: [\n```", author="stranger")
    story.host.open_issue(contract(), labelled=False)
    output = story.luigi()
    assert "No Focus is active" in output and f"Issue {stranger} is ignored" in output
    assert story.status()["state"] == "no_active_focus"
    assert story.paid == (0, 0) and not any(request.is_write for request in story.host.requests)


def test_two_active_issues_and_malformed_ones_are_named(tell):
    story = tell()
    other = story.host.open_issue(contract())
    output = story.luigi(ok=False)
    assert f"issue {story.issue} " in output and f"issue {other} " in output and "status: blocked" in output
    story.host.edit_issue(other, contract(status="blocked", target=["T-1"]))
    output = story.run(ok=False)
    assert f"Issue {other} " in output and "line 8" in output and "Did you mean `targets`" in output
    assert story.paid == (0, 0) and not story.comments()


@pytest.mark.parametrize(
    ("focus", "said", "rollouts"),
    [
        ({"targets": ["X-*"]}, "X-* matches no case", 0),
        ({"holdout": ["H-*"]}, "H-* matches no case", 0),
        ({"targets": ["K-1"], "holdout": ["K-*"]}, "held out", 0),
        ({"blocking": ["rihgt"]}, "The criteria are: right", 4),
    ],
)
def test_what_matches_nothing_is_a_contract_error_and_is_not_paid_for_twice(tell, focus, said, rollouts):
    story = tell(**focus)
    assert said in story.run(ok=False) and said in story.run(ok=False)
    assert story.timeline() == ["contract"] and story.paid == (0, rollouts)


def test_a_forged_checkpoint_does_not_count_whoever_posts_it(tell):
    source = tell("github", targets=["K-*"])
    source.run()
    story = tell("github")
    story.host.post(story.issue, "\n".join(comment.body for comment in source.comments()), author="stranger")
    story.host.post(story.issue, '<!-- focus-checkpoint {"v":1,"stage":"draft_pr"} -->')
    story.run()
    assert story.paid == (2, 16)
    assert story.focus("replay").count("does not count") == 5


def test_an_idle_run_writes_nothing_and_stays_within_eight_requests(tell):
    story = tell("github")
    story.run()
    story.host.requests.clear()
    story.luigi()
    assert len(story.host.requests) <= 8 and not any(request.is_write for request in story.host.requests)


def test_a_run_stops_before_the_comment_cap(tell):
    story = tell("github")
    story.host.post_many(story.issue, ["+1"] * 2450, author="stranger")
    assert "2,500" in story.run(ok=False) and story.paid == (0, 0)


def test_evaluate_and_dry_run_write_nothing_and_a_measurement_is_imported_once(tell):
    story = tell("github", cases={"T-1": 0, "N-1": 0.5, "N-2": 0.5, "K-1": 1}, targets=["T-1"], budget={"attempts": 0})
    story.settings["evaluator"]["deterministic"] = False
    output = story.focus("evaluate", "--output", "base.json", "--trials", 8)
    assert "gaps_found" in output and "2 of 4 cases changed between rollouts" in output
    assert "+++ b/src/T-1" in story.focus("run", "--dry-run") and len(story.turns) == 1
    assert not any(request.is_write for request in story.host.requests)

    paid = story.paid
    story.focus("import-baseline", "base.json")
    assert "already holds" in story.focus("import-baseline", "base.json")
    story.later(hours=48)
    story.run()
    assert story.paid == paid and story.timeline() == ["baseline", "stop"]
    story.focus("replay")

    file = story.folder / "base.json"
    story.settings["evaluator"]["env"] = {"JUDGE": "another"}
    assert "other commands or cases" in story.focus("import-baseline", file, ok=False)
    story.push({"README": "main moves"})
    assert "another base" in story.focus("import-baseline", file, ok=False)
    file.write_text(json.dumps({"rollouts": []}))
    assert "not a measurement" in story.focus("import-baseline", file, ok=False)


def test_a_base_with_a_submodule_symlinks_and_a_name_that_is_not_utf8(tell):
    story = tell()
    (story.clone / "src/alias").symlink_to("K-1")
    (story.clone / "outside").symlink_to("/etc")
    (story.clone / "vendored").mkdir()
    git(story.clone, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},vendored")
    story.push({"src/caf\udce9": "latin\n"}, pull=False)
    story.script = [Act(fixes("T-1", "T-2").write, shell="cat src/alias src/caf*")]
    story.run()
    assert story.saw[0].output == "1\nlatin\n"
    assert story.git("diff", "--name-only", "main", story.host.pull_requests()[0].head).split() == [
        "src/T-1",
        "src/T-2",
    ]


def test_a_dry_run_that_meets_a_run_error_exits_as_a_run_does(tell):
    story = tell()
    story.script = [Act(exit=1)]
    assert "did not finish" in story.focus("run", "--dry-run", ok=False)
    assert story.process.returncode == 30 and not story.comments()
