"""Each real program that runs commands reads its evidence and tries its edits, with its own shell tool."""

import pytest

from pipeline.programs.agent import PRESETS
from tests.agents.programs import steps, table
from tests.agents.test_to_draft_pr import KEY
from tests.support.model import ScriptedModel, Shell


@pytest.mark.presets
@pytest.mark.parametrize("name", PRESETS)
def test_it_tries_its_edits(tell, name):
    story, usual = tell(cases={"T-1": 0, "K-1": 1}), PRESETS[name].gateway
    with ScriptedModel(KEY) as model:
        story.env[usual.key_env] = KEY
        story.settings["agents"] = [{"name": name, **table(name)}]
        gateway = {"upstream": model.url, "key_env": usual.key_env, "url_env": usual.url_env}
        story.settings["gateways"]["model"] = gateway
        commands = (
            '"$FOCUS_TRY" T-1; test -d "$FOCUS_EVIDENCE" && echo "evidence $((6 * 7))"',
            """echo 1 > src/T-1; "$FOCUS_TRY" 'T-*' K-1""",
        )
        has_shell = PRESETS[name].has_shell
        edit = None if has_shell else ("src/T-1", "0", "1")
        model.play(*map(Shell, commands if has_shell else ()), *steps(name, edit, {"status": "done"}))
        story.run()

    for part in ("Try your edits", "T-1: FAIL (right 0)", "evidence 42", "Passing: 2 of 2"):
        assert (part in model.heard) == has_shell, part
    [transcript] = story.folder.glob(".focus/issues/*/transcripts/*")
    assert ("Passing: 2 of 2" if has_shell else "REPLACE") in transcript.read_text()
    assert story.host.pull_requests() and "Passing: 2 of 2" not in story.published()
