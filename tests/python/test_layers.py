"""Imports point one way: input, solver, statistics, output, entry points."""

import ast
from pathlib import Path

import perpend

LAYERS = [
    {"_errors", "_frozen", "_limits", "_replacing", "_wording"},
    {"_input"},
    {"_files", "_formula", "_observe"},
    {"_core", "_solver", "_streams"},
    {"_stats"},
    {"_diagnostics"},
    {"_output", "_present", "_saved"},
]
# Plain results, which any layer may build and which call their renderers only when shown.
SELF_RENDERING = {"_table", "_finding"}
PACKAGE = Path(perpend.__file__).parent


def height(module):
    return next((level for level, names in enumerate(LAYERS) if module in names), len(LAYERS))


def imports_of(node):
    """The package's own modules that are imported at run time, however late."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "perpend":
        for alias in node.names:
            yield f"{node.module}.{alias.name}".split(".")[1]
    for child in ast.iter_child_nodes(node):
        yield from imports_of(child)


def test_no_module_imports_one_above_it():
    upward = set()
    for path in PACKAGE.rglob("*.py"):
        module = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for imported in imports_of(ast.parse(path.read_text(encoding="utf-8"))):
            if SELF_RENDERING.isdisjoint({module, imported}) and height(imported) > height(module):
                upward.add((str(path.relative_to(PACKAGE)), imported))
    assert upward == set()
