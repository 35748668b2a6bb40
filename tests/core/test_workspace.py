"""Whatever a program does to the work tree, the next one finds exactly its commit."""

import os
import shutil

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.policy import Ignores, Patterns
from pipeline.git.repo import EXECUTABLE, FILE, LINK, Repo
from pipeline.git.workspace import Workspace

paths = st.lists(st.sampled_from(["a", "b", "hidden", "é"]), min_size=1, max_size=3).map("/".join)
contents = st.tuples(st.sampled_from([FILE, EXECUTABLE, LINK]), st.sampled_from([b"1", b"2", b"..", b"x\r\n"]))
trees = st.dictionaries(paths, contents, max_size=6).map(
    lambda files: {path: it for path, it in files.items() if not any(other.startswith(path + "/") for other in files)}
)


def on_disk(tree):
    found = {}
    for folder, folders, files in os.walk(tree):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (tree / folder / name for name in (*folders, *files)):
            if path.is_symlink():
                found[str(path.relative_to(tree))] = LINK, bytes(path.readlink())
            elif path.is_file():
                found[str(path.relative_to(tree))] = path.stat().st_mode, path.read_bytes()
    return found


def rewrite(tree, files):
    """Turn the tree into `files`, touching only what differs."""
    now = on_disk(tree)
    for path in now:
        if now[path] != files.get(path):
            (tree / path).unlink()
    for path, (mode, data) in files.items():
        if now.get(path) != (mode, data):
            shutil.rmtree(tree / path, ignore_errors=True)
            (tree / path).parent.mkdir(parents=True, exist_ok=True)
            (tree / path).symlink_to(data.decode()) if mode == LINK else (tree / path).write_bytes(data)
            mode == LINK or (tree / path).chmod(mode & 0o777)


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.lists(st.tuples(trees, st.booleans(), trees, st.booleans()), min_size=1, max_size=4))
def test_edits_are_found_and_then_undone(tmp_path_factory, rounds):
    folder = tmp_path_factory.mktemp("workspace")
    repo, hidden = Repo(folder / "cache.git"), Patterns(["hidden"])
    workspace = Workspace(repo, folder / "work", hidden)
    for files, reveal, edited, restart in rounds:
        commit = repo.commit(
            repo.edit(None, {path: repo.blob(data, mode) for path, (mode, data) in files.items()}), [], ""
        )
        workspace = Workspace(repo, folder / "work", hidden) if restart else workspace
        workspace.checkout(commit, reveal=reveal)
        visible = {path: it for path, it in files.items() if reveal or not hidden.match(path)}
        assert on_disk(workspace.tree) == visible

        rewrite(workspace.tree, edited)
        found = workspace.edits(Ignores(lambda folder: ""))
        differing = {path for path in {*visible, *edited} if visible.get(path) != edited.get(path)}
        assert set(found.refused) == {path for path in differing if path in edited and edited[path][0] == LINK}
        taken = (path for path in differing if not any(f"{path}/".startswith(f"{link}/") for link in found.refused))
        assert found.changed == {path: edited.get(path) for path in taken}
