"""A try measures the agent's edits, though what `[setup]` installed names the agent's own work tree."""

import json

import pytest

from tests.onboarding.test_setup import PYTHON


def fails_then_passes(team, backend, source):
    script = f""""$FOCUS_TRY" '*'; sed -i 's/a - b/a + b/' {source}; "$FOCUS_TRY" '*'"""
    team.configure(sandbox={"backend": backend}, agents=[{"name": "sed", "command": ["sh", "-c", script]}])
    team.focus("run")
    [transcript] = team.root.glob(".focus/issues/*/transcripts/*")
    said = transcript.read_text()
    assert said.index("Passing: 1 of 2") < said.index("Passing: 2 of 2"), said
    assert (team.root / ".focus-forge/pulls/2.md").exists()


@pytest.mark.presets
def test_under_an_editable_install(team, fetch, backend):
    team.env["PIP_FIND_LINKS"] = str(fetch.wheels("pytest==9.2.0", "flit_core", "six"))
    team.commit(PYTHON)
    team.follow(team.focus("init"), "cp")
    fails_then_passes(team, backend, "src/shop/__init__.py")


@pytest.mark.parametrize("backend", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.presets)], indirect=True)
def test_in_an_npm_workspace(team, backend):
    test = """
        const {test} = require("node:test"), assert = require("node:assert"), total = require("shop");
        test("sum", () => assert.equal(total(2, 3), 5));
        test("zero", () => assert.equal(total(2, 0), 2));
        """
    team.commit(
        {
            "package.json": json.dumps({"workspaces": ["packages/*"], "scripts": {"test": "node --test"}}),
            "packages/shop/package.json": '{"name": "shop", "version": "1.0.0"}',
            "packages/shop/index.js": "module.exports = (a, b) => a - b;\n",
            "test/shop.test.js": test,
        }
    )
    team.follow(team.focus("init"), "cp")
    fails_then_passes(team, backend, "packages/shop/index.js")
