"""The cases that are not races between solvers: memory, and the command line's start."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.race import OURS
from benchmarks.workers import SETUP_LIMIT, WorkerError, clean_environment

MEMORY_TASKS = {
    "memory": ("path", "tune", "leave_one_out", "least_squares", "bayesian"),
    "lasso_memory": ("path", "tune"),
}
STARTS = 3


def memory(case, race):
    """The peak that each fit allocates through Python, NumPy and Numba, as a share of a dense X."""
    X, worker = race.problem.X, race.workers[OURS]
    shares = {}
    for task in MEMORY_TASKS[case.task]:
        if worker.time(race.folder, task, None, SETUP_LIMIT) is None:  # Compiles, which is not counted.
            raise WorkerError(f"over {SETUP_LIMIT} s")
        shares[task] = worker.peak_bytes() / (X.shape[0] * X.shape[1] * X.dtype.itemsize)
    return {"shares": shares}


def start(case, race):
    """`shrinkage fit` on a small file, against importing scikit-learn's linear models."""
    fit = _fit_command(race)
    ours = min(_timed(fit)[0] for _ in range(STARTS))
    peer = min(_timed([sys.executable, "-c", "import sklearn.linear_model"])[0] for _ in range(STARTS))
    return {"ours": {"seconds": ours}, "fastest": {"name": "importing scikit-learn", "seconds": peer}}


def first_start(case, race):
    """The seconds that an empty cache of compiled code adds."""
    fit, cache = _fit_command(race), str(race.folder / "numba")
    first, messages = _timed(fit, NUMBA_CACHE_DIR=cache)
    second, _ = _timed(fit, NUMBA_CACHE_DIR=cache)
    return {"extra_seconds": first - second, "announced": "compil" in messages.lower()}


def _fit_command(race):
    X, y, file = race.problem.X, race.problem.y, race.folder / "table.csv"
    header = ",".join(["y", *(f"x{j}" for j in range(X.shape[1]))])
    np.savetxt(file, np.column_stack([y, X]), fmt="%.6f", delimiter=",", header=header, comments="")
    return [Path(sys.executable).with_name("shrinkage"), "fit", file, "--target", "y"]


def _timed(command, **variables):
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=clean_environment() | variables)
    if done.returncode:
        raise WorkerError(["crashed", *done.stderr.strip().splitlines()][-1])
    return time.perf_counter() - began, done.stdout + done.stderr


MEASURES = {"memory": memory, "lasso_memory": memory, "start": start, "first_start": first_start}
