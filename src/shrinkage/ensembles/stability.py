"""Stability selection: which of a model's columns would be chosen again from other rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices
from shrinkage.designs.rowset import RowSet, rowsets_of
from shrinkage.designs.source import Source
from shrinkage.display.sheet import Sheet, number
from shrinkage.ensembles.foreign import Foreign
from shrinkage.ensembles.members import betas_of, is_native
from shrinkage.models.base import LISTED
from shrinkage.models.inputs import read_source
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.options import column_groups
from shrinkage.models.subsets import SubsetModel
from shrinkage.penalties.groups import Groups
from shrinkage.penalties.scales import nonzero_inflation
from shrinkage.runtime.threads import interruptible
from shrinkage.solvers.plan import Job
from shrinkage.solvers.routing import solver_for
from shrinkage.solvers.subsets.gram_rows import gram_rows
from shrinkage.tuning.folds import MOST_CELLS, Folds, make_folds
from shrinkage.tuning.grids import l1_grid
from shrinkage.tuning.nesting import count_units, prepared

# Rows (or groups) are dealt into cells, and a half-sample is half of the cells, so that one pass serves them all.
# Up to this many have a cell each.
SINGLE_UNITS = 100
# Stand-ins that the table names for one column.
LISTED_STAND_INS = 3
# Half-samples' paths are looked at on every so many strengths of the default grid.
PATH_STRIDE = 2


@dataclass(frozen=True, repr=False)
class Stability:
    """It prints as a table of the columns that are selected or stable.

    Attributes
    ----------
    frequencies : ndarray of shape (n_features,)
        For each column, the share of half-samples that chose it.
    selected : ndarray of int
        The columns that the model chooses from all rows.
    stable : ndarray of int
        The columns whose frequency reaches `threshold`, the most frequent first.
    mean_size : float
        Of the half-samples' selections.
    false_selection_bound : float
        On the expected number of stable columns that are noise.
    stand_ins : dict
        For each selected or stable column, (column, correlation) pairs of those correlated with it.
    threshold, half_samples, names : float, int, tuple of str or None
        The settings, and the columns' names.
    """

    frequencies: Floats  # for each column, the share of half-samples that chose it
    selected: Indices  # what the model chooses from all rows
    stable: Indices  # columns whose frequency reaches `threshold`, the most frequent first
    threshold: float
    mean_size: float  # of the half-samples' selections
    false_selection_bound: float  # on the expected number of stable columns that are noise
    stand_ins: dict[int, list[tuple[int, float]]]  # for each selected or stable column: (column, correlation)
    half_samples: int
    names: tuple[str, ...] | None

    def sheet(self, most: int | None = LISTED) -> Sheet:
        ranked = sorted(self.stand_ins, key=lambda column: -self.frequencies[column])
        rows = [
            [
                self._name(j) + " *" * (j in self.stable),
                f"{self.frequencies[j]:.0%}",
                "yes" if j in self.selected else "no",
                self._describe_stand_ins(j),
            ]
            for j in ranked[:most]
        ]
        facts = [
            ("selected", f"{len(self.selected):,} of {len(self.frequencies):,} columns"),
            ("stable (*)", f"{len(self.stable):,}, chosen in at least {self.threshold:.0%} of the half-samples"),
            ("false selections", f"at most {number(self.false_selection_bound, 2)} expected among the stable"),
        ]
        notes = [f"{len(ranked) - len(rows):,} rarer columns are not listed."] * (len(rows) < len(ranked))
        if self.false_selection_bound >= len(self.stable) > 0:
            notes.append("The bound says nothing here; a sparser model or a higher threshold tightens it.")
        header = ["column", "chosen", "selected", "stand-ins (correlation)"]
        return Sheet(f"Selection stability over {self.half_samples} half-samples", facts, header, rows, notes)

    def _name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def _describe_stand_ins(self, column: int) -> str:
        others = self.stand_ins[column]
        listed = ", ".join(f"{self._name(j)} ({value:.2f})" for j, value in others[:LISTED_STAND_INS])
        return listed + f" and {len(others) - LISTED_STAND_INS:,} more" * (len(others) > LISTED_STAND_INS)

    def __repr__(self) -> str:
        return repr(self.sheet())

    def _repr_html_(self) -> str:
        return self.sheet()._repr_html_()


def selection_stability(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    half_samples: int = 100,
    threshold: float = 0.6,
    correlation: float = 0.8,
    random_state: Any = 0,
) -> Stability:
    """Stability selection: fit a copy of `model` to all rows, then at that strength or size to random halves of them.

    For the lasso and the elastic net, a half chooses a column if it uses it at that strength or a greater one.
    With q chosen on average out of d, the expected number of stable noise columns is at most
    q² / ((2·threshold − 1)·d), if noise columns are exchangeable (Meinshausen and Bühlmann, 2010).
    With `column_groups`, that bound counts groups.

    Parameters
    ----------
    model : regressor
        One that selects columns, such as `Lasso()`.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The predictors.
    y : array-like of shape (n_samples,)
        The target.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.
    groups : array-like of shape (n_samples,), default=None
        Rows that share a value are kept together.
    half_samples : int, default=100
        The number of halves.
    threshold : float, default=0.6
        A column is stable if at least this share of the halves choose it. Above 0.5.
    correlation : float, default=0.8
        Columns with at least this correlation to a chosen one are reported as its stand-ins.
    random_state : int, default=0
        The seed of the halves.

    Returns
    -------
    Stability
        How often each column was chosen.
    """
    source = read_source(X, y, sample_weight, groups)[0]
    return stability_of_source(
        model,
        source,
        half_samples=half_samples,
        threshold=threshold,
        correlation=correlation,
        random_state=random_state,
    )


def stability_of_source(
    model: Any,
    source: Source,
    *,
    half_samples: int = 100,
    threshold: float = 0.6,
    correlation: float = 0.8,
    random_state: Any = 0,
) -> Stability:
    """`selection_stability` for rows in memory, a stream or a cluster."""
    half_samples = scalars.count("half_samples", half_samples, 2)
    correlation = scalars.probability("correlation", correlation)
    if not 0.5 < scalars.positive("threshold", threshold) <= 1:
        raise ValueError(f"threshold must be above 0.5 and at most 1, not {threshold!r}.")
    if source.shape.targets > 1:
        raise ValueError(f"Stability is measured for one target, but y has {source.shape.targets} columns.")
    if not hasattr(model, "fit") or (is_native(model) and not isinstance(model, Lasso | ElasticNet | SubsetModel)):
        raise ValueError(f"Stability needs a model that selects columns, such as Lasso(), not {model!r}.")
    seed = scalars.seed(random_state)

    def measure() -> Stability:
        halves = _halves(source, half_samples, seed)
        if isinstance(model, SubsetModel):
            selected, chosen = _select_subsets(model, halves)
        else:
            selected, chosen = (_select_along_paths if is_native(model) else _select_foreign)(model, halves)
        frequencies, units = chosen.mean(axis=0), chosen
        if is_native(model) and (groups := column_groups(getattr(model, "column_groups", None), source.shape)):
            units = Groups(groups.numbers).sums(chosen) > 0
        ranked = np.argsort(-frequencies, kind="stable")
        stable, size = ranked[frequencies[ranked] >= threshold], float(frequencies.sum())
        bound = float(units.mean(axis=0).sum() ** 2 / ((2 * threshold - 1) * units.shape[1]))
        stand_ins = _stand_ins(halves.whole, np.union1d(selected, stable), correlation)
        names = source.shape.names
        return Stability(frequencies, selected, stable, threshold, size, bound, stand_ins, len(chosen), names)

    return interruptible(measure, np.inf)


def _halves(source: Source, number: int, seed: int) -> Folds:
    """Pairs of complementary halves, which give every row the same say."""
    if (units := count_units(source)) < 4:
        raise ValueError(f"Half-samples need at least 4 {'groups' if source.shape.keyed else 'rows'}, not {units}.")
    cells = units if units <= SINGLE_UNITS else MOST_CELLS
    whole, generator = make_folds(source, cells, seed).whole, np.random.default_rng(seed)
    ranks = [generator.permutation(cells) for _ in range(0, number, 2)]
    sides = np.array([rank // (cells // 2) == side for rank in ranks for side in (0, 1)][:number], float)
    return prepared(Folds(whole, rowsets_of(whole.design, sides), rowsets_of(whole.design, 1 - sides)))


def _select_subsets(model: SubsetModel, halves: Folds) -> tuple[Indices, Floats]:
    """The columns chosen from all rows, and for each half-sample a row of zeros and ones."""
    fitted = clone(model).fit_source(halves.whole.source)
    fold_models = clone(model).set_params(size=fitted.size_, max_size=None).fit_folds(halves)
    chosen = (betas_of(fold_models)[:, :-1] != 0).astype(float)
    chosen[:, fitted.path_.subsets[0]] = 1
    return fitted.selected_, chosen


def _select_along_paths(model: Lasso | ElasticNet, halves: Folds) -> tuple[Indices, Floats]:
    """Half the rows rarely keep all of a group of correlated columns, so one counts if it enters on the way."""
    shape, fitted = halves.whole.source.shape, clone(model).fit_source(halves.whole.source)
    penalty = next(p for p in fitted._penalties(shape) if p.l1_ratio == getattr(fitted, "l1_ratio_", 1))
    rowsets = halves.adapted(intercept=model.fit_intercept, shift=penalty.rest).rowsets
    penalty = replace(penalty, standardize=bool(fitted.standardize_))
    if fitted.standardize_ == "nonzero":
        penalty = replace(penalty, inflation=nonzero_inflation(rowsets[0]))
    solver = solver_for(rowsets, penalty, Job(tol=model.tol))
    lams = l1_grid(solver, per_target=False).lams[::PATH_STRIDE]
    chosen = np.zeros((len(halves.trains), shape.columns))
    for row, fits in zip(chosen, solver.solve(np.append(lams[lams > fitted.lam_], fitted.lam_))[1:], strict=True):
        for _, piece in fits.pieces():
            row[piece.columns] = piece.values.any(axis=(0, 1))
    return np.flatnonzero(fitted.coef_ != penalty.coefs(np.zeros(shape.columns))), chosen


def _select_foreign(model: Any, halves: Folds) -> tuple[Indices, Floats]:
    foreign = Foreign(None, halves)
    member = foreign.fit(model)
    if member.beta is None:
        raise ValueError(f"Stability needs a linear model with coef_, which {type(model).__name__} is not.")
    betas = foreign.with_folds(model, member).fold_betas
    assert betas is not None
    return np.flatnonzero(member.beta[:-1]), (betas[:, :-1] != 0).astype(float)


def _stand_ins(rowset: RowSet, columns: Indices, least: float) -> dict[int, list[tuple[int, float]]]:
    if not len(columns):
        return {}
    wanted = [(rowset, int(column)) for column in columns]
    products = rowset.cross()[columns] if rowset.design.has_cross else gram_rows(rowset, wanted)
    scales = np.where(rowset.varies, rowset.norms, np.inf)
    found = {}
    for column, row in zip(columns, products, strict=True):
        values = np.clip(row[:-1] / scales / scales[column], -1, 1)
        values[column] = 0
        close = np.flatnonzero(np.abs(values) >= least)
        found[int(column)] = [(int(j), float(values[j])) for j in close[np.argsort(-np.abs(values[close]))]]
    return found
