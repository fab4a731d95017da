"""Imports point one way, and no peer's solver is among them."""

import ast
from pathlib import Path

import pytest

import shrinkage

ROOT = Path(shrinkage.__file__).parent
LAYERS = [
    ["cli"],
    ["lab", "report"],
    ["models"],
    ["tuning"],
    ["solvers"],
    ["features", "tables"],
    ["designs", "display"],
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
            if package == "shrinkage" and (DEPTH["models"] - 0.5 if public else DEPTH.get(folder, len(LAYERS))) < own:
                upward.append((path.name, name))
    assert not upward


def test_no_solver_is_borrowed():
    assert not [name for path in SOURCES for name in imports(path) if name.startswith("sklearn.linear_model")]


@pytest.mark.parametrize("name", shrinkage.__all__)
def test_public_names_are_documented(name):
    assert getattr(shrinkage, name).__doc__
