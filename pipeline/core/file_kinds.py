"""What a file is, going by its name."""

import re

from pipeline.core.policy import Patterns

TEST_FOLDERS = ("tests/", "test/", "__tests__/", "/testing/", "/spec/")
TEST_FILES = ("test_*.py", "*_test.py", "tests.py", "*.test.*", "*.spec.*", "*_test.go", "/test.*")
_TESTS = Patterns((*TEST_FOLDERS, *TEST_FILES))
_CODE = re.compile(r"\.(py|[cm]?[jt]sx?|vue|svelte|go|rs|rb|java|kt|php)$")
_SCRIPT_ENDS = ("js", "cjs", "mjs", "jsx", "ts", "cts", "mts", "tsx", "json")
_MODULE = re.compile(rf"(.+?)(?:(?:/__init__)?\.(?:py|(?:[\w-]+\.)?so)|(?:/index)?\.(?:{'|'.join(_SCRIPT_ENDS)}))")
_DATA = re.compile(r"\.(jsonl?|ndjson|[ct]sv|ya?ml|txt|xml)$")
_PACKAGING = re.compile(r"(^|/)(package(-lock)?\.json|pnpm-lock\.yaml|[^/]*requirements[^/]*\.txt|LICEN[CS]E[^/]*)$")


def is_test(path: str) -> bool:
    return _TESTS.match(path)


def is_code(path: str) -> bool:
    return bool(_CODE.search(path))


def is_data(path: str) -> bool:
    return bool(_DATA.search(path)) and not _PACKAGING.search(path)


def module_files(stem: str) -> list[str]:
    """The files that an import of `stem`, such as `app/router`, may load."""
    scripts = (f"{stem}{index}.{end}" for index in ("", "/index") for end in _SCRIPT_ENDS)
    return [stem, f"{stem}.py", f"{stem}/__init__.py", *scripts]


def module_stem(path: str) -> str | None:
    """The reverse of `module_files`, for compiled modules too. None for a file that cannot be imported."""
    found = _MODULE.fullmatch(path)
    return found[1] if found else None
