"""Stability selection: which of a model's columns would be chosen again from other rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices, Mask
from shrinkage.designs.rowset import RowSet, rowsets_of
from shrinkage.designs.source import Source
from shrinkage.display.sheet import PrintsAsSheet, Sheet, number
from shrinkage.ensembles.foreign import Foreign
from shrinkage.ensembles.members import beta_of, betas_of, is_native, read_for
from shrinkage.ensembles.significance import is_significant
from shrinkage.losses.base import Loss
from shrinkage.losses.huber import Huber
from shrinkage.losses.names import loss_for_classes
from shrinkage.losses.squared import SQUARED
from shrinkage.models import options
from shrinkage.models.base import LISTED
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.logistic import LogisticRegression
from shrinkage.models.penalized import PenalizedModel
from shrinkage.models.subsets import SubsetModel
from shrinkage.penalties.groups import Groups
from shrinkage.penalties.scales import nonzero_inflation
from shrinkage.runtime.threads import interruptible
from shrinkage.solvers.routing import solver_for
from shrinkage.solvers.subsets.gram_rows import gram_rows
from shrinkage.tuning.deviance import fittable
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
# Unless the bound on false selections is below this share of the frequent columns, each of those is tested.
SMALL_BOUND = 0.5


@dataclass(frozen=True, repr=False)
class Stability(PrintsAsSheet):
    """It prints as a table of the columns that are selected or stable.

    Attributes
    ----------
    frequencies : ndarray of shape (n_features,)
        For each column, the share of half-samples that chose it.
    selected : ndarray of int
        The columns that the model chooses from all rows.
    stable : ndarray of int
        The columns whose frequency reaches `threshold` and that stand out from noise, the most frequent first.
    forced : ndarray of int
        The columns that the model must keep. They are never stable, and count in neither the size nor the bound.
    mean_size : float
        Of the half-samples' selections.
    false_selection_bound : float
        On the expected number of stable columns that are noise.
    stand_ins : dict
        For each selected or stable column, (column, correlation) pairs of those correlated with it.
    threshold, half_samples, names : float, int, tuple of str or None
        The settings, and the columns' names.
    """

    frequencies: Floats
    selected: Indices
    stable: Indices
    threshold: float
    mean_size: float
    false_selection_bound: float
    stand_ins: dict[int, list[tuple[int, float]]]
    half_samples: int
    names: tuple[str, ...] | None
    forced: Indices

    def sheet(self, most: int | None = LISTED) -> Sheet:
        ranked = sorted(self.stand_ins, key=lambda column: -self.frequencies[column])
        rows = [
            [
                self._name(j) + " *" * (j in self.stable),
                "forced" if j in self.forced else f"{self.frequencies[j]:.0%}",
                "yes" if j in self.selected else "no",
                self._describe_stand_ins(j),
            ]
            for j in ranked[:most]
        ]
        facts = [
            ("selected", f"{len(self.selected):,} of {len(self.frequencies):,} columns"),
            ("stable (*)", f"{len(self.stable):,}, chosen in at least {self.threshold:.0%} of the half-samples"),
        ]
        if self.false_selection_bound < len(self.stable):  # A greater bound says nothing.
            facts.append(
                ("false selections", f"at most {number(self.false_selection_bound, 2)} expected among the stable")
            )
        notes = [f"{len(ranked) - len(rows):,} rarer columns are not listed."] * (len(rows) < len(ranked))
        if np.count_nonzero(self.frequencies >= self.threshold) > len(self.stable) + len(self.forced):
            notes.append("A column that is chosen as often has no star if noise could fit these rows as well.")
        header = ["column", "chosen", "selected", "stand-ins (correlation)"]
        return Sheet(f"Selection stability over {self.half_samples} half-samples", facts, header, rows, notes)

    def _name(self, column: int) -> str:
        return f"x{column}" if self.names is None else self.names[column]

    def _describe_stand_ins(self, column: int) -> str:
        others = self.stand_ins[column]
        listed = ", ".join(f"{self._name(j)} ({value:.2f})" for j, value in others[:LISTED_STAND_INS])
        return listed + f" and {len(others) - LISTED_STAND_INS:,} more" * (len(others) > LISTED_STAND_INS)


def selection_stability(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    offset: Any = None,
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
    model : regressor or classifier
        One that selects columns, such as `Lasso()` or `LogisticRegression(l1_ratio=1)`.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The predictors.
    y : array-like of shape (n_samples,)
        The target.
    sample_weight : array-like of shape (n_samples,), default=None
        Row weights.
    groups : array-like of shape (n_samples,), default=None
        Rows that share a value are kept together.
    offset : array-like of shape (n_samples,), default=None
        Added to the linear predictor.
    half_samples : int, default=100
        The number of halves.
    threshold : float, default=0.6
        A stable column is chosen by at least this share of the halves, and stands out from noise. Above 0.5.
    correlation : float, default=0.8
        Columns with at least this correlation to a chosen one are reported as its stand-ins.
    random_state : int, default=0
        The seed of the halves.

    Returns
    -------
    Stability
        How often each column was chosen.
    """
    source = read_for(model, X, y, sample_weight, groups, offset)[0]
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
    if not _selects(model):
        raise ValueError(f"Stability needs a model that selects columns, such as Lasso(), not {model!r}.")
    seed = scalars.seed(random_state)

    def measure() -> Stability:
        halves = _halves(source, half_samples, seed)
        if isinstance(model, SubsetModel):
            found = _select_subsets(model, halves)
        else:
            found = (_select_along_paths if is_native(model) else _select_foreign)(model, halves)
        given = is_native(model) and options.column_groups(getattr(model, "column_groups", None), source.shape)
        units = Groups(given.numbers if given else np.arange(source.shape.columns))
        frequencies, forced = np.where(found.forced, 1.0, found.chosen.mean(axis=0)), np.flatnonzero(found.forced)
        among = max(1, int(np.count_nonzero(units.sums((found.movable & ~found.forced).astype(float)))))
        size = float(np.count_nonzero(units.sums((found.chosen & ~found.forced).astype(float))) / len(found.chosen))
        ranked = np.argsort(-frequencies, kind="stable")
        often = ranked[(frequencies[ranked] >= threshold) & ~found.forced[ranked]]
        stable, bound = often, size**2 / ((2 * threshold - 1) * among)
        if bound > SMALL_BOUND * len(np.unique(units.numbers[often])):
            tests = max(1, int((found.movable & ~found.forced).sum()))
            clear = is_significant(halves.whole, found.loss, found.beta, found.deltas, found.spreads, often, tests)
            stable = often[np.isin(units.numbers[often], units.numbers[often[clear]])]
        selected = np.flatnonzero(found.deltas.any(axis=0) | found.forced)
        stand_ins = _stand_ins(halves.whole, np.union1d(selected, often), correlation)
        names, count = source.shape.names, len(found.chosen)
        return Stability(frequencies, selected, stable, threshold, size, bound, stand_ins, count, names, forced)

    return interruptible(measure, np.inf)


