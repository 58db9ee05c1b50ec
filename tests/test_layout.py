"""What import-linter cannot see of the layout."""

import ast
from pathlib import Path

import formulareg

PACKAGE = Path(formulareg.__file__).parent


def test_nothing_above_fitting_reads_the_solvers_record():
    def readers(*folders):
        return [
            path.name
            for folder in folders
            for path in (PACKAGE / folder).rglob("*.py")
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
            if isinstance(node, ast.Attribute) and node.attr in ("solution", "_solution")
        ]

    assert readers("fitting")
    assert readers("inference", "reports", "plots", "model") == []
