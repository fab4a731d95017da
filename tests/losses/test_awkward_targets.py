"""Each awkward target gives a finite, right answer or a clear refusal."""

import numpy as np
import pytest
from loss_problems import LOSSES, model_for, sample, truth_of
from numpy.testing import assert_allclose
from sklearn.model_selection import KFold

import shrinkage as sh

X = np.random.default_rng(0).normal(size=(80, 3))
NOISE = np.random.default_rng(1).normal(size=80)
both_penalties = pytest.mark.parametrize("ratio", [0, 1])


def assert_right(model, loss, X, y, ratio):
    assert truth_of(model, loss, X, y, ratio).violation(model.lam_, model.coef_, model.intercept_) < 1e-6
    assert np.isfinite(model.cv_.error).all()
    assert np.isfinite(model.cv_.standard_error).all()


def test_a_fold_whose_training_rows_lack_a_class_is_left_out():
    y = np.where(np.arange(80) < 5, 2, X[:, 0] + NOISE > 0)
    model = sh.LogisticRegression(cv=KFold(4)).fit(X, y)
    assert_right(model, "multinomial", X, y, 0)
    assert model.cv_.folds == 3
    with pytest.raises(ValueError, match="No fold has every class"):
        sh.LogisticRegression(cv=KFold(2)).fit(X, np.arange(80) // 40)


@both_penalties
@pytest.mark.parametrize("loss", LOSSES[:2])
@pytest.mark.parametrize("rows", [1, 2])
def test_a_class_of_one_or_two_rows(loss, ratio, rows):
    y = np.where(np.arange(80) < rows, 1, 2 * (X[:, 0] + NOISE > 0) * (loss == "multinomial"))
    assert_right(model_for(loss, ratio, cv=3).fit(X, y), loss, X, y, ratio)


@both_penalties
@pytest.mark.parametrize("loss", LOSSES[:2])
def test_separable_classes(loss, ratio):
    y = np.digitize(X[:, 0], [0] if loss == "logistic" else [-0.5, 0.5])
    apart = X + np.outer(y, [2, 0, 0])
    model = model_for(loss, ratio, cv=3).fit(apart, y)
    assert_right(model, loss, apart, y, ratio)
    assert model.score(apart, y) == 1
    for options in {"lam": 0}, {"lam": 0.1, "penalty_weights": [0, 1, 1]}:
        with pytest.raises(ValueError, match="separate the classes"):
            model_for(loss, ratio, **options).fit(apart, y)


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_a_column_that_picks_out_only_zeros_is_named(loss):
    y, marked = (X[:, 0] + NOISE > 0) * (np.arange(80) >= 5), np.column_stack([X, np.arange(80) < 5])
    with pytest.warns(UserWarning, match="Column 3 .* no finite best value"):
        model = model_for(loss, 0, lam=0).fit(marked, y)
    assert_allclose(model.coef_[..., :3], model_for(loss, 0, lam=0).fit(X[5:], y[5:]).coef_, atol=1e-6)


@both_penalties
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_rare_events(loss, ratio):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(3000, 2)), rng.random((3000, 3)) < 0.003])
    y = (rng.random(3000) < np.exp(1.5 * rows[:, 0] - 7)).astype(int)
    assert_right(model_for(loss, ratio, cv=4).fit(rows, y), loss, rows, y, ratio)


@both_penalties
@pytest.mark.parametrize("loss", LOSSES[2:])
def test_a_constant_target(loss, ratio):
    model = model_for(loss, ratio, cv=3).fit(X, np.full(80, 0.7))
    assert_allclose(model.predict(X), 0.7, rtol=1e-12)


@both_penalties
@pytest.mark.parametrize("loss", LOSSES)
def test_a_wild_row(loss, ratio):
    rows, y = sample(loss, 80, 3)
    rows[7, 0], rows[8, 1] = 1e5, -1e5
    model = model_for(loss, ratio, cv=3).fit(rows, y)
    assert_right(model, loss, rows, y, ratio)
    assert np.isfinite(getattr(model, "predict_proba", model.predict)(1e4 * rows)).all()


