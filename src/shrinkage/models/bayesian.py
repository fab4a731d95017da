"""Bayesian linear regression with a Gaussian prior."""

import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats, Indices
from shrinkage.designs.condensed import Condensed, rowset_of
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.designs.source import Shape, Source
from shrinkage.display.sheet import number
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.models import options
from shrinkage.models.base import FoldModels
from shrinkage.models.inputs import apply_to_rows, require_same_columns
from shrinkage.models.linear import LinearModel
from shrinkage.models.occupied import Occupied, with_zeros
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.ridge.group_variances import GroupVariances
from shrinkage.solvers.ridge.posterior import Posterior, Prior
from shrinkage.solvers.ridge.refinement import refine
from shrinkage.solvers.routing import spectral_solver
from shrinkage.tuning.folds import Folds, no_folds
from shrinkage.tuning.scorers import FoldScorer

# A covariance matrix may miss symmetry, or dip below zero, by this much of its diagonal.
COVARIANCE_ROUNDING = 1e-8


class _Learned(NamedTuple):
    prior: Prior  # with the groups' variances filled in
    posterior: Posterior
    groups: GroupVariances | None = None


def _learn(rowset: RowSet, prior: Prior, *, from_rows: bool) -> _Learned:
    groups = None if prior.groups is None else GroupVariances(rowset, prior)
    prior = prior if groups is None else groups.best()
    return _Learned(prior, Posterior.of(spectral_solver(rowset, prior.penalty), prior, from_rows=from_rows), groups)


def _spread(rowset: RowSet, learned: _Learned, *, from_rows: bool) -> GaussianSpread:
    """About the coefficients that were kept, with the uncertainty of whatever prior was learned."""
    (prior, posterior, groups), d, drift = learned, len(rowset.norms), None
    if groups is not None:
        prior, posterior, _ = _learn(rowset, groups.averaged(), from_rows=from_rows)
        drift = (posterior.fits(rowset).dense()[0] - learned.posterior.fits(rowset).dense()[0]).T
    elif not prior.known:
        posterior, drift = posterior.averaged(d)
    level, noise = rowset.intercept * posterior.unit / rowset.weight, np.array([posterior.noise])
    centre, drift = rowset.moments.centre[:, :d].copy(), None if drift is None else drift / posterior.noise**0.5
    basis, variances, diagonal = posterior.covariance(rowset, prior)
    own = posterior.filters if (variances < 0).any() else None
    return GaussianSpread(centre, basis, variances, diagonal, level, noise, None, drift, own)


def _widened(part: Any, columns: Indices, d: int) -> GaussianSpread | Condensed:
    """With the empty columns back in their places. They have no scale, and so no variance."""
    if isinstance(part, Condensed):
        require_memory(len(part.factor) * d, f"The summary of {d:,} columns")
        places = np.append(columns, d)  # The target comes last.
        return replace(
            part, centre=with_zeros(part.centre, places, d + 1), factor=with_zeros(part.factor, places, d + 1)
        )
    require_memory(2 * part.basis.shape[1] * d, f"The posterior of {d:,} coefficients")
    wide = partial(with_zeros, columns=columns, width=d)
    basis, drift = wide(part.basis.T).T, None if part.drift is None else wide(part.drift.T).T
    return cast(
        GaussianSpread, replace(part, centre=wide(part.centre), basis=basis, prior=wide(part.prior), drift=drift)
    )


