"""Bias and variance of a regressor on a known target, by fitting it to many simulated data sets.

With ḡ the mean of the fits g, the expected squared error at a new x is

    E (ḡ − f)²  +  E (g − ḡ)²  +  σ²        (bias, variance, noise)

Over an interval, the mean over x is a Gauss–Legendre sum, so only the data sets leave Monte Carlo error.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import roots_legendre
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures

from shrinkage import scalars
from shrinkage.arrays import Floats, Matrix
from shrinkage.display.plots import plot_curve
from shrinkage.display.sheet import Sheet, number
from shrinkage.ensembles.members import classifies
from shrinkage.features.transformers import Bins, Legendre, Trigonometric
from shrinkage.models import options
from shrinkage.models.base import Model
from shrinkage.models.lasso import ElasticNet, Lasso
from shrinkage.models.least_squares import LeastSquares
from shrinkage.models.penalized import PenalizedModel
from shrinkage.models.ridge import Ridge
from shrinkage.runtime.memory import require_memory

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Exact for the squared error of polynomials up to order 255.
NODES = 256
# Noiseless rows behind the best approximation, and test rows where x is drawn by the caller's function.
MANY_ROWS = 2000
# Training rows are drawn and expanded in batches of about this many, which variance_terms the cost of the calls.
BATCH_ROWS = 10_000
# Up to this many rows and columns, a fit costs little more than the call itself.
SIDE_BY_SIDE = 48
FITS_KEPT = 40


@dataclass(frozen=True, repr=False)
class BiasVariance:
    """The bias–variance decomposition of the expected squared error.

    Attributes
    ----------
    bias, variance, noise, error : float
        Mean squared quantities, with `error` = `bias` + `variance` + `noise`.
    bias_se, variance_se, error_se : float
        Their Monte Carlo standard errors.
    deterministic_noise : float
        The mean squared distance from `best` to the target.
    X : ndarray
        The test rows.
    truth, mean, deviation, best : ndarray
        At each test row: the target, the fits' mean and standard deviation, and the model's best approximation.
    fits : ndarray
        The first few fits, one a row.
    """

    bias: float
    variance: float
    noise: float
    error: float
    bias_se: float
    variance_se: float
    error_se: float
    deterministic_noise: float  # the mean squared distance from `best` to the target
    X: Floats  # test rows; each curve below has a value for each
    truth: Floats
    mean: Floats
    deviation: Floats  # of the fits about their mean
    best: Floats
    fits: Floats  # the first few, one a row

    def sheet(self) -> Sheet:
        rows = [
            ["bias", number(self.bias), number(self.bias_se, 2)],
            ["variance", number(self.variance), number(self.variance_se, 2)],
            ["noise", number(self.noise), ""],
            ["expected error", number(self.error), number(self.error_se, 2)],
            ["deterministic noise", number(self.deterministic_noise), ""],
        ]
        return Sheet("Bias and variance", header=["", "mean square", "standard error"], rows=rows)

    def __repr__(self) -> str:
        return repr(self.sheet())

    def plot(self, ax: "Axes | None" = None, *, legend: bool = True) -> "Axes":
        """The target, the mean fit with its spread, and the best approximation with what it leaves over."""
        if self.X.shape[1] != 1:
            raise ValueError(f"Only a target of one variable can be plotted, but this one has {self.X.shape[1]}.")
        order = np.argsort(self.X[:, 0])
        x, truth, mean, deviation, best = (
            each[order] for each in (self.X[:, 0], self.truth, self.mean, self.deviation, self.best)
        )
        ax = plot_curve(x, mean, band=(mean - deviation, mean + deviation), ax=ax)
        ax.lines[-1].set_label("mean fit ± 1 standard deviation")
        ax.plot(x, truth, color="black", linestyle="--", linewidth=1.2, label="target")
        ax.plot(x, best, color="C1", label="best approximation")
        hatched: dict[str, Any] = {"facecolor": "none", "edgecolor": "C1", "hatch": "|||", "linewidth": 0}
        ax.fill_between(x, best, truth, alpha=0.5, label="deterministic noise", **hatched)
        # Single fits can be extreme, so the target sets the axis limits.
        room = 0.75 * np.ptp(truth) or 2 * float(np.median(deviation)) or 1
        ax.set(xlabel="x", ylabel="y", xlim=(x[0], x[-1]), ylim=(truth.min() - room, truth.max() + room))
        ax.set_title(f"bias {number(self.bias, 3)}, variance {number(self.variance, 3)}")
        if legend:
            ax.legend(fontsize="small")
        return ax


def bias_variance(
    model: Any,
    target: Callable[[Floats], Any],
    *,
    samples: int = 30,
    noise: float = 0.0,
    domain: tuple[float, float] | Callable[[np.random.Generator, int], Any] = (-1, 1),
    repeats: int = 1000,
    random_state: Any = 0,
) -> BiasVariance:
    """Fit copies of `model` to `repeats` data sets of `samples` rows, with y = target(X) plus normal noise.

    Parameters
    ----------
    model : regressor
        Any, such as a pipeline of a basis and `Ridge`.
    target : callable
        From X, of shape (rows, columns), to one value for each row.
    samples : int, default=30
        The rows of each data set.
    noise : float, default=0.0
        The noise's standard deviation. The result's `noise` is its square.
    domain : (low, high) or callable, default=(-1, 1)
        The interval on which the one column is uniform, or a function (generator, rows) that draws X.
    repeats : int, default=1000
        The number of data sets.
    random_state : int, default=0
        The seed of the simulation.

    Returns
    -------
    BiasVariance
        The decomposition of the expected squared error.
    """
    _check(model, target, samples, noise, repeats)
    generator = np.random.default_rng(scalars.seed(random_state))
    draw, X, weights, dense = _inputs(domain, generator)
    require_memory(4 * repeats * len(X), f"Keeping {repeats:,} fits")
    truth = _values(target, X)
    expand, learner = _without_fixed_bases(model, dense)
    test, fits = expand(X), np.empty((repeats, len(X)))

    batch = max(1, BATCH_ROWS // samples)
    for first in range(0, repeats, batch):
        count = min(batch, repeats - first)
        drawn = draw(count * samples)
        y, train = _values(target, drawn) + noise * generator.standard_normal(len(drawn)), expand(drawn)
        together = _together(learner, train, samples)
        for k in range(0, count, together):
            sets = min(together, count - k)
            rows = slice(k * samples, (k + sets) * samples)
            fit = _fit_and_predict if together == 1 else partial(_fit_side_by_side, sets)
            fits[first + k : first + k + sets] = fit(learner, train[rows], y[rows], test)

    best = _fit_and_predict(_unpenalized(learner), expand(dense), _values(target, dense), test)
    return _decompose(X, weights, truth, fits, best, float(noise) ** 2, sampled=callable(domain))


def _together(model: Any, X: Matrix, samples: int) -> int:
    """How many data sets can share one fit: several if they are tiny and the model is plain weight decay."""
    if type(model) is not Ridge or not isinstance(model.lam, Real) or not isinstance(X, np.ndarray):
        return 1
    plain, given = Ridge(lam=model.lam, fit_intercept=False, standardize=False).get_params(), model.get_params()
    same = all(np.array_equal(given[name], value) for name, value in plain.items())
    return max(1, SIDE_BY_SIDE // max(samples, X.shape[1])) if same else 1


def _fit_side_by_side(sets: int, model: Ridge, X: Floats, y: Floats, test: Floats) -> Floats:
    """With columns of its own for each data set, the objective is the sum of theirs, over their number."""
    coefs = model.path(block_diag(*np.split(X, sets)), y, model.lam / sets).coefs
    return np.asarray(coefs.reshape(sets, -1) @ test.T)


def _fit_and_predict(model: Any, X: Matrix, y: Floats, test: Matrix) -> Floats:
    if (
        type(model) in (LeastSquares, Ridge, Lasso, ElasticNet)
        and model._strength_option()[0] == "lam"
        and not model._tunes()
    ):
        path = model.path(X, y, model.lam)  # It skips the statistics that `fit` keeps, which take half the time.
        return np.asarray(model._named_loss().mean(test @ path.coefs[0] + path.intercepts[0]))
    fresh = model if isinstance(model, Model) else clone(model)  # This library's models refit from scratch.
    fresh.fit(X, y)
    return np.ravel(fresh.predict(test))


def _decompose(
    X: Floats, weights: Floats, truth: Floats, fits: Floats, best: Floats, noise: float, *, sampled: bool
) -> BiasVariance:
    repeats, mean = len(fits), fits.mean(axis=0)
    apart, offset = fits - mean, mean - truth
    variance_terms, bias_terms = apart**2 @ weights, 2 * apart @ (weights * offset)  # one for each fit
    variances = (apart**2).sum(axis=0) / (repeats - 1)
    excess = float(variance_terms.mean() + offset**2 @ weights)
    # The mean of finitely many fits still varies, which would inflate the estimate of bias.
    bias = max(0.0, excess - float(variances @ weights))
    squares = np.array([bias_terms, variance_terms, bias_terms + variance_terms]).var(axis=1, ddof=1) / repeats
    # The bias is quadratic in the fits. That adds this term to its uncertainty, which `bias_terms` count twice.
    curvature = 2 * np.mean(((apart[1:] * apart[:-1]) @ weights) ** 2) / repeats**2
    squares[0] = max(squares[0] - curvature, curvature)
    if sampled:  # The test rows are random too.
        squares += np.array([offset**2, variances, offset**2 + variances]).var(axis=1, ddof=1) / len(X)
    bias_se, variance_se, error_se = np.sqrt(squares).tolist()
    numbers = bias, excess - bias, noise, excess + noise, bias_se, variance_se, error_se
    curves = X, truth, mean, np.sqrt(variances), best, fits[:FITS_KEPT].copy()
    return BiasVariance(*numbers, float((best - truth) ** 2 @ weights), *curves)


def _inputs(domain: Any, generator: np.random.Generator) -> tuple[Callable[[int], Floats], Floats, Floats, Floats]:
    """The function that draws rows, the test rows with their weights, and many rows that cover the domain."""
    if callable(domain):

        def draw(rows: int) -> Floats:
            X = options.numbers("What domain draws", domain(generator, rows))
            if X.ndim not in (1, 2) or len(X) != rows:
                raise ValueError(f"domain was asked for {rows} rows, but drew an array of shape {X.shape}.")
            return X.reshape(rows, -1)

        return draw, draw(MANY_ROWS), np.full(MANY_ROWS, 1 / MANY_ROWS), draw(MANY_ROWS)
    ends = options.numbers("domain", domain)
    if ends.shape != (2,) or not np.isfinite(ends).all() or ends[0] >= ends[1]:
        raise ValueError(f"domain must be finite (low, high) or a function that draws rows, not {domain!r}.")
    nodes, weights = roots_legendre(NODES)
    shares = (nodes + 1) / 2, (np.arange(MANY_ROWS) + 0.5) / MANY_ROWS
    X, dense = (ends[0] + np.ptp(ends) * share[:, None] for share in shares)
    return lambda rows: generator.uniform(ends[0], ends[1], (rows, 1)), X, weights / 2, dense


def _values(target: Callable[[Floats], Any], X: Floats) -> Floats:
    values = options.numbers("What target returns", target(X.copy()))
    if values.shape not in ((), (len(X),), (len(X), 1)):
        raise ValueError(f"target must return one value for each of {len(X)} rows, not the shape {values.shape}.")
    if not np.isfinite(values).all():
        raise ValueError("target returned NaN or infinity inside the domain.")
    return np.full(len(X), values.ravel())


def _without_fixed_bases(model: Any, X: Floats) -> tuple[Callable[[Floats], Matrix], Any]:
    """A pipeline's first steps that learn nothing from the rows, so can expand many data sets at once; and the rest."""
    model, fixed = clone(model), 0
    if type(model) is not Pipeline:
        return np.asarray, model
    while fixed < len(model) - 1 and _learns_nothing(model[fixed]):
        fixed += 1
    rest = model[-1] if fixed == len(model) - 1 else model[fixed:]
    if not fixed:
        return np.asarray, rest
    bases = model[:fixed]
    bases.fit(X)
    return bases.transform, rest


