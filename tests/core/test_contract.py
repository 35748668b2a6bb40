"""Contracts as people type them."""

import json
import shutil
import subprocess
import sys

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.contract import Budget, Focus, GateRules, matching
from pipeline.core.errors import ContractError
from pipeline.core.issue import parse_contract
from tests.support.schemas import FOLDER, generated, published

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
YAML = """focus: 1
status: active   # a comment
goal: 把账单工单分对。
blocking: [route]
targets:
  - "T-1*"
  - 007
  - 1.10
gate: {pass_rate: 0.9}
"""
CLEAN = f"Prose.\n\n```yaml\n{YAML}```\n"
FIELDS = {
    "gate": {"mode": "auto", "pass_rate": 0.9},
    "targets": ["T-1*", "007", "1.10"],
    "blocking": ["route"],
    "goal": "把账单工单分对。",
    "status": "blocked",
    "focus": 1,
    "budget": {"attempts": 3},
}


def test_ids_that_look_like_numbers_stay_as_typed():
    focus = parse_contract(CLEAN.replace("1.10", "1.10\n  - no\n  - 1e3\n  - 2027-01-02\n  - null"))
    assert focus.targets == ("T-1*", "007", "1.10", "no", "1e3", "2027-01-02", "null")


@pytest.mark.parametrize(
    "body",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff```yaml\n" + YAML + "```",
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("  - ", "\xa0\xa0- "),
        CLEAN.replace("```yaml", "~~~~ YML").replace("```", "~~~~"),
        CLEAN.replace("```yaml", "```").removesuffix("```\n"),
        "1. The goal:\n" + "".join(f"   {line}\n" for line in CLEAN.split("\n")),
        "```python\nfocus: int = 1\n```\n```yaml\nlogs: [\n```\n```yaml\nother:\n  focus: 2\n```\n" + CLEAN,
        "<!--\n```yaml\nfocus: 1\ngoal: The template's example\n```\n-->\n" + CLEAN,
        CLEAN.replace("gate:", "holdout:\ngate:"),
        f"```json\n{json.dumps(FIELDS)}\n```",
        f"```json\n{json.dumps(FIELDS, indent=chr(9), ensure_ascii=False)}\n```",
    ],
)
def test_the_digest_ignores_prose_spelling_status_and_budget(body):
    assert parse_contract(body).digest == parse_contract(CLEAN).digest


def test_the_digest_is_stable_and_follows_all_else():
    changes = [("route", "tone"), ("0.9", "0.8"), ("007", "7"), ("gate:", "schedule: cyclic\ngate:"), ("把", "")]
    digests = {parse_contract(CLEAN.replace(*change)).digest for change in [("", ""), *changes]}
    assert len(digests) == 6


