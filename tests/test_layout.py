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


def test_each_folder_of_tests_is_named_for_one_of_the_package():
    tests = Path(__file__).parent
    folders = {path.parent.relative_to(tests) for path in tests.rglob("test_*.py")}
    assert {str(folder) for folder in folders if not (PACKAGE / folder).is_dir()} == {"accuracy"}
