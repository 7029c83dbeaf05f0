"""Imports point one way, with no exception for types or for late imports."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import perpend

#: From the bottom up. The modules at the top of the package stand above all but the command line.
LAYERS = [
    *("_base", "_table", "_data", "_formula", "_sources", "_core", "_engine", "_inference"),
    *("_diagnostics", "_report", "_storage", "_api", "diagnostics", "sklearn", "__init__"),
    *("_cli", "__main__"),
]
PACKAGE = Path(perpend.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts): path
    for path in (*PACKAGE.rglob("*.py"), PACKAGE / "_core.pyi")
}


def imports_of(path):
    """The package's own modules that a file imports anywhere."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, *parts = (start + alias.name).split(".")
                if package == "perpend":
                    candidates = (".".join(parts), ".".join(parts[:-1]))
                    yield next((name for name in candidates if name in FILES), "__init__")


IMPORTS = {module: set(imports_of(path)) for module, path in FILES.items()}


def layer(module):
    return module.partition(".")[0]


def test_no_module_imports_one_above_it():
    upward = {
        (module, other)
        for module, imported in IMPORTS.items()
        for other in imported
        if LAYERS.index(layer(other)) > LAYERS.index(layer(module))
    }
    assert upward == set()


def test_no_modules_import_each_other():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_only_the_engine_imports_the_core():
    users = {layer(module) for module, imported in IMPORTS.items() if "_core" in imported}
    assert users == {"_engine"}


def test_no_layer_above_the_engine_reads_a_record_of_the_core():
    readers = {
        layer(module)
        for module, path in FILES.items()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and node.attr == "record"
    }
    assert readers == {"_engine"}
