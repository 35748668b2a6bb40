"""Each real program takes a Focus to a Draft PR, though the controller is killed in the middle of its turn."""

import time

import pytest

from pipeline.programs.agent import PRESETS
from tests.agents.programs import steps, table
from tests.support.model import Hang, Say, ScriptedModel, Shell

KEY = "sk-made-up-5a6b7c8d9e0f1a2b"
NAMES = [pytest.param(name, marks=() if name == "mini-swe-agent" else pytest.mark.presets) for name in PRESETS]


@pytest.mark.parametrize("name", NAMES)
def test_it_reaches_a_draft_pr_across_a_crash(tell, name):
    story = tell(cases={"T-1": 0, "K-1": 1}, files={"docs/queues.md": "Queues.\n"}, budget={"usd": 100})
    usual = PRESETS[name].gateway
    with ScriptedModel(KEY) as model:
        story.env[usual.key_env] = KEY
        story.settings["agents"] = [{"name": name, **table(name)}]
        story.settings["gateways"]["model"] = {
            "upstream": model.url,
            "key_env": usual.key_env,
            "url_env": usual.url_env,
            "prices": {"input": 1, "output": 1},
        }
        # When its model names a file, aider adds it and asks again.
        model.play(Say("Show me docs/queues.md (walrus)") if name == "aider" else Shell("echo walrus"), Hang())
        controller = story.start("run")
        while not model.hanging.wait(0.1):
            assert controller.poll() is None, controller.communicate()[0]
        time.sleep(1)  # some tools save their thread a moment later
        controller.kill()
        controller.communicate()
        assert "wrong queue for T-1" in model.heard

        report = {"status": "done", "summary": "Sent it to the right queue."}
        model.play(*steps(name, ("src/T-1", "0", "1"), report, first='env > "$HOME/seen"'))
        output = story.run()

    assert story.timeline()[:2] == ["baseline", "agent_lost"], output
    [candidate] = story.checkpoints("candidate")
    assert candidate["artifact"]["turn"]["thread"] == ("continued" if PRESETS[name].resume else "rebuilt")
    assert name != "mini-swe-agent" or candidate["artifact"]["turn"]["tokens"] > 0
    assert ("walrus" in model.heard) == bool(PRESETS[name].resume)
    [pr] = story.host.pull_requests()
    assert pr.draft and story.git("diff", "--name-only", "main", pr.head) == "src/T-1"
    assert story.status()["state"] == "awaiting_review"
    check_the_key_is_nowhere(story, output + model.heard)


def check_the_key_is_nowhere(story, said):
    kept = [path for path in (story.folder / ".focus").rglob("*") if path.is_file() and not path.is_symlink()]
    assert not [path for path in kept if KEY.encode() in path.read_bytes()]
    assert KEY not in story.published() + said
