"""Fails on each function under the given paths whose cyclomatic complexity, as radon counts it, is over the limit."""

import ast
import sys
from pathlib import Path

from radon.complexity import cc_visit_ast

LIMIT = 15


def too_complex(file):
    """Walks the tree itself, since radon's own listing leaves out the methods of a class inside a function."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            [function] = cc_visit_ast(node)
            if function.complexity > LIMIT:
                yield f"{file}:{node.lineno}: `{node.name}` has a complexity of {function.complexity}, over {LIMIT}."


if __name__ == "__main__":
    findings = []
    for path in map(Path, sys.argv[1:]):
        for file in sorted(path.rglob("*.py")) if path.is_dir() else [path]:
            findings += too_complex(file)
    if findings:
        sys.exit("\n".join(findings))
