"""The agent protocol, spoken by shell scripts in the sandbox."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.errors import ProgramError, SandboxError, SettingsError
from pipeline.core.settings import AgentSettings
from pipeline.programs.agent import PRESETS
from pipeline.programs.agent.events import TurnProgress
from pipeline.programs.agent.report import parse_report
from tests.agents.programs import PACKAGES

DONE, GIVE_UP = ({"status": status} for status in ("done", "give_up"))


def script(desk, text, **more):
    desk.agent |= {"command": ["sh", "-c", text], **more}


def reporting(desk, report, then=":", **more):
    data = report if isinstance(report, bytes) else json.dumps(report).encode()
    (desk.tree / "report").write_bytes(data)
    script(desk, f'cp report "$FOCUS_REPORT"; {then}', **more)
    return desk.turn()


def test_the_agent_gets_the_brief_twice_and_the_context_as_json(desk):
    script(desk, 'cat > stdin; cp "$FOCUS_BRIEF" brief; cp "$FOCUS_CONTEXT" context; echo "$0" > args', args=["more"])
    brief = "账单 goes to $HOME and ${FOCUS_REPORT}\n" * 10_000
    turn = desk.turn(brief)
    assert (turn.status, turn.failure, turn.tokens) == ("silent", "", None)
    assert (desk.tree / "stdin").read_text() == (desk.tree / "brief").read_text() == brief
    assert json.loads((desk.tree / "context").read_text()) == {"editable": ["src/route.py"], "allow": ["src/**"]}
    assert (desk.tree / "args").read_text() == "more\n"


@pytest.mark.parametrize(
    ("report", "then", "status", "failure"),
    [
        (DONE, "exit 0", "done", ""),
        (DONE, "exit 3", "failed", "exited with 3"),
        (GIVE_UP, "exit 0", "give_up", ""),
        (GIVE_UP, "exit 3", "give_up", ""),
        (b"", "exit 0", "silent", ""),
        (b'\xef\xbb\xbf{\r\n"status": "done", "mood": 1\r\n}\r\n\r\n', "exit 0", "done", ""),
        (b"PRIVATE words", "exit 0", "failed", "not valid JSON"),
        ({"status": "PRIVATE"}, "exit 0", "failed", '"done" or "give_up"'),
        (json.dumps(DONE).encode("utf-16"), "exit 0", "failed", "UTF-8"),
        pytest.param(b"[" * 100_000, "exit 0", "failed", "not valid JSON", id="nested"),
        (DONE, 'truncate -s 1G "$FOCUS_REPORT"', "failed", "too large"),
        (DONE, 'ln -sf "$PWD/report" "$FOCUS_REPORT"', "failed", "not a regular file"),
    ],
)
def test_what_an_ending_means(desk, report, then, status, failure):
    turn = reporting(desk, report, then)
    assert turn.status == status
    assert failure in turn.failure and bool(failure) == bool(turn.failure) and "PRIVATE" not in turn.failure


def test_a_time_out_is_trouble(desk):
    script(desk, "sleep 600", timeout_seconds=0.2)
    turn = desk.turn()
    assert turn.status == "failed" and "timed out" in turn.failure


def test_notes_are_text_without_secrets_or_workspace_paths(desk):
    notes = {
        "summary": f"\x1b[31mChanged {desk.tree}/src/route.py in {desk.tree}, see {desk.home}/log",
        "process": "x" * 1990 + desk.model.key + "y" * 5000,
        "journal": ["one", "two"],
        "insights": None,
    }
    turn = reporting(desk, DONE | notes)
    assert turn.summary == "Changed src/route.py in ., see ~/log"
    assert len(turn.process) == 4000 and desk.model.key[:6] not in turn.process
    assert (turn.journal, turn.insights) == ("one\ntwo", "")


@pytest.mark.parametrize(("cost", "usd"), [(0.4, 0.4), (0, 0), (None, None), (-1, None), ("a lot", None), (True, None)])
def test_behind_a_gateway_without_prices_the_cost_is_the_agents_word_or_unknown(desk, cost, usd):
    turn = reporting(desk, DONE | {"cost": cost}, gateways=["model"])
    assert (turn.status, turn.usd) == ("done", usd)


def test_metering_overrules_the_agents_word(desk):
    desk.gateway["prices"] = {"input": 1, "output": 1}
    assert reporting(desk, DONE | {"cost": 5}, gateways=["model"]).usd == 0


@pytest.mark.parametrize(("report", "status"), [(GIVE_UP, "failed"), (DONE, "done")])
def test_giving_up_after_a_refusal_for_the_budget_is_trouble(desk, report, status):
    desk.gateway["prices"] = {"input": 1000, "output": 1000}
    (desk.tree / "report").write_text(json.dumps(report))
    code = """
