"""What tuning leaves behind: the path of coefficients and the curve of held-out error."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices
from shrinkage.models.grouping import group_name
from shrinkage.models.occupied import Occupied
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.penalties.groups import Groups
from shrinkage.solvers.base import PathSolver
from shrinkage.solvers.fits import PathFits
from shrinkage.solvers.later import Later, known

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Path:
    """One row for each of `lams`. With a 2-D y, a dimension for targets follows.

    Solvers hold coefficients compactly (few columns, or factored), and they are spread out when first read.
    """

    lams: Floats
    _dfs: Floats | Later[Floats] | None = field(repr=False)
    names: tuple[str, ...] | None
    intercepts: Floats = field(repr=False)
    _pieces: Sequence[PathFits] = field(repr=False)
    _order: Indices | slice = field(repr=False)
    _scales: Floats = field(repr=False)
    _penalty: Penalty = field(repr=False)
    _targets: int | slice = field(repr=False)  # 0 drops the dimension for targets

    @classmethod
    def of(
        cls, solver: PathSolver, lams: Floats, order: Indices | slice, pieces: Sequence[PathFits], *, several: bool
    ) -> "Path":
        """From the fits to all rows at `lams`, in stretches."""
        whole, penalty, targets = solver.whole, solver.penalty, slice(None) if several else 0
        intercepts = np.concatenate([piece.intercepts() for piece in pieces])[order, targets]
        described = lams[order], solver.degrees_when_read(lams[order]), whole.source.shape.names, intercepts
        return cls(*described, pieces, order, penalty.scales(whole), penalty, targets)

    def widened(self, occupied: Occupied, penalty: Penalty) -> "Path":
        """From a fit to the occupied columns alone, given the penalty of all."""
        pieces = [piece.among(occupied.columns, occupied.width) for piece in self._pieces]
        penalty = replace(penalty, l1_ratio=self._penalty.l1_ratio, standardize=self._penalty.standardize)
        return replace(self, _pieces=pieces, _scales=occupied.spread(self._scales), _penalty=penalty)

    @property
    def dfs(self) -> Floats | None:
        """Ridge's effective degrees of freedom."""
        return None if self._dfs is None else known(self._dfs)

    @cached_property
    def _deltas(self) -> Floats:
        parts = [piece.dense() for piece in self._pieces]
        return (parts[0] if len(parts) == 1 else np.concatenate(parts))[self._order]

    @cached_property
    def coefs(self) -> Floats:
        return self._penalty.coefs(self._deltas)[:, self._targets]

    @cached_property
    def gaps(self) -> Floats:
        """Duality gaps, relative to the loss of the null model."""
        return np.concatenate([piece.gaps for piece in self._pieces])[self._order, self._targets]

    @cached_property
    def budgets(self) -> Floats:
        """Σ p·u² for ridge, and otherwise Σ p·|u| or the sum over groups. Tasks share theirs by their squares."""
        return self._penalty.size(self._scales, self._deltas)[:, self._targets]

    @cached_property
    def group_norms(self) -> dict[str | int, Floats]:
        """For each label of `column_groups`, the norm of its columns' u. It is zero until the group enters."""
        if self._penalty.groups is None or self._penalty.labels is None:
            raise AttributeError("Only a path with column_groups has group_norms.")
        norms = np.sqrt(Groups(self._penalty.groups).sums((self._deltas * self._scales) ** 2))[:, self._targets]
        return dict(zip(self._penalty.labels, np.moveaxis(norms, -1, 0), strict=True))

    def plot(
        self, ax: "Axes | None" = None, *, against: str = "lam", chosen: float | None = None, target: int = 0
    ) -> "Axes":
        """Each coefficient, times its column's scale, against `"lam"`, `"budget"` or `"df"`. `chosen` is a lam.

        With `column_groups`, each line is a group's norm.
        """
        from shrinkage.display.plots import plot_path

        against = scalars.one_of("against", against, ("lam", "budget", "df"))
        deltas, falling = self._deltas[:, target], np.argsort(-self.lams)
        if against == "df" and self.dfs is None and self._penalty.l1_ratio < 1:
            raise ValueError(
                "Degrees of freedom are known along the paths of the lasso and of ridge without bounds only, "
                "and for ridge only under squared error."
            )
        if against == "df" and self._penalty.is_grouped:
            raise ValueError('A count of columns is not the degrees of freedom of groups; plot against "lam".')
        x = self.lams
        if against != "lam":
            counts = np.count_nonzero(deltas, axis=1) if self.dfs is None else self.dfs
            x = self.budgets.reshape(len(x), -1)[:, target] if against == "budget" else counts
            chosen = None if chosen is None else float(np.interp(-chosen, -self.lams[falling], x[falling]))
        names: Sequence[object] = self.names or [f"x{j}" for j in range(deltas.shape[1])]
        label = {"df": "degrees of freedom"}.get(against, against)
        coefs = (self._penalty.coefs(deltas) * self._scales)[falling]
        ylabel = "standardized coefficient" if self._penalty.standardize else "coefficient"
        if self._penalty.labels is not None:
            names, ylabel = [group_name(each) for each in self.group_norms], f"norm of the group's {ylabel}s"
            coefs = np.column_stack([each.reshape(len(x), -1)[falling, target] for each in self.group_norms.values()])
        ax = plot_path(x[falling], coefs, names, xlabel=label, log=against == "lam", chosen=chosen, ax=ax)
        ax.set_ylabel(ylabel)
        return ax


@dataclass(frozen=True)
class CrossValidation:
    """Held-out mean deviance at each candidate: the targets' mean, or a column each if tuned apart."""

    parameter: str  # "lam" or "size"
    candidates: Floats
    error: Floats
    standard_error: Floats
    chosen: Any  # an index into the candidates, or one for each target
    baseline_error: Any  # of predicting the training rows' mean, on the same folds
    folds: int
    leave_one_out: bool = False
    measure: str = "mean squared error"  # what `error` is

    @property
    def lams(self) -> Floats:
        return self._candidates("lam")

    @property
    def sizes(self) -> Floats:
        return self._candidates("size")

    def _candidates(self, parameter: str) -> Floats:
        if parameter != self.parameter:
            raise AttributeError(f"This model was tuned over {self.parameter}s, not {parameter}s.")
        return self.candidates

    def plot(self, ax: "Axes | None" = None, *, target: int = 0) -> "Axes":
        """The error with its standard error against the candidates."""
        from shrinkage.display.plots import plot_tuning

        curves, chosen = (self.error, self.standard_error), self.chosen
        if self.error.ndim == 2:
            curves, chosen = (self.error[:, target], self.standard_error[:, target]), chosen[target]
        log, best = self.parameter == "lam", self.candidates[chosen]
        ax = plot_tuning(self.candidates, *curves, xlabel=self.parameter, log=log, chosen=best, ax=ax)
        ax.set_ylabel(f"held-out {self.measure}")
        return ax
