import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from shrinkage import Ridge
from shrinkage.features.transformers import Bins, Legendre, Trigonometric

FRAME = pd.DataFrame({"a": [0.0, 1.0, 2.0], "b": [10.0, 30.0, 15.0]})


@parametrize_with_checks([Trigonometric(), Legendre(), Legendre(constant=True), Bins(), Bins([-1, 0, 1, 2])])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_trigonometric_names_and_orders_match_the_columns():
    basis = Trigonometric(2).set_output(transform="pandas")
    out = basis.fit_transform(FRAME)
    assert list(out)[:5] == ["sin(a)", "cos(a)", "sin(2*a)", "cos(2*a)", "sin(b)"]
    assert_allclose(out["cos(2*b)"], np.cos(2 * FRAME["b"]))
    assert_array_equal(basis.orders_, [1, 1, 2, 2, 1, 1, 2, 2])


def test_legendre_has_one_constant_and_learns_each_domain():
    basis = Legendre(2, constant=True).set_output(transform="pandas")
    out = basis.fit_transform(FRAME)
    assert list(out) == ["1", "P1(a)", "P2(a)", "P1(b)", "P2(b)"]
    assert_allclose(out, [[1, -1, 1, -1, 1], [1, 0, -0.5, 1, 1], [1, 1, 1, -0.5, -0.125]])
    assert_array_equal(basis.orders_, [0, 1, 2, 1, 2])
    assert_allclose(basis.transform(FRAME[2:]), out[2:])


def test_legendre_takes_a_domain_for_all_columns_or_for_each():
    assert_allclose(Legendre(1, domain=(-1, 1)).fit_transform(FRAME), FRAME)
    assert_allclose(Legendre(1, domain=[(-2, 2), (-10, 10)]).fit_transform(FRAME), FRAME / [2, 10])
    assert_array_equal(Legendre(0, constant=True).fit_transform(FRAME), np.ones((3, 1)))


def test_bins_are_named_for_what_they_hold():
    basis = Bins([[0, 0.1 + 0.2, 1, 2], [-np.inf, 15, np.inf]]).set_output(transform="pandas")
    out = basis.fit_transform(FRAME)
    assert list(out) == ["a <= 0.3", "0.3 < a <= 1", "a > 1", "b <= 15", "b > 15"]
    assert_array_equal(out, [[1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [0, 0, 1, 1, 0]])
    assert_array_equal(basis.orders_, [0, 1, 2, 0, 1])


def test_close_edges_keep_distinct_names():
    assert len(set(Bins(1e14 + np.arange(6)).fit([[0]]).get_feature_names_out())) == 5


def test_many_bins_are_sparse_and_agree_with_pandas():
    x = np.random.default_rng(0).integers(1, 501, 300)
    edges = np.arange(0, 501, 2)
    out = Bins(edges).fit_transform(x[:, None])
    assert sparse.issparse(out)
    assert_array_equal(out.toarray(), pd.get_dummies(pd.cut(x, edges)))
    assert_array_equal(Bins(edges, sparse_output=False).fit_transform(x[:, None]), out.toarray())


@pytest.mark.parametrize("order", [1, 2, 3])
def test_smoothness_penalty_takes_differences_within_each_column(order):
    penalty = Bins([np.arange(6), np.arange(3)]).fit(FRAME).smoothness_penalty(order)
    w = np.random.default_rng(0).normal(size=7)
    assert_allclose(penalty @ w, np.concatenate([np.diff(part, order) for part in (w[:5], w[5:])]))


@pytest.mark.parametrize("order", [1, 2, 6])
def test_ridge_with_the_smoothness_penalty_minimizes_error_plus_squared_differences(order):
    rng = np.random.default_rng(0)
    x, y, bins = rng.uniform(size=(40, 1)), rng.normal(size=40), Bins(6)
    X = bins.fit_transform(x)
    w = Ridge(lam=0.3, penalty_matrix=bins.smoothness_penalty(order), fit_intercept=False).fit(X, y).coef_

    def objective(w):
        return np.mean((y - X @ w) ** 2) / 2 + 0.3 * np.sum(np.diff(w, order) ** 2) / 2

    assert_allclose([objective(w + step) - objective(w - step) for step in np.eye(6)], 0, atol=1e-12)


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        (Trigonometric(0), "degree must be a whole number from 1 up"),
        (Legendre(2.5), "degree must be a whole number"),
        (Legendre(domain=(1, 1)), "increasing"),
        (Legendre(domain=(0, 1, 2)), "two finite numbers"),
        (Legendre(domain=(0, np.inf)), "two finite numbers"),
        (Bins(0), "number of bins"),
        (Bins(0.25), "increasing"),
        (Bins([]), "increasing"),
        (Bins("auto"), "increasing"),
        (Bins([0, np.nan, 2]), "increasing"),
        (Bins([[0, 1]] * 3), "3 sequences, but X has 2 columns"),
    ],
)
def test_bad_settings_are_named(basis, message):
    with pytest.raises(ValueError, match=message):
        basis.fit(FRAME)


def test_a_flat_x_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match="Reshape your data"):
        Legendre().fit(np.arange(5.0))


def test_single_precision_values_on_an_edge_stay_in_the_lower_bin():
    indicators = Bins([0, 0.1, 0.2, 0.3, 0.4]).fit_transform(np.float32([[0.1], [0.2], [0.3]]))
    assert list(indicators.argmax(axis=1)) == [0, 1, 2]
