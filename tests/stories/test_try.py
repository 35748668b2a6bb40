"""What an agent can see and run during its turn: `FOCUS_EVIDENCE` and `"$FOCUS_TRY"`."""

import pytest

from tests.support.story import fixes


def after(act, shell):
    act.shell = shell
    return act


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
def test_the_agent_reads_the_shown_evidence_and_nothing_beside_it(tell, backend):
    story = tell()
    story.settings["sandbox"] = {"backend": backend}

    def turn(_):
        [shown] = story.folder.glob(".focus/**/evidence/shown")
        (shown / "note").write_text("SHOWN")
        (shown.parent / "other").write_text("PRIVATE")
        return after(fixes("T-1", "T-2"), 'cd "$FOCUS_EVIDENCE"; cat note ../other; echo > new && echo WROTE')

    story.script = turn
    story.run()
    output = story.saw[0].output
    assert "SHOWN" in output and "PRIVATE" not in output and "WROTE" not in output
