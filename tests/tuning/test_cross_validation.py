"""Held-out errors equal those of refitting fold by fold, and the search follows its rules."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import STORAGES, regression, stream
from sklearn import model_selection as splitters
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import shrinkage as sh
from shrinkage.models.inputs import read_source
from shrinkage.tuning.folds import make_folds

N = 48
GROUPS = np.arange(N) % 7
SPLITTERS = {
    "k folds": splitters.KFold(5, shuffle=True, random_state=0),
    "groups": splitters.GroupKFold(3),
    "time": splitters.TimeSeriesSplit(4, gap=2),
    "overlapping": splitters.ShuffleSplit(12, test_size=0.4, random_state=0),
    "each row": splitters.LeaveOneOut(),
    "bootstrap": [(np.random.default_rng(k).integers(30, size=40), np.arange(30, N)) for k in range(3)],
}


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    "model", [sh.Ridge(), sh.Lasso(shrink_toward=0.1), sh.ElasticNet(fit_intercept=False)], ids=repr
)
@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize("d", [6, 700])
def test_errors_equal_refits(model, cv, d):
    (X, y), weights, lams = regression(N, d), np.random.default_rng(0).uniform(0.2, 3, N), [0.3, 2.0]
    tuned = clone(model).set_params(lam=lams, cv=cv).fit(X, y, weights, GROUPS)
    pairs = cv if isinstance(cv, list) else list(cv.split(X, y, GROUPS))
    errors = np.empty((len(pairs), 2))
    for row, (train, test) in zip(errors, pairs, strict=True):
        path = model.path(X[train], y[train], lams, weights[train])
        row[:] = np.average((X[test] @ path.coefs.T + path.intercepts - y[test, None]) ** 2, 0, weights[test])
    shares = [weights[test].sum() for _, test in pairs]
    mean = np.average(errors, 0, shares)
    assert_array_equal(tuned.cv_.lams, lams)
    assert_allclose(tuned.cv_.error, mean, rtol=1e-8)
    assert_allclose(
        tuned.cv_.standard_error**2, np.average((errors - mean) ** 2, 0, shares) / (len(pairs) - 1), rtol=1e-6
    )
    assert tuned.lam_ == lams[mean.argmin()] == tuned.cv_.lams[tuned.cv_.chosen]


@pytest.mark.parametrize("d", [5, 40])
@pytest.mark.parametrize("storage", ["C", "CSR", "blocks"])
@pytest.mark.parametrize("intercept", [True, False])
def test_leave_one_out_equals_refits(d, storage, intercept):
    (X, y), weights, lams = regression(20, d), np.r_[0, np.random.default_rng(0).uniform(0.2, 3, 19)], [3.0, 0.01]
    p = np.r_[0, np.linspace(1, 2, d - 1)]
    model = STORAGES[storage](sh.Ridge(lam=lams, penalty_weights=p, fit_intercept=intercept), X, y, weights)
    variances = np.average((X - intercept * np.average(X, 0, weights)) ** 2, 0, weights)
    A = np.column_stack([np.ones(20), X])[:, 1 - intercept :]
    for lam, error in zip(lams, model.cv_.error, strict=True):
        penalty, squares = np.diag(np.r_[0, lam * weights.sum() * p * variances][1 - intercept :]), []
        for i in range(20):
            others = A.T * np.where(np.arange(20) == i, 0, weights)
            squares.append((y[i] - A[i] @ np.linalg.solve(others @ A + penalty, others @ y)) ** 2)
        assert error == pytest.approx(np.average(squares, weights=weights), rel=1e-9)


@pytest.mark.parametrize("d", [5, 40])
def test_a_free_column_of_one_row_makes_ridge_use_folds(d):
    X, y = regression(30, d)
    model = sh.Ridge(penalty_weights=[0] + [1] * d).fit(np.column_stack([np.arange(30) == 0, X]), y)
    assert not model.cv_.leave_one_out
    assert model.held_out_error_ < model.cv_.baseline_error


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso, sh.ElasticNet])
def test_the_grid_is_extended_downward(model):
    fitted = model().fit(*regression(200, 8, noise=1e-4))
    assert len(fitted.cv_.lams) == len(fitted.path_.coefs) > 100
    assert (np.diff(fitted.cv_.lams) < 0).all()
    assert fitted.held_out_error_ < 2e-8


def test_the_ridge_grid_is_extended_upward_to_its_limit():
    model = sh.Ridge().fit(np.tile([[1.0], [-1.0]], (10, 1)), np.tile([1.0, 1, -1, -1], 5))
    assert 1e6 < model.lam_ <= 1e7


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso])
def test_a_column_in_tiny_units_is_not_forgotten(model):
    X, y = regression(200, 3, noise=0.1)
    assert model(standardize=False).fit(X * [1e6, 1, 1e-6], y).held_out_error_ < 0.02


def test_one_standard_error_and_the_best_l1_ratio():
    X, y = regression(80, 30, noise=3)
    cv = (model := sh.Lasso(rule="1se").fit(X, y)).cv_
    best = cv.error.argmin()
    assert model.lam_ == cv.lams[cv.error <= cv.error[best] + cv.standard_error[best]].max() > cv.lams[best]
    errors = {ratio: sh.ElasticNet(l1_ratio=ratio).fit(X, y).held_out_error_ for ratio in (0.1, 0.5, 1.0)}
    assert sh.ElasticNet(l1_ratio=list(errors)).fit(X, y).l1_ratio_ == min(errors, key=errors.get)


def labels(source, cv=None):
    design = make_folds(source, cv, 0).whole.design
    return source.reduce(lambda block: block.labels(design.partition), lambda a, b: np.concatenate([a, b]))


def test_default_folds_depend_on_position_alone():
    X, y = regression(95, 2)
    dealt = labels(read_source(X, y)[0])
    assert (np.sort(dealt[:90].reshape(9, 10)) == np.arange(10)).all()
    assert len({tuple(run) for run in dealt[:90].reshape(9, 10)}) == 9
    assert_array_equal(labels(read_source(X[:47], y[:47])[0]), dealt[:47])
    assert_array_equal(labels(stream(X, y)), dealt)


@pytest.mark.parametrize("cv", [None, 3])
def test_groups_stay_whole(cv):
    X, y = regression(N, 2)
    dealt = labels(read_source(X, y, groups=[f"g{g}" for g in GROUPS])[0], cv)
    assert len(set(zip(GROUPS, dealt, strict=True))) == 7
    assert len(set(dealt)) == (cv or 7)
    assert_array_equal(labels(stream(X, y, groups=GROUPS), cv), dealt)


@pytest.mark.parametrize("model", [sh.Ridge, sh.Lasso])
@pytest.mark.parametrize("shape", [(30_000, 60), (150, 8000)])
def test_threads_change_nothing(model, shape):
    X, y = regression(*shape, noise=3)
    with threadpool_limits(1):
        alone = model().fit(X, y)
    with threadpool_limits(3):
        together = model().fit(X, y)
    assert together.lam_ == pytest.approx(alone.lam_, rel=1e-12)
    assert_allclose(together.coef_, alone.coef_, rtol=0, atol=1e-11)


@pytest.mark.parametrize("cv", [None, splitters.LeaveOneOut()])
@pytest.mark.parametrize("d", [4, 40])
@pytest.mark.parametrize("shared", [{}, {"shrink_toward": 2.0}, {"fit_intercept": False}])
def test_the_baseline_predicts_the_mean_whatever_the_model_does(cv, d, shared):
    X, y = regression(20, d)
    assert sh.Ridge(cv=cv, **shared).fit(X, y).cv_.baseline_error == pytest.approx(y.var() * (20 / 19) ** 2)


@pytest.mark.parametrize("model", [sh.Ridge(), sh.Lasso(fit_intercept=False), sh.ElasticNet(shrink_toward=1)], ids=repr)
@pytest.mark.parametrize("cv", SPLITTERS.values(), ids=SPLITTERS)
@pytest.mark.parametrize("d", [6, 45, 90])
def test_intervals_come_from_each_folds_own_residuals(model, cv, d):
    (X, y), pairs = regression(N, d), cv if isinstance(cv, list) else None
    X, Y = X + 50, np.column_stack([y, X[:, 0] - y])
    pairs = pairs or list(cv.split(X, y, GROUPS if isinstance(cv, splitters.GroupKFold) else None))
    fixed = clone(model).set_params(lam=0.3)
    sizes = np.abs(np.vstack([Y[test] - fixed.fit(X[train], Y[train]).predict(X[test]) for train, test in pairs]))
    found = fixed.set_params(cv=pairs).fit(X, Y).spread_.sizes
    if isinstance(cv, splitters.ShuffleSplit | list):  # A row may be held out twice, which the weights then say.
        found, sizes = found[-1:], sizes.max(axis=0, keepdims=True)
    assert_allclose(found, np.sort(sizes, axis=0), rtol=1e-6)


@pytest.mark.parametrize("model", [sh.Lasso(), sh.ElasticNet(), sh.Ridge()], ids=repr)
def test_a_fold_with_no_weight_leaves_the_others_alone(model):
    (X, y), weights, pairs = regression(N, 5), np.arange(N) >= 12, list(splitters.KFold(4).split(np.arange(N)))
    found = clone(model).set_params(cv=[*pairs, pairs[0][::-1]]).fit(X, y, weights)
    assert_allclose(found.cv_.error, clone(model).set_params(cv=pairs[1:]).fit(X, y, weights).cv_.error, rtol=1e-12)


@pytest.mark.parametrize("far", [1e8, 1e20])
def test_a_far_value_in_one_fold_leaves_the_others_residuals_alone(far):
    (X, y), pairs = regression(N, 3), list(splitters.KFold(4).split(np.arange(N)))
    X[30, 0] = far
    fixed = sh.Ridge(lam=0.01)
    sizes = np.abs(np.concatenate([y[test] - fixed.fit(X[train], y[train]).predict(X[test]) for train, test in pairs]))
    assert_allclose(fixed.set_params(cv=pairs).fit(X, y).spread_.sizes[:, 0], np.sort(sizes), rtol=1e-11)