BOMB = "a: &a [x, x]\n" + "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else '*a'] * 9)}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("blocking", "blocknig", "line 7: `blocknig`: unknown field. Did you mean `blocking`?"),
        ("pass_rate", "passrate", "line 12: `gate.passrate`: unknown field. Did you mean `pass_rate`?"),
        ("gate:", "goal: twice\ngate:", "line 12: `goal` is already set on line 6"),
        ("active ", "done ", "line 5: `status`: Input should be 'active', 'blocked' or 'ready_to_close'"),
        ("focus: 1", "focus: 2", "line 4: `focus`"),
        ("blocking: [route]\n", "", "`blocking`: is required"),
        ("[route]", "route", "line 7: `blocking`: must be a list"),
        ("[route]", "[]", "must not be empty"),
        ("0.9", "90", "line 12: `gate.pass_rate`"),
        ("0.9", ".nan", "line 12: `gate.pass_rate`"),
        ("gate: {pass_rate: 0.9}", "budget: {attempts: true}", "line 12: `budget.attempts`"),
        ("gate: {pass_rate: 0.9}", "budget:\n  rollouts: 1.000", "line 13: `budget.rollouts`"),
        ("gate: {pass_rate: 0.9}", "budget:\n  usd:", "line 13: `budget.usd`"),
        ('"T-1*"', "*-1", "line 9 has a YAML alias. Quote"),
        ('"T-1*"', "“T-1*”", "line 9: `targets.0`: has typographic quotes"),
        ("  - 007", "\t- 007", "line 10 is not valid YAML"),
        ("gate:", BOMB + "gate:", "alias"),
        ("[route]", "[" * 5000 + "]" * 5000, "nested too deep"),
        ("gate:", "allow: [src\\app]\ngate:", "line 12: `allow.0`: must separate folders with /"),
        ("gate: {pass_rate: 0.9}", 'budget: {attempts: "3"}', "line 12: `budget.attempts`"),
        ("[route]", "", "line 7: `blocking`: must not be empty"),
        ("[route]", '[" "]', "line 7: `blocking.0`: must not be empty"),
        ("gate:", "command: [rm]\ngate:", "unknown field"),
        ("Prose.", CLEAN, "both have the key `focus`"),
        ("```", "", "no fenced"),
        ("Prose.", "x" * 300_001, "Shorten"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_line_and_the_fix(old, new, said):
    with pytest.raises(ContractError) as error:
        parse_contract(CLEAN.replace(old, new))
    assert said in str(error.value)


@pytest.mark.parametrize(
    "field",
    [
        {"focus": "hunter2"},
        {"status": "hunter2"},
        {"goal": "hunter2" * 1000},
        {"goal": ["hunter2"]},
        {"blocking": ["hunter2"] * 33},
        {"targets": ["“hunter2”"]},
        {"allow": ["hunter2\\x"]},
        {"gate": "hunter2"},
        {"gate": {"typo": "hunter2"}},
        {"budget": {"usd": "hunter2"}},
    ],
)
def test_errors_quote_no_value(field):
    with pytest.raises(ContractError) as error:
        parse_contract(f"```json\n{json.dumps(FIELDS | field)}\n```")
    assert "hunter2" not in str(error.value)


def test_lax_forms_are_read_by_the_declared_type():
    gate = 'gate: {pass_rate: "0.9", trials: 3.0, no_regression: yes}'
    rest = 'allow: [" ./src/** "]\nholdout: [" H-1 "]\nbudget: {stall: 0, usd: null}'
    focus = parse_contract(CLEAN.replace("gate: {pass_rate: 0.9}", f"{gate}\n{rest}"))
    assert focus.gate == GateRules(pass_rate=0.9, trials=3, no_regression=True)
    assert (focus.allow, focus.holdout, focus.budget) == (("/src/**",), ("H-1",), Budget(stall=0))


@seeded
@given(st.integers(0, len(CLEAN)), st.integers(0, 12), st.text("{}[]:,-*&!|>'\"#%@`? \n\t\x00é0~", max_size=6))
def test_a_damaged_contract_parses_or_is_a_contract_error(at, length, junk):
    try:
        focus = parse_contract(CLEAN[:at] + junk + CLEAN[at + length :])
    except ContractError:
        return
    jsonschema.validate(focus.model_dump(mode="json"), published("focus.v1.json"))


@seeded
@given(
    st.lists(
        st.text(min_size=1).map(str.strip).filter(lambda t: t and t.isprintable() and t[0] not in "“‘"),
        min_size=1,
        max_size=4,
    )
)
def test_any_id_survives_json(ids):
    assert parse_contract(f"````json\n{json.dumps({**FIELDS, 'targets': ids})}\n````").targets == tuple(ids)


def test_globs_know_only_star_and_question_mark():
    cases = ["t.py::test[a]", "t.py::test[b]", "t.py::testa", "T-1", "T-10", "T-*"]
    assert list(matching("t.py::test[a]", cases)) == cases[:1] and list(matching("*test[?]", cases)) == cases[:2]
    assert list(matching("T-?", cases)) == ["T-1", "T-*"] and list(matching("T*1*", cases)) == ["T-1", "T-10"]
    assert not list(matching("*a" * 60 + "b", ["a" * 500]))


def test_the_published_schemas_are_the_models():
    for name, schema in generated().items():
        assert published(name) == schema, "run `nox -s schemas`"
        jsonschema.Draft202012Validator.check_schema(schema)
    jsonschema.validate(FIELDS, published("focus.v1.json"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**FIELDS, "command": "rm"}, published("focus.v1.json"))


@pytest.mark.parametrize("model", [Focus, GateRules, Budget])
def test_the_contracts_schema_has_the_fields_and_defaults_of_the_models(model):
    root = published("focus.v1.json")
    jsonschema.Draft202012Validator.check_schema(root)
    schema = root if model is Focus else root["$defs"][model.__name__]
    modelled = model.model_json_schema()
    assert list(schema["properties"]) == list(modelled["properties"])
    assert schema.get("required") == modelled.get("required")
    for name, field in modelled["properties"].items():
        for keyword in ("default", "enum", "const"):
            assert schema["properties"][name].get(keyword, "absent") == field.get(keyword, "absent"), name


def test_the_published_file_decides_what_is_accepted(tmp_path):
    for name in ("pipeline", "schemas"):
        shutil.copytree(FOLDER.parent / name, tmp_path / name, symlinks=True)
    schema = published("focus.v1.json")
    schema["$defs"]["GateRules"]["properties"]["trials"]["maximum"] = 200
    (tmp_path / "schemas/focus.v1.json").write_text(json.dumps(schema))

    def parse_in_the_copy(trials):
        code = "import sys, pipeline.core.issue as issue; print(issue.parse_contract(sys.argv[1]).gate.trials)"
        body = CLEAN.replace("pass_rate: 0.9", f"trials: {trials}")
        return subprocess.run([sys.executable, "-c", code, body], cwd=tmp_path, capture_output=True, text=True)

    with pytest.raises(ContractError, match="less than or equal to 100"):
        parse_contract(CLEAN.replace("pass_rate: 0.9", "trials: 150"))
    assert parse_in_the_copy(150).stdout == "150\n"
    assert "line 12: `gate.trials`: Input should be less than or equal to 200" in parse_in_the_copy(201).stderr
