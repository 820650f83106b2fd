"""The benchmarks are too slow to run here, but must not fall behind the names that they use."""

import ast
from pathlib import Path


def test_the_benchmarks_import_only_what_exists():
    imports = [
        (node.module, alias.name)
        for file in (Path(__file__).parents[1] / "benchmarks").rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("abo")
        for alias in node.names
    ]
    assert len(imports) > 50
    missing = [
        (module, name)
        for module, name in imports
        if not hasattr(__import__(module, fromlist=[name]), name)
    ]
    assert missing == []
