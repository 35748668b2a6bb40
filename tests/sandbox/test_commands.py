"""The installation that a command resolves to is readable, and nothing beside it."""

import os
import sys
import venv
from pathlib import Path

import pytest

from pipeline.core.errors import SandboxError

PEEK = '#!/bin/sh\necho ran; cat "$@" 2>/dev/null'


@pytest.fixture
def on_path(monkeypatch):
    return lambda folder: monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def make_venv(box, folder, symlinks=True):
    venv.create(folder, symlinks=symlinks)
    box.write(next(folder.glob("lib/*/site-packages")) / "installed.py", "print('imported')")
    return box.write(folder / "bin/tool", f"#!{folder}/bin/python\nimport installed", 0o755)


@pytest.mark.parametrize("folder", ["", "bin", ".local/bin", "checkout", "checkout/bin"])
def test_a_lone_program_opens_nothing_around_it(box, on_path, folder):
    tool = box.write(box.home / folder / "tool", PEEK, 0o755)
    secrets = [box.write(place / "secret") for place in (tool.parent, box.home, box.checkout, box.home / ".local")]
    on_path(tool.parent)
    assert box.run("tool", *secrets).log == "ran\n"


@pytest.mark.parametrize("symlinks", [True, False])
def test_a_linked_script_brings_its_venv_and_base_interpreter(box, on_path, symlinks):
    tool = make_venv(box, box.home / ".local/share/tools/one", symlinks)
    (box.home / ".local/bin").mkdir()
    (box.home / ".local/bin/tool").symlink_to(tool)
    on_path(box.home / ".local/bin")
    assert box.run("tool").log == "imported\n"


def test_a_venv_made_in_the_checkout_itself_does_not_open_it(box):
    make_venv(box, box.checkout)
    code = f"import installed; open('{box.checkout}/focus.toml')"
    ended = box.run(box.checkout / "bin/python", "-c", code)
    assert ended.log.startswith("imported\n") and not ended.ok


def test_an_npm_program_brings_its_packages_and_node(box, on_path, node):
    prefix = box.home / ".npm-global"
    box.write(prefix / "lib/node_modules/library/index.js", "console.log('required')")
    code = f"#!/usr/bin/env node\nrequire('library'); require('fs').readFileSync('{box.write(prefix / 'etc/npmrc')}')"
    box.write(prefix / "lib/node_modules/tool/cli.js", code, 0o755)
    (prefix / "bin").mkdir()
    (prefix / "bin/tool").symlink_to("../lib/node_modules/tool/cli.js")
    on_path(f"{prefix / 'bin'}:{Path(node).parent}")
    ended = box.run("tool")
    assert ended.log.startswith("required\n") and not ended.ok


def test_a_version_managers_shim_leads_to_the_chosen_version(box, on_path):
    root = box.home / ".pyenv"
    tool = make_venv(box, root / "versions/one")
    box.write(root / "bin/pyenv", f"#!/bin/sh\necho {tool.parent}/$2", 0o755)
    on_path(box.write(root / "shims/tool", "#!/bin/sh\nexit 9", 0o755).parent)
    assert box.run("tool").log == "imported\n"


def test_what_setup_installed_comes_first(box):
    installed = box.state / "setup/.venv"
    make_venv(box, installed)
    (box.tree / ".venv").symlink_to(installed)
    checkout = {"readable": [installed.parent], "bin": [box.tree / ".venv/bin"]}
    for command in (["tool"], [".venv/bin/tool"], ["python", "-m", "installed"], ["sh", "-c", "python -m installed"]):
        assert box.run(*command, checkout=checkout).log == "imported\n"


def test_links_and_shebangs_in_the_tree_grant_nothing(box):
    tool = make_venv(box, box.home / "private")
    (box.tree / "link").symlink_to(tool)
    (box.tree / ".venv").symlink_to(tool.parents[1])
    box.write("script", f"#!{tool.parent}/python\nimport installed", 0o755)
    for command in (["./link"], ["./script"], [".venv/bin/tool"], ["sh", "-c", f"cat {tool}"]):
        ended = box.run(*command, checkout={"bin": [box.tree / ".venv/bin"]})
        assert not ended.ok and "imported" not in ended.log and ended.log


def test_a_link_that_only_passes_through_the_dependencies_grants_nothing(box):
    tool, installed = make_venv(box, box.home / "private"), box.state / "setup"
    (installed / "lib").mkdir(parents=True)
    (installed / "lib64").symlink_to("lib")
    (box.tree / "link").symlink_to(f"{installed}/lib64/{os.path.relpath(tool, installed / 'lib')}")
    assert not box.run("./link", checkout={"readable": [installed]}).ok


def test_a_script_in_the_tree_finds_the_operators_python(box, on_path):
    on_path(Path(sys.executable).parent)
    box.write("evals/run", "#!/usr/bin/env python\nimport pytest; print('ran')", 0o755)
    assert box.run("evals/run").log == "ran\n"


def test_a_missing_program_is_named(box):
    with pytest.raises(SandboxError, match="Cannot run `no-such-program`"):
        box.run("no-such-program")
