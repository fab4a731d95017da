"""The decorators that compile kernels and their helpers with Numba, and the disk cache of the result."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

from shrinkage.arrays import Matrix
from shrinkage.runtime.pipelines import CompactCompiler, HelperCompiler, KernelCompiler, without_garbage_collection

F = TypeVar("F", bound=Callable[..., Any])

# A literal has a type of its own in Numba, and each helper that received it would be compiled twice.
ZERO, ONE = cast(int, np.intp(0)), cast(int, np.intp(1))
NO, YES = cast(bool, np.False_), cast(bool, np.True_)
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# These are spelled out because a function would otherwise inherit them from its first caller.
_OPTIONS |= {"fastmath": False, "forceinline": False, "_nrt": True, "pipeline_class": KernelCompiler}
_HELPER = _OPTIONS | {"no_cpython_wrapper": True, "_nrt": False, "pipeline_class": HelperCompiler}


_SOURCE_ROOT = Path(__file__).parents[2]


@cache
def _source_digest(module: str) -> str:
    """Of a module and all of the package that it imports, where its kernels' helpers and constants come from."""
    path = _SOURCE_ROOT.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    return hashlib.sha256(source + "".join(map(_source_digest, _imported(source.decode()))).encode()).hexdigest()


def _imported(source: str) -> Iterator[str]:
    for module, names in re.findall(r"^from (shrinkage[\w.]*) import (\([^)]*|.*)", source, re.MULTILINE):
        if not (folder := _SOURCE_ROOT.joinpath(*module.split("."))).is_dir():
            yield module
            continue
        for name in re.findall(r"(\w+)(?: as \w+)?", names):
            yield f"{module}.{name}" if (folder / f"{name}.py").is_file() else module


class _Cache(FunctionCache):
    """Numba's own looks only at a kernel's file, so it would keep old machine code when a helper changes."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _source_digest(function.__module__)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with without_garbage_collection():  # The first call imports most of Numba.
            return super().load_overload(sig, target_context)

    @contextmanager
    def _guard_against_spurious_io_errors(self) -> Iterator[None]:
        with suppress(OSError):  # A full disk or a forbidden file costs a compilation, never the fit.
            yield


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep it on disk where any folder is writable."""
    return _cached(function, _OPTIONS)


def compact(function: F) -> F:
    """A kernel whose loops are not unrolled. It compiles sooner, and is as fast if its hot loops are vectorized."""
    return _cached(function, _OPTIONS | {"pipeline_class": CompactCompiler})


def _cached(function: F, options: dict[str, Any]) -> F:
    compiled = numba.njit(**options)(function)
    with suppress(RuntimeError, OSError):  # There is no writable folder, or no source file.
        compiled._cache = _Cache(function)
    return cast(F, compiled)


def helper(function: F) -> F:
    """Compile a function that only kernels call. It is cached inside them.

    It may not allocate or return an array, and in return its many views need no reference counts.
    """
    return cast(F, numba.njit(**_HELPER)(function))


def small(function: F) -> F:
    """A helper that the optimizer must paste in, because handing it its arrays would take as long as its work."""
    return cast(F, numba.njit(**_HELPER | {"forceinline": True})(function))


def vectorized(function: F) -> F:
    """A helper whose sums may be reordered, which lets them fill vector registers."""
    return cast(F, numba.njit(**_HELPER | {"fastmath": {"reassoc", "contract"}})(function))


def read_only(values: Matrix) -> Matrix:
    """A flat, read-only form of an array. Kernels that take only these are not compiled again for users' own."""
    if values.flags.writeable or values.ndim > 1 or not values.flags.contiguous:
        values = values.ravel("K").view()
        values.flags.writeable = False
    return values


class _FirstCompilation(event.Listener):
    def __init__(self, announce: Callable[[], None]) -> None:
        self._waiting = [announce]

    def on_start(self, _event: Any) -> None:
        while self._waiting:
            self._waiting.pop()()

    def on_end(self, _event: Any) -> None:
        pass


@contextmanager
def on_first_compilation(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, if a kernel that the block needs is not in the disk cache."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield


def cache_folder() -> Path | None:
    """The folder under which kernels are kept, if any is writable."""
    with suppress(RuntimeError, OSError):
        folder = Path(_Cache(read_only).cache_path)
        return folder.parents[1] if folder.name == "__pycache__" else folder.parent
    return None