@pytest.mark.parametrize("loss", LOSSES[2:])
def test_a_wild_target(loss):
    rows, y = sample(loss, 80, 3)
    y[7] = 1e9
    model = model_for(loss, cv=3).fit(rows, y)
    assert_right(model, loss, rows, y, 1)
    if loss == "huber":
        y[7] = 1e3
        assert_allclose(model.predict(rows), model_for(loss, lam=model.lam_).fit(rows, y).predict(rows), atol=1e-4)
        tuned = model_for(loss, cv=3).fit(rows, y).predict(rows)
        y[7] = 999_999
        assert_allclose(model_for(loss, cv=3).fit(rows, y).predict(rows), tuned, atol=0.02)


def test_a_penalty_matrix_moves_a_constant_column():
    rows, y = np.column_stack([X[:, 0], np.ones(80), X[:, 1]]), X[:, 0] + NOISE > 0
    coef = sh.LogisticRegression(penalty_matrix=np.diff(np.eye(3), axis=0), cv=3).fit(rows, y).coef_[0]
    assert coef[1] == pytest.approx((coef[0] + coef[2]) / 2)


@both_penalties
@pytest.mark.parametrize("outliers", [0, 8])
def test_huber_without_noise(ratio, outliers):
    exact = X @ [1, -2, 0] + 3
    model = model_for("huber", ratio, cv=3).fit(X, exact + 50 * (np.arange(80) < outliers))
    assert_allclose(model.predict(X), exact, atol=0.01)


@both_penalties
def test_huber_with_mostly_tied_targets(ratio):
    y = np.maximum(X[:, 0] + NOISE - 1, 0).round()
    assert_right(model_for("huber", ratio, cv=3).fit(X, y), "huber", X, y, ratio)


COUNTS = np.arange(80) % 3
REFUSALS = [
    (sh.Lasso(loss="poisson"), 0 * COUNTS, {}, "zero in every row"),
    (sh.Lasso(loss="tweedie", fit_intercept=False), COUNTS - 1, {}, "zero or positive, but it is -1 in row 0"),
    (sh.Lasso(loss="gamma"), COUNTS, {}, '"tweedie" takes zeros'),
    (sh.Lasso(loss="tweedie", power=3), COUNTS, {}, "power must be from 1"),
    (sh.Lasso(loss="logistic"), COUNTS, {}, "use LogisticRegression"),
    (sh.Lasso(loss="absolute"), COUNTS, {}, "loss must be"),
    (sh.Lasso(loss="huber", threshold=0), COUNTS, {}, "threshold must be"),
    (sh.Ridge(loss="poisson", df=2), COUNTS, {}, "df cannot be set with a loss"),
    (sh.Ridge(loss="poisson"), np.column_stack([COUNTS, COUNTS]), {}, "poisson loss fits one target"),
    (sh.Lasso(loss="huber", per_target=True), COUNTS, {}, "huber loss fits one target"),
    (sh.Ridge(loss="poisson"), COUNTS, {"offset": np.full(80, 365)}, "take its log"),
    (sh.Ridge(loss="poisson"), COUNTS, {"offset": np.full(80, -np.inf)}, "offset"),
    (sh.LogisticRegression(), 0 * COUNTS, {}, "only one class"),
    (sh.LogisticRegression(), NOISE, {}, "continuous"),
    (sh.LogisticRegression(), np.column_stack([COUNTS, COUNTS]), {}, "fits one target"),
    (sh.LogisticRegression(), np.where(COUNTS, COUNTS, np.nan), {}, "none missing"),
    (sh.LogisticRegression(), COUNTS, {"sample_weight": COUNTS}, "class 0 has no row of positive weight"),
    (sh.LogisticRegression(), COUNTS, {"offset": NOISE}, "a column for each class"),
    (sh.LogisticRegression(relax=True), COUNTS, {}, "give l1_ratio=1"),
]


@pytest.mark.parametrize(("model", "y", "more", "reason"), REFUSALS, ids=[row[-1] for row in REFUSALS])
def test_refusals_give_the_reason(model, y, more, reason):
    with pytest.raises(ValueError, match=reason):
        model.fit(X, y, **more)
