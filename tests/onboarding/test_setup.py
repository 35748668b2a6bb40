"""Dependencies are installed once, on the base, while every program runs the candidate's code."""

import json
import re
import tarfile

import pytest

from tests.support.hosts import git

PYTHON = {
    "pyproject.toml": """
        [build-system]
        requires = ["flit_core"]
        build-backend = "flit_core.buildapi"
        [project]
        name = "shop"
        version = "1"
        description = "Prices."
        dependencies = ["six"]
        """,
    "src/shop/__init__.py": "import six\n\ndef total(a, b):\n    return a - b\n",
    "tests/test_shop.py": """
        from shop import total
        def test_sum():
            assert total(2, 3) == 5
        def test_zero():
            assert total(2, 0) == 2
        """,
}


def mend(team, backend, source, dependency, check):
    """An agent tries to spoil a dependency, mends the source, and proves with `check` that its own edit runs."""
    script = f"! (echo spoilt > {dependency}) && ! rm {dependency} && ! {check} && sed -i 's/a - b/a + b/' {source} && {check}"
    team.configure(sandbox={"backend": backend}, agents=[{"name": "sed", "command": ["sh", "-c", script]}])
    team.focus("run")
    forge = team.root / ".focus-forge"
    assert git(forge / "repo.git", "diff", "--name-only", "main", "focus/1/pr-1") == source
    assert (forge / "pulls/2.md").exists()


@pytest.mark.parametrize("backend", ["bubblewrap", pytest.param("landlock", marks=pytest.mark.presets)], indirect=True)
def test_an_editable_install_follows_the_candidate(team, fetch, backend):
    team.env["PIP_FIND_LINKS"] = str(fetch.wheels("pytest==9.2.0", "flit_core", "six"))
    team.commit(PYTHON)
    output = team.focus("init")
    assert "network" not in team.settings["setup"]
    assert '- "tests/test_shop.py::test_sum"' in output and "test_zero" not in output
    team.follow(output, "cp")
    check = "python -c 'import shop; assert shop.total(2, 3) == 5'"
    mend(team, backend, "src/shop/__init__.py", ".venv/lib/python3*/site-packages/six.py", check)


def test_an_npm_workspace_follows_the_candidate(team, tmp_path, backend):
    package = tmp_path / "package"
    package.mkdir()
    (package / "package.json").write_text('{"name": "same", "version": "1.0.0"}')
    (package / "index.js").write_text("module.exports = (value) => value;\n")
    with tarfile.open(tmp_path / "same.tgz", "w:gz") as archive:
        archive.add(package, "package")
    manifest = {
        "workspaces": ["packages/*"],
        "dependencies": {"same": f"file:{tmp_path}/same.tgz"},
        "scripts": {"test": "node --test", "postinstall": "date +%N > installed-at"},
    }
    team.commit(
        {
            "package.json": json.dumps(manifest),
            "packages/shop/package.json": '{"name": "shop", "version": "1.0.0"}',
            "packages/shop/index.js": "exports.total = (a, b) => require('same')(a - b);\n",
            "test/shop.test.js": """
                const {test} = require('node:test'), {equal} = require('node:assert');
                test('sum', () => equal(require('shop').total(2, 3), 5));
                test('zero', () => equal(require('shop').total(2, 0), 2));
                """,
        }
    )
    assert "The `[setup]` command exited" in team.focus("init", ok=False)  # the tarball is out of reach
    stamp = {"command": ["sh", "-c", "cat installed-at; false"]}
    team.configure(setup={**team.settings["setup"], "read": [str(tmp_path / "same.tgz")]}, probe=stamp)
    team.follow(team.focus("init"), "cp")

    def installed_at():
        return re.search(r"\| (\d{9})", team.focus("doctor", ok=False))[1]

    first = installed_at()
    assert installed_at() == first
    team.commit({"README": "News."})
    team.git("push", "-q", ".focus-forge/repo.git", "main")
    assert installed_at() != first
    team.configure(probe=None)
    check = """node -e 'process.exit(require("shop").total(2, 3) - 5)'"""
    mend(team, backend, "packages/shop/index.js", "node_modules/same/index.js", check)


@pytest.mark.presets
def test_doctor_sees_through_an_install_that_is_not_editable(team, fetch):
    team.env["PIP_FIND_LINKS"] = str(fetch.wheels("pytest==9.2.0", "flit_core", "six"))
    team.commit(PYTHON)
    team.focus("init")
    setup = team.settings["setup"]
    team.configure(setup={**setup, "command": [word.replace('"-e", ', "") for word in setup["command"]]})
    assert re.search(r"FAIL +broken files .*pip install -e", team.focus("doctor", ok=False))


@pytest.mark.presets
@pytest.mark.parametrize(
    "packages", [["vitest@3.2.4"], ["jest@29.7.0", "jest-junit@16.0.0"], ["mocha@10.8.2"]], ids=str
)
def test_npm_runners_work_from_read_only_dependencies(team, fetch, backend, packages):
    fetched, runner = fetch.npm(*packages), packages[0].partition("@")[0]
    team.env["npm_config_cache"] = str(fetched / "cache")
    manifest = {**json.loads((fetched / "package.json").read_text()), "scripts": {"test": runner}}
    team.commit(
        {
            "package.json": json.dumps(manifest),
            "package-lock.json": (fetched / "package-lock.json").read_text(),
            "vitest.config.mjs": "import {defineConfig} from 'vitest/config';"
            "export default defineConfig({test: {globals: true}});",
            "src/shop.js": "exports.total = (a, b) => a - b;\n",
            "test/shop.test.js": """
                const {equal} = require('node:assert'), {total} = require('../src/shop.js');
                describe('total', () => {
                    it('adds', () => equal(total(2, 3), 5));
                    it('keeps', () => equal(total(2, 0), 2));
                });
                """,
        }
    )
    output = team.focus("init")
    assert "1 passing, 1 failing" in output and "adds" in output
    team.follow(output, "cp")
    check = """node -e 'process.exit(require("./src/shop.js").total(2, 3) - 5)'"""
    mend(team, backend, "src/shop.js", f"node_modules/{runner}/package.json", check)
