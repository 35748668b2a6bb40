from contextlib import ExitStack

import pytest

from tests.support.hosts import github_host, local_host
from tests.support.steps import FOLDER, check_steps, steps_of
from tests.support.story import told


@pytest.fixture
def tell(tmp_path, request):
    """Sets up a story: `tell(on="github", cases={...}, targets=[...])`. Other keywords are fields of the contract."""
    stories = []
    with ExitStack() as stack:

        def begin(on="local", private=True, **options):
            folder = tmp_path / f"story-{len(stories)}"
            folder.mkdir()
            host = on
            if isinstance(on, str):
                host = stack.enter_context(github_host(folder, private) if on == "github" else local_host(folder))
            stories.append(stack.enter_context(told(host, folder, **options)))
            return stories[-1]

        yield begin
        group = request.path.stem.removeprefix("test_")
        if (FOLDER / f"{group}.json").exists():
            check_steps(group, request.node.name, [steps_of(story) for story in stories])
