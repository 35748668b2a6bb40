import os
from unittest.mock import Mock

import pytest

from pipeline.core.errors import ProgramError
from pipeline.git.scan import remove
from pipeline.programs.launcher import read_output


def test_a_plain_file_is_read_up_to_its_limit(tmp_path):
    (tmp_path / "out").write_bytes(b"12345")
    assert read_output(tmp_path / "out", 5) == b"12345"
    assert read_output(tmp_path / "absent", 5) is read_output(tmp_path / "absent/out", 5) is None
    with pytest.raises(ProgramError, match="too large: 5 bytes, and the limit is 4"):
        read_output(tmp_path / "out", 4)


@pytest.mark.parametrize("name", ["link", "linked/secret", "dangling", "fifo", "folder"])
def test_anything_else_is_refused(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/secret").write_text("private")
    for link, target in {"link": "folder/secret", "linked": "folder", "dangling": "absent"}.items():
        (tmp_path / link).symlink_to(target)
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(ProgramError, match="not a regular file"):
        read_output(tmp_path / name, 100)


def test_scratch_goes_away_whatever_is_left_in_it(box):
    outside = box.write(box.root / "outside/kept")
    code = f"import os; os.symlink('{outside.parent}', 'link')\nfor _ in range(1200): os.mkdir('d'); os.chdir('d')"
    with box.launcher.scratch() as box.tree:
        assert box.python(code + "\nos.chmod('.', 0)").ok
    assert not box.tree.parent.exists() and outside.exists()


def test_a_folder_that_cannot_be_deleted_is_an_os_error(tmp_path, monkeypatch):
    for tool in ("chmod", "rm"):  # stand-ins, since real rights stop no root
        (tmp_path / tool).write_text("#!/bin/sh\necho Read-only file system >&2; exit 1")
        (tmp_path / tool).chmod(0o755)
    monkeypatch.setattr(os, "defpath", str(tmp_path))
    monkeypatch.setattr("shutil.rmtree", Mock(side_effect=PermissionError))
    with pytest.raises(OSError, match=r"Cannot delete a folder .Read-only file system"):
        remove(tmp_path)
