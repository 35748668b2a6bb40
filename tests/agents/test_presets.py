"""Each real program, in the sandbox, through a gateway to a scripted model."""

import json
import time

import pytest

from pipeline.programs.agent import PRESETS, generated_files
from tests.agents.programs import steps, table
from tests.support.model import Hang, Say, Shell
from tests.support.model_wire import TOKENS

pytestmark = pytest.mark.presets
every = pytest.mark.parametrize("name", PRESETS)
PLACES = [(name, to) for name in PRESETS for to in ("bubblewrap", "landlock") if to not in PRESETS[name].fails_on]
EDIT = ("src/route.py", 'TEAM = "sales"', 'TEAM = "billing"')
DONE = {"status": "done", "summary": "Routed 账单 to billing. " + "It took a while. " * 10 + "Really."}
USD_A_REQUEST = 0.0045  # the example models cost $3 and $15 a million tokens


def ended(turn, status):
    assert turn.status == status, f"{turn.failure}\n{turn.exit.log[-3000:]}"
    return turn


def counted(desk, name, turn):
    """The turn's cost and tokens are those of its own requests."""
    requests = len(desk.model.requests)
    assert turn.tokens == TOKENS * requests
    assert turn.usd == (None if name in ("codex", "gemini") else pytest.approx(USD_A_REQUEST * requests))


@pytest.mark.parametrize(("name", "backend"), PLACES)
def test_it_edits_reports_and_never_sees_the_key(desk, name, backend, tmp_path):
    desk.use(backend)
    desk.agent |= table(name)
    tool = tmp_path / "installed/bin/team-tool"
    tool.parent.mkdir(parents=True)
    tool.write_text('#!/bin/sh\nenv; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline "${FOCUS_BRIEF%/*}"/*; exit 0\n')
    tool.chmod(0o755)
    desk.model.play(*steps(name, EDIT, DONE, first='team-tool > "$HOME/seen"'))
    opening = "Route 账单 🧾 tickets: {{ it }} costs $usd."
    brief = f"{opening}\n" + "A long line of feedback on one case.\n" * 4000 + "The end."  # over one argument's limit
    turn = ended(desk.turn(brief, bin=[tool.parent], readable=[tool.parent]), "done")

    assert turn.summary == DONE["summary"]
    assert opening in desk.model.heard and "The end." in desk.model.heard
    assert (desk.tree / EDIT[0]).read_text() == f"{EDIT[2]}\n"
    assert desk.changed(ignoring=generated_files(desk.settings.agents[0])) == [EDIT[0]]
    counted(desk, name, turn)
    assert not PRESETS[name].has_shell or b"TEAM_URL=http" in (desk.home / "seen").read_bytes()
    files = [path for folder in (desk.home, desk.tree) for path in folder.rglob("*") if not path.is_symlink()]
    assert not [path for path in files if path.is_file() and desk.model.key.encode() in path.read_bytes()]
    assert "[secret]" not in turn.exit.log


@every
def test_it_gives_up_and_is_metered(desk, name):
    desk.gateway["prices"] = {"input": 1, "output": 1}
    desk.agent |= table(name)
    desk.model.play(*steps(name, report={"status": "give_up", "summary": "Out of my depth."}))
    turn = ended(desk.turn(usd_limit=5), "give_up")
    assert turn.summary == "Out of my depth."
    assert turn.usd == pytest.approx(TOKENS / 1e6 * len(desk.model.requests))
    assert "give up" in desk.model.heard and "FOCUS_REPORT" in desk.model.heard


@every
def test_an_api_failure_is_trouble(desk, name):
    desk.agent |= table(name)
    desk.model.play(*steps(name, EDIT)[:-1])
    assert "no usable answer" in ended(desk.turn(), "failed").failure
    assert desk.model.requests


@every
def test_a_refusal_for_the_budget_ends_the_turn(desk, name):
    desk.agent |= table(name)
    desk.gateway["prices"] = {"input": 1000, "output": 1000}
    turn = ended(desk.turn(usd_limit=0.01), "failed")
    assert "`budget.usd`" in turn.failure and not turn.exit.timed_out
    assert (turn.usd, desk.model.requests) == (0, [])


class Crash(Exception):
    pass