def _selects(model: Any) -> bool:
    if isinstance(model, LogisticRegression):
        return 0 not in options.l1_ratios(model.l1_ratio)
    return hasattr(model, "fit") and (not is_native(model) or isinstance(model, Lasso | ElasticNet | SubsetModel))


class _Selections(NamedTuple):
    loss: Loss
    beta: Floats  # the fit to all rows
    deltas: Floats  # (outputs, d): its coefficients less their rest
    spreads: Floats  # their standard deviations over the half-samples
    chosen: Mask  # (half-samples, d)
    forced: Mask
    movable: Mask

    @classmethod
    def of(cls, loss: Loss, beta: Floats, fold_betas: Floats) -> "_Selections":
        """Where a column is chosen if its coefficient is not zero."""
        deltas, never = np.atleast_2d(beta)[:, :-1], np.zeros(beta.shape[-1] - 1, bool)
        halves = fold_betas[..., :-1].reshape(-1, *deltas.shape)
        return cls(loss, beta, deltas, halves.std(axis=0), np.asarray(halves.any(axis=1)), never, ~never)


def _halves(source: Source, number: int, seed: int) -> Folds:
    """Pairs of complementary halves, so that every row is used equally often."""
    if (units := count_units(source)) < 4:
        raise ValueError(f"Half-samples need at least 4 {'groups' if source.shape.keyed else 'rows'}, not {units}.")
    cells = units if units <= SINGLE_UNITS else MOST_CELLS
    whole, generator = make_folds(source, cells, seed).whole, np.random.default_rng(seed)
    ranks = [generator.permutation(cells) for _ in range(0, number, 2)]
    sides = np.array([rank // (cells // 2) == side for rank in ranks for side in (0, 1)][:number], float)
    sides = np.pad(sides, [(0, 0), (0, whole.design.n_cells - cells)], constant_values=1)  # for classes of one row
    return prepared(Folds(whole, rowsets_of(whole.design, sides), rowsets_of(whole.design, 1 - sides)))


def _select_subsets(model: SubsetModel, halves: Folds) -> _Selections:
    fitted = clone(model).fit_source(halves.whole.source)
    fold_models = clone(model).set_params(size=fitted.size_, max_size=None).fit_folds(halves)
    found = _Selections.of(SQUARED, beta_of(fitted), betas_of(fold_models))
    return found._replace(forced=np.isin(np.arange(fitted.n_features_in_), fitted.path_.subsets[0]))


def _select_along_paths(model: PenalizedModel, halves: Folds) -> _Selections:
    """Half the rows rarely keep all of a group of correlated columns, so one counts if it enters on the way."""
    shape, fitted = halves.whole.source.shape, clone(model).fit_source(halves.whole.source)
    penalty = next(p for p in fitted._penalties(shape) if p.l1_ratio == getattr(fitted, "l1_ratio_", 1))
    if isinstance(fitted.loss_, Huber):
        fitted.set_params(threshold=fitted.loss_.threshold)
    halves, job = fitted._folds_and_job(halves, penalty, None, tuned=False)
    penalty = replace(penalty, standardize=bool(fitted.standardize_))
    if fitted.standardize_ == "nonzero":
        penalty = replace(penalty, inflation=nonzero_inflation(halves.whole))
    solver = solver_for(halves.rowsets, penalty, replace(job, refit=False))
    lams = l1_grid(solver, per_target=False).lams[::PATH_STRIDE]
    lams = np.append(lams[lams > fitted.lam_], fitted.lam_)
    chosen, last = np.zeros((len(halves.trains), shape.columns), bool), []
    for row, fits in zip(chosen, solver.solve(lams)[1:], strict=True):
        for _, piece in fits.pieces():
            row[piece.columns] = piece.values.any(axis=(0, 1))
        last.append(fits.at(np.array([len(lams) - 1])).dense()[0])
    deltas, terms = np.atleast_2d(fitted.coef_) - penalty.coefs(np.zeros(shape.columns)), penalty.terms(halves.whole)
    forced = terms.free & terms.movable
    return _Selections(fitted.loss_, beta_of(fitted), deltas, np.std(last, axis=0), chosen, forced, terms.movable)


def _select_foreign(model: Any, halves: Folds) -> _Selections:
    classes = halves.whole.source.shape.classes
    loss = SQUARED if classes is None else loss_for_classes(len(classes))
    foreign = Foreign(None, halves if classes is None else fittable(halves, loss))
    member = foreign.fit(model)
    if member.beta is None and not (classes and hasattr(member.model, "coef_")):
        raise ValueError(f"Stability needs a linear model with coef_, which {type(model).__name__} is not.")
    return _Selections.of(loss, beta_of(member.model), np.array([*map(beta_of, foreign.fold_fits(model))]))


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
