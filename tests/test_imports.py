"""import-linter guards the layers. It overlooks circles within one, and imports for types."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def modules():
    for package in (ROOT / "pacrobust", ROOT / "plugins/pacrobust_builtin"):
        for path in package.rglob("*.py"):
            parts = path.relative_to(package.parent).with_suffix("").parts
            yield ".".join(parts).removesuffix(".__init__"), path


def imports(path, known):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in known else node.module for name in members)


def test_no_modules_import_each_other_in_a_circle():
    known = dict(modules())
    graph = {name: set(imports(path, known)) for name, path in known.items()}
    del graph["pacrobust"]  # it imports each public name on first use
    assert "pacrobust.core.norms" in graph["pacrobust.core.threat"]
    graphlib.TopologicalSorter(graph).prepare()  # a CycleError names the circle
