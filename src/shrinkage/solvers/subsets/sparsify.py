"""Hard thresholding: a sparse approximation of any vector, with an error that does not depend on its length."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats


def sparsify(w: Any, eps: float) -> Floats:
    """A copy of `w` with all but its ⌈1/eps²⌉ largest entries set to zero. It is within eps·‖w‖₁ of `w` in norm.

    With k entries kept, each dropped one is at most ‖w‖₁/k, so their squares sum to at most ‖w‖₁²/k.
    Among equal entries the earlier ones are kept.

    Parameters
    ----------
    w : array-like of shape (n,)
        Finite real numbers.
    eps : float
        The error allowed, as a share of ‖w‖₁.

    Returns
    -------
    ndarray of shape (n,)
        The sparse copy.
    """
    scalars.positive("eps", eps)
    given = np.asarray(w)
    if given.ndim != 1 or given.dtype.kind not in "fiub" or not np.isfinite(given).all():
        raise ValueError("w must be a vector of finite real numbers.")
    sparse = given.astype(np.float64)
    # The slack keeps eps = 1/3 or 1/√2, which are rounded, from asking for one entry more.
    kept = math.ceil((1 - Fraction(1, 10**14)) / Fraction(float(eps)) ** 2)
    sparse[np.argsort(-np.abs(sparse), kind="stable")[min(kept, len(sparse)) :]] = 0
    return sparse
