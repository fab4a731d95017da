import _thread
import threading
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from problems import KINDS, regression
from sklearn.model_selection import KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import shrinkage as sh
from shrinkage.models.inputs import read_source
from shrinkage.solvers.subsets.exact import ExactSolver
from shrinkage.tuning.folds import no_folds

GREEDY = [sh.ForwardStepwise, sh.OrthogonalMatchingPursuit]
MODELS = [*GREEDY, sh.BestSubset]
a, b, c = np.array([[1.0, 1, -1, -1], [1, -1, 1, -1], [1, -1, -1, 1]])


def refit(X, y, columns):
    """Coefficients and residuals."""
    A, z = (X - X.mean(axis=0))[:, list(columns)], y - y.mean()
    coef = np.linalg.lstsq(A, z, rcond=1e-10)[0]
    return coef, z - A @ coef


def rss(X, y, columns):
    return (refit(X, y, columns)[1] ** 2).sum()


def naive(model, X, y, size, forced=()):
    chosen = list(forced)
    while len(chosen) < size:
        others, residual = [j for j in range(X.shape[1]) if j not in chosen], refit(X, y, chosen)[1]
        if model is sh.ForwardStepwise:
            chosen.append(min(others, key=lambda j: rss(X, y, [*chosen, j])))
        else:
            chosen.append(max(others, key=lambda j: abs(np.corrcoef(X[:, j], residual)[0, 1])))
    return chosen


@pytest.mark.filterwarnings("ignore:.*proven best")
@parametrize_with_checks([model() for model in MODELS])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("model", GREEDY)
@pytest.mark.parametrize("shape", [(80, 12), (25, 60), (30, 350), (400, 420)])
@pytest.mark.parametrize("forced", [(), (7, 9)])
def test_greedy_equals_naive_refitting(model, shape, forced):
    X, y = regression(*shape)
    fit, order = model(9, forced=forced).fit(X, y), naive(model, X, y, 9, forced)
    assert list(fit.order_) == order
    assert list(fit.selected_) == sorted(order)
    for size, coef, intercept in zip(fit.path_.sizes, fit.path_.coefs, fit.path_.intercepts, strict=True):
        expected, residual = refit(X, y, order[:size])
        np.testing.assert_allclose(coef[order[:size]], expected, rtol=1e-8)
        np.testing.assert_allclose(y - X @ coef - intercept, residual, atol=1e-9)


@pytest.mark.parametrize("kind", ["independent", "correlated", "duplicated", "one-hot", "binary"])
@pytest.mark.parametrize(("n", "d", "forced"), [(40, 10, ()), (7, 9, ()), (30, 9, (2, 5))])
def test_best_subset_equals_brute_force(kind, n, d, forced):
    rng = np.random.default_rng(d)
    X = KINDS[kind](rng, n, d)
    y = X @ rng.normal(size=d) + rng.normal(size=n)
    path = sh.BestSubset(criterion="bic", forced=forced).fit(X, y).path_
    assert list(path.sizes) == list(range(len(forced), d + 1))
    assert path.proven.all()
    for size, coef, intercept in zip(path.sizes, path.coefs, path.intercepts, strict=True):
        least = min(rss(X, y, each) for each in combinations(range(d), size) if set(forced) <= set(each))
        assert np.count_nonzero(coef) <= size
        assert ((y - X @ coef - intercept) ** 2).sum() == pytest.approx(least, rel=1e-8, abs=1e-12)


def test_best_small_subsets_of_many_columns():
    X, y = regression(40, 120, used=2, noise=0.3)
    assert tuple(sh.BestSubset(2).fit(X, y).selected_) == min(combinations(range(120), 2), key=lambda s: rss(X, y, s))


def test_wide_data_gets_unproven_large_sizes_rather_than_a_model_too_small():
    X = np.random.default_rng(0).normal(size=(90, 400))
    with pytest.warns(UserWarning, match="not proven best"):
        fit = sh.BestSubset(criterion="bic").fit(X, X[:, :7].sum(axis=1) + 0.1 * np.cos(np.arange(90)))
    assert list(fit.selected_) == list(range(7))
    assert fit.path_.proven[:4].all()


