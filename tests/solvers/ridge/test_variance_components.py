"""The evidence and its maximum against the n × n marginal covariance."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize

from shrinkage.solvers.ridge.variance_components import Components, GaussianFit, Products, maximize

RNG = np.random.default_rng(0)
A = np.column_stack([RNG.normal(size=(80, 6)), np.eye(8)[np.arange(80) % 8]])
Z = A @ RNG.normal(size=14) + RNG.normal(size=80)
K = np.array([[1, 1, 1, 0, 0, 0] + [0] * 8, [0, 0, 1, 0.5, 0.2, 0.1] + [0] * 8, [0] * 6 + [1] * 8], float)


def products(dense):
    gram = A.T @ A
    return Products(gram[:dense].copy(), gram.diagonal()[dense:].copy(), A.T @ Z, Z @ Z, 80)


def log_evidence(variances):
    covariance = np.eye(80) + (A * variances) @ A.T
    noise = Z @ np.linalg.solve(covariance, Z) / 80
    return -(80 * np.log(2 * np.pi * noise) + np.linalg.slogdet(covariance)[1] + 80) / 2


@pytest.mark.parametrize("dense", [6, 14])
def test_posterior(dense):
    variances = np.array([1, 2, 3]) @ K
    fit, covariance = GaussianFit(products(dense), variances, None), np.linalg.inv(A.T @ A + np.diag(1 / variances))
    assert fit.log_evidence == pytest.approx(log_evidence(variances))
    np.testing.assert_allclose(fit.coefs, covariance @ A.T @ Z)
    np.testing.assert_allclose(fit.degrees, np.diag(covariance @ A.T @ A))
    np.testing.assert_allclose(fit.covariance()[0], covariance[:dense], atol=1e-14)
    np.testing.assert_allclose(fit.covariance()[1], covariance.diagonal()[dense:])


@pytest.mark.parametrize("dense", [6, 14])
def test_maximum(dense):
    best = minimize(lambda logs: -log_evidence(np.exp(logs) @ K), np.zeros(3), method="Nelder-Mead", tol=1e-8)
    components = Components(sp.csr_array(K), np.zeros(14, bool))
    fit = maximize(products(dense), components, np.ones(3), None, tol=1e-9, steps=500)[1]
    assert fit.log_evidence == pytest.approx(-best.fun, abs=1e-4)