class BayesianRegression(LinearModel):
    """w ~ N(prior_mean, prior_variance) with Gaussian noise and a flat prior on the intercept.

    Parameters
    ----------
    prior_mean : float or array-like of shape (n_features,), default=0.0
        In the columns' own units.
    prior_variance : float or array-like, default=None
        A number, one for each column, or a covariance matrix, in the columns' own units. None chooses, by maximizing
        the evidence, one variance for all the standardized coefficients.
    noise_variance : float, default=None
        None chooses it by maximizing the evidence.
    column_groups : sequence or mapping, default=None
        One label for each column, or column names to labels. Each group's prior variance is chosen by the evidence.
    frequency_weights : bool, default=False
        Whether a weight is a count of rows. Otherwise the scale of the weights decides nothing.
    fit_intercept : bool, default=True
        Whether to fit an intercept, which is never penalized.
    standardize : bool, default=True
        Whether a chosen prior is isotropic in standardized coefficients, or in the columns' own units.
    cv : int, splitter, (train, test) pairs or fold numbers, default=None
        Folds on which to measure held-out error. They play no part in the fit.
    random_state : int, default=0
        The seed of the default folds.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The posterior mean, in the columns' own units.
    intercept_ : float
        The intercept.
    coef_std_ : ndarray of shape (n_features,)
        The posterior standard deviations. They count the uncertainty of a chosen prior, as intervals and draws do.
    coef_covariance_ : ndarray of shape (n_features, n_features)
        The posterior covariance, built when asked for.
    prior_variance_, noise_variance_ : float or array-like
        As given, or as chosen.
    group_variances_ : dict
        With `column_groups`, each label's prior variance, of standardized coefficients unless `standardize` is false.
        It is 0 for a group that the evidence drops. `prior_variance_` then has each column's, in its own units.
    lam_ : float
        The strength of the equivalent ridge penalty.
    df_ : float
        The effective degrees of freedom.
    log_evidence_ : float
        The log marginal likelihood.
    training_error_ : float
        The mean squared error on the training rows.
    held_out_error_ : float
        The cross-validated mean squared error, where rows were held out.
    cv_ : CrossValidation
        The held-out error of each candidate, where rows were held out.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had any.
    """

    coef_std_: Floats
    spread_: GaussianSpread
    group_variances_: dict[str | int, float]
    seen_: Condensed  # the rows so far, for `partial_fit`

    def __init__(
        self,
        prior_mean: Any = 0.0,
        prior_variance: Any = None,
        noise_variance: float | None = None,
        *,
        column_groups: Any = None,
        frequency_weights: bool = False,
        fit_intercept: bool = True,
        standardize: bool = True,
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.prior_mean, self.prior_variance, self.noise_variance = prior_mean, prior_variance, noise_variance
        self.fit_intercept, self.standardize, self.cv, self.random_state = fit_intercept, standardize, cv, random_state
        self.column_groups, self.frequency_weights = column_groups, frequency_weights

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows. However they are split, the result is that of one `fit`."""
        weightless = sample_weight is not None and not np.any(sample_weight)
        source = self._read(X, y, sample_weight, None)[0]
        earlier = [self.seen_] if hasattr(self, "seen_") else []
        if earlier:
            require_same_columns(self, source.shape.columns, source.shape.names)
        if not (earlier and weightless):
            names = getattr(self, "feature_names_in_", source.shape.names) if earlier else source.shape.names
            shape = replace(source.shape, names=None if names is None else tuple(names))
            self._refit(shape, lambda fresh: fresh._add(source, shape, earlier), several=False)
        return self

    def predict(self, X: Any, return_std: bool = False, *, offset: Any = None) -> Any:
        """With `return_std`, also the spread of a new observation: noise, coefficients and intercept together."""
        mean = super().predict(X, offset=offset)
        return (
            (mean, apply_to_rows(self, X, lambda rows: self.spread_.deviations(rows)[:, 0], ())) if return_std else mean
        )

    def predict_mean_std(self, X: Any) -> Any:
        """The posterior standard deviation of the fitted mean at each row, without the noise."""
        self._require_fitted()
        return apply_to_rows(self, X, lambda rows: np.sqrt(self.spread_.mean_variances(rows)[:, 0]), ())

    @property
    def coef_covariance_(self) -> Floats:
        """The posterior covariance, built when asked for."""
        self._require_fitted()
        require_memory(3 * self.n_features_in_**2, f"The covariance of {self.n_features_in_:,} coefficients")
        return np.asarray(self.spread_.noise[0] * self.spread_.covariance())

    def credible_interval(self, level: float = 0.9) -> Floats:
        """Lower and upper columns for each coefficient."""
        self._require_fitted()
        half = self.spread_.multiplier(scalars.probability("level", level)) * self.coef_std_
        return np.column_stack([self.coef_ - half, self.coef_ + half])

    def draw(self, size: int = 1, random_state: Any = None, *, return_intercepts: bool = False) -> Any:
        """Coefficients drawn from the posterior, one draw a row."""
        self._require_fitted()
        generator, spread = np.random.default_rng(random_state), self.spread_
        apart = spread.draw(size, generator) * spread.noise[0] ** 0.5
        if not return_intercepts:
            return self.coef_ + apart
        level = generator.standard_normal(size) * (spread.level * spread.noise[0]) ** 0.5
        return self.coef_ + apart, self.intercept_ + level - apart @ spread.centre[0]

    def _prior(self, shape: Shape) -> Prior:
        scalars.flag("fit_intercept", self.fit_intercept)
        noise = None if self.noise_variance is None else scalars.positive("noise_variance", self.noise_variance)
        penalty = partial(Penalty, 0.0, toward=options.centre("prior_mean", self.prior_mean, shape))
        counts = scalars.flag("frequency_weights", self.frequency_weights)
        groups = options.column_groups(self.column_groups, shape)
        if self.prior_variance is None:
            numbers = None if groups is None else groups.numbers
            return Prior(penalty(options.standardizes(self.standardize)), None, noise, counts, numbers)
        if groups is not None:
            raise ValueError("column_groups learns the variances that prior_variance gives; give only one of them.")
        if np.ndim(self.prior_variance) == 2:
            return Prior(penalty(False), _covariance_root(self.prior_variance, shape.columns), noise, counts)
        variances = options.per_column("prior_variance", self.prior_variance, shape, np.nan, finite=True)
        if variances.min() < 0:
            raise ValueError(
                f"prior_variance is negative for column {options.column_name(shape, int(variances.argmin()))}."
            )
        with np.errstate(divide="ignore"):
            return Prior(penalty(False, 1 / variances), None, noise, counts)

    def _folds(self, source: Source) -> Folds:
        return self._folds_of_groups(source) or super()._folds(source)

    def _narrowed(self, occupied: Occupied, shape: Shape) -> Self | None:
        prior = self._prior(shape)
        if prior.known or prior.groups is not None or prior.penalty.toward is not None or not prior.penalty.standardize:
            return None  # The empty columns keep a prior mean or variance.
        return copy.copy(self)

    def _widen(self, narrow: Self, occupied: Occupied, shape: Shape) -> None:
        super()._widen(narrow, occupied, shape)
        self.coef_std_ = occupied.spread(self.coef_std_)
        # These have a matrix with an entry for every column, so they are widened when they are first read.
        self._narrow_ = {name: (self.__dict__.pop(name), occupied.columns) for name in ("spread_", "seen_")}

    if not TYPE_CHECKING:  # which would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            if name in (narrow := vars(self).get("_narrow_", ())):
                setattr(self, name, _widened(*narrow[name], self.n_features_in_))
            return object.__getattribute__(self, name)

    def _fit(self, folds: Folds) -> FoldModels:
        shape = folds.whole.source.shape
        prior, size = self._prior(shape), min(shape.rows, shape.columns)
        require_memory(4 * size * shape.columns, f"The posterior of {shape.columns:,} coefficients")
        folds = folds.adapted(intercept=self.fit_intercept, shift=prior.penalty.rest)
        prepare(folds.rowsets, cross=prior.root is None and spectral_solver(folds.whole, prior.penalty).plan.summaries)
        folds = folds.usable()
        work = 10 * len(folds.rowsets) * size**2 * shape.columns
        learned = parallel_map(partial(_learn, prior=prior, from_rows=True), folds.rowsets, work)
        whole, *fits = (each.posterior.fits(rowset) for each, rowset in zip(learned, folds.rowsets, strict=True))
        models = FoldModels(fits, prior.penalty.rest)
        if folds.inner:
            self._record_inner(whole, prior.penalty.rest)
            return models
        self._keep(folds.whole, learned[0], from_rows=True)
        if folds.trains:
            self._record_held_out(FoldScorer(folds), "lam", np.array([self.lam_]), fits)
            self._record_intervals(folds, lambda: FoldScorer(folds).held_out(np.zeros(1), fits))
        return models

    def _add(self, source: Source, shape: Shape, earlier: list[Condensed]) -> None:
        prior = self._prior(shape)
        new = no_folds(source).adapted(intercept=True, shift=prior.penalty.rest).whole
        rowset = rowset_of([*earlier, Condensed.of(new)], shape, intercept=self.fit_intercept)
        if prior.noise is None and rowset.observations(self.frequency_weights) <= self.fit_intercept:
            self.seen_ = Condensed.of(rowset)  # One row says nothing of the noise, so the fit waits for more.
        else:
            self._keep(rowset, _learn(rowset, prior, from_rows=False), from_rows=False)

    def _keep(self, rowset: RowSet, learned: _Learned, *, from_rows: bool) -> None:
        prior, posterior, groups = learned
        spectrum, lams, moments = posterior.spectrum, np.array([posterior.lam]), rowset.moments
        fits = posterior.fits(rowset)
        intercepts = fits.intercepts()[0]
        if from_rows and prior.root is None:
            fits, intercepts = refine(rowset, spectrum, lams, fits, lambda v: v * prior.penalty.terms(rowset).l2)
        squares = np.maximum(spectrum.rss, 0) + (1 - spectrum.filters(posterior.lam)) ** 2 @ spectrum.loadings**2
        self._record(rowset, prior.penalty.coefs(fits.dense()[0]), intercepts, squares / moments.weight)
        self.spread_ = _spread(rowset, learned, from_rows=from_rows)
        self.lam_, self.noise_variance_, self.log_evidence_ = posterior.lam, posterior.noise, posterior.log_evidence
        isotropic = posterior.noise * posterior.unit / (posterior.lam * moments.weight)
        self.prior_variance_ = self.prior_variance if prior.known else isotropic
        if groups is not None and (named := options.column_groups(self.column_groups, rowset.source.shape)):
            self.group_variances_ = dict(zip(named.labels, groups.variances.tolist(), strict=True))
            self.prior_variance_ = groups.of_columns(groups.variances)
        self.df_ = float(spectrum.degrees_of_freedom(lams)[0])
        self.coef_std_ = np.sqrt(self.spread_.coefficient_variances()[0])
        self.seen_ = Condensed.of(rowset)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _facts(self, target: int) -> list[tuple[str, str]]:
        learned = {"": self.prior_variance_} if self.prior_variance is None else {}
        if hasattr(self, "group_variances_"):
            learned = {f" of {label}": variance for label, variance in self.group_variances_.items()}
        chosen = [(f"prior std. dev.{whose}", number(variance**0.5)) for whose, variance in learned.items()]
        measures = ("noise std. dev.", self.noise_variance_**0.5), ("degrees of freedom", self.df_)
        return [
            *chosen,
            *((label, number(value)) for label, value in measures),
            ("log evidence", number(self.log_evidence_, 6)),
        ]

    def _inference(self, target: int) -> dict[str, Floats]:
        intercept = np.sqrt(self.spread_.mean_variances(np.zeros((1, self.n_features_in_)))[0])
        return {"posterior std. dev.": np.append(self.coef_std_, intercept)}


def _covariance_root(value: Any, d: int) -> Floats:
    """R with R·Rᵀ equal to a covariance matrix that may be singular."""
    covariance = options.numbers("prior_variance", value)
    if covariance.shape != (d, d) or not np.isfinite(covariance).all():
        raise ValueError(f"prior_variance as a matrix must be finite and {d} × {d}; its shape is {covariance.shape}.")
    scales = np.sqrt(np.abs(covariance.diagonal()))
    scales[scales == 0] = 1
    correlation = covariance / scales / scales[:, None]
    values, vectors = np.linalg.eigh(correlation)
    if np.abs(correlation - correlation.T).max() > COVARIANCE_ROUNDING or values[0] < -COVARIANCE_ROUNDING:
        raise ValueError("prior_variance as a matrix must be symmetric and positive semi-definite.")
    kept = values > 4 * EPSILON * values[-1]
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]) * scales[:, None])
