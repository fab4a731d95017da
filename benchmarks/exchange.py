"""Problems and answers as folders of .npy files, which NumPy 1, NumPy 2 and R can all read."""

import shutil
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from benchmarks.problems import Problem, index_pairs


@dataclass(frozen=True)
class Answer:
    """Fitted models, one a row. Row i was fitted at `lams[i]`, and to target i if there are several."""

    coefs: np.ndarray | None = None
    intercepts: np.ndarray | float | None = None
    lams: np.ndarray | float | None = None
    cv_error: np.ndarray | None = None
    predictions: np.ndarray | None = None


def write_problem(folder, problem):
    arrays = {name: value for name, value in vars(problem).items() if name != "folds"}
    if sparse.issparse(problem.X):
        X = arrays.pop("X")
        arrays |= {X.format: X.data, "indices": X.indices, "indptr": X.indptr, "shape": X.shape}
    _write(folder, arrays)


def read_problem(folder):
    arrays = _read(folder)
    for layout, kind in ("csc", sparse.csc_matrix), ("csr", sparse.csr_matrix):
        if layout in arrays:
            parts = arrays.pop(layout), arrays.pop("indices"), arrays.pop("indptr")
            arrays["X"] = kind(parts, shape=tuple(arrays.pop("shape")))
    if "bounds" in arrays:
        arrays["bounds"] = tuple(arrays["bounds"].tolist())
    return Problem(**arrays, folds=index_pairs(arrays["fold"]))


def write_answer(folder, answer):
    _write(folder, vars(answer))


def read_answer(folder):
    return Answer(**_read(folder))


def _write(folder, arrays):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, value in arrays.items():
        if value is not None:
            np.save(folder / name, value.toarray() if sparse.issparse(value) else value)


def _read(folder):
    arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    return {name: array if array.ndim else array.item() for name, array in arrays.items()}
