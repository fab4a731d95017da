"""What a fitted linear model keeps, and how it explains and summarizes itself."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

from shrinkage import scalars
from shrinkage.arrays import Floats, Matrix
from shrinkage.designs.block import CHUNK
from shrinkage.designs.rowset import RowSet
from shrinkage.designs.source import Shape, Source, unlabelled_block
from shrinkage.display.sheet import Sheet, number, ratio
from shrinkage.inference.conformal import ConformalIntervals, HeldOut
from shrinkage.losses.base import LARGEST_EXPONENT
from shrinkage.losses.measures import measure_of
from shrinkage.models import options
from shrinkage.models.base import LISTED, FoldModels
from shrinkage.models.inputs import apply_to_rows
from shrinkage.models.link import LinkModel
from shrinkage.models.occupied import Occupied
from shrinkage.models.results import CrossValidation
from shrinkage.runtime.memory import require_memory
from shrinkage.solvers.fits import Fits
from shrinkage.tuning.betas import beta_errors
from shrinkage.tuning.folds import Folds, make_folds
from shrinkage.tuning.nesting import count_units
from shrinkage.tuning.scorers import FoldScorer


class LinearModel(LinkModel):
    coef_: Floats
    intercept_: Any
    x_mean_: Floats
    x_std_: Floats
    n_rows_: int  # those of positive weight
    cv_: CrossValidation

    def explain(self, X: Any) -> Any:
        """Each column's part in each prediction's distance from the prediction for the average training row.

        Under a log or logit link, the parts add up on the scale of the linear predictor: log mean, or log-odds.
        """
        self._require_fitted()

        def contributions(rows: Matrix) -> Floats:
            require_memory(2 * rows.shape[0] * self.coef_.size, f"Explaining {rows.shape[0]:,} rows at once")
            apart = (unlabelled_block(rows).X.toarray() if sp.issparse(rows) else rows) - self.x_mean_
            return np.asarray((apart[:, None] if self.target_shape_ else apart) * self.coef_)

        return apply_to_rows(self, X, contributions, self.coef_.shape)

    def sensitivity(self, norm: Any = 2) -> Any:
        """The most that a linear predictor can move for a unit of input error, measured in the p-norm `norm`.

        Euclidean error (2) gives ‖w‖₂. Error of up to one unit in every column at once (`inf`) gives ‖w‖₁.
        """
        self._require_fitted()
        names = {"l1": 1, "l2": 2, "euclidean": 2, "inf": np.inf, "linf": np.inf, "max": np.inf}
        p = names.get(norm) if isinstance(norm, str) else norm
        if not isinstance(p, int | float | np.number) or not p >= 1:
            raise ValueError(f"norm must be a number from 1 to inf, such as 2 or numpy.inf, not {norm!r}.")
        dual = np.inf if p == 1 else 1 if p == np.inf else p / (p - 1)
        return self._per_target(np.linalg.norm(np.atleast_2d(self.coef_), dual, axis=1))

    def summary(self, most: int | None = LISTED, *, target: int | str = 0) -> Sheet:
        """The fit in brief, with the `most` influential coefficients. It prints, and shows in a notebook."""
        self._require_fitted()
        target = options.target_index(target, self._target_names(), len(np.atleast_2d(self.coef_)))
        coefs = np.atleast_2d(self.coef_)[target]
        effects, used = coefs * self.x_std_, np.flatnonzero(coefs)
        listed = used if most is None or len(used) <= most else used[np.argsort(-np.abs(effects[used]))[:most]]
        names = getattr(self, "feature_names_in_", None)
        extra = self._ratios(target) | self._inference(target)  # the intercept's entry is last
        intercept = np.atleast_1d(self.intercept_)[target]
        rows = [["(intercept)", number(intercept), "", *(number(c[-1]) for c in extra.values())]]
        for j in listed:
            more = ((ratio if "ratio" in name else number)(c[j]) for name, c in extra.items())
            rows.append([f"x{j}" if names is None else names[j], number(coefs[j]), number(effects[j]), *more])
        size = f"{self.n_rows_:,} rows, {len(coefs):,} columns ({len(used):,} used)"
        facts = [("data", size), *self._facts(target), (measure_of(self.loss_).name, self._errors(target))]
        notes = [f"{len(used) - len(listed):,} smaller effects are not listed."] * (len(listed) < len(used))
        return Sheet(self._title(target), facts, ["column", "coefficient", "per std. dev.", *extra], rows, notes)

    def _target_names(self) -> tuple[str, ...] | None:
        return getattr(self, "target_names_", None)

    def _title(self, target: int) -> str:
        names = self._target_names()
        return type(self).__name__ + f", target {names[target] if names else target}" * bool(self.target_shape_)

    def _errors(self, target: int) -> str:
        def shown(squares: Any) -> str:
            return number(measure_of(self.loss_).of(of_target(squares, target)))

        text = f"training {shown(self.training_error_)}, held-out "
        if not hasattr(self, "cv_"):
            return text + "not measured (pass cv)"
        how = "leave-one-out" if self.cv_.leave_one_out else f"{self.cv_.folds} folds"
        baseline = f"{measure_of(self.loss_).baseline} {shown(self.cv_.baseline_error)}"
        return text + f"{shown(self.held_out_error_)} ({how}), {baseline}"

    def _facts(self, target: int) -> list[tuple[str, str]]:
        """Lines of the summary that are particular to the model."""
        return []

    def _ratios(self, target: int) -> dict[str, Floats]:
        """What a unit of each column multiplies the odds or the mean by, where the link is a log."""
        if (name := measure_of(self.loss_).ratio) is None:
            return {}
        logs = np.append(np.atleast_2d(self.coef_)[target], np.atleast_1d(self.intercept_)[target])
        return {name: np.exp(np.minimum(logs, 2 * LARGEST_EXPONENT))}

    def _inference(self, target: int) -> dict[str, Floats]:
        """More columns for the summary, such as standard errors, where they are valid."""
        return {}

    def _predict(self, X: Matrix) -> Floats:
        if sp.issparse(X) or X.dtype == np.float64 or X.size <= CHUNK:
            fitted = X @ self.coef_.T
        else:  # Converted a piece at a time.
            size = max(1, CHUNK // X.shape[1])
            fitted = np.concatenate([X[first : first + size] @ self.coef_.T for first in range(0, len(X), size)])
        fitted += self.intercept_
        return np.asarray(fitted)

    def _record_held_out(self, scorer: FoldScorer, parameter: str, candidate: Floats, fits: list[Fits]) -> None:
        """Keep the held-out error of a model of one target that had only one `candidate`."""
        error, standard_error = (part[:, 0] for part in scorer.with_row_errors(scorer.scores(candidate, fits), [fits]))
        baseline = float(scorer.baseline()[0])
        self.cv_ = CrossValidation(parameter, candidate, error, standard_error, 0, baseline, scorer.count)
        self.held_out_error_ = float(error[0])

    def _record_intervals(self, folds: Folds, held_out: Callable[[], HeldOut]) -> None:
        """Keep conformal intervals, unless the model has its own and the rows have no groups or times."""
        if folds.inner or is_classifier(self):
            return
        if self.spread_ is None:
            self.spread_ = ConformalIntervals.of_rows(held_out(), getattr(self.loss_, "power", 0.0))
        elif folds.whole.source.shape.keyed:
            self.grouped_spread_ = ConformalIntervals.of_rows(held_out())

    def _folds_of_groups(self, source: Source) -> Folds | None:
        """For a model that needs no folds, except to give intervals for new groups."""
        if self.cv is not None or not source.shape.keyed or count_units(source) < 2:
            return None
        return make_folds(source, None, scalars.seed(self.random_state))

    def _record_beta(self, folds: Folds, beta: Floats, fits: list[Fits], *, scored: bool = True) -> FoldModels:
        """Keep `beta` as the fit; if `scored`, with the held-out error and intervals of the folds' `fits`."""
        whole = folds.whole
        self._record(whole, beta[None, :-1].copy(), beta[-1:], beta_errors(beta[None], [whole], [whole]))
        if fits and scored:
            scorer, size = FoldScorer(folds), np.array([float(np.count_nonzero(beta[:-1]))])
            self._record_held_out(scorer, "size", size, fits)
            self._record_intervals(folds, lambda: scorer.held_out(size, fits))
        return FoldModels(fits)

    def _widen(self, narrow: Self, occupied: Occupied, shape: Shape) -> None:
        super()._widen(narrow, occupied, shape)
        self.coef_, self.x_mean_, self.x_std_ = map(occupied.spread, (self.coef_, self.x_mean_, self.x_std_))

    def _record_inner(self, fits: Fits, rest: Floats | None) -> None:
        """An inner fit of nested cross-validation needs only its coefficients."""
        self.coef_, self.intercept_ = map(self._per_target, FoldModels([fits], rest).linear(0))

    def _record(self, rowset: RowSet, coefs: Floats, intercepts: Floats, training_error: Floats) -> None:
        """Keep a fit of `rowset`. The arrays have a dimension for targets."""
        moments, d = rowset.moments, coefs.shape[1]
        self.coef_, self.intercept_ = self._per_target(coefs), self._per_target(intercepts)
        self.training_error_, self.n_rows_, self.spread_ = self._per_fit(training_error), moments.rows, None
        about_mean = moments.squares[:d] / moments.weight - (0 if rowset.intercept else moments.mean[:d] ** 2)
        self.x_mean_, self.x_std_ = moments.mean[:d].copy(), np.sqrt(np.maximum(about_mean, 0))


def of_target(values: Any, target: int) -> float:
    """One target's entry of an attribute that is a number or has an entry for each target."""
    return float(values[target] if np.ndim(values) else values)
