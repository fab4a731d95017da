"""Ridge as least squares on augmented data, with one pseudo-observation for each coefficient."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_X_y

from shrinkage import scalars
from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.pairing import require_same_order
from shrinkage.runtime.memory import require_memory


def ridge_rows(X: Matrix, y: ArrayLike, lam: float, *, shrink_toward: ArrayLike = 0.0) -> tuple[Matrix, Floats]:
    """X with the rows √(n·lam) I appended, and y with their targets √(n·lam) · `shrink_toward`.

    Least squares without an intercept on the result is `Ridge(lam, fit_intercept=False, standardize=False)`
    on the original. For the slopes of ridge with an intercept, centre X and y first. Sparse X stays sparse.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The predictors.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        The targets.
    lam : float
        The strength of the penalty.
    shrink_toward : float or array-like of shape (n_features,), default=0.0
        The centre of the penalty.

    Returns
    -------
    X, y
        Each with n_features more rows.
    """
    require_same_order(X, y=y)
    X, targets = check_X_y(X, y, accept_sparse="csr", dtype=np.float64, multi_output=True, y_numeric=True)
    rows, columns = X.shape
    scalars.not_negative("lam", lam)
    centre = np.asarray(shrink_toward, dtype=np.float64)
    if centre.shape not in ((), (columns,)) or not np.isfinite(centre).all():
        raise ValueError(f"shrink_toward must be a finite number, or one for each of the {columns} columns.")

    root = np.sqrt(rows * float(lam))
    made_up = np.multiply.outer(np.full(columns, root) * centre, np.ones(targets.shape[1:]))
    if sparse.issparse(X):
        stacked = sparse.vstack([X, root * sparse.identity(columns)], format="csr")
    else:
        require_memory((rows + columns) * columns, f"Appending {columns:,} dense rows")
        stacked = np.zeros((rows + columns, columns))
        stacked[:rows] = X
        np.fill_diagonal(stacked[rows:], root)
    return stacked, np.concatenate([targets, made_up])
