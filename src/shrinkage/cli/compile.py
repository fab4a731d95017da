"""`shrinkage compile`: fill the cache of compiled code, by fitting small problems that take each method."""

import warnings
from collections.abc import Iterator
from typing import Any

import typer


def compile_kernels() -> None:
    """Compile the solvers now, so that first fits do not wait. Run it once in an image or on a cluster."""
    from shrinkage.runtime.compiler import cache_folder

    if (folder := cache_folder()) is None:
        raise ValueError("No folder can be written to keep compiled code; set NUMBA_CACHE_DIR to one that can.")
    with warnings.catch_warnings(action="ignore"):
        for name, models, X, y in _problems():
            typer.echo(f"Compiling for {name}")
            for model in models:
                model.fit(X, y).predict(X)
    typer.echo(f"The compiled code is kept under {folder}")


def _problems() -> Iterator[tuple[str, list[Any], Any, Any]]:
    """A kernel is compiled for each type of array that it meets, so each common type has its problems."""
    import numpy as np
    import pyarrow as pa
    import scipy.sparse as sp

    import shrinkage as sh

    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 1500))
    y = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 0] * X[:, 2] + rng.normal(size=len(X))
    tall = [sh.Lasso(), sh.Ridge(), sh.LeastSquares(), sh.BayesianRegression(), sh.ForwardStepwise(), sh.BestSubset()]
    tall += [sh.Lasso(loss="huber", cv=3), sh.Lasso(lam=0.1, column_groups=np.arange(10) // 2)]
    wide = [sh.Lasso(cv=3), sh.ElasticNet(l1_ratio=0.01, cv=3), sh.Ridge(), sh.OrthogonalMatchingPursuit(5)]
    wide += [sh.ElasticNet(lam=0.01, l1_ratio=ratio, loss="huber") for ratio in (0, 0.1, 1)]
    wide += [sh.Lasso(lam=0.1, column_groups=np.arange(X.shape[1]) // 2)]
    for kind in "float64", "float32":
        yield f"tall {kind} arrays", tall, X[:, :10].astype(kind), y
        yield f"wide {kind} arrays", wide, X[:100].astype(kind), y[:100]

    words = sp.random_array((1000, X.shape[1]), density=0.01, format="csr", random_state=rng)
    target = words @ rng.normal(size=X.shape[1])
    for kind in "int32", "int64":
        words.indices, words.indptr = words.indices.astype(kind), words.indptr.astype(kind)
        yield f"tall sparse matrices with {kind} indices", tall[:3], words[:, :100], target
        yield f"wide sparse matrices with {kind} indices", [*wide, sh.Ridge(lam=1)], words, target

    table = pa.table({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2], "kind": rng.choice(list("uvw"), len(X))})
    yield "tables of numbers", [sh.TableModel()], table, y
    yield "tables of classes", [sh.TableModel()], table, np.array(["low", "middle", "high"])[np.digitize(y, [-1, 1])]
