"""Data beyond memory: `python -m benchmarks.large [parquet] [logistic] [mapped] [dask-ml] [--scale 0.01]`.

Each measurement runs in a process of its own, after a small fit that leaves imports and compilation out of the time.
Peak memory is that whole process's. The files are written once, under build/large.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

COLUMNS, TRUE_COLUMNS, ROW_GROUP = 50, 10, 500_000
LENGTHS = 2_000_000, 20_000_000
MAPPED_SHAPE, MAPPED_TRUE_COLUMNS = (5_000, 200_000), 20
PEER_LAM = 0.01
# dask-ml's solvers that take an L1 penalty, and the tolerances to try, from the loosest.
PEER_SOLVERS, PEER_TOLERANCES = ("admm", "proximal_grad"), (1e-2, 1e-3, 1e-4, 1e-6, 1e-8)
ACCURACY = 1e-6  # of the objective, relative to that of the null model
PEER_SECONDS = 600
REPEATS = 2
TURNS = 5  # of reading and then fitting, so that a busy spell of the machine slows both


def parquet_file(folder, rows):
    import pyarrow as pa
    import pyarrow.parquet as pq

    path, names = folder / f"{rows}x{COLUMNS}.parquet", [*(f"x{j}" for j in range(COLUMNS)), "y"]
    if not path.exists():
        rng, draft = np.random.default_rng(0), path.with_suffix(".part")
        with pq.ParquetWriter(draft, pa.schema(dict.fromkeys(names, pa.float64()))) as writer:
            for start in range(0, rows, ROW_GROUP):
                size = min(ROW_GROUP, rows - start)
                X = (rng.standard_normal((COLUMNS, size)) + rng.standard_normal(size)) / 2**0.5  # correlations 0.5
                y = (-1.0) ** np.arange(TRUE_COLUMNS) @ X[:TRUE_COLUMNS] + rng.standard_normal(size)
                writer.write_table(pa.table([*X, y], names))
        draft.rename(path)
    return path


def mapped_file(folder, shape):
    """Genotypes: 0, 1 or 2 in each cell."""
    path = folder / "{}x{}.npy".format(*shape)
    if not path.exists():
        rng, draft = np.random.default_rng(0), path.with_suffix(".part")
        X = np.lib.format.open_memmap(draft, "w+", np.float32, shape)
        frequencies = rng.uniform(0.05, 0.5, shape[1])
        for row in X:
            row[:] = (rng.random((2, shape[1])) < frequencies).sum(axis=0)
        X.flush()
        draft.rename(path)
    return path


# What the measuring processes run. Each returns its figures.


def timed(function):
    began = time.perf_counter()
    result = function()
    return time.perf_counter() - began, result


def read_only(path):
    """The faster of Arrow's default batches and the small page buffers that bound memory."""
    import pyarrow.parquet as pq

    def read(**settings):
        return sum(map(len, pq.ParquetFile(path, **settings).iter_batches(32_768)))

    buffered = timed(lambda: read(pre_buffer=False, buffer_size=1 << 16))[0]
    return {"seconds": min(buffered, timed(read)[0])}


def tuned_lasso(path, small):
    import shrinkage as sh

    sh.TableModel(sh.Lasso()).fit(small, "y")
    seconds, model = timed(lambda: sh.TableModel(sh.Lasso()).fit(path, "y"))
    return {"seconds": seconds, "rmse": model.cv_rmse_}


