"""Work on threads: as many as BLAS was allowed, each with one BLAS thread, all stopped by Ctrl-C."""

import contextvars
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the libraries are listed)
from joblib import cpu_count
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from shrinkage.runtime.pool import start

T = TypeVar("T")
U = TypeVar("U")

# Below this many multiply-adds (about a millisecond), starting threads costs more than it saves.
WORTH_THREADS = 2e7
# LAPACK's own threads pay only on far larger jobs.
WORTH_BLAS_THREADS = 5e8
# Above this `Shape.bulk`, a single LAPACK call may outlast a user's patience with Ctrl-C.
WORTH_WATCHING = 1e6

_inside_pool = contextvars.ContextVar("inside_pool", default=False)
_fitting = contextvars.ContextVar("fitting", default=False)
_stop = contextvars.ContextVar("stop", default=np.zeros(1, np.bool_))  # noqa: B039  (this one is never set)


class _BlasLimit:
    """BLAS runs on one thread during a fit, since its idle threads spin and would starve ours, except where a lone
    fit lifts the limit for a large factorization. Counted, so that overlapping fits restore what the first found."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = self._lifters = 0
        self._found: list[int] = []
        self._limited = False

    @cached_property
    def _libraries(self) -> list[Any]:
        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def allowed(self) -> int:
        with self._lock:
            limits = self._found if self._holders else [library.num_threads for library in self._libraries]
        return min(limits) if limits else _usable_cores()

    @contextmanager
    def changed(self, holders: int, lifters: int) -> Iterator[None]:
        self._change(holders, lifters)
        try:
            yield
        finally:
            self._change(-holders, -lifters)

    def _change(self, holders: int, lifters: int) -> None:
        with self._lock:
            if not self._holders:
                self._found = [library.num_threads for library in self._libraries]
            self._holders, self._lifters = self._holders + holders, self._lifters + lifters
            if (limited := self._holders > min(self._lifters, 1)) != self._limited:
                self._limited = limited
                for library, count in zip(self._libraries, self._found, strict=True):
                    library.set_num_threads(1 if limited else count)
                    # From threadpoolctl 3.8 on, other threads cannot change the limit until this one lets go.
                    getattr(library, "clear_controlling_thread", bool)()


def _usable_cores() -> int:
    """Where threadpoolctl sees no BLAS, as with Apple's Accelerate."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cpu_count(), int(limit))) if limit.isdecimal() else int(cpu_count())


_blas = _BlasLimit()


def one_blas_thread() -> AbstractContextManager[None]:
    return _blas.changed(1, 0)


def all_blas_threads(work: float) -> AbstractContextManager[None]:
    """For a few large LAPACK calls of `work` multiply-adds in all."""
    return _blas.changed(0, 1) if work > WORTH_BLAS_THREADS and not _inside_pool.get() else nullcontext()


def thread_count(work: float) -> int:
    """How many threads a job of `work` multiply-adds should use."""
    return 1 if work < WORTH_THREADS or _inside_pool.get() else _blas.allowed()


def spans(size: int, pieces: int) -> list[slice]:
    """range(size) cut into nearly equal pieces."""
    pieces = max(1, min(pieces, size))
    return [slice(a, b) for a, b in pairwise(size * i // pieces for i in range(pieces + 1))]


def stop_flag() -> NDArray[np.bool_]:
    """A one-entry array that turns true when the user interrupts. Long kernels poll it."""
    return _stop.get()


def checkpoint() -> None:
    if _stop.get()[0]:
        raise KeyboardInterrupt


def parallel_map(function: Callable[[T], U], items: Sequence[T], work: float, most: float = np.inf) -> list[U]:
    """`[function(item) for item in items]`, on up to `most` threads where `work` multiply-adds are worth it."""
    if len(items) < 2 or (count := min(len(items), thread_count(work), most)) < 2:
        return [function(item) for item in items]
    results: dict[int, U] = {}
    errors: dict[int, BaseException] = {}
    pending = iter(range(len(items)))

    def drain() -> None:
        _inside_pool.set(True)
        while not errors and (index := next(pending, None)) is not None:
            try:
                checkpoint()
                results[index] = function(items[index])
            except BaseException as error:
                errors[index] = error

    with one_blas_thread():
        others = [start(drain) for _ in range(int(count) - 1)]
        contextvars.copy_context().run(drain)
        wait(others)
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in range(len(items))]


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Make the next item while the caller works on this one, unless the other cores have work already."""
    if _inside_pool.get():
        yield from items
        return
    fetch = partial(next, items, None)
    coming = start(fetch)
    try:
        while (item := coming.result()) is not None:
            coming = start(fetch)
            yield item
    finally:
        wait([coming])


def interruptible(function: Callable[[], U], bulk: float) -> U:
    """Run a fit. A large one runs off the main thread, which stays free to take Ctrl-C during compiled code."""
    with nullcontext() if _fitting.get() else one_blas_thread():
        token = _fitting.set(True)
        try:
            watched = bulk >= WORTH_WATCHING and threading.current_thread() is threading.main_thread()
            return _watch(function) if watched else function()
        finally:
            _fitting.reset(token)


def _watch(function: Callable[[], U]) -> U:
    flag = np.zeros(1, np.bool_)

    def run() -> U:
        _stop.set(flag)
        return function()

    running = start(run)
    try:
        while not wait([running], 0.1).done:
            pass
    except BaseException:
        flag[0] = True
        wait([running], 0.5)  # long enough for kernels to see the flag and for BLAS's limit to be lifted
        raise
    return running.result()