def _learns_nothing(step: Any) -> bool:
    if type(step) is Legendre:
        return step.domain is not None
    if type(step) is Bins:
        return not isinstance(step.edges, Integral)
    return type(step) in (Trigonometric, PolynomialFeatures)


def _unpenalized(model: Any) -> Any:
    """A model over the same functions. More rows outweigh other libraries' penalties, but never `lam`."""
    if isinstance(model, Pipeline):
        return clone(model).set_params(**{model.steps[-1][0]: _unpenalized(model[-1])})
    if not isinstance(model, PenalizedModel) or getattr(model, "budget", None) is not None:
        return clone(model)
    kept = ("fit_intercept", "bounds", "penalty_weights", "shrink_toward")
    given = {name: getattr(model, name) for name in kept}
    if model._named_loss().link == "identity":
        return LeastSquares(**given)
    return Ridge(lam=0.0, **given, **{name: getattr(model, name) for name in ("loss", "power")})


def _check(model: Any, target: Any, samples: Any, noise: Any, repeats: Any) -> None:
    if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
        raise ValueError(f"model must be a regressor, such as Ridge(), not {model!r}.")
    if classifies(model):
        raise ValueError("Bias and variance split the squared error of numbers, so model cannot be a classifier.")
    if not callable(target):
        raise ValueError(f"target must be a function of X, not a {type(target).__name__}.")
    scalars.count("samples", samples, 1)
    scalars.count("repeats", repeats, 2)
    scalars.not_negative("noise", noise)
