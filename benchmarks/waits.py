"""What a person waits for, beside its target: `python -m benchmarks.waits [first] [levels] [sparse]`.

First uses and the command line are timed by the clock, in new processes. The rest is processor time on one thread.
"""

import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow.csv
from sklearn import linear_model
from threadpoolctl import threadpool_limits

import shrinkage as sh
from benchmarks.capped import capped_fit, indicators, load_kernels, table, text
from benchmarks.workers import clean_environment

FIT = """
import time, numpy as np, scipy.sparse as sp, shrinkage as sh
rng = np.random.default_rng(0)
X, wide = rng.normal(size=(500, 20)), rng.normal(size=(100, 3000))
y, words = X[:, 0] + rng.normal(size=500), sp.random_array((500, 3000), density=0.01, format="csr", random_state=rng)
for fit in {}:
    model, data = eval(fit)
    began = time.perf_counter()
    model.fit(*data)
    print(time.perf_counter() - began)
"""
FIRST = "sh.Lasso(), (X, y)"
LATER = {
    "float32": "sh.Lasso(), (X.astype('f4'), y)",
    "wide": "sh.Lasso(), (wide, wide[:, 0] + y[:100])",
    "sparse": "sh.Lasso(), (words, y)",
    "logistic": "sh.LogisticRegression(l1_ratio=1), (X, y > 0)",
}
SECONDS, GIGABYTES = 60, 7


def show(job, found, target, met):
    print(f"| {job} | {found} | {target} | {'yes' if met else 'NO'} |", flush=True)


def within(job, seconds, target):
    show(job, f"{seconds:.1f} s", f"{target} s", seconds <= target)


def python(*arguments, cache=None):
    """The seconds that a new process takes, and what it prints."""
    environment, began = clean_environment() | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {}), time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True, text=True)
    return time.perf_counter() - began, done.stdout


def default_fit(folder, X, y, cache=None):
    pyarrow.csv.write_csv(X.append_column("y", [y]), file := str(folder / "table.csv"))
    return python("-m", "shrinkage", "fit", file, "--target", "y", cache=cache)[0]


def first(folder):
    within("first `Lasso().fit`", float(python("-c", FIT.format([FIRST]), cache=folder / "lasso")[1]), 8)
    for name, fit in LATER.items():
        cache = shutil.copytree(folder / "lasso", folder / name)
        within(f"later first use: {name}", float(python("-c", FIT.format([FIRST, fit]), cache=cache)[1].split()[1]), 4)
    X, curved = table(500, 3)
    straight = X["a"].to_numpy() + np.random.default_rng(2).normal(size=500)
    for name, y in ("curves", curved), ("lines", straight), ("classes", np.where(straight > 0, "yes", "no")):
        within(f"first default `shrinkage fit`: {name}", default_fit(folder, X, y, folder / name), 15)


def levels(folder):
    load_kernels()
    for count, rows, target in (500, 20_000, 4), (1000, 40_000, 8), (5000, 200_000, 30):
        seconds = default_fit(folder, *table(rows, count))
        within(f"default `shrinkage fit`: {count:,} levels on {rows:,} rows", seconds, target)


def compared(job, one, other, most):
    """Two (model, data), of which the first may take `most` times as long as the second, and 5 ms more."""
    ours, theirs = (capped_fit(*each, SECONDS, GIGABYTES) for each in (one, other))
    met = ours.state == theirs.state == "done" and ours.seconds <= most * theirs.seconds + 0.005
    show(job, f"{ours}, {ours.gigabytes:.1f} GB", f"{most}× of {theirs}", met)


def raced(job, model, peer, data):
    """In this process, since a fork would add more than these fits take."""
    ours, theirs = (
        min(timeit.repeat(partial(each.fit, *data), timer=time.process_time, number=1, repeat=3))
        for each in (model, peer)
    )
    show(job, f"{ours:.3f} s, {theirs / ours:.2f}×", f"{theirs:.3f} s", ours <= theirs + 0.005)


def sparse(_folder):
    load_kernels()
    with threadpool_limits(1):
        larger = sh.Ridge(), text(5100, 30_000, skew=0.5)
        for rows in 1200, 2000, 4500:
            job = f"`Ridge()` on text: {rows:,} rows, against 5,100"
            compared(job, (sh.Ridge(), text(rows, 30_000, skew=0.5)), larger, 2)
        X, y = text(6000, 30_000, hashed=2**20, skew=0.5)
        for model, target in (sh.Ridge(), y), (sh.Lasso(), y), (sh.LogisticRegression(lam=0.1), y > np.median(y)):
            job = f"`{model}`: 6,000 × 2²⁰, against its occupied columns"
            compared(job, (model, (X, target)), (model, (X[:, np.unique(X.indices)], target)), 2)
        X, y = text(10_000, 30_000, hashed=2**20)
        model, counts = sh.Ridge(lam=1), np.random.default_rng(0).poisson(size=len(y))
        compared("bootstrap weights, against no zero", (model, (X, y, counts)), (model, (X, y, counts + 1)), 2)
        pair = ((sh.LeastSquares(), indicators(20_000, count)) for count in (1990, 2010))
        compared("`LeastSquares()`: 1,990 indicators and a timestamp, against 2,010", *pair, 2)
        shapes = (2000, 3000), (20_000, 2000), (200_000, 2000)
        for (kind, skew), (rows, columns) in product({"words": 1, "uniform": 0}.items(), shapes):
            data, size = text(rows, columns, 20, skew=skew), f"{rows:,} × {columns:,}, {kind}, against scikit-learn"
            ridge = sh.Ridge(lam=1 / rows, standardize=False)
            raced(f"least squares: {size}", sh.LeastSquares(), linear_model.LinearRegression(), data)
            raced(f"ridge at one `lam`: {size}", ridge, linear_model.Ridge(), data)


def main():
    parts = {part.__name__: part for part in (first, levels, sparse)}
    if not set(asked := sys.argv[1:] or parts) <= parts.keys():
        sys.exit(__doc__)
    print("| job | found | target | met |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in asked:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