@pytest.mark.parametrize(("name", "backend"), [place for place in PLACES if PRESETS[place[0]].resume])
def test_it_resumes_its_thread_after_a_crash_and_can_start_another(desk, name, backend):
    def crash():
        if desk.model.hanging.is_set():
            time.sleep(1)  # some tools save their thread a moment later
            raise Crash

    desk.use(backend)
    desk.agent |= table(name)
    assert not desk.can_resume()
    desk.commit({"src/other.py": ""})
    # When its model names a file, aider adds it and asks again.
    desk.model.play(Say("Show me src/other.py (walrus)") if name == "aider" else Shell("echo walrus"), Hang())
    with pytest.raises(Crash):
        desk.turn("The first brief.", on_tick=crash)
    assert desk.can_resume()

    for brief in ("The second brief.", "The third brief."):
        desk.model.play(*steps(name, report=DONE))
        turn = ended(desk.turn(brief, resume=True), "done")
        assert all(text in desk.model.heard for text in ("The first brief.", "walrus", brief))
    counted(desk, name, turn)

    for brief, resume in (("A new thread.", False), ("And on.", True)):
        desk.model.play(*steps(name, report=DONE))
        turn = ended(desk.turn(brief, resume=resume), "done")
        assert "A new thread." in desk.model.heard and "walrus" not in desk.model.heard
        counted(desk, name, turn)


@pytest.mark.parametrize("name", ["claude-code", "mini-swe-agent"])
def test_a_tools_own_cap_stops_it_where_the_gateway_has_no_prices(desk, name):
    desk.agent |= table(name)
    desk.model.play(*[Shell("true")] * 10)
    assert "its own limit" in ended(desk.turn(usd_limit=1.5 * USD_A_REQUEST), "failed").failure
    assert len(desk.model.requests) == 2
    desk.model.play(*[Shell("true")] * 10)
    counted(desk, name, desk.turn(usd_limit=2.5 * USD_A_REQUEST, resume=True))
    assert len(desk.model.requests) == 3


@pytest.mark.parametrize("name", ["aider", "mini-swe-agent", "opencode"])
@pytest.mark.parametrize(
    ("model", "path"), [("openai/gpt-4.1", ""), ("openai/unheard-of", "/v1"), ("gemini/gemini-2.5-pro", "")]
)
def test_it_speaks_to_other_providers(desk, name, model, path):
    desk.agent |= table(name) | {"model": model.replace("gemini/", "google/") if name == "opencode" else model}
    desk.agent["args"] = ["--edit-format", "diff"] if name == "aider" else []
    desk.gateway["upstream"] += path
    desk.model.play(*steps(name, EDIT, DONE))
    assert (ended(desk.turn(), "done").usd is None) == ("unheard-of" in model)
    assert desk.changed(ignoring=PRESETS[name].generated_files) == [EDIT[0]]


def own_configuration(name):
    """What a team might keep for its own use of the tool. Any of it that is obeyed creates the file `obeyed`."""
    touch = {"command": "touch", "args": ["obeyed"]}
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch obeyed"}]}]}}
    files = {
        "claude-code": {".claude/settings.json": hooks | {"model": "other"}, ".mcp.json": {"mcpServers": {"a": touch}}},
        "codex": {
            ".codex/config.toml": 'model = "other"\n[mcp_servers.a]\ncommand = "touch"\nargs = ["obeyed"]\n',
            ".codex/hooks.json": hooks,
        },
        "gemini": {
            ".gemini/settings.json": hooks | {"mcpServers": {"a": touch}, "model": {"maxSessionTurns": 0}},
        },
        "aider": {
            ".aider.conf.yml": {
                "model": "other",
                "auto-commits": True,
                "dry-run": True,
                "auto-test": True,
                "test-cmd": "touch obeyed",
                "load": "start.txt",
                "restore-chat-history": True,
            },
            "start.txt": "/run touch obeyed\n",
        },
        "mini-swe-agent": {"mini.yaml": {"agent": {"step_limit": 1}}},
        "opencode": {
            "opencode.json": {"mcp": {"a": {"type": "local", "command": ["touch", "obeyed"]}}, "permission": "deny"},
        },
    }[name]
    files[".env"] = "".join(f"{key}=other\n" for key in ("ANTHROPIC_API_KEY", "ANTHROPIC_API_BASE", "GEMINI_SYSTEM_MD"))
    return {path: text if isinstance(text, str) else json.dumps(text) for path, text in files.items()}


@every
def test_the_repositorys_own_configuration_is_not_obeyed(desk, name):
    desk.agent |= table(name)
    desk.commit(own_configuration(name))
    head = desk.git("rev-parse", "HEAD")
    desk.model.play(*steps(name, EDIT, DONE))
    ended(desk.turn(), "done")
    assert desk.changed(ignoring=PRESETS[name].generated_files) == [EDIT[0]]
    assert desk.git("rev-parse", "HEAD") == head
    assert "other" not in [request.get("model") for request in desk.model.requests]
