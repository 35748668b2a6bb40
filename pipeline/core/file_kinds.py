"""What a file is, going by its name."""

import re

from pipeline.core.policy import Patterns

TEST_FOLDERS = ("tests/", "test/", "__tests__/", "/testing/", "/spec/")
TEST_FILES = ("test_*.py", "*_test.py", "tests.py", "*.test.*", "*.spec.*", "*_test.go", "/test.*")
_TESTS = Patterns((*TEST_FOLDERS, *TEST_FILES))
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|vue|svelte|go|rs|rb|java|kt|php)$")
_DATA = re.compile(r"\.(jsonl?|ndjson|[ct]sv|ya?ml|txt|xml)$")
_PACKAGING = re.compile(r"(^|/)(package(-lock)?\.json|pnpm-lock\.yaml|[^/]*requirements[^/]*\.txt|LICEN[CS]E[^/]*)$")


def is_test(path: str) -> bool:
    return _TESTS.match(path)


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def is_data(path: str) -> bool:
    return bool(_DATA.search(path)) and not _PACKAGING.search(path)