def tuned_logistic(path, small):
    """The class is the sign of y. Rows stream from the file, a row group to each part, and every pass is counted."""
    import pyarrow.parquet as pq

    import shrinkage as sh
    from shrinkage.designs.checks import checked_block
    from shrinkage.designs.source import Shape, Stream

    def blocks(file, group):
        passes.append(group)
        start, reader = group * ROW_GROUP, pq.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
        for batch in reader.iter_batches(32_768, [group], use_threads=False):
            *columns, y = (column.to_numpy() for column in batch.columns)
            yield checked_block(np.array(columns).T, y > 0, None, None, start)
            start += len(y)

    def fit(file):
        about = pq.read_metadata(file)
        parts = [partial(blocks, file, group) for group in range(about.num_row_groups)]
        return sh.LogisticRegression(l1_ratio=1).fit_source(
            Stream(parts, Shape(about.num_rows, COLUMNS, classes=(0, 1)))
        )

    passes = []
    fit(small)
    passes.clear()
    seconds, model = timed(lambda: fit(path))
    return {"seconds": seconds, "passes": passes.count(0), "strengths": len(model.cv_.lams), "gap": model.gap_}


def mapped_path(path):
    """A pass is a call that reads every column. Working sets' own columns are fetched once, and not counted."""
    import shrinkage as sh
    from shrinkage.designs.dense import DenseBlock

    X, rng, passes = np.load(path, mmap_mode="r"), np.random.default_rng(1), []
    y = X[:, :MAPPED_TRUE_COLUMNS] @ rng.standard_normal(MAPPED_TRUE_COLUMNS) + rng.standard_normal(len(X))
    sh.Lasso().fit(np.array(X[:50, :500]), y[:50])

    def counted(method):
        return lambda *arguments, **named: passes.append(method) or method(*arguments, **named)

    for name in "summarize", "correlate", "row_products":
        setattr(DenseBlock, name, counted(getattr(DenseBlock, name)))
    found = {}
    for name, job in {"path": sh.Lasso().path, "tuned": sh.Lasso().fit}.items():
        passes.clear()
        found[name] = {"seconds": timed(lambda job=job: job(X, y))[0], "passes": len(passes)}
    return found


def dask_arrays(path):
    """In memory already, because dask-ml would otherwise read the file again at each iteration."""
    import dask.array as da
    import pyarrow.parquet as pq

    values = np.column_stack(pq.read_table(path).columns)
    return tuple(
        da.from_array(np.ascontiguousarray(part), {0: 250_000}).persist() for part in (values[:, :-1], values[:, -1])
    )


def objective(X, y, coef):
    return float(((y - X @ coef) ** 2).mean().compute() / 2 + PEER_LAM * np.abs(coef).sum())


def one_lasso(path):
    import shrinkage as sh

    (X, y), model = dask_arrays(path), sh.Lasso(lam=PEER_LAM, standardize=False, fit_intercept=False)
    model.fit(X[:1000], y[:1000])
    seconds = timed(lambda: model.fit(X, y))[0]
    return {"seconds": seconds, "objective": objective(X, y, model.coef_), "null": objective(X, y, 0 * model.coef_)}


def peer_lasso(path, solver, tolerance):
    """dask-ml minimizes the sum of squares plus the L1 norm over C. It would penalize an intercept too."""
    from dask_ml.linear_model import LinearRegression

    X, y = dask_arrays(path)
    rho = 2 * X.chunksize[0]  # the curvature of a block's loss; at its default of 1, ADMM stays at zero
    admm = {"solver_kwargs": {"abstol": tolerance, "reltol": tolerance, "rho": rho}}
    tolerances = admm if solver == "admm" else {"tol": tolerance}
    model = LinearRegression(
        penalty="l1", C=1 / (2 * len(y) * PEER_LAM), solver=solver, fit_intercept=False, **tolerances
    )
    LinearRegression(**model.get_params() | {"max_iter": 1}).fit(X[:1000], y[:1000])
    seconds = timed(lambda: model.fit(X, y))[0]
    return {"seconds": seconds, "objective": objective(X, y, np.asarray(model.coef_))}


def peak_bytes():
    """Linux's own figure, because `getrusage` starts from the parent's peak."""
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else ()
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")), float("nan"))


# The driver.


