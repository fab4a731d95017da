"""scikit-learn transformers that replace each column by a basis of it, column after column.

Once fitted, each has `orders_`, the order of every output column, so that a penalty growing with order is
`Ridge(penalty_weights=2.0 ** basis.orders_, standardize=False)`.
"""

from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import linalg, sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted, validate_data

from shrinkage import scalars
from shrinkage.arrays import Floats, Matrix
from shrinkage.features.bases import bin_indices, legendre, trigonometric
from shrinkage.runtime.memory import require_memory

# With more bins per column than this, over 99% of the indicators are zero and dense storage stops paying.
MOST_DENSE_BINS = 100


class _Basis(TransformerMixin, BaseEstimator):
    """The input checks and naming that all bases share."""

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Learn the output columns from X, which has one column per variable. y is ignored."""
        self._learn(validate_data(self, X, dtype=np.float64))
        return self

    def transform(self, X: ArrayLike) -> Matrix:
        """The basis of X's first column, then that of the second, and so on."""
        check_is_fitted(self, "orders_")
        values = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        rows, width = len(values), len(self.orders_)
        require_memory(rows * self._numbers_per_row(), f"A basis of {rows:,} rows and {width:,} columns")
        return self._expand(values)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """One name per output column."""
        check_is_fitted(self, "orders_")
        return np.array(self._names(list(_check_feature_names_in(self, input_features))), dtype=object)

    def _numbers_per_row(self) -> int:
        """The basis, and at most one copy of it."""
        return 2 * len(self.orders_)

    def _learn(self, X: Floats) -> None:
        raise NotImplementedError

    def _expand(self, X: Floats) -> Matrix:
        raise NotImplementedError

    def _names(self, columns: list[str]) -> list[str]:
        raise NotImplementedError


class Trigonometric(_Basis):
    """sin x, cos x, …, sin kx, cos kx of each column, for x in radians.

    Parameters
    ----------
    degree : int, default=3
        The highest frequency, k.

    Attributes
    ----------
    orders_ : ndarray of int
        Each output column's frequency: 1, 1, 2, 2, …
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    def __init__(self, degree: int = 3) -> None:
        self.degree = degree

    def _learn(self, X: Floats) -> None:
        scalars.count("degree", self.degree, least=1)
        self.orders_ = np.tile(np.arange(1, self.degree + 1).repeat(2), X.shape[1])

    def _expand(self, X: Floats) -> Floats:
        return trigonometric(X, self.degree)

    def _names(self, columns: list[str]) -> list[str]:
        return [
            f"{wave}({column})" if order == 1 else f"{wave}({order}*{column})"
            for column in columns
            for order in range(1, self.degree + 1)
            for wave in ("sin", "cos")
        ]


class Legendre(_Basis):
    """The Legendre polynomials P₁ … P_degree of each column.

    Parameters
    ----------
    degree : int, default=3
        The highest degree.
    constant : bool, default=False
        Put a single column of ones first, for a model that penalizes its constant too.
    domain : (low, high) or one such pair per column, default=None
        The interval that is mapped to [−1, 1]. By default each column's range in `fit`.

    Attributes
    ----------
    domain_ : ndarray of shape (n_features, 2)
        Each column's interval.
    orders_ : ndarray of int
        Each output column's degree.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    def __init__(self, degree: int = 3, *, constant: bool = False, domain: ArrayLike | None = None) -> None:
        self.degree = degree
        self.constant = constant
        self.domain = domain

    def _learn(self, X: Floats) -> None:
        scalars.count("degree", self.degree, least=0 if self.constant else 1)
        if self.domain is None:
            self.domain_ = np.column_stack([X.min(axis=0), X.max(axis=0)])
        else:
            pairs = _increasing_per_column("domain", self.domain, X.shape[1])
            if any(len(pair) != 2 or np.isinf(pair).any() for pair in pairs):
                raise ValueError(f"domain must be two finite numbers, (low, high), not {self.domain!r}.")
            self.domain_ = np.array(pairs)
        orders = np.tile(np.arange(1, self.degree + 1), X.shape[1])
        self.orders_ = np.insert(orders, 0, 0) if self.constant else orders

    def _expand(self, X: Floats) -> Floats:
        columns = legendre(X, self.degree, self.domain_)
        return np.column_stack([np.ones(len(X)), columns]) if self.constant else columns

    def _names(self, columns: list[str]) -> list[str]:
        names = [f"P{order}({column})" for column in columns for order in range(1, self.degree + 1)]
        return ["1", *names] if self.constant else names


