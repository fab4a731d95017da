"""Synthetic problems, and one fit in a forked process whose time and memory are capped."""

import contextlib
import io
import multiprocessing
import resource
import signal
import time
import warnings
from dataclasses import dataclass

import numpy as np
import psutil
import pyarrow as pa
import scipy.sparse as sp

from shrinkage.cli.compile import compile_kernels
from shrinkage.runtime.compiler import on_first_compilation


def dense(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    X[:, 1:] += 0.5 * X[:, :-1]
    return X, X[:, :10].sum(axis=1) + 2 * rng.normal(size=rows)


def text(rows, columns, words=30, hashed=None, skew=1.0):
    """Counts of words whose frequencies fall as a power of their rank, perhaps hashed to more columns."""
    rng = np.random.default_rng(0)
    frequencies = np.arange(1.0, columns + 1) ** -skew
    drawn = rng.choice(columns, (rows, words), p=frequencies / frequencies.sum())
    effects = rng.normal(size=columns) * (rng.random(columns) < 0.1)
    y = effects[drawn].sum(axis=1) + rng.normal(size=rows)
    places = drawn if hashed is None else rng.integers(hashed, size=columns)[drawn]
    entries = np.repeat(np.arange(rows, dtype=np.int32), words), places.ravel().astype(np.int32)
    return sp.csr_array((np.ones(drawn.size), entries), shape=(rows, hashed or columns)), y


def indicators(rows, levels):
    """Every level of a category, and a timestamp."""
    rng = np.random.default_rng(0)
    codes, seconds = rng.integers(levels, size=rows, dtype=np.int32), 1.7e9 + 3e7 * rng.random(rows)
    X = sp.csr_array((np.ones(rows), (np.arange(rows, dtype=np.int32), codes)), shape=(rows, levels))
    y = rng.normal(size=levels)[codes] + seconds / 1e7 + rng.normal(size=rows)
    return sp.hstack([X, sp.csr_array(seconds[:, None])], format="csr"), y


def table(rows, levels):
    """Four numbers and a category."""
    rng = np.random.default_rng(0)
    X, codes = rng.normal(size=(4, rows)), rng.integers(levels, size=rows)
    y = X[0] + np.sin(2 * X[1]) + rng.normal(size=levels)[codes] + rng.normal(size=rows)
    return pa.table(dict(zip("abcd", X, strict=True)) | {"place": np.char.add("p", codes.astype(str))}), y


@dataclass(frozen=True)
class Outcome:
    seconds: float  # of processor time; the cap, if the fit was stopped
    state: str = "done"  # or "stopped", "refused" or "failed"
    message: str = ""
    gigabytes: float = 0.0  # that the peak rose by

    def __str__(self):
        return {"done": f"{self.seconds:.3g} s", "stopped": f"over {self.seconds:g} s"}.get(self.state, self.state)


def load_kernels():
    """Once, for every fork to inherit."""
    with contextlib.redirect_stdout(io.StringIO()):
        compile_kernels()


def capped_fit(model, data, seconds, gigabytes):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_fit, args=(model, data, seconds, gigabytes, theirs))
    process.start()
    theirs.close()
    try:
        return ours.recv()
    except EOFError:
        process.join()
        stopped = process.exitcode == -signal.SIGPROF
        return Outcome(seconds, "stopped") if stopped else Outcome(0, "failed", f"exit code {process.exitcode}")
    finally:
        process.join()


def _fit(model, data, seconds, gigabytes, pipe):
    warnings.simplefilter("ignore")
    before = psutil.Process().memory_info()
    resource.setrlimit(resource.RLIMIT_AS, (before.vms + int(gigabytes * 1e9),) * 2)

    def stop_clock():
        compiled.append(signal.setitimer(signal.ITIMER_PROF, 20 * seconds))

    try:
        for _ in range(2):  # A fit that had to compile is timed again.
            compiled, began = [], time.process_time()
            signal.setitimer(signal.ITIMER_PROF, seconds)
            with on_first_compilation(stop_clock):
                model.fit(*data)
            if not compiled:
                break
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before.rss
        outcome = Outcome(time.process_time() - began, gigabytes=max(peak, 0) / 1e9)
    except Exception as error:
        refused = isinstance(error, ValueError) or (type(error) is MemoryError and "needs about" in str(error))
        outcome = Outcome(0, "refused" if refused else "failed", f"{type(error).__name__}: {error}")
    signal.setitimer(signal.ITIMER_PROF, 0)
    pipe.send(outcome)
