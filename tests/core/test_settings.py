"""`focus.toml`, and the policy that it gives."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pathspec import GitIgnoreSpec

from pipeline.core.errors import SettingsError
from pipeline.core.policy import Ignores, Patterns, Policy, named_files
from pipeline.core.settings import load_settings

CLEAN = """[forge]
kind = "github"
repo = "acme/support"
token_env = "BOT_PASS"

[policy]
allow = ["**"]
forbid = ["evals/**"]

[evaluator]
command = ["python", "-m", "scoring.run", "--config=scoring/rules.yaml"]
list_command = ["sh", "-c", "cat ./cases.txt"]

[[agents]]
name = "first"
command = ["代理"]

[gateways.model]
upstream = "https://models.example"
key_env = "MODEL_PASS"
url_env = "MODEL_URL"

[notify]
kind = "slack"
webhook_env = "HOOK"
"""


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "focus.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "focus.toml")

    return load


def test_windows_line_ends_and_a_byte_order_mark_change_nothing(load):
    assert load(CLEAN.replace("\n", "\r\n\r\n"), "utf-8-sig") == load(CLEAN)
    with pytest.raises(SettingsError, match="UTF-8"):
        load(CLEAN, "utf-16")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("forbid", "forbids", "`policy.forbids`: unknown field. Did you mean `forbid`?"),
        ('allow = ["**"]', "", "`policy.allow`: is required"),
        ('["代理"]', '"my-agent --fast"', "`agents.0.command`: must be a list"),
        ('"evals/**"', "'evals\\cases'", "with /"),
        ('"first"', "“first”", "line 15"),
        ("https://models", "http://models", "only on loopback"),
        ('"MODEL_PASS"', '"sk-made-up-value"', "not its value"),
        ('name = "first"', 'name = "first"\ngateways = ["modle"]', "add [gateways.modle]"),
        *(
            ('name = "first"', f'name = "first"\npass_env = ["{name}"]', f"{name}")
            for name in ("BOT_PASS", "GITHUB_TOKEN", "HOOK", "MODEL_PASS", "PGPASSWORD")
        ),
        ('list_command = ["sh", "-c", "cat ./cases.txt"]', "", "needs a `list_command`"),
    ],
)
def test_errors_name_the_cause_and_never_a_value(load, old, new, said):
    with pytest.raises(SettingsError) as error:
        load(CLEAN.replace(old, new))
    assert said in str(error.value) and "sk-made-up" not in str(error.value)


def test_only_what_decides_a_score_is_in_the_programs_digest(load):
    def digest(line):
        return load(CLEAN.replace("[evaluator]", f"[evaluator]\n{line}")).programs_digest()

    assert digest("") == digest("workers = 4") == digest("timeout_seconds = 5") == digest('format = "jsonl"')
    assert len({digest(""), digest("deterministic = true"), digest('env = {JUDGE = "b"}')}) == 3


def test_the_scorer_and_the_defaults_are_forbidden_however_wide_the_allowlist(load):
    settings = load(CLEAN)
    files = ["scoring/run.py", "scoring/rules.yaml", "cases.txt", "focus.toml", "evals/a/b.json", "evals/c.json"]
    files += [".github/workflows/ci.yml", "a/conftest.py", "a/.env", "Dockerfile", ".gitattributes", "src/app.py"]
    policy = Policy(settings, None, named_files(settings, files))
    assert [file for file in files if not policy.objection(file)] == ["src/app.py"]
    assert policy.objection("src/.GIT/config") and policy.objection("src/a\nb") and not policy.objection("src/票据.py")
    assert {"evals", ".github", "a/conftest.py", "scoring/run.py"} <= set(policy.protected(files))
    many = [f"{folder}/test_{n}.py" for folder in ("tests", "mixed") for n in range(100)]
    covers = Policy(settings, None, many).protected([*many, "mixed/app.py"])
    assert covers == [*sorted(many[100:]), "tests"]


def test_the_nearest_gitignore_wins():
    ignores = Ignores(lambda folder: {"": "*.log\n/build/\n\\\n", "src/": "!keep.log\r\n"}.get(folder, ""))
    assert ignores.match("src/a.log") and ignores.match("build", True) and ignores.match("src/__pycache__", True)
    assert not (ignores.match("src/keep.log") or ignores.match("src/build", True))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(
        st.lists(st.sampled_from(["a", "b.py", "*", "**", "*.py", "[ab]", "a?", "!a", ""]), min_size=1, max_size=3).map(
            "/".join
        )
    ),
    st.lists(st.sampled_from(["a", "b", "b.py", "ab"]), min_size=1, max_size=3).map("/".join),
)
def test_the_quick_test_never_changes_what_a_pattern_matches(lines, path):
    try:
        patterns = Patterns(lines)
    except SettingsError:
        return
    assert patterns.match(path) == GitIgnoreSpec.from_lines(lines).match_file(path)
