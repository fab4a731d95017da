"""Bayesian linear regression with a Gaussian prior."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from shrinkage import scalars
from shrinkage.arrays import Floats
from shrinkage.designs.condensed import Condensed, rowset_of
from shrinkage.designs.rowset import RowSet, prepare
from shrinkage.designs.source import Shape, Source
from shrinkage.display.sheet import number
from shrinkage.inference.intervals import GaussianSpread
from shrinkage.models import options
from shrinkage.models.base import FoldModels, LinearModel
from shrinkage.models.inputs import apply_to_rows, require_same_columns
from shrinkage.penalties.elastic_net import Penalty
from shrinkage.runtime.arithmetic import EPSILON
from shrinkage.runtime.memory import require_memory
from shrinkage.runtime.threads import parallel_map
from shrinkage.solvers.ridge.posterior import Posterior, Prior
from shrinkage.solvers.ridge.refinement import refine
from shrinkage.solvers.routing import spectral_solver
from shrinkage.tuning.folds import Folds, no_folds
from shrinkage.tuning.scorers import FoldScorer

# A covariance matrix may miss symmetry, or dip below zero, by this much of its diagonal.
COVARIANCE_ROUNDING = 1e-8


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
        The posterior standard deviations.
    coef_covariance_ : ndarray of shape (n_features, n_features)
        The posterior covariance, built when asked for.
    prior_variance_, noise_variance_ : float or array-like
        As given, or as chosen.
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

    spread_: GaussianSpread
    seen_: Condensed  # the rows so far, for `partial_fit`

    def __init__(
        self,
        prior_mean: Any = 0.0,
        prior_variance: Any = None,
        noise_variance: float | None = None,
        *,
        fit_intercept: bool = True,
        standardize: bool = True,
        cv: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.prior_mean, self.prior_variance, self.noise_variance = prior_mean, prior_variance, noise_variance
        self.fit_intercept, self.standardize, self.cv, self.random_state = fit_intercept, standardize, cv, random_state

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
        return self.noise_variance_ * self.spread_.covariance()

    def credible_interval(self, level: float = 0.9) -> Floats:
        """Lower and upper columns for each coefficient."""
        self._require_fitted()
        half = self.spread_.multiplier(scalars.probability("level", level)) * self.coef_std_
        return np.column_stack([self.coef_ - half, self.coef_ + half])

    def draw(self, size: int = 1, random_state: Any = None, *, return_intercepts: bool = False) -> Any:
        """Coefficients drawn from the posterior, one draw a row."""
        self._require_fitted()
        generator, spread = np.random.default_rng(random_state), self.spread_
        apart = spread.draw(size, generator) * self.noise_variance_**0.5
        if not return_intercepts:
            return self.coef_ + apart
        level = generator.standard_normal(size) * (spread.level * self.noise_variance_) ** 0.5
        return self.coef_ + apart, self.intercept_ + level - apart @ spread.centre[0]

    def _prior(self, shape: Shape) -> Prior:
        scalars.flag("fit_intercept", self.fit_intercept)
        noise = None if self.noise_variance is None else scalars.positive("noise_variance", self.noise_variance)
        penalty = partial(Penalty, 0.0, toward=options.centre("prior_mean", self.prior_mean, shape))
        if self.prior_variance is None:
            return Prior(penalty(options.standardizes(self.standardize)), None, noise)
        if np.ndim(self.prior_variance) == 2:
            return Prior(penalty(False), _covariance_root(self.prior_variance, shape.columns), noise)
        variances = options.per_column("prior_variance", self.prior_variance, shape, np.nan, finite=True)
        if variances.min() < 0:
            raise ValueError(
                f"prior_variance is negative for column {options.column_name(shape, int(variances.argmin()))}."
            )
        with np.errstate(divide="ignore"):
            return Prior(penalty(False, 1 / variances), None, noise)

    def _folds(self, source: Source) -> Folds:
        return self._folds_of_groups(source) or super()._folds(source)

    def _fit(self, folds: Folds) -> FoldModels:
        shape = folds.whole.source.shape
        prior, size = self._prior(shape), min(shape.rows, shape.columns)
        require_memory(4 * size * shape.columns, f"The posterior of {shape.columns:,} coefficients")
        folds = folds.adapted(intercept=self.fit_intercept, shift=prior.penalty.rest)
        prepare(folds.rowsets, cross=prior.root is None and spectral_solver(folds.whole, prior.penalty).plan.summaries)
        folds = folds.usable()
        solvers = [spectral_solver(rowset, prior.penalty) for rowset in folds.rowsets]
        work = 10 * len(solvers) * size**2 * shape.columns
        posteriors = parallel_map(partial(Posterior.of, prior=prior, from_rows=True), solvers, work)
        whole, *fits = (each.fits(rowset) for each, rowset in zip(posteriors, folds.rowsets, strict=True))
        models = FoldModels(fits, prior.penalty.rest)
        if folds.inner:
            self._record_inner(whole, prior.penalty.rest)
            return models
        self._keep(folds.whole, prior, posteriors[0], from_rows=True)
        if folds.trains:
            self._record_held_out(FoldScorer(folds), "lam", np.array([self.lam_]), fits)
            self._record_intervals(folds, lambda: FoldScorer(folds).held_out(np.zeros(1), fits))
        return models

    def _add(self, source: Source, shape: Shape, earlier: list[Condensed]) -> None:
        prior = self._prior(shape)
        new = no_folds(source).adapted(intercept=True, shift=prior.penalty.rest).whole
        rowset = rowset_of([*earlier, Condensed.of(new)], shape, intercept=self.fit_intercept)
        if prior.noise is None and rowset.weight <= self.fit_intercept:
            self.seen_ = Condensed.of(rowset)  # One row says nothing of the noise, so the fit waits for more.
        else:
            self._keep(
                rowset,
                prior,
                Posterior.of(spectral_solver(rowset, prior.penalty), prior, from_rows=False),
                from_rows=False,
            )

    def _keep(self, rowset: RowSet, prior: Prior, posterior: Posterior, *, from_rows: bool) -> None:
        spectrum, lams, moments, d = posterior.spectrum, np.array([posterior.lam]), rowset.moments, len(rowset.norms)
        fits = posterior.fits(rowset)
        intercepts = fits.intercepts()[0]
        if from_rows and prior.root is None:
            fits, intercepts = refine(rowset, spectrum, lams, fits, lambda v: v * prior.penalty.terms(rowset).l2)
        squares = np.maximum(spectrum.rss, 0) + (1 - spectrum.filters(posterior.lam)) ** 2 @ spectrum.loadings**2
        self._record(rowset, prior.penalty.coefs(fits.dense()[0]), intercepts, squares / moments.weight)
        level, noise = rowset.intercept / moments.weight, np.array([posterior.noise])
        self.spread_ = GaussianSpread(moments.centre[:, :d].copy(), *posterior.covariance(rowset, prior), level, noise)
        self.lam_, self.noise_variance_, self.log_evidence_ = posterior.lam, posterior.noise, posterior.log_evidence
        self.prior_variance_ = (
            self.prior_variance if prior.known else posterior.noise / (posterior.lam * moments.weight)
        )
        self.df_ = float(spectrum.degrees_of_freedom(lams)[0])
        self.coef_std_ = np.sqrt(self.spread_.coefficient_variances()[0])
        self.seen_ = Condensed.of(rowset)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _facts(self, target: int) -> list[tuple[str, str]]:
        chosen = [("prior std. dev.", number(self.prior_variance_**0.5))] if self.prior_variance is None else []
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
