"""Each model at its defaults over growing problems, to find jobs that take too long for their size.

    python -m benchmarks.cliffs [--quick] [--models Ridge Lasso] [--sweeps "sparse rows"]

A sweep grows one size along a logarithmic grid, with a point on each side of the router's thresholds. Times are
processor seconds on one thread.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from threadpoolctl import threadpool_limits

import shrinkage as sh
from benchmarks.capped import capped_fit, dense, indicators, load_kernels, table, text
from shrinkage.models.occupied import LEAST_WIDTH
from shrinkage.solvers import routing

# A job is listed if it takes this many times as long as it should, and long enough to be noticed.
EXCESS, NOTICED = 2, 0.1
# A sweep leaves a model once so many jobs in a row have been stopped.
PATIENCE = 2

ARRAY_MODELS = {
    name: getattr(sh, name)
    for name in (
        "LeastSquares",
        "Ridge",
        "Lasso",
        "ElasticNet",
        "LogisticRegression",
        "BayesianRegression",
        "ForwardStepwise",
        "OrthogonalMatchingPursuit",
        "BestSubset",
    )
} | {"LogisticLasso": partial(sh.LogisticRegression, l1_ratio=1)}
SMOOTH_MODELS = {"AdditiveRegression": sh.AdditiveRegression, "AdditiveClassifier": sh.AdditiveClassifier}

COLUMNS = (routing.COEFFICIENTS_FOR_EACH_FOLD, routing.FEW_COEFFICIENTS, routing.FEW_COLUMNS)
WIDE = (*COLUMNS, routing.SOME_COLUMNS, routing.COLUMNS_FOR_WIDE_PATHS)
TALL = (*COLUMNS, routing.COEFFICIENTS_FOR_RIDGE, routing.COLUMNS_FOR_ONE_PATH, routing.COLUMNS_FOR_MANY_PATHS)
FACTORED = (routing.LARGEST_FOR_LEAVE_ONE_OUT, routing.LARGEST_SPARSE)
SPARSE = (*COLUMNS, routing.DESCENT_BEYOND, *FACTORED)


@dataclass(frozen=True)
class Sweep:
    problem: Callable  # of the size
    first: int
    last: int
    quick_last: int
    thresholds: tuple[int, ...] = ()
    models: tuple[dict, ...] = (ARRAY_MODELS,)

    def sizes(self, quick):
        last, step = (self.quick_last, 4) if quick else (self.last, 2)
        grid = np.geomspace(self.first, last, 1 + round(np.log(last / self.first) / np.log(step)))
        sides = [round(edge * side) for edge in self.thresholds for side in (0.98, 1.02) if edge < last]
        return sorted({*map(round, grid), *sides})


SWEEPS = {
    "dense rows": Sweep(lambda n: dense(n, 20), 50, 800_000, 12_800, (), (ARRAY_MODELS, SMOOTH_MODELS)),
    "dense rows, through square": Sweep(lambda n: dense(n, 400), 25, 51_200, 1600, (400,)),
    "dense columns, wide": Sweep(lambda d: dense(100, d), 25, 102_400, 6400, WIDE),
    "dense columns, tall": Sweep(lambda d: dense(8000, d), 12, 6400, 192, TALL),
    "sparse rows": Sweep(lambda n: text(n, 10_000, 15), 100, 102_400, 6400, FACTORED),
    "sparse columns": Sweep(lambda d: text(4000, d, 5, skew=0.5), 100, 102_400, 6400, SPARSE),
    "entries in a row": Sweep(lambda k: text(1000, 250, k, skew=0), 2, 512, 128, (56,)),
    "hashed columns": Sweep(lambda d: text(300, 2000, 15, d), 2**12, 2**22, 2**20, (2 * LEAST_WIDTH,)),
    "levels, as indicators": Sweep(lambda k: indicators(10_000, k), 10, 5120, 160, SPARSE),
    "levels, in a table": Sweep(lambda k: table(5000, k), 4, 4096, 1024, (), ({"TableModel": sh.TableModel},)),
}


def need(X, size):
    """The operations of a factorization, up to a constant. No method here should grow faster."""
    if sp.issparse(X):
        return X.nnz * min(X.shape[0], len(np.unique(X.indices)))
    return X.size * min(X.shape) if isinstance(X, np.ndarray) else size


def findings(jobs):
    """(excess, sentence) for one model's (size, need, outcome) along a sweep."""
    for size, _, outcome in jobs:
        if outcome.state == "failed":
            yield np.inf, f"{size:,} failed: {outcome.message}"
    timed = [job for job in jobs if job[2].state in ("done", "stopped")]
    for place, (size, _, outcome) in enumerate(timed[:-1]):
        larger, _, quickest = min(timed[place + 1 :], key=lambda job: job[2].seconds)
        if outcome.seconds > max(NOTICED, EXCESS * quickest.seconds):
            yield outcome.seconds / quickest.seconds, f"{size:,} takes {outcome}, but {larger:,} takes {quickest}"
    for (small, less, before), (size, more, after) in pairwise(timed):
        allowed = max(before.seconds, NOTICED / EXCESS) * max(more / less, 1)
        if before.state == "done" and after.seconds > EXCESS * allowed:
            yield after.seconds / allowed, f"grows from {before} at {small:,} to {after} at {size:,}"


def run(sweep, make, options):
    jobs = []
    for size in sweep.sizes(options.quick):
        (X, y), model = sweep.problem(size), make()
        data = X, y > np.median(y) if is_classifier(model) else y
        jobs.append((size, need(X, size), capped_fit(model, data, options.seconds, options.gigabytes)))
        if [job[2].state for job in jobs[-PATIENCE:]] == ["stopped"] * PATIENCE and not _edge_ahead(sweep, size):
            break
    return jobs


def _edge_ahead(sweep, size):
    """Whether the next job is just past a threshold, where it may be quick again."""
    return any(0.97 * edge < size < edge for edge in sweep.thresholds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="smaller sizes and a coarser grid: about three minutes")
    parser.add_argument("--seconds", type=float, help="the cap on a job's time: 60, or 1.5 if quick")
    parser.add_argument("--gigabytes", type=float, default=3, help="the cap on a job's memory")
    parser.add_argument("--models", nargs="+", choices=[*ARRAY_MODELS, *SMOOTH_MODELS, "TableModel"])
    parser.add_argument("--sweeps", nargs="+", choices=list(SWEEPS), default=list(SWEEPS))
    options = parser.parse_args()
    options.seconds = options.seconds or (1.5 if options.quick else 60)
    threadpool_limits(1)
    load_kernels()
    listed = []
    for title in options.sweeps:
        print(title)
        for name, make in (pair for models in SWEEPS[title].models for pair in models.items()):
            if options.models is None or name in options.models:
                jobs = run(SWEEPS[title], make, options)
                print(f"  {name}:", "; ".join(f"{size:,}: {outcome}" for size, _, outcome in jobs), flush=True)
                listed += [(excess, f"{name}, {title}: {sentence}") for excess, sentence in findings(jobs)]
    print(f"\n{len(listed)} to look at, worst first")
    for excess, sentence in sorted(listed, reverse=True):
        print(f"{excess:6.1f}×  {sentence}")
    return bool(listed)


if __name__ == "__main__":
    sys.exit(main())
