"""A table's target is seen as numbers or classes, and each kind is fitted as the array models fit it."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit, softmax
from sklearn import metrics
from sklearn.base import is_classifier
from sklearn.naive_bayes import GaussianNB

import shrinkage as sh
from shrinkage.tables import rows


def table(n=150):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=n), "b": rng.normal(size=n), "years": rng.uniform(0.5, 3, n)})
    score = frame["a"] + 0.5 * rng.logistic(size=n)
    return frame.assign(
        won=np.where(score > 0.3, "Yes", "No"),
        kind=np.array(["low", "mid", "high"])[np.digitize(score, [-0.5, 0.5])],
        claims=rng.poisson(frame["years"] * np.exp(0.7 * frame["a"])),
    )


TABLE = table()
X = TABLE[["a", "b"]]


def held_out(model, *given):
    parts = [(part.actual, part.predicted) for part in model.held_out(*given)]
    return map(np.concatenate, zip(*parts, strict=True))


@pytest.mark.parametrize(
    ("cells", "settings", "labels", "averaged"),
    [
        ([0, 1], {}, (0, 1), True),
        ([True, False], {}, (False, True), True),
        (["yes", "yes", "YES ", "No", "None", ""], {}, ("No", "yes"), True),
        ([1, 2], {}, (1, 2), True),
        (["M", "F"], {}, ("F", "M"), False),
        (["cat", "cat", " Cat", "dog", "eel", "NA"], {}, ("cat", "dog", "eel"), False),
        ([1, 2, 10], {"loss": "logistic"}, (1, 2, 10), False),
        ([1, 2, 10], {"roles": {"y": "category"}}, (1, 2, 10), False),
        ([0, 1], {"model": sh.LogisticRegression()}, (0, 1), False),
        ([1, 2, 3], {}, None, None),
        ([0, 1], {"model": sh.Lasso()}, None, None),
        ([0, 1], {"loss": "squared"}, None, None),
        ([0, 1], {"roles": {"y": "number"}}, None, None),
    ],
)
def test_kind_seen(cells, settings, labels, averaged):
    frame = pd.DataFrame({"x": range(4 * len(cells)), "y": cells * 4})
    classes = sh.TableModel(**settings).read(frame, "y").special.classes
    assert (classes and classes.labels, classes and classes.averaged) == (labels, averaged)
    assert list(map(type, classes.labels if classes else ())) == list(map(type, labels or ()))


@pytest.mark.parametrize("target", ["won", "kind"])
def test_classifier_is_the_array_model(target, tmp_path):
    frame, plain = X.assign(y=TABLE[target]), sh.LogisticRegression(cv=3).fit(X, TABLE[target])
    model = sh.TableModel(sh.LogisticRegression(cv=3)).fit(frame, "y")
    model.save(tmp_path / "model.json")
    for each in model, sh.load(tmp_path / "model.json"):
        assert is_classifier(each)
        assert list(each.classes_) == list(plain.classes_)
        assert list(each.predict(X)) == list(plain.predict(X))
        np.testing.assert_allclose(each.predict_proba(X), plain.predict_proba(X), atol=1e-6)
        assert each.score(frame, "y") == plain.score(X, TABLE[target])
        link = each.explain(X).sum(axis=-1) + each.baseline_
        np.testing.assert_allclose(link, plain.decision_function(X), atol=1e-5)
        actual, predicted = held_out(each, frame)
        assert 2 * metrics.log_loss(actual, predicted) == pytest.approx(each.cv_error_)
        guessed = predicted > 0.5 if target == "won" else predicted.argmax(axis=1)
        assert each.cv_accuracy_ == pytest.approx(np.mean(guessed == actual))
        assert repr(each.summary()) == repr(model.summary())


def test_default_gives_the_probability_of_yes(tmp_path):
    frame = X.assign(y=TABLE["won"])
    model = sh.TableModel(cv=3).fit(frame, "y")
    np.testing.assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1])
    np.testing.assert_allclose(model.explain(X).sum(axis=1) + model.baseline_, logit(model.predict(X)))
    assert model.score(frame, "y") == pytest.approx(metrics.r2_score(TABLE["won"] == "Yes", model.predict(X)))
    actual, predicted = held_out(model, frame)
    assert model.cv_error_ == pytest.approx(2 * metrics.log_loss(actual, predicted))
    assert model.cv_auc_ == pytest.approx(metrics.roc_auc_score(actual, predicted), abs=1e-3)
    assert model.cv_rmse_**2 == pytest.approx(metrics.brier_score_loss(actual, predicted))
    for words in "the positive class is 'Yes'", "odds ratio", "base rate", "AUC", "accuracy":
        assert words in model.summary()
    model.save(tmp_path / "model.json")
    assert len(next(sh.load(tmp_path / "model.json").held_out(frame)).actual) == len(frame)
    chances = model.predict(X)
    np.testing.assert_array_equal(model.predict_interval(X, 0.9), np.column_stack([chances >= 0.9, chances > 0.1]))


def test_exposure(tmp_path):
    frame, offset = TABLE[["a", "b", "years", "claims"]], np.log(TABLE["years"])
    plain = sh.Ridge(loss="poisson", cv=3).fit(X, TABLE["claims"], offset=offset)
    sh.TableModel(sh.Ridge(loss="poisson", cv=3)).fit(frame, "claims", exposure="years").save(tmp_path / "model.json")
    model = sh.load(tmp_path / "model.json")
    assert model.columns_ == ("a", "b")
    np.testing.assert_allclose(model.predict(frame), plain.predict(X, offset=offset), rtol=1e-6)
    assert metrics.mean_poisson_deviance(*held_out(model, frame)) == pytest.approx(model.cv_error_)
    assert model.score(frame, "claims") == pytest.approx(metrics.r2_score(frame["claims"], model.predict(frame)))
    np.testing.assert_allclose(model.predict_interval(frame), plain.predict_interval(X, offset=offset), rtol=1e-4)
    assert "rate ratio" in model.summary()
    with pytest.raises(ValueError, match="no column 'years', the exposure"):
        model.predict(X)


def test_foreign_classifier():
    frame = X.assign(y=TABLE["kind"])
    model = sh.TableModel(GaussianNB(), cv=3).fit(frame, "y")
    assert list(model.predict(X)) == list(GaussianNB().fit(X, frame["y"]).predict(X))
    assert model.cv_error_ == pytest.approx(2 * metrics.log_loss(*held_out(model, frame)))
    assert model.baseline_error_ == pytest.approx(2 * np.log(3), rel=0.02)


def test_a_class_that_only_the_last_part_has(tmp_path, monkeypatch):
    frame = X.assign(y=TABLE["kind"]).sort_values("y", ignore_index=True)
    model = sh.TableModel(sh.LogisticRegression(lam=0.1), cv=3)
    expected, error = model.fit(frame, "y").predict_proba(X), model.cv_error_
    for k in range(3):
        frame[50 * k : 50 * k + 50].to_csv(tmp_path / f"{k}.csv", index=False)
    monkeypatch.setattr(rows, "HELD_NUMBERS", 0)
    lazy = dd.from_pandas(frame, 2)
    for source in tmp_path, lazy:
        np.testing.assert_allclose(model.fit(source, "y").predict_proba(X), expected, atol=1e-4)
        assert model.cv_error_ == pytest.approx(error, rel=1e-4)
    assert list(model.predict(lazy).compute()) == list(model.predict(frame))
    np.testing.assert_allclose(softmax(model.explain(X).sum(axis=2) + model.baseline_, axis=1), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "target", "exposure", "message"),
    [
        ({"model": sh.Lasso()}, "kind", None, "must be numbers"),
        ({"model": sh.Lasso(), "roles": {"won": "category"}}, "won", None, "Lasso fits numbers"),
        ({"model": sh.Lasso(), "loss": "poisson"}, "claims", None, "the model itself"),
        ({"model": sh.Lasso()}, "claims", "years", "needs the loss poisson"),
        ({"loss": "logistic"}, "won", "years", "an exposure goes with counts"),
        ({"loss": "logistic"}, "a", None, "differs in nearly every row"),
        ({"loss": "poisson", "log_target": True}, "years", None, "already fits the log"),
        ({"loss": "poisson"}, "a", None, "row 2, column 'a'.* is negative"),
        ({"loss": "gamma"}, "claims", None, "tweedie takes zeros"),
        ({"loss": "hinge"}, "won", None, "loss must be"),
        ({}, "claims", "a", "is not an exposure"),
    ],
)
def test_refusals(settings, target, exposure, message):
    with pytest.raises(ValueError, match=message):
        sh.TableModel(**settings).fit(TABLE, target, exposure=exposure)


def test_a_new_class_is_refused_in_a_test():
    model = sh.TableModel(sh.LogisticRegression(lam=0.1)).fit(X, TABLE["kind"])
    with pytest.raises(ValueError, match="'huge' is none of the classes"):
        model.score(X, ["huge"] * len(X))