def test_a_wider_search_that_has_no_time_keeps_what_was_proven():
    X, y = np.column_stack([a, b, a + b + 0.5 * c]), a + b
    solver = ExactSolver([no_folds(read_source(X, y)[0]).whole], np.empty(0, np.intp), None)
    solver.solve(2)
    solver._deadline = 0
    assert list(solver.solve(3)[0].columns[2]) == [0, 1]


def test_ctrl_c_stops_a_search_that_would_never_end():
    X = np.random.default_rng(0).normal(size=(300, 60))
    model = sh.BestSubset(time_limit=None)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, X.sum(axis=1) + np.cos(np.arange(300)))
    assert not hasattr(model, "coef_")


def test_prostate(data):
    table = pd.read_csv(data / "prostate.tsv", sep="\t", index_col=0)
    X, y, train = table.iloc[:, :8], table["lpsa"], table["train"] == "T"
    X = (X - X.mean()) / X.std()
    fit = sh.BestSubset(size=2).fit(X[train], y[train])
    np.testing.assert_allclose([fit.intercept_, *fit.coef_], [2.477, 0.740, 0.316, *[0] * 6], atol=5e-4)
    assert np.mean((fit.predict(X[~train]) - y[~train]) ** 2) == pytest.approx(0.492, abs=5e-4)


@pytest.mark.parametrize("model", MODELS)
def test_selection_does_not_depend_on_units(model):
    assert list(model(1).fit(np.column_stack([10 * a, 0.1 * b]), a + 3 * b).selected_) == [1]


def test_greedy_does_not_pass_for_exact():
    X = np.column_stack([a, b, a + b + 0.5 * c])
    assert [list(sh.BestSubset(size).fit(X, a + b).selected_) for size in (1, 2)] == [[2], [0, 1]]
    assert 2 in sh.ForwardStepwise(2).fit(X, a + b).selected_


def test_a_time_limit_gives_the_best_found_and_says_so():
    X = np.random.default_rng(0).normal(size=(200, 55))
    y = X.sum(axis=1)
    with pytest.warns(UserWarning, match="not proven best"):
        fit = sh.BestSubset(25, time_limit=0.02).fit(X, y)
    assert not fit.proven_
    assert fit.lower_bound_ < fit.training_error_ <= sh.ForwardStepwise(25).fit(X, y).training_error_ * (1 + 1e-9)
    assert "not proven best" in fit.summary()
    assert "not proven best" in repr(fit.path_)


@pytest.mark.parametrize("model", MODELS)
def test_selection_is_repeated_inside_each_fold(model):
    X, y = regression(45, 7, noise=3)
    folds = list(KFold(3).split(X))
    fit = model(cv=folds).fit(X, y)
    errors = [
        np.mean([np.mean((model(size).fit(X[s], y[s]).predict(X[t]) - y[t]) ** 2) for s, t in folds])
        for size in range(8)
    ]
    np.testing.assert_allclose(fit.cv_.error, errors, rtol=1e-9)
    assert fit.size_ == np.argmin(errors) == len(fit.selected_)
    assert model(cv=folds, rule="1se").fit(X, y).size_ <= fit.size_


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("criterion", "price"), [("aic", 2), ("bic", np.log(60))])
def test_information_criteria(model, criterion, price):
    X, y = regression(60, 10, noise=2, seed=3)
    fit = model(criterion=criterion).fit(X, y)
    values = [60 * np.log(rss(X, y, columns) / 60) + price * (len(columns) + 1) for columns in fit.path_.subsets]
    np.testing.assert_allclose(getattr(fit.path_, criterion), values)
    assert fit.size_ == np.argmin(values)


def test_bic_does_not_interpolate_wide_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 500))
    fit = sh.ForwardStepwise(criterion="bic").fit(X, 3 * X[:, 4] - 3 * X[:, 9] + rng.normal(size=60))
    assert list(fit.selected_) == [4, 9]


def test_the_search_widens_until_the_best_size_is_inside():
    X, y = regression(900, 130, used=60, noise=0.01)
    assert set(range(60)) <= set(sh.ForwardStepwise(cv=3).fit(X, y).selected_)


