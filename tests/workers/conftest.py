from contextlib import ExitStack

import pytest

from tests.support.crew import crewed
from tests.support.luigid import luigid


@pytest.fixture
def url(tmp_path):
    with luigid(tmp_path / "luigid") as url:
        yield url


@pytest.fixture
def staff(tell, url):
    """A story with a [workers] table: `story, crew = staff(count=12)`. Its case T-1 fails, and the others pass."""
    with ExitStack() as stack:

        def begin(count=12, table=None, through=None, **options):
            story = tell(cases={"T-1": 0} | {f"K-{n}": 1 for n in range(1, count)}, **options)
            story.evaluator_shell = "pwd"
            table = {"min_cases": 4, "min_seconds": 0, "silence_seconds": 30} | (table or {})
            return story, stack.enter_context(crewed(story, through or url, **table))

        yield begin
