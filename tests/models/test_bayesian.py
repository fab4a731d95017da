import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import STORAGES, regression
from scipy import stats

import shrinkage as sh

SHAPES = [(50, 6), (12, 30)]


def priors(d):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(d, d))
    return {
        "scalar": 0.5,
        "each": np.r_[0, rng.uniform(0.1, 2, d - 1)],
        "full": root @ root.T,
        "singular": root[:, :3] @ root[:, :3].T,
    }


def textbook(X, y, mean, covariance, noise):
    """Gaussian conditioning on the n − 1 contrasts of y, which the intercept does not touch."""
    contrasts = np.linalg.svd(np.ones((1, len(y))))[2][1:]
    A, z = contrasts @ X, contrasts @ y
    marginal = A @ covariance @ A.T + noise * np.eye(len(z))
    gain = covariance @ A.T @ np.linalg.inv(marginal)
    evidence = stats.multivariate_normal.logpdf(z, A @ mean, marginal) - np.log(len(y)) / 2
    return mean + gain @ (z - A @ mean), covariance - gain @ A @ covariance, evidence


@pytest.mark.parametrize("shape", [*SHAPES, (8, 130)])
@pytest.mark.parametrize("kind", priors(4))
@pytest.mark.parametrize("storage", ["C", "CSR", "blocks"])
def test_the_posterior_is_the_textbooks(shape, kind, storage):
    (X, y), (n, d) = regression(*shape), shape
    X[:, 2] = 7  # unseen
    mean, variance = np.linspace(-1, 1, d), priors(d)[kind]
    model = STORAGES[storage](sh.BayesianRegression(mean, variance, 0.7), X, y)
    coef, covariance, evidence = textbook(X, y, mean, variance if np.ndim(variance) == 2 else variance * np.eye(d), 0.7)
    assert_allclose(model.coef_, coef, atol=1e-8)
    assert_allclose(model.coef_covariance_, covariance, atol=1e-8)
    assert model.log_evidence_ == pytest.approx(evidence)
    assert_allclose(
        model.credible_interval(0.8)[:, 1], coef + stats.norm.ppf(0.9) * np.sqrt(covariance.diagonal()), atol=1e-7
    )
    new = regression(4, d, seed=1)[0]
    apart = new - X.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,jk,ik->i", apart, covariance, apart) + 0.7 * (1 + 1 / n))
    assert_allclose(model.predict(new, return_std=True)[1], spread)
    draws, intercepts = model.draw(40_000, 0, return_intercepts=True)
    assert_allclose(np.cov(draws.T), covariance, atol=0.04 * covariance.max())
    assert_allclose((draws @ new.T + intercepts[:, None]).std(axis=0), model.predict_mean_std(new), rtol=0.03)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_map_is_ridge(shape):
    X, y = regression(*shape)
    ridge = sh.Ridge(lam=1 / (len(y) * 0.3), shrink_toward=0.4, standardize=False).fit(X, y)
    assert_allclose(sh.BayesianRegression(0.4, 0.3, 1).fit(X, y).predict(X), ridge.predict(X))


@pytest.mark.parametrize("shape", [(50, 6), (30, 40)])
@pytest.mark.parametrize("given", [{}, {"noise_variance": 2.0}, {"prior_variance": 0.05}])
def test_chosen_variances_maximize_the_evidence(shape, given):
    X, y = regression(*shape, noise=3)
    model = sh.BayesianRegression(**given).fit(X, y)
    unit = np.eye(shape[1]) / (1 if "prior_variance" in given else X.var(axis=0))

    def evidence(prior, noise):
        return textbook(X, y, np.zeros(shape[1]), prior * model.prior_variance_ * unit, noise * model.noise_variance_)[
            2
        ]

    assert model.log_evidence_ == pytest.approx(evidence(1, 1))
    factors = ([1] if name in given else [0.1, 0.999, 1, 1.001, 10] for name in ("prior_variance", "noise_variance"))
    assert max(itertools.starmap(evidence, itertools.product(*factors))) <= model.log_evidence_ + 1e-8


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("given", [{}, {"prior_mean": 0.3, "prior_variance": 2.0, "fit_intercept": False}])
@pytest.mark.parametrize("cuts", [[1, 2, 3], [9], list(range(1, 12))])
def test_partial_fits_equal_one_fit(shape, given, cuts):
    (X, y), weights = regression(*shape, noise=3), 1 + (np.arange(shape[0]) == 5) / 4
    X = X + 1e6 * (not given)
    whole, pieces = sh.BayesianRegression(**given).fit(X, y, weights), sh.BayesianRegression(**given)
    for rows in np.split(np.arange(len(y)), cuts):
        (pieces.fit if rows[0] == 0 and len(rows) > 1 else pieces.partial_fit)(X[rows], y[rows], weights[rows])
    assert_allclose(pieces.coef_, whole.coef_, atol=1e-8)
    assert_allclose(pieces.coef_covariance_, whole.coef_covariance_, atol=1e-8)


def test_wide_data_needs_no_square_matrix():
    X, y = regression(10, 200_000)
    model = sh.BayesianRegression().fit(X, y)
    assert model.predict_interval(X).shape == (10, 2)
    assert model.draw(2).shape == (2, 200_000)
    with pytest.raises(MemoryError, match=r"needs about 960\.0 GB"):
        _ = model.coef_covariance_
