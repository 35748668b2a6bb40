"""What an agent can see and run during its turn: `FOCUS_EVIDENCE` and `"$FOCUS_TRY"`."""

import shutil
import sys
import threading

import pytest

from tests.sandbox.test_backends import WRAPPER
from tests.stories.test_real_runners import ASK, priced, with_junit, with_pytest  # noqa: F401
from tests.stories.test_void_launches import NO_RUNTEST
from tests.support.story import CASES, KEY, PYTHON, Act, fixes, gives_up

TRY = 'try() { "$FOCUS_TRY" "$@"; echo "exit $?"; echo ---; }\n'


def trying(script, *fixed):
    """A turn that runs `script`, in which `try` is the command, and then mends these cases."""
    mend = "".join(f"\necho 1 > src/{case}" for case in fixed)
    return Act(shell=TRY + script + mend, report={"status": "done", "cost": 0.25})


def answers(story):
    return next(each for each in story.saw if each.role == "agent").output.split("---\n")


def spend(story):
    return story.status()["spend"]


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock", "wrapper"])
def test_a_try_measures_the_edits_is_paid_for_and_enters_no_verdict(tell, backend):
    story = tell(files={"evals/answers.txt": "the hidden answer is a blue walrus on a bicycle\n"})
    story.settings["sandbox"] = {"backend": backend}
    story.settings["policy"]["hidden"] = ["evals/answers.txt"]
    if backend == "wrapper":
        shares_gateways = WRAPPER.replace('"--unshare-all"', '"--unshare-all", "--share-net"')
        story.settings["sandbox"]["wrapper"] = [sys.executable, "-c", shares_gateways, shutil.which("bwrap")]
    trace = "step\n" * 3000 + "THE FAULT\n" + "step\n" * 3000
    told = {"trace": trace, "expected": "the hidden answer is a blue walrus on a bicycle"}
    story.judge = lambda case, value: story.score(case, value) | {"evidence": told}

    def turn(_):
        [shown] = story.folder.glob(".focus/**/evidence/shown")
        (shown / "note").write_text("SHOWN")
        (shown.parent / "other").write_text("PRIVATE")
        script = """try T-1; echo 1 > src/T-1; try 'T-*' K-1 T-1
        grep -h -e FAULT -e walrus "${FOCUS_TRY%/*}"/try-2/*; cat ../copy/evals/*.txt; echo ---
        "$FOCUS_TRY" K-1 > "$TMPDIR/a" & "$FOCUS_TRY" K-2 > "$TMPDIR/b"; wait; cat "$TMPDIR/a" "$TMPDIR/b"; echo ---
        (cd "$FOCUS_EVIDENCE"; cat note ../other; echo > new && echo WROTE)"""
        return trying(script, "T-2")

    story.script = turn
    story.run()
    before, after, files, together, shown = answers(story)
    assert "T-1: FAIL (right 0)\n    wrong queue for T-1" in before and "exit 0" in before
    assert after.startswith("T-2: FAIL") and "T-1: pass (right 1)" in after and "Passing: 2 of 3" in after
    assert "THE FAULT" in files and "walrus" not in before + after + files and "K-2" not in files
    assert together.index("K-1: pass") < together.index("K-2: pass")
    assert "SHOWN" in shown and "PRIVATE" not in shown and "WROTE" not in shown
    assert story.turns[0].context["tries"] == {"limit": 20, "rollouts": 50, "whole": False}
    assert spend(story)["rollouts"] == len(story.rollouts) == len(story.stored_rollouts()) + 6
    assert spend(story)["usd"] == pytest.approx(0.25 + 0.01 * len(story.rollouts))
    assert story.host.pull_requests() and "THE FAULT" not in story.published()
    story.focus("replay")


def test_a_try_is_refused_with_the_reason(tell):
    story = tell(cases={**CASES, "H-1": 0}, holdout=["H-*"], budget={"rollouts": 19})
    story.judge = lambda case, value: story.score(case, value) | {"feedback": "wrong\nas for H-1, which is billing"}
    script = """try H-1; try H-2; try T-1 'H-*'; try
    echo x >> evals/cases.txt; try T-1; git checkout -q evals
    try '*'; try T-1 T-2"""
    story.script = [trying(script, "T-1", "T-2")]
    story.run()
    held, absent, glob, empty, policy, everything, too_many, _ = answers(story)
    assert all("exit 2" in each for each in (held, absent, glob, empty, policy, too_many))
    assert held.replace("H-1", "H-2") == absent and "holdout" in held and "holdout" in glob
    assert "Name some cases" in empty and "break the policy" in policy and "evals/cases.txt" in policy
    assert "Passing: 2 of 4" in everything and "H-1" not in everything and "billing" not in everything
    assert "needs 2 rollouts, and tries have 1 left" in too_many and "judge and confirm" in too_many
    assert story.host.pull_requests() and spend(story)["rollouts"] == len(story.rollouts)