class Bins(_Basis):
    """Indicators of the right-closed intervals between neighbouring `edges`, for each column.

    Values at or beyond the outer edges count in the first or last bin.

    Parameters
    ----------
    edges : int or array-like, default=10
        An increasing sequence, one such sequence per column, or a number of equally wide bins over each column's range.
    sparse_output : bool, default=None
        By default the output is sparse above 100 bins per column.

    Attributes
    ----------
    edges_ : list of ndarray
        Each column's edges.
    orders_ : ndarray of int
        Each bin's position, from 0.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    edges_: list[Floats]

    def __init__(self, edges: ArrayLike = 10, *, sparse_output: bool | None = None) -> None:
        self.edges = edges
        self.sparse_output = sparse_output

    def smoothness_penalty(self, order: int = 1) -> Floats:
        """The matrix Γ for `Ridge(penalty_matrix=Γ)`: Γw holds the differences between neighbouring bins.

        Order 1 shrinks neighbouring bins toward each other, and order 2 toward a line through bin positions.
        Bins of different columns are not tied.
        """
        check_is_fitted(self, "orders_")
        scalars.count("order", order, least=1)
        require_memory(3 * len(self.orders_) ** 2, f"The smoothness penalty of {len(self.orders_):,} bins")
        return np.asarray(linalg.block_diag(*[np.diff(np.eye(len(e) - 1), order, axis=0) for e in self.edges_]))

    def _learn(self, X: Floats) -> None:
        if isinstance(self.edges, Integral):
            scalars.count("A number of bins", self.edges, least=1)
            self.edges_ = [np.histogram_bin_edges(x, int(self.edges)) for x in X.T]
        else:
            self.edges_ = _increasing_per_column("edges", self.edges, X.shape[1])
        self.orders_ = np.concatenate([np.arange(len(edges) - 1) for edges in self.edges_])

    def _expand(self, X: Floats) -> Matrix:
        rows, columns = X.shape
        width = len(self.orders_)
        bins = np.column_stack([bin_indices(x, edges) for x, edges in zip(X.T, self.edges_, strict=True)])
        bins += np.flatnonzero(self.orders_ == 0)
        # Unlike csr_array, csr_matrix narrows its indices to the 32 bits that many estimators require.
        indicators = sparse.csr_matrix(
            (np.ones(X.size), bins.ravel(), np.arange(rows + 1) * columns), shape=(rows, width)
        )
        return indicators if self._is_sparse() else indicators.toarray()

    def _is_sparse(self) -> bool:
        many = len(self.orders_) > MOST_DENSE_BINS * len(self.edges_)
        return many if self.sparse_output is None else self.sparse_output

    def _numbers_per_row(self) -> int:
        return 3 * len(self.edges_) + (0 if self._is_sparse() else len(self.orders_))

    def _names(self, columns: list[str]) -> list[str]:
        return [name for column, edges in zip(columns, self.edges_, strict=True) for name in _bin_names(column, edges)]


def _bin_names(column: str, edges: Floats) -> list[str]:
    """What each bin holds, with the edges written in as many digits as tell them apart."""
    if len(edges) == 2:
        return [f"any {column}"]
    for digits in (12, 17):  # 12 hides the rounding of computed edges; 17 separates any two floats
        cuts = [f"{edge:.{digits}g}" for edge in edges[1:-1]]
        if len(set(cuts)) == len(cuts):
            break
    between = [f"{low} < {column} <= {high}" for low, high in pairwise(cuts)]
    return [f"{column} <= {cuts[0]}", *between, f"{column} > {cuts[-1]}"]


def _increasing_per_column(name: str, given: Any, columns: int) -> list[Floats]:
    """One increasing array per column, from one sequence for all columns or one for each."""
    problem = f"{name} must be two or more increasing numbers, or one such sequence per column"
    try:
        each = [given] * columns if np.ndim(next(iter(given), 0)) == 0 else given
        arrays = [np.array(values, dtype=np.float64) for values in each]
    except (TypeError, ValueError):
        raise ValueError(f"{problem}, not {given!r}.") from None
    if len(arrays) != columns:
        raise ValueError(f"{name} holds {len(arrays)} sequences, but X has {columns} columns.")
    if not all(values.ndim == 1 and len(values) > 1 and (values[1:] > values[:-1]).all() for values in arrays):
        raise ValueError(f"{problem}, not {given!r}.")
    return arrays