@pytest.mark.parametrize("model", GREEDY)
@pytest.mark.parametrize("copies", [2, 80])
@pytest.mark.parametrize("store", [np.asarray, sp.csr_array])
def test_duplicated_and_constant_columns_are_never_added(model, copies, store):
    X, y = regression(50, 4)
    wide = np.column_stack([X, *[-3 * X] * copies, np.full(50, 0.1)])
    fit = model(8).fit(store(wide), y)
    assert list(fit.selected_) == [0, 1, 2, 3]
    np.testing.assert_allclose(fit.coef_[:4], refit(X, y, range(4))[0])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("apart", [1e-3, 2e-5, 2e-6])
def test_a_near_copy_does_not_tie_with_the_column_that_fits_exactly(model, apart):
    assert list(model(1).fit(np.column_stack([a + apart * b, a, c]), 3 * a).selected_) == [1]


def test_the_step_that_saturates_the_fit_takes_the_stablest_column():
    X = np.column_stack([a, b, a + 1e-4 * c, c])
    assert list(sh.ForwardStepwise(3, forced=[0, 1]).fit(X, a + b + c).selected_) == [0, 1, 3]


@pytest.mark.parametrize("model", GREEDY)
def test_sparse_storage_keeps_the_nearly_null_directions_of_wide_data(model):
    rng = np.random.default_rng(0)
    X = KINDS["rounded low rank"](rng, 150, 1500)
    y = X[:, 0] + rng.normal(size=150)
    assert list(model(12).fit(sp.csr_array(X), y).order_) == list(model(12).fit(X, y).order_)


@pytest.mark.parametrize("model", MODELS)
def test_a_constant_target(model):
    fit = model().fit(regression(30, 5)[0], np.full(30, 5.0))
    assert (fit.size_, fit.intercept_, fit.coef_.any()) == (0, 5, False)


@pytest.mark.parametrize("model", MODELS)
def test_digits_survive_a_polynomial_basis(model):
    x = np.linspace(0, 1, 3000)
    X = x[:, None] ** np.arange(1, 11)
    y = np.sin(9 * x) + 1e-3 * np.random.default_rng(0).normal(size=len(x))
    np.testing.assert_allclose(model(10).fit(X, y).coef_, sh.LeastSquares().fit(X, y).coef_, rtol=1e-6)


@pytest.mark.parametrize("model", MODELS)
def test_no_intercept_and_forced_names(model):
    X, y = regression(40, 6, used=2)
    fit = model(3, forced="f", fit_intercept=False).fit(pd.DataFrame(X, columns=list("abcdef")), y)
    assert 5 in fit.selected_
    assert fit.intercept_ == 0
    np.testing.assert_allclose(fit.coef_[fit.selected_], np.linalg.lstsq(X[:, fit.selected_], y)[0])


def test_intervals_cover():
    X, y = regression(30_000, 8)
    lower, upper = sh.ForwardStepwise().fit(X[::2], y[::2]).predict_interval(X[1::2]).T
    assert np.mean((lower < y[1::2]) & (y[1::2] < upper)) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"size": 9}, "more than the 4"),
        ({"size": 1.5}, "whole number"),
        ({"size": 1, "forced": [0, 1]}, "less than the 2 forced"),
        ({"size": 3, "max_size": 2}, "more than max_size"),
        ({"forced": ["age"]}, "'age', which X does not have"),
        ({"criterion": "cp"}, "criterion must be"),
        ({"time_limit": -1}, "time_limit must be"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        sh.BestSubset(**parameters).fit(*regression(20, 4))


@pytest.mark.parametrize("criterion", ["aic", "bic"])
@pytest.mark.parametrize("true_size", [0, 3])
def test_criteria_find_the_true_size_on_wide_data(criterion, true_size):
    sizes = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(60, 500))
        y = 2 * X[:, :true_size].sum(axis=1) + rng.normal(size=60)
        sizes.append(sh.ForwardStepwise(criterion=criterion).fit(X, y).size_)
    assert sizes.count(true_size) >= 15
    assert max(sizes) <= true_size + 2
