"""Imports point one way, and no peer's solver is among them."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import shrinkage

ROOT = Path(shrinkage.__file__).parent
LAYERS = [
    ["cli"],
    ["lab", "report"],
    ["saving"],
    ["tabular"],
    ["ensembles"],
    ["models"],
    ["tuning", "inference"],
    ["solvers"],
    ["losses", "penalties"],
    ["tables", "features"],
    ["designs", "display"],
    ["runtime"],
]
DEPTH = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer}
SOURCES = sorted(
    path for path in ROOT.rglob("*.py") if path.relative_to(ROOT).as_posix() not in ("__init__.py", "__main__.py")
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_point_down():
    upward = []
    for path in SOURCES:
        own = DEPTH.get(path.relative_to(ROOT).parts[0], len(LAYERS))  # Top-level modules serve every folder.
        for name in imports(path):
            package, folder, *_ = [*name.split("."), ""]
            public = not folder or folder in shrinkage.__all__  # The public names stand for the models.
            if package == "shrinkage" and (DEPTH["saving"] - 0.5 if public else DEPTH.get(folder, len(LAYERS))) < own:
                upward.append((path.name, name))
    assert not upward


def module_of(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


@pytest.mark.parametrize("depth", [2, 3, 4], ids=["folders", "subfolders", "files"])
def test_no_import_cycle(depth):
    modules, graph = {module_of(path) for path in SOURCES}, {}
    for path in SOURCES:
        own = tuple(module_of(path).split(".")[:depth])
        for name in imports(path):
            module = name if name in modules else name.rpartition(".")[0]
            if module in modules and (other := tuple(module.split(".")[:depth])) != own:
                graph.setdefault(own, set()).add(other)
    assert list(TopologicalSorter(graph).static_order())  # A cycle raises an error that lists it.


def test_only_the_runtime_knows_the_compiler():
    outside = [path for path in SOURCES if path.parent.name != "runtime"]
    assert not [path.name for path in outside for name in imports(path) if name.startswith(("numba", "llvmlite"))]


def test_no_solver_is_borrowed():
    assert not [name for path in SOURCES for name in imports(path) if name.startswith("sklearn.linear_model")]


@pytest.mark.parametrize("name", shrinkage.__all__)
def test_public_names_are_documented(name):
    assert getattr(shrinkage, name).__doc__