import http.client, os, shutil
gateway = http.client.HTTPConnection(os.environ["TEAM_URL"].removeprefix("http://"))
gateway.request("POST", "/v1/messages", '{"max_tokens": 100}', {"x-api-key": os.environ["TEAM_PASS"]})
assert gateway.getresponse().status == 402
shutil.copy("report", os.environ["FOCUS_REPORT"])
"""
    desk.agent |= {"command": [sys.executable, "-c", code], "gateways": ["model"]}
    turn = desk.turn(usd_limit=0.01)
    assert turn.exit.ok and turn.exit.over_budget
    assert (turn.status, "`budget.usd`" in turn.failure) == (status, status == "failed")


def test_a_command_can_resume_once_it_has_run_in_its_home(desk):
    script(desk, 'printf "$FOCUS_RESUME" >> "$HOME/turns"; exit 1')
    assert not desk.can_resume()
    desk.turn(resume=True)
    assert desk.can_resume()
    desk.turn(resume=True)
    desk.turn(resume=False)
    assert (desk.home / "turns").read_text() == "010"


@pytest.mark.parametrize("replace", ["ln -s {outside} $name", "mkdir -p $name/inner", "mkfifo $name"])
def test_what_an_agent_leaves_in_its_home_is_not_followed(desk, tmp_path, replace):
    outside = tmp_path / "outside"
    outside.write_text("kept")
    script(desk, f'cd; for name in $(ls -A); do rm -r "$name"; {replace.format(outside=outside)}; done')
    desk.turn()
    assert not desk.can_resume()
    script(desk, "true")
    assert desk.turn(resume=True).status == "silent"
    assert desk.can_resume() and outside.read_text() == "kept"


def test_a_presets_files_are_not_written_through_a_link(desk, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    script(desk, f"cd; rm -r .gemini; ln -s {outside} .gemini; chmod 0 .", preset="gemini", gateways=["model"])
    desk.turn()
    script(desk, "cp ~/.gemini/settings.json .")
    desk.turn()
    assert (desk.tree / "settings.json").exists() and not list(outside.iterdir())


@pytest.mark.parametrize("name", PRESETS)
def test_a_presets_program_that_says_nothing_has_failed_even_with_exit_0(desk, name):
    desk.use("bubblewrap")
    script(desk, 'echo "$@" > args', preset=name, model=PRESETS[name].model, gateways=["model"], args=["--extra"])
    turn = desk.turn()
    assert (turn.status, turn.usd, turn.tokens) == ("failed", None, None)
    assert (desk.tree / "args").read_text().endswith(" --extra\n")


def test_a_thread_survives_only_once_it_is_saved_and_while_its_tool_can_open_it(desk):
    desk.use("bubblewrap")
    begin = """echo '{"type": "system", "subtype": "init", "session_id": "a-1"}'; mkdir -p ~/.claude/projects/x"""
    for saved, survives in (('{"type":"route"}', False), ('{"type":"user"}', True)):
        script(
            desk, f"{begin}; echo '{saved}' > ~/.claude/projects/x/a-1.jsonl", preset="claude-code", gateways=["model"]
        )
        desk.turn()
        assert desk.can_resume() == survives
    script(desk, 'echo "$@" > args; exit 1')
    desk.turn(resume=True)
    assert "--resume a-1" in (desk.tree / "args").read_text() and not desk.can_resume()


def test_aider_is_named_only_the_files_that_fit(desk):
    desk.commit({"src/big.py": "#" * 200_000, **{f"src/{number}.py": "" for number in range(30)}})
    (desk.tree / "src/link.py").symlink_to("route.py")
    script(desk, 'printf "%s\\n" "$@" > args', preset="aider", model="openai/any", gateways=["model"])
    desk.turn(editable=["src/big.py", "src/link.py", "src/gone.py", *(f"src/{number}.py" for number in range(30))])
    named = [word for word in (desk.tree / "args").read_text().split() if word.startswith("--file=")]
    assert named == [f"--file=src/{number}.py" for number in range(17)]


@pytest.mark.parametrize(
    ("table", "fix"),
    [
        ({"preset": "codex"}, "`gateways`"),
        ({"preset": "aider", "gateways": ["model"]}, "set `model`"),
        ({"preset": "opencode", "gateways": ["model"], "model": "sonnet"}, "with its provider"),
    ],
)
def test_a_preset_that_cannot_work_names_the_fix(desk, table, fix):
    desk.agent |= table
    with pytest.raises(SettingsError, match=fix):
        desk.turn()


def test_a_preset_is_refused_where_it_would_pay_without_working(desk):
    desk.use("landlock")
    desk.agent |= {"preset": "claude-code", "gateways": ["model"]}
    with pytest.raises(SandboxError, match="install bubblewrap"):
        desk.turn()


WORDS = st.sampled_from(["type", "status", "done", "success", "stop", "Submitted"])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner),
    max_leaves=10,
)


@settings(derandomize=True, deadline=None)
@given(JSON, JSON)
def test_any_report_is_read_or_refused(note, cost):
    assert parse_report(json.dumps(GIVE_UP | {"summary": note, "cost": cost}).encode()).status == "give_up"
    with pytest.raises(ProgramError):
        parse_report(json.dumps({"status": [note]}).encode())


@settings(derandomize=True, deadline=None)
@given(JSON, JSON)
def test_forged_events_give_a_sound_cost_or_none(usd, tokens):
    counts = dict.fromkeys(("inputTokens", "input_tokens", "total_tokens", "total"), tokens)
    events = [
        usd,
        {"type": "result", "subtype": usd, "is_error": usd, "modelUsage": {"a": counts | {"costUSD": usd}, "b": usd}},
        {"type": "result", "status": usd, "stats": counts},
        {"type": "turn.completed", "usage": counts},
        {"event": "message_send", "properties": counts | {"cost": usd}},
        {"info": {"exit_status": usd, "model_stats": {"instance_cost": usd}}, "messages": [tokens]},
        {"type": "step_finish", "part": {"reason": usd, "cost": usd, "tokens": counts}},
    ]
    for preset in PRESETS.values():
        progress = TurnProgress()
        for event in events:
            progress.read_event(preset.read, json.dumps(event))
        assert progress.usd is None or 0 < progress.usd < float("inf")
        assert progress.tokens is None or progress.tokens > 0


def test_the_manuals_examples_are_the_presets_own():
    manual = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    examples = [tomllib.loads(block) for block in re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)]
    shown = {AgentSettings(**example["agents"][0]).preset: example for example in examples}
    for name, preset in PRESETS.items():
        [agent] = shown[name]["agents"]
        assert agent["model"] == preset.model
        assert shown[name]["gateways"][agent["gateways"][0]].items() <= vars(preset.gateway).items()
        assert all(package in manual for package in PACKAGES[name][1:])
