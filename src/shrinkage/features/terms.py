"""A fitted additive model, as a model file holds it: an intercept and terms, each a local basis with coefficients."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial
from typing import TypeAlias

import msgspec
import numpy as np
import scipy.sparse as sp

from shrinkage.arrays import Floats, Matrix
from shrinkage.features.smooths import local_form
from shrinkage.features.splines import Levels, Spline

ByOutput: TypeAlias = tuple[tuple[float, ...], ...]
# A term with fewer degrees of freedom has been shrunk to nothing.
VANISHED = 1e-3


class Term(msgspec.Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    name: str
    kinds: tuple[str, ...]  # of its variables
    bases: tuple[Spline | Levels, ...]  # one, or the two sides of a pair
    coefs: ByOutput  # of the functions; a pair's are row-major
    means: tuple[float, ...]  # over the training rows, and taken out
    slopes: tuple[float, ...]  # at which a trend or a line continues beyond the data; empty for any other term
    influence: float  # its standard deviation over the training rows
    degrees: float  # of freedom
    deviations: ByOutput  # of its posterior, at `grid`; empty for a pair
    bulk: tuple[tuple[float, float], ...]  # the middle 95% of each basis's column

    @cached_property
    def _coefs(self) -> Floats:
        return np.array(self.coefs)

    def within(self, columns: Sequence[Floats]) -> Floats:
        """(outputs, rows), level beyond the data."""
        local = local_form(self.bases, columns)
        total: Floats = np.zeros((len(self.coefs), len(local.first))) - np.array(self.means)[:, None]
        for k, step in enumerate(local.steps):
            total += self._coefs.take(local.first + step, axis=1) * local.values[:, k]
        return total

    def beyond(self, x: Floats) -> Floats:
        basis = self.bases[0]
        assert isinstance(basis, Spline)
        return np.outer(self.slopes, np.nan_to_num(x - x.clip(basis.low, basis.high)))


def grid(basis: Spline | Levels, per_knot: int = 3) -> Floats:
    """Points that show a basis: its levels, or some between each two knots."""
    if isinstance(basis, Levels):
        return np.array(basis.values)
    knots = np.array(basis.knots[basis.degree : -basis.degree])
    steps = (len(knots) - 1) * (per_knot if basis.degree > 1 else 1)
    return np.asarray(np.interp(np.linspace(0, len(knots) - 1, steps + 1), np.arange(len(knots)), knots))


def values_at(basis: Spline | Levels, points: Floats) -> Floats:
    """Cells that fall on these points of its grid."""
    of = basis.of if isinstance(basis, Levels) else "value"
    return points - 3 if of == "weekday" else np.where(points, np.nan, 0) if of == "missing" else points


class AdditiveTerms(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    intercepts: tuple[float, ...]  # the mean linear predictor of the training rows
    terms: tuple[Term, ...]  # the most influential first
    ceiling: float | None = None  # on the linear predictor, before trends and lines continue
    floor: float | None = None  # on the linear predictor, after they do

    @property
    def used_columns(self) -> set[int]:
        return {basis.column for term in self.terms if term.degrees >= VANISHED for basis in term.bases}

    def _parts(self, X: Matrix) -> Iterator[tuple[Term, Floats, Floats | float]]:
        X = X.tocsc() if sp.issparse(X) else X
        columns = cache(partial(dense_column, X))
        for term in self.terms:
            own = [columns(basis.column) for basis in term.bases]
            yield term, term.within(own), term.beyond(own[0]) if term.slopes else 0.0

    def predictors(self, X: Matrix) -> Floats:
        """(outputs, rows)."""
        total: Floats = np.repeat(np.array(self.intercepts)[:, None], X.shape[0], axis=1)
        continued = np.zeros(total.shape)
        for _, within, beyond in self._parts(X):
            total += within
            continued += beyond
        total = (total if self.ceiling is None else np.minimum(total, self.ceiling)) + continued
        return total if self.floor is None else np.maximum(total, self.floor)

    def contributions(self, X: Matrix) -> Floats:
        """(rows, outputs, columns), which sum to `predictors` less the intercepts. A pair's columns share its part."""
        parts = np.zeros((X.shape[1], len(self.intercepts), X.shape[0]))
        for term, within, beyond in self._parts(X):
            for basis in term.bases:
                parts[basis.column] += (within + beyond) / len(term.bases)
        if self.ceiling is not None or self.floor is not None:
            parts = limited(parts, parts.sum(axis=0) + np.array(self.intercepts)[:, None] - self.predictors(X))
        return parts.T


def limited(parts: Floats, excess: Floats) -> Floats:
    """Parts along the first axis, less what a limit takes from their sum. Those of that sign share the cut."""
    sharing = np.maximum(parts * np.sign(excess), 0)
    return np.asarray(parts - excess * sharing / np.maximum(sharing.sum(axis=0), 1e-300))


def dense_column(X: Matrix, column: int) -> Floats:
    x = np.asarray(X[:, [column]].toarray()[:, 0] if sp.issparse(X) else X[:, column], np.float64)
    if np.isinf(x).any():
        raise ValueError(f"X contains infinity in column {column}; a missing cell is NaN.")
    return x