def test_tries_are_capped_in_a_turn_and_a_turn_without_one_makes_no_second_tree(tell):
    story = tell()
    story.settings["evaluator"] |= {"command": ["sh", "-c", RIGHT], "gateways": []}

    def turn(_):
        assert not (story.folder / ".focus/work/copy").exists()
        many = 'touch src/crash; try K-1; rm src/crash; for _ in $(seq 19); do "$FOCUS_TRY" K-1 > /dev/null & done; wait; try K-1'
        return fixes("T-1") if len(story.turns) == 1 else trying(many, "T-2")

    story.script = turn
    story.run()
    crashed, capped, _ = answers(story)
    assert "K-1: NO RESULT" in crashed and "exited with 3" in crashed and "Out of memory" in crashed
    assert "has had its 20 tries" in capped and story.host.pull_requests()


RIGHT = r"""[ -e src/crash ] && echo Out of memory && exit 3
for case in $(cat "$FOCUS_CASES"); do
echo "{\"case\": \"$case\", \"scores\": {\"right\": $(cat src/$case)}}"; done >> "$FOCUS_RESULTS" """


def test_a_broken_or_void_launch_tells_nothing_of_the_holdout(tell):
    files = {
        "evals/test_seen.py": "import app\ndef test_t(): assert app.OK, app.WHY\n",
        "evals/test_kept.py": "def test_held(): assert 'walrus'\n",
        "src/app.py": "OK = 0\nWHY = ''\n",
    }
    story = with_pytest(tell, files, holdout=["*test_held"])
    script = f"""echo 'import glob; WHY = "".join(open(f).read() for f in glob.glob("evals/test_k*"))' >> src/app.py; try '*'
    echo 'import os; print("walrus"); os._exit(3)' > src/app.py; try '*'
    echo "{NO_RUNTEST}" > src/app.py; try '*'
    echo 'OK = 1' > src/app.py"""
    story.script = [trying(script)]
    story.run()
    reads, crashes, forges, _ = answers(story)
    assert "test_t: FAIL" in reads and "ERROR" in crashes and "exit code 3" in crashes and "exit 1" in crashes
    assert "is void" in forges and "test_t" not in forges and "exit 1" in forges
    assert "walrus" not in reads + crashes + forges and "test_held" not in reads + crashes + forges
    assert story.host.pull_requests()


def test_a_runner_that_runs_everything_is_priced_whole_and_keeps_to_the_dollars(tell, priced):  # noqa: F811
    story, calls = with_junit(tell, priced, budget={"usd": 4.6})
    story.script = [trying("try T-1; try T-1", "T-1")]
    story.run()
    ran, refused, _ = answers(story)
    assert "T-1: FAIL" in ran and "H-1" not in ran and story.turns[0].context["tries"]["whole"]
    assert "It would cost about $0.5000" in refused and "exit 2" in refused
    assert story.host.pull_requests() and len(calls) == spend(story)["rollouts"] == 35
    assert spend(story)["usd"] == pytest.approx(3.75)


@pytest.mark.parametrize("ending", ["kill", "signal", "time-out", "script killed"])
def test_a_try_that_is_cut_short_dies_and_is_paid_for(tell, ending):
    story, released = tell(), threading.Event()
    script = "echo error > src/K-2; echo 1 > src/T-1; try K-2 K-1"
    if ending == "time-out":
        story.settings["forge"]["lease_seconds"] = 4
        story.settings["agents"][0]["timeout_seconds"] = 5  # past the lease, and past a snapshot
    if ending == "script killed":
        script = 'echo error > src/K-2; timeout 2 "$FOCUS_TRY" K-2 K-1; git checkout -q src; try K-1'

    def judge(case, value):
        if value == "error":
            {"kill": story.kill, "signal": story.process.terminate}.get(ending, bool)()
            released.wait(60)
        return story.score(case, value)

    story.judge, story.script = judge, [trying(script, "T-1", "T-2"), fixes("T-1", "T-2", "K-2")]
    story.run(ok=None)
    story.run()
    released.set()
    if ending == "script killed":
        assert "K-1: pass" in answers(story)[0]
    else:
        assert story.timeline()[1] == ("agent_failed" if ending == "time-out" else "agent_lost")
        assert story.turns[1].sources["src/T-1"] == "1\n"
    assert story.host.pull_requests() and spend(story)["unpriced_rollouts"] == 2
    assert spend(story)["rollouts"] == len(story.stored_rollouts()) + 2 + (ending == "script killed")


