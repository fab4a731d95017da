"""Comparisons and ensembles of classes and counts, against refits on the same rows."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import stream
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import KFold
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import shrinkage as sh
from shrinkage.ensembles.compare import compare_folds
from shrinkage.features.images import Noise
from shrinkage.tuning.folds import make_folds

N = 150
RNG = np.random.default_rng(0)
X, OFFSET = RNG.normal(size=(N, 4)), RNG.uniform(-1, 1, N)
ETA = X @ [1, -0.7, 0, 0]
TWO = np.where(RNG.random(N) < expit(ETA), "yes", "no")
THREE = np.array(list("abc"))[np.digitize(ETA + RNG.logistic(size=N), [-1, 1])]
COUNTS = RNG.poisson(np.exp(ETA / 2 + OFFSET)).astype(float)
PAIRS = list(KFold(3).split(X))
ONLY = [[1, np.inf, 1, 1], [np.inf, 1, 1, 1]]
CLASSIFIERS = [sh.LogisticRegression(0.01, penalty_weights=weights) for weights in ONLY]
RATES = [sh.Lasso(lam=0.01, loss="poisson", penalty_weights=weights) for weights in ONLY]
CASES = {"two": (CLASSIFIERS, TWO, None), "three": (CLASSIFIERS, THREE, None), "counts": (RATES, COUNTS, OFFSET)}


def means(model, rows, offset):
    given = {} if offset is None else {"offset": offset[rows]}
    return (model.predict_proba if is_classifier(model) else model.predict)(X[rows], **given)


def out_of_fold(model, y, offset):
    fits = (clone(model).fit(X[a], y[a], offset=None if offset is None else offset[a]) for a, _ in PAIRS)
    return np.concatenate([means(fit, test, offset) for fit, (_, test) in zip(fits, PAIRS, strict=True)])


def deviance(y, predicted):
    return 2 * log_loss(y, predicted) if predicted.ndim == 2 else mean_poisson_deviance(y, predicted)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", [sh.Average, sh.Stack, sh.SelectBest])
def test_ensembles_combine_means_and_save(kind, case, tmp_path):
    (members, y, offset), everything = CASES[case], slice(None)
    model = kind(members, cv=PAIRS).fit(X, y, offset=offset)
    alone = np.array([means(clone(each).fit(X, y, offset=offset), everything, offset) for each in members])
    assert_allclose(means(model, everything, offset), np.tensordot(model.weights_, alone, 1), rtol=1e-5)
    assert not hasattr(model, "coef_")
    assert hasattr(model, "predict_proba") == is_classifier(model) == (offset is None)
    first, second = (out_of_fold(each, y, offset) for each in members)
    shares = np.linspace(0, 1, 41)
    errors = [deviance(y, share * first + (1 - share) * second) for share in shares]
    if kind is sh.Average:
        assert model.held_out_error_ == pytest.approx(errors[20], rel=1e-3)
    elif kind is sh.Stack:
        assert_allclose(model.weights_, [share := shares[np.argmin(errors)], 1 - share], atol=0.02)
    else:
        assert_allclose(model.errors_, [errors[-1], errors[0]], rtol=1e-3)
    model.save(tmp_path / "model.json")
    loaded = sh.load(tmp_path / "model.json")
    assert (loaded.predict(X, offset=offset) == model.predict(X, offset=offset)).all()
    assert repr(loaded.summary()) == repr(model.summary())
    if offset is not None:
        lower, upper = loaded.predict_interval(X, offset=offset).T
        assert lower.min() == 0
        assert 0.85 < np.mean((lower <= y) & (y <= upper)) < 0.97


def test_other_libraries_classifiers_and_mixed_losses():
    average = sh.Average([CLASSIFIERS[0], ("tree", DecisionTreeClassifier(max_depth=2))]).fit(X, THREE)
    assert_allclose(average.predict_proba(X), np.mean([each.predict_proba(X) for each in average.models_], axis=0))
    assert average.score(X, THREE) == np.mean(average.classes_[average.predict_proba(X).argmax(axis=1)] == THREE)
    for other in sh.Ridge(), LinearRegression():
        stack = sh.Stack([sh.Lasso(loss="poisson"), other], cv=3).fit(X, COUNTS)
        parts = np.column_stack([each.predict(X) for each in stack.models_])
        assert_allclose(stack.predict(X), parts @ stack.weights_ + stack.offset_)


def test_a_table_takes_them():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(kind=THREE, count=COUNTS, time=np.exp(OFFSET))
    found = sh.TableModel(sh.Stack(CLASSIFIERS, cv=2), cv=2, drop=["count", "time"]).fit(frame, "kind")
    assert_allclose(found.predict_proba(frame), found.model_.predict_proba(X))
    found = sh.TableModel(sh.Average(RATES), cv=2, drop=["kind"]).fit(frame, "count", exposure="time")
    assert_allclose(found.predict(frame), sh.Average(RATES).fit(X, COUNTS, offset=OFFSET).predict(X, offset=OFFSET))


def test_robust_members_are_weighed_robustly():
    y = np.where(np.arange(N) % 15, ETA, ETA - 300 * X[:, 0])
    members = [sh.Ridge(lam=lam, loss="huber", threshold=0.5) for lam in (1e3, 1e-3)]
    assert sh.SelectBest(members).fit(X, y).best_index_ == 1
    assert sh.Stack(members).fit(X, y).coef_[0] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("case", CASES)
def test_augmenting_with_exact_copies_changes_no_fit(case, tmp_path):
    members, y, offset = CASES[case]
    model = sh.Augmented(members[0], [Noise(1e-12)]).fit(X, y, offset=offset)
    model.save(tmp_path / "model.json")
    expected = means(clone(members[0]).fit(X, y, offset=offset), slice(None), offset)
    assert_allclose(means(sh.load(tmp_path / "model.json"), slice(None), offset), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: sh.Average([CLASSIFIERS[0], sh.Ridge()]).fit(X, TWO), "mixes classifiers with regressors"),
        (lambda: sh.Average([LinearSVC()]).fit(X, TWO), "no predict_proba"),
        (lambda: sh.Average([RATES[0], sh.Ridge()]).fit(X, COUNTS, offset=OFFSET), "use one link"),
        (lambda: sh.Average([RATES[0], LinearRegression()]).fit(X, COUNTS, offset=OFFSET), "takes no offset"),
        (lambda: sh.Stack(RATES, combiner=sh.Ridge()).fit(X, COUNTS), "outside the range"),
        (lambda: sh.Stack([sh.Ridge()], combiner=RATES[0]).fit(X, COUNTS), "linear models"),
        (lambda: sh.Average(CLASSIFIERS).fit(X, TWO).predict_interval(X), "A class has no interval"),
        (lambda: sh.Average(CLASSIFIERS).fit(X, TWO).risk(X, TWO), "predicts classes"),
        (lambda: sh.Average(RATES).fit(X, COUNTS).explain(X), "needs linear members"),
        (lambda: sh.bias_variance(CLASSIFIERS[0], np.sin), "cannot be a classifier"),
        (lambda: sh.selection_stability(sh.LogisticRegression(), X, TWO), "selects columns"),
    ],
)
def test_what_has_no_meaning_is_refused(attempt, message):
    with pytest.raises(ValueError, match=message):
        attempt()


def test_bias_and_variance_are_those_of_the_mean():
    found = sh.bias_variance(sh.Ridge(lam=1e-9, loss="gamma"), np.exp, repeats=3)
    assert max(found.error, found.deterministic_noise) < 1e-6


@pytest.mark.parametrize("case", CASES)
def test_a_comparisons_errors_are_those_of_its_folds_fits(case):
    _, y, offset = CASES[case]
    found = sh.compare(X, y, cv=PAIRS, **({} if offset is None else {"loss": "poisson", "offset": offset}))
    assert [row.name for row in found][1:] == ["ridge", "lasso", "elastic net"]
    assert found.rows[0].error == pytest.approx(deviance(y, out_of_fold(found.rows[0].model, y, offset)))
    lasso, test = found["lasso"], PAIRS[1][1]
    eta = X[test] @ np.atleast_2d(lasso.fold_coefs[1]).T + lasso.fold_intercepts[1]
    if offset is None:
        odds = np.exp(np.column_stack([0 * eta, eta]) if case == "two" else eta)
        predicted = odds / odds.sum(axis=1, keepdims=True)
    else:
        predicted = np.exp(eta[:, 0] + offset[test])
    assert lasso.fold_errors[1] == pytest.approx(deviance(y[test], predicted))
    assert lasso.skill > 0.05
    assert {"two": "positive class is yes", "three": "a, b, c", "counts": "poisson"}[case] in repr(found)


def test_a_folds_fit_never_sees_its_held_out_targets():
    changed = np.where(np.arange(N) < 50, TWO[::-1], TWO)
    first, second = (sh.compare(X, y, cv=PAIRS)["ridge"].fold_coefs[0] for y in (TWO, changed))
    assert_allclose(first, second, rtol=1e-6)


def test_the_targets_kind_is_seen():
    for y in TWO == "yes", np.where(TWO == "yes", 5.0, 2.0):
        assert sh.compare(X, y, cv=2).classes == tuple(np.unique(y))
    assert len(sh.compare(X, TWO == "yes", cv=2, loss="squared").rows) == 10


def test_streams_and_dask_give_what_memory_does():
    folds = make_folds(stream(X, COUNTS), 2, 0)
    found, expected = compare_folds(folds, loss="poisson"), sh.compare(X, COUNTS, cv=2, loss="poisson")
    assert_allclose(*([(r.error, r.standard_error) for r in each] for each in (found, expected)), rtol=1e-3)
    lazy = sh.Stack(CLASSIFIERS, cv=2).fit(da.from_array(X, (75, 4)), da.from_array(TWO, 75))
    expected = sh.Stack(CLASSIFIERS, cv=2).fit(X, TWO).predict_proba(X)
    assert_allclose(lazy.predict_proba(da.from_array(X, (75, 4))).compute(), expected, rtol=1e-4)


@pytest.mark.parametrize("case", CASES)
def test_stability_under_other_losses(case):
    _, y, offset = CASES[case]
    model = sh.LogisticRegression(0.02, 1) if offset is None else sh.Lasso(lam=0.02, loss="poisson")
    assert {0} <= set(sh.selection_stability(model, X, y, offset=offset, half_samples=20).stable) <= {0, 1}
