from contextlib import ExitStack
from itertools import count

import pytest

from tests.support.hosts import github_host, local_host
from tests.support.story import told


@pytest.fixture
def tell(tmp_path):
    """Sets up a story: `tell(on="github", cases={...}, targets=[...])`. Other keywords are fields of the contract."""
    numbers = count()
    with ExitStack() as stack:

        def begin(on="local", private=True, **options):
            folder = tmp_path / f"story-{next(numbers)}"
            folder.mkdir()
            host = on
            if isinstance(on, str):
                host = stack.enter_context(github_host(folder, private) if on == "github" else local_host(folder))
            return stack.enter_context(told(host, folder, **options))

        yield begin