def test_a_metered_try_is_paid_for_though_its_machine_is_lost(tell):
    story = tell()
    story.settings["gateways"]["story"]["prices"] = {"input": 0, "output": 1000}
    story.metered = {"usage": {"input_tokens": 0, "output_tokens": 100}}  # ten cents a request
    story.judge = lambda case, value: story.kill() if value == "error" else story.score(case, value)
    story.script = [trying("try K-1; echo error > src/K-2; try K-2"), gives_up()]
    story.run(ok=None)
    story.lose_disk()
    story.later(1)
    story.run(ok=None)
    at_the_loss = story.checkpoints("run_error")[0]["artifact"]["spend"]
    assert (at_the_loss["rollouts"], at_the_loss["unpriced_rollouts"]) == (4 + 1 + 1, 1)
    assert at_the_loss["usd"] == pytest.approx(0.3), "the baseline's launch, the agent's request and the first try"


def test_an_agent_and_its_tries_share_the_turns_dollars(tell, priced):  # noqa: F811
    story, calls = with_junit(tell, priced, budget={"usd": 5.35})
    story.push({"evals/ask.py": ASK + "while True: ask()\n"})
    script = f'"$FOCUS_TRY" T-1; {PYTHON[0]} evals/ask.py'
    story.settings["agents"] = [{"name": "spender", "command": ["sh", "-c", script], "gateways": ["model"]}]
    story.settings["agents"][0]["read"] = [sys.base_prefix]
    assert "budget.usd" in story.run()
    kept_back = 0.1 * (4 + story.checkpoints("baseline")[0]["artifact"]["reserved"])
    assert spend(story)["rollouts"] == 10
    assert spend(story)["usd"] == pytest.approx(0.1 * len(calls)) == pytest.approx(5.3 - kept_back)


def test_a_transcript_is_kept_on_this_disk_bounded_and_without_secrets(tell):
    story = tell()
    story.env["SIGNING_KEY"] = "-----BEGIN-----\nmade-up-first-line\nmade-up-second-line"
    script = f"""echo FIRST {KEY} "$SIGNING_KEY"; echo TROUBLE >&2; sleep 0.1; yes $(seq 200) | head -n 20000; echo LAST
    echo 1 | tee src/T-1 > src/T-2"""
    story.settings["agents"] = [{"name": "talker", "command": ["sh", "-c", script], "pass_env": ["SIGNING_KEY"]}]
    story.run()
    [file] = story.folder.glob(".focus/issues/*/transcripts/turn-001-attempt-1.log")
    text = file.read_text()
    assert all(part in text for part in ("Route every ticket", "FIRST [secret]", "TROUBLE", "were left out", "LAST"))
    assert len(text) < 5 << 20 and KEY not in text and "made-up" not in text
    assert story.host.pull_requests() and "FIRST" not in story.published()


def test_evidence_that_a_failing_agent_printed_stays_off_the_forge(tell):
    story = tell()
    story.judge = lambda case, value: story.score(case, value) | {"evidence": {"input": "A customer's address"}}
    story.settings["agents"] = [{"name": "talker", "command": ["sh", "-c", '"$FOCUS_TRY" T-1; exit 1']}]
    assert "A customer's address" in story.run(ok=False)
    assert "customer's" not in story.published() and "state_dir/issues/" in story.published()


def test_copying_what_only_a_try_showed_draws_the_warning(tell):
    story = tell(cases={"T-1": 0, "K-1": 1})
    answer = " ".join(f"refund{n} goes to the billing desk{n}" for n in range(12))
    story.judge = lambda case, value: story.score(case, value) | {"evidence": {"expected": answer * (value == "0.0")}}
    story.script = [trying("echo 0.0 > src/T-1; try T-1 | grep refund > src/prompt", "T-1")]
    story.run()
    [copied] = story.checkpoints("candidate")[0]["artifact"]["copied"]
    assert (copied["path"], copied["what"]) == ("src/prompt", "evidence")
