"""The best model of each size that a subset search found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.display.sheet import PrintsAsSheet, Sheet, number
from shrinkage.solvers.fits import Fits

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A subset's columns are listed in full up to this many, and otherwise as the change from the size before.
LISTED_IN_FULL = 6


@dataclass(frozen=True, repr=False)
class SubsetPath(PrintsAsSheet):
    """One entry for each of `sizes`. It prints as a table. Errors are mean squared.

    Attributes
    ----------
    sizes : ndarray of int
        The numbers of columns.
    subsets : sequence of ndarray
        Each size's columns, in rising order.
    coefs : ndarray of shape (n_sizes, n_features)
        The least-squares coefficients.
    intercepts, training_error, aic, bic : ndarray of shape (n_sizes,)
        Of each size's fit.
    held_out_error : ndarray or None
        Where rows were held out.
    lower_bound : ndarray or None
        Of an exact search: no subset of that size has a lower training error.
    proven : ndarray of bool
        Where the subset is proven to be the best of its size.
    names : tuple of str or None
        The columns' names.
    """

    sizes: Indices
    subsets: Sequence[Indices]
    training_error: Floats
    aic: Floats
    bic: Floats
    held_out_error: Floats | None
    lower_bound: Floats | None
    names: tuple[str, ...] | None
    intercepts: Floats
    _fits: Fits = field(repr=False)
    _scales: Floats = field(repr=False)

    @cached_property
    def coefs(self) -> Floats:
        return self._fits.dense()[:, 0]

    @property
    def proven(self) -> Mask:
        """Where the subset is proven to be the best of its size."""
        if self.lower_bound is None:
            return np.zeros(len(self.sizes), bool)
        return self.lower_bound >= self.training_error

    def sheet(self) -> Sheet:
        squares = {"training RMSE": self.training_error, "bound": self.lower_bound, "held-out": self.held_out_error}
        if self.proven.all():
            del squares["bound"]
        columns = {title: np.sqrt(values) for title, values in squares.items() if values is not None}
        columns |= {"AIC": self.aic, "BIC": self.bic}
        rows = [
            [self._describe(k), str(size), *(number(values[k]) for values in columns.values())]
            for k, size in enumerate(self.sizes)
        ]
        notes = ["Where the bound is below the training RMSE, the subset is not proven best."] * ("bound" in columns)
        return Sheet("The best model found of each size", (), ["columns", "size", *columns], rows, notes)

    def plot(self, ax: "Axes | None" = None, *, chosen: float | None = None) -> "Axes":
        """Each coefficient, times its column's standard deviation, against the size."""
        from shrinkage.display.plots import plot_path

        names = [self._name(j) for j in range(len(self._scales))]
        sizes = self.sizes.astype(float)
        ax = plot_path(sizes, self.coefs * self._scales, names, xlabel="size", log=False, chosen=chosen, ax=ax)
        ax.set_ylabel("standardized coefficient")
        return ax

    def _name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def _describe(self, k: int) -> str:
        subset = self.subsets[k]
        if not k or len(subset) <= LISTED_IN_FULL:
            return ", ".join(map(self._name, subset)) or "(none)"
        changes = ("+", np.setdiff1d(subset, self.subsets[k - 1])), ("−", np.setdiff1d(self.subsets[k - 1], subset))
        return " ".join(f"{sign} {self._name(j)}" for sign, columns in changes for j in columns)
