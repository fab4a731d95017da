import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from problems import regression, stream
from sklearn.model_selection import KFold, TimeSeriesSplit

import shrinkage as sh
from shrinkage.ensembles.compare import compare_folds
from shrinkage.tuning.folds import make_folds


def errors(comparison):
    return [row.error for row in comparison]


def test_errors_are_those_of_refitting_inside_each_fold():
    X, y = regression(80, 8, noise=2)
    found = sh.compare(X, y, cv=KFold(4))
    assert len(found.rows) == 10
    tuned = [
        sh.Ridge(),
        sh.Lasso(),
        sh.Lasso(relax=True),
        sh.ElasticNet(),
        sh.ForwardStepwise(),
        sh.BayesianRegression(),
    ]
    for row, model in zip(found.rows[1:], [sh.LeastSquares(), *tuned, sh.Average(tuned), sh.Stack(tuned)], strict=True):
        for k, (train, test) in enumerate(KFold(4).split(X)):
            model.set_params(cv=KFold(3)).fit(X[train], y[train])
            np.testing.assert_allclose(row.fold_coefs[k], model.coef_, atol=1e-6)
            assert row.fold_errors[k] == pytest.approx(np.mean((model.predict(X[test]) - y[test]) ** 2))
        assert row.standard_error == pytest.approx(row.fold_errors.std(ddof=1) / 2)
        np.testing.assert_allclose(row.model.coef_, model.set_params(cv=KFold(4)).fit(X, y).coef_, atol=1e-6)
    best = min(found, key=lambda row: row.error)
    close = [r for r in found if r.error - best.error <= (r.fold_errors - best.fold_errors).std(ddof=1) / 2]
    assert found[found.recommended] in close
    assert np.count_nonzero(found.model.coef_) == min(row.size for row in close)


@pytest.mark.parametrize("cv", [KFold(7), TimeSeriesSplit(3), [(np.arange(40), np.arange(40, 56))]])
def test_held_out_rows_play_no_part_in_their_folds_fit(cv):
    X, y = regression(56, 5)
    test = next(iter(cv if isinstance(cv, list) else cv.split(X)))[1]
    before = sh.compare(X, y, cv=cv)
    X[test], y[test] = 50 * X[test], -100 * y[test]
    for row, changed in zip(before, sh.compare(X, y, cv=cv), strict=True):
        np.testing.assert_allclose(row.fold_coefs[0], changed.fold_coefs[0], atol=1e-9)
    assert before["ridge"].fold_coefs[0].any()


@pytest.mark.parametrize("shape", [(100, 8), (30, 120)])
def test_no_skill_on_noise(shape):
    found = [
        sh.compare(rng.normal(size=shape), rng.normal(size=shape[0]), cv=4)
        for rng in map(np.random.default_rng, range(8))
    ]
    assert np.mean([[row.skill for row in each] for each in found], axis=0).max() < 0.01


def test_groups_do_not_leak():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(30, 100)).repeat(5, axis=0), rng.normal(size=30).repeat(5)
    found = sh.compare(X, y, groups=np.arange(30).repeat(5), cv=4)
    assert max(row.skill for row in found) < 0.15


def test_storage_weights_units_and_offsets_change_nothing():
    X, y = regression(60, 5)
    X, weights, labels = X.round(), np.random.default_rng(0).integers(0, 4, 60), np.arange(60) % 3

    def pairs(labels):
        return [(np.flatnonzero(labels != k), np.flatnonzero(labels == k)) for k in range(3)]

    expected = sh.compare(X.repeat(weights, axis=0), y.repeat(weights), cv=pairs(labels.repeat(weights)))
    for stored in X, sp.csr_array(X), da.from_array(X, (25, 5)), 1024 * (X + 1e6):
        found = sh.compare(stored, y, weights, cv=pairs(labels), frequency_weights=True)
        np.testing.assert_allclose(errors(found), errors(expected), rtol=1e-7)
        assert found.recommended == expected.recommended


def test_a_tall_stream_is_read_once():
    X, y = regression(6000, 6)
    source, passes = stream(X, y), []
    reduce = source.reduce
    source.reduce = lambda *functions: passes.append(1) or reduce(*functions)
    found = compare_folds(make_folds(source, 4, 0))
    assert len(passes) == 1
    np.testing.assert_allclose(errors(found), errors(sh.compare(X, y, cv=4)), rtol=1e-9)


@pytest.mark.parametrize(("n", "d"), [(2, 1), (3, 2), (5, 1), (5, 8)])
def test_tiny_tables(n, d):
    X, y = regression(n, d)
    found = sh.compare(X, y)
    assert np.isfinite(errors(found)).all()
    assert found["mean"].error == pytest.approx(y.var() * (n / (n - 1)) ** 2)


def test_constant_and_exact_targets():
    X = regression(40, 4)[0]
    found = sh.compare(X, np.full(40, 5.0), cv=3)
    assert (found.recommended, found.model.intercept_) == ("mean", 5)
    np.testing.assert_allclose(sh.compare(X, 2 * X[:, 1] + 1, cv=3).model.coef_, [0, 2, 0, 0], atol=1e-12)


def test_the_recommendation_honours_shared_options():
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(60, 4)), rng.normal(size=60)
    free = sh.compare(X, y, cv=3, penalty_weights=[1, 0, 1, 1])
    assert free.model.coef_[1] != 0
    assert "Left out: Bayesian" in free.sheet()
    for row in sh.compare(X, y - X[:, 0], cv=3, bounds=(0, None)):
        assert row.model.coef_.min() >= 0
    assert not any(row.model.intercept_ for row in sh.compare(X, y + 1, cv=3, fit_intercept=False))
    with pytest.raises(ValueError, match="no option 'alpha'"):
        sh.compare(X, y, alpha=1)
