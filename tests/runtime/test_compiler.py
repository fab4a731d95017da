"""The disk cache, on a small package that holds the real decorators."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import shrinkage

ROOT = Path(shrinkage.__file__).parent
MODULES = {
    "__init__": "",
    "constants": "STEP = 1\n",
    "helpers": "from shrinkage.constants import STEP\nfrom shrinkage.runtime.compiler import helper\n"
    "@helper\ndef step(x): return x + STEP\n",
    "kernels": "from shrinkage import helpers as parts\nfrom shrinkage.runtime.compiler import kernel\n"
    "@kernel\ndef run(x): return parts.step(x)\n",
}


@pytest.fixture
def package(tmp_path):
    (folder := tmp_path / "shrinkage" / "runtime").mkdir(parents=True)
    for name in "compiler.py", "pipelines.py", "lowering.py":
        shutil.copy(ROOT / "runtime" / name, folder)
    shutil.copy(ROOT / "arrays.py", folder.parent)
    for name, source in MODULES.items():
        (folder.parent / f"{name}.py").write_text(source)
    return folder.parent


def run(package, meanwhile="pass"):
    """The kernel's result, and whether it came from the cache."""
    code = f"from shrinkage.kernels import run; {meanwhile}; print(run(10), len(run.stats.cache_hits))"
    environment = os.environ | {"PYTHONPATH": str(package.parent), "NUMBA_CACHE_DIR": str(package / "cache")}
    return subprocess.check_output([sys.executable, "-Bc", code], env=environment, text=True).split()


def test_a_change_behind_a_helper_compiles_afresh(package):
    assert [run(package), run(package)] == [["11", "0"], ["11", "1"]]
    (package / "constants.py").write_text("STEP = 2\n")
    assert run(package) == ["12", "0"]


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits")
def test_a_full_disk_costs_only_the_compilation(package):
    assert run(package, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))") == ["11", "0"]


@pytest.mark.parametrize("enabled", [True, False])
def test_garbage_collection_is_left_as_it_was(package, enabled):
    before = f"import gc; {enabled} or gc.disable(); run(1); assert gc.isenabled() is {enabled}"
    assert run(package, before) == ["11", "0"]
