import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
UNMIRRORED = {"benchmarks", "compatibility", "cuda", "docs", "gpu", "test_layout.py"}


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
    """import-linter guards the layers. It overlooks circles within one, and imports for types."""
    known = dict(modules())
    graph = {name: set(imports(path, known)) for name, path in known.items()}
    del graph["pacrobust"]  # it imports each public name on first use
    assert "pacrobust.core.norms" in graph["pacrobust.core.threat"]
    graphlib.TopologicalSorter(graph).prepare()  # a CycleError names the circle


def test_each_test_file_is_named_for_a_source_file_or_for_its_whole_package():
    expected = set()
    for name, path in modules():
        parts = name.replace("pacrobust_builtin", "builtin").removeprefix("pacrobust.").split(".")
        folder = parts if path.stem == "__init__" else parts[:-1]
        expected.add(Path(*folder, f"test_{parts[-1]}.py"))
    found = {path.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert {path for path in found - expected if path.parts[0] not in UNMIRRORED} == set()
