"""One column's effect among many controls, by double selection (Belloni, Chernozhukov and Hansen).

A lasso of y on the controls can drop one that matters little to y but much to the column, and that biases a refit. A
second lasso, of the column on the controls, keeps it. Least squares on the column and both selections then has a bias
that is only the product of the two lassos' errors, so its sandwich interval holds.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Indices
from shrinkage.designs.block import Block
from shrinkage.designs.source import Source, make_block
from shrinkage.display.sheet import PrintsAsSheet, Sheet, counted, number
from shrinkage.inference.covariance import ErrorKind
from shrinkage.models import options
from shrinkage.models.inputs import read_source
from shrinkage.models.lasso import Lasso
from shrinkage.models.least_squares import LeastSquares
from shrinkage.models.unpenalized import describe_errors
from shrinkage.solvers.routing import can_factor
from shrinkage.tuning.folds import make_folds

# With this many rows for each column, keeping every control widens the interval by about 5% and risks no bias.
ROWS_TO_KEEP_ALL = 10
ASSUMPTIONS = (
    "It is a causal effect only if the controls hold everything that moves both this column and the target. "
    "No control may be moved by the column itself. The effect is taken to be the same for each unit of the column."
)
SPARSITY = "Few of the controls are taken to matter much."


@dataclass(frozen=True, repr=False)
class Effect(PrintsAsSheet):
    """What a unit of one column adds to the target, with the controls held fixed."""

    column: str
    estimate: float
    standard_error: float
    interval: tuple[float, float]
    p_value: float
    level: float
    error_kind: ErrorKind
    degrees: float  # of Student's t
    controls: Indices  # the columns of X that were held fixed
    candidates: int  # how many could have been
    selected: bool  # whether lassos chose the controls
    target: str = "y"

    @property
    def assumptions(self) -> str:
        units = "Groups" if self.error_kind.startswith("cluster") else "Rows"
        return f"{ASSUMPTIONS} {units} are taken to be independent." + f" {SPARSITY}" * self.selected

    def summary(self) -> Sheet:
        controls = f"all {counted(self.candidates, 'term')}"
        if self.selected:
            controls = f"{len(self.controls):,} of {counted(self.candidates, 'term')}, by double selection"
        facts = [
            ("estimate", number(self.estimate)),
            (f"{100 * self.level:g}% interval", " to ".join(map(number, self.interval))),
            ("standard error", f"{number(self.standard_error)}, {describe_errors(self.error_kind, self.degrees)}"),
            ("p-value", number(self.p_value)),
            ("controls", controls),
        ]
        return Sheet(
            f"Effect of {self.column} on {self.target}", facts, notes=self.assumptions.replace(". ", ".\n").splitlines()
        )

    sheet = summary


def estimate_effect(
    X: Any,
    y: Any,
    column: int | str,
    sample_weight: Any = None,
    groups: Any = None,
    level: float = 0.95,
    *,
    frequency_weights: bool = False,
    random_state: Any = 0,
) -> Effect:
    """The effect of one column of X on y, with an interval that allows for choosing among the other columns.

    Parameters
    ----------
    X : array, sparse matrix, numeric data frame or Dask collection of shape (n, d)
        The column and its controls, which may outnumber the rows.
    y : array-like of shape (n,)
    column : int or str
        Its position or name.
    sample_weight : array-like of shape (n,), optional
    groups : array-like of shape (n,), optional
        Folds keep each group together, and the error is cluster-robust.
    level : float, default=0.95
        The interval's.
    frequency_weights : bool, default=False
        Whether a weight is a count of rows.
    random_state : int, default=0
        The seed of the lassos' folds.

    Returns
    -------
    Effect
        With `estimate`, `standard_error`, `interval`, `p_value`, `controls` and `assumptions`.
    """
    source = read_source(X, y, sample_weight, groups)[0]
    if source.shape.targets > 1:
        raise ValueError(f"estimate_effect takes one target, but y has {source.shape.targets} columns.")
    columns = np.array([options.column_index("column", column, source.shape)])
    return effects_of(source, columns, level, frequency_weights, random_state)[0]


def effects_of(
    source: Source, columns: Indices, level: float, frequency_weights: bool, random_state: Any
) -> list[Effect]:
    """Of some columns together, such as a category's levels."""
    shape, level, seed = source.shape, scalars.probability("level", level), scalars.seed(random_state)
    names = [f"x{j}" if shape.names is None else shape.names[j] for j in columns]
    controls = candidates = np.setdiff1d(np.arange(shape.columns), columns)
    rows, places = shape.rows if source.block is None else np.count_nonzero(source.block.weights), columns
    if selected := bool(len(controls) and (rows < ROWS_TO_KEEP_ALL * shape.columns or not can_factor(source))):
        controls = _selected(source, columns, seed)
        kept, places = np.append(columns, controls), np.arange(len(columns))
        precision = np.broadcast_to(shape.precision, shape.columns)[kept]
        narrow = replace(shape, columns=len(kept), names=None, scales=None, precision=precision)
        source = source.map(partial(_only, kept), narrow)
    model = LeastSquares(errors="jackknife", frequency_weights=frequency_weights).fit_source(source)
    if not hasattr(model, "standard_errors_"):
        raise ValueError(f"There are too few rows or groups to give the effect of {names[0]!r} a standard error.")
    effects = []
    for name, j in zip(names, places, strict=True):
        if np.isnan(error := float(model.standard_errors_[j])):
            raise ValueError(
                f"The effect of {name!r} cannot be told apart: it is constant, or the controls or groups determine it."
            )
        low, high = model.coef_interval(level)[j].tolist()
        test = float(model.coef_[j]), error, (low, high), float(model.p_values_[j]), level
        effects.append(
            Effect(name, *test, model.error_kind_, model.error_degrees_, controls, len(candidates), selected)
        )
    return effects


def _selected(source: Source, columns: Indices, seed: int) -> Indices:
    """The controls that a lasso keeps for y or for any of the columns.

    Controls that are chosen for their noise bias the estimate. So the rule is the stricter one, and y's lasso fits
    the columns without penalty: otherwise it would choose controls that happen to mimic them.
    """
    shape, own = source.shape, np.isin(np.arange(source.shape.columns), columns)
    as_targets = source.map(partial(_as_targets, columns), replace(shape, targets=len(columns), target_names=None))
    kept = np.zeros(shape.columns, bool)
    for each, weight in (source, 0.0), (as_targets, np.inf):
        lasso = Lasso(penalty_weights=np.where(own, weight, 1.0), per_target=True, standardize=True, rule="1se")
        lasso.fit_folds(make_folds(each, None, seed).as_inner(), several=True)
        kept |= lasso.coef_.any(axis=0)
    return np.flatnonzero(kept & ~own)


def _as_targets(columns: Indices, block: Block) -> Block:
    values = block.take(np.arange(block.n_rows), columns, np.zeros((2, block.n_columns)))
    return block.with_response(values, block.weights)


def _only(columns: Indices, block: Block) -> Block:
    return make_block(block.X[:, columns], block.Y, block.weights, block.positions, block.keys)