def measure(job, *arguments, python=sys.executable, limit=None):
    from benchmarks.workers import clean_environment

    command = [python, "-m", "benchmarks.large", "--job", json.dumps([job.__name__, *arguments], default=os.fspath)]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=clean_environment(), timeout=limit, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def fastest(job, *arguments):
    return min((measure(job, *arguments) for _ in range(REPEATS)), key=lambda found: found["seconds"])


def show_parquet(folder, scale):
    print(f"Tuned lasso on {COLUMNS} Parquet columns, median of {TURNS} turns")
    print("        rows  read (s)  fit (s)  ratio  in each turn  s per million  peak (GB)")
    for rows in (round(length * scale) for length in LENGTHS):
        path = parquet_file(folder, rows)
        runs = [
            (measure(read_only, path), measure(tuned_lasso, path, parquet_file(folder, 1000))) for _ in range(TURNS)
        ]
        read, fit = np.median(times := np.array([[side["seconds"] for side in run] for run in runs]), axis=0)
        ratios, peak = times[:, 1] / times[:, 0], max(run[1]["peak"] for run in runs)
        figures = read, fit, fit / read, ratios.min(), ratios.max(), fit / rows * 1e6, peak / 1e9
        print("{:12,} {:9.2f} {:8.2f} {:6.2f} {:5.2f} to {:4.2f} {:14.2f} {:10.2f}".format(rows, *figures))


def show_logistic(folder, scale):
    path = parquet_file(folder, rows := round(LENGTHS[1] * scale))
    found = measure(tuned_logistic, path, parquet_file(folder, 1000))
    print(f"Logistic lasso on {rows:,} x {COLUMNS} Parquet rows, tuned over {found['strengths']} strengths")
    print(f"  {found['seconds']:.1f} s, {found['passes']} passes, peak {found['peak'] / 1e9:.2f} GB")


def show_mapped(folder, scale):
    shape = tuple(round(size * scale**0.5) for size in MAPPED_SHAPE)
    found = measure(mapped_path, mapped_file(folder, shape))
    print("Lasso on a memory-mapped {:,} x {:,} float32 array".format(*shape))
    for name in "path", "tuned":
        print(f"  {name}: {found[name]['seconds']:.1f} s, {found[name]['passes']} passes")


def show_peer(folder, scale):
    from benchmarks.environments import interpreter

    if (python := interpreter("dask-ml")) is None:
        return
    path = parquet_file(folder, rows := round(LENGTHS[0] * scale))
    ours = fastest(one_lasso, path)
    print(f"One lasso on {rows:,} x {COLUMNS} Dask arrays: shrinkage takes {ours['seconds']:.2f} s")
    for solver in PEER_SOLVERS:
        for tolerance in PEER_TOLERANCES:
            label = f"  dask-ml {solver}, tolerance {tolerance:g}:"
            try:
                theirs = measure(peer_lasso, path, solver, tolerance, python=python, limit=PEER_SECONDS)
            except subprocess.SubprocessError as failure:
                print(label, f"over {PEER_SECONDS} s" if isinstance(failure, subprocess.TimeoutExpired) else "failed")
                break
            excess, ratio = (
                (theirs["objective"] - ours["objective"]) / ours["null"],
                theirs["seconds"] / ours["seconds"],
            )
            print(label, f"{theirs['seconds']:.2f} s ({ratio:.1f} times as long), objective off by {excess:.1e}")
            if excess <= ACCURACY:
                break


def main():
    parts = {"parquet": show_parquet, "logistic": show_logistic, "mapped": show_mapped, "dask-ml": show_peer}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full sizes' cells")
    parser.add_argument("--rows", type=int, help="of the longest Parquet file, in place of --scale")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        print(json.dumps(globals()[given.job[0]](*given.job[1:]) | {"peak": peak_bytes()}))
        return
    if unknown := set(given.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    from benchmarks.environments import BUILD

    (folder := BUILD / "large").mkdir(parents=True, exist_ok=True)
    for name in given.parts or parts:
        parts[name](folder, given.rows / LENGTHS[1] if given.rows else given.scale)


if __name__ == "__main__":
    main()
