"""A loaded model is the saved one, today and from the files of every earlier version."""

import dataclasses
import datetime
import decimal
import fractions
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from problems import regression
from saved_models import FIXTURES, MODELS, NEWEST_FIXTURES, answers, fitted, houses, numbers
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, RepeatedKFold, TimeSeriesSplit

import shrinkage as sh
from shrinkage.features.images import Noise
from shrinkage.saving import VERSION, save
from shrinkage.saving.kinds import KINDS


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def reloaded(model, path):
    save(model, path)
    return sh.load(path)


def assert_same(a, b):
    """To the bit, all the way down. Paths are compared by what they show."""
    if isinstance(a, BaseEstimator):
        assert type(a) is type(b)
        assert_same(a.get_params(deep=False), b.get_params(deep=False))
        left_out = {*KINDS[type(a).__name__].omitted, "seen_", "comparison_"}  # The last two have their own tests.
        assert_same(*({k: v for k, v in vars(m).items() if k.endswith("_") and k not in left_out} for m in (a, b)))
    elif dataclasses.is_dataclass(a):
        names = [f.name for f in dataclasses.fields(a) if f.name[0] != "_"]
        for name in names + [name for name in ("coefs", "intercepts", "gaps", "budgets") if hasattr(a, name)]:
            assert_same(getattr(a, name), getattr(b, name))
    elif isinstance(a, dict):
        assert a.keys() == b.keys()
        assert_same(list(a.values()), [b[key] for key in a])
    elif isinstance(a, list | tuple):
        assert type(a) is type(b)
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif sp.issparse(a):
        assert_same(a.toarray(), b.toarray())
    elif isinstance(a, np.ndarray | float):
        np.testing.assert_array_equal(a, b, strict=True)
    else:
        assert a == b or (type(a) is type(b) and vars(a) == vars(b))


@pytest.mark.parametrize("name", MODELS)
def test_a_loaded_model_is_the_same(name, path):
    model, rows = fitted(name)
    loaded = reloaded(model, path)
    assert_same(model, loaded)
    for ours, theirs in zip(answers(loaded, rows).values(), answers(model, rows).values(), strict=True):
        assert ours.tobytes() == theirs.tobytes()
    assert repr(loaded.summary()) == repr(model.summary())


VARIANTS = [
    sh.LeastSquares(bounds=(0, None), cv=3),
    sh.LeastSquares(fit_intercept=False),
    sh.Ridge(),
    sh.Ridge(lam=0.0),
    sh.Ridge(df=2),
    sh.Ridge(budget=0.5, cv=TimeSeriesSplit(3)),
    sh.Ridge(budget=0.0),
    sh.Ridge(bounds=(np.array([0, -np.inf] * 3), [None, 0.1] * 3), shrink_toward=0.3),
    sh.Ridge(penalty_matrix=sp.csr_array(np.diff(np.eye(6), axis=0))),
    sh.Lasso(budget=1.0),
    sh.Lasso(per_target=True, rule="1se", cv=RepeatedKFold(n_splits=3, n_repeats=2, random_state=1)),
    sh.Lasso(lam=np.float32(0.5), penalty_weights=np.arange(6)),
    sh.ElasticNet(lam=1e9),
    sh.BayesianRegression(np.ones(6), np.eye(6) + 1, 2.0),
    sh.BayesianRegression(prior_variance=[0, 1, 1, 1, 1, 2]),
    sh.ForwardStepwise(criterion="bic"),
    sh.BestSubset(0),
    sh.Stack([sh.Average([sh.Lasso(), sh.Ridge()]), sh.LeastSquares()], combiner=sh.Ridge(), cv=4),
    sh.Augmented(sh.LeastSquares(), []),
    sh.Augmented(sh.BayesianRegression(), Noise(0.1)),
]


@pytest.mark.parametrize("model", VARIANTS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize(("n", "targets"), [(40, 0), (40, 1), (40, 3), (5, 0)])
def test_options_and_shapes(model, n, targets, path):
    X, y = regression(n, 6)
    X[:, 4] = 7  # A constant column has no standard error.
    if targets and model.__sklearn_tags__().target_tags.multi_output:
        y = y[:, None] + X[:, :targets]
    loaded = reloaded(model := clone(model).fit(X, y), path)
    assert_same(model, loaded)
    for rows in X, X[:1], np.asfortranarray(X), sp.csr_array(X):
        assert loaded.predict(rows).tobytes() == model.predict(rows).tobytes()
    json.loads(path.read_text(), parse_constant=pytest.fail)


LABELS = [
    [False, True],
    [-1, 2**60 + 1, 2**60 + 2],
    [0.5, 1.5],
    ["1", "nan", "é"],
    np.array(["no", "yes"], object),
    [b"a", b"\xff"],
    np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
    np.array([1, 2], "timedelta64[D]"),
    [datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)],
    [pd.Timestamp("2020-01-01", tz="UTC"), pd.Timestamp("2021-01-01", tz="UTC")],
    [decimal.Decimal("0.1"), decimal.Decimal("0.2")],
]


@pytest.mark.parametrize("labels", LABELS, ids=lambda labels: str(labels[0]))
def test_labels_keep_their_type(labels, path):
    X, y = numbers()[0], np.resize(labels, 30)
    loaded = reloaded(model := sh.LogisticRegression(0.1).fit(X, y), path)
    assert (loaded.classes_ == np.unique(y)).all()
    assert_same(model.predict(X), loaded.predict(X))


def test_labels_that_json_cannot_hold_are_refused(path):
    model = sh.LogisticRegression(0.1).fit(numbers()[0], [fractions.Fraction(1, 3), fractions.Fraction(1, 2)] * 15)
    with pytest.raises(ValueError, match=r"model\.classes holds a Fraction"):
        model.save(path)


@pytest.mark.parametrize("name", MODELS)
def test_every_attribute_is_stored_or_omitted(name, path):
    model = fitted(name)[0]
    assert set(vars(model)) - set(vars(reloaded(model, path))) <= set(KINDS[type(model).__name__].omitted)


def test_every_public_model_has_a_kind_and_a_fixture():
    public = {name for name in sh.__all__ if hasattr(getattr(sh, name), "predict")}
    assert public <= set(KINDS) <= {file.stem for file in NEWEST_FIXTURES.iterdir()}


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("version-*/*.json")), ids=lambda f: f"{f.parent.name}/{f.stem}")
def test_files_of_every_version_still_open(file):
    model, expected = sh.load(file), json.loads(file.with_suffix(".expected").read_text())
    rows = pd.DataFrame(expected["rows"])
    found = answers(model, rows)
    for key in expected.keys() - {"rows", "summary"}:
        if found[key].dtype.kind == "f":
            np.testing.assert_allclose(found[key], expected[key], rtol=1e-12)
        else:
            assert found[key].tolist() == expected[key]
    assert repr(model.summary()) == expected["summary"]


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("version-*/*.json")), ids=lambda f: f"{f.parent.name}/{f.stem}")
def test_a_file_saved_again_keeps_every_part_in_the_newest_version(file, path):
    def keeps(new, old):
        if isinstance(old, dict):
            return all(keeps(new[key], old[key]) for key in old)
        return len(new) == len(old) and all(map(keeps, new, old)) if isinstance(old, list) else new == old

    save(sh.load(file), path)
    new, old = (json.loads(each.read_text()) for each in (path, file))
    assert new["version"] == VERSION
    assert keeps(new["model"], old["model"])


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text()

    def by_name(key, value):
        return list(value.values()) if key == "spellings" else value  # Its keys are the table's columns.

    def keys(part):
        if isinstance(part, dict):
            for key, value in part.items():
                yield key
                yield from () if key in ("parameters", "left_out") else keys(by_name(key, value))
        for value in part if isinstance(part, list) else ():
            yield from keys(value)

    used = {key for file in FIXTURES.glob("version-*/*.json") for key in keys(json.loads(file.read_text()))}
    assert used - set(re.findall(r"`(\w+)`", manual)) == set()


@pytest.mark.parametrize("kind", [sh.Average, sh.Stack, sh.SelectBest])
def test_ensembles_of_wrapped_models(kind, path):
    frame = houses()
    tables = [sh.TableModel(sh.Ridge(), log_target=True), sh.TableModel(sh.LeastSquares())]
    copies = [sh.Augmented(sh.Ridge(), Noise(0.1)), sh.Lasso()]
    for members, (X, y) in (tables, (frame.drop(columns="price"), frame["price"])), (copies, numbers()):
        model = kind(members, cv=2).fit(X, y)
        assert np.array_equal(reloaded(model, path).predict(X), model.predict(X))


def test_a_comparison_keeps_its_table_and_its_model(path):
    model = fitted("TableModel-compared")[0]
    loaded = reloaded(model, path)
    assert repr(loaded.comparison_) == repr(model.comparison_)
    assert loaded.comparison_.model is loaded.model_


@pytest.mark.parametrize("d", [3, 40])
def test_a_bayesian_model_goes_on_learning(d, path):
    X, y = regression(30, d)
    loaded = reloaded(sh.BayesianRegression(0, 1.0, 1.0).fit(X[:20], y[:20]), path).partial_fit(X[20:], y[20:])
    centred = X - X.mean(axis=0)
    np.testing.assert_allclose(
        loaded.coef_, np.linalg.solve(centred.T @ centred + np.eye(d), centred.T @ y), atol=1e-10
    )


def test_wide_rows_are_not_in_the_file(path):
    X, y = regression(8, 30)
    factor = reloaded(sh.BayesianRegression().fit(X, y), path).seen_.factor
    assert not np.tril(factor, -1).any()
    centred = X - X.mean(axis=0)
    assert np.abs(np.abs(factor[:, None, :-1]) - np.abs(centred)).max(axis=2).min() > 0.01


@pytest.mark.parametrize("kind", [sh.Ridge, sh.Lasso, sh.BayesianRegression, sh.ForwardStepwise])
def test_the_file_does_not_grow_with_the_rows(kind, path):
    sizes = []
    for n in 2_000, 40_000:
        X, y = regression(n, 4)
        kind(cv=list(KFold(3).split(X))).fit(X, y).save(path)
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.3 * sizes[0] < 150_000


FOLD_NUMBERS = np.arange(30) % 3


@pytest.mark.parametrize(
    "cv",
    [
        [(np.arange(20), np.arange(20, 30))],
        PredefinedSplit(FOLD_NUMBERS),
        FOLD_NUMBERS,
        FOLD_NUMBERS.tolist(),
        pd.Series(FOLD_NUMBERS),
        pd.Series(FOLD_NUMBERS).map("fold {}".format),
        pl.Series(FOLD_NUMBERS),
        range(30),
    ],
    ids=lambda cv: type(cv).__name__,
)
def test_folds_by_row_number_are_not_silently_replaced(cv, path):
    X, y = numbers()
    loaded = reloaded(reloaded(sh.Lasso(cv=cv).fit(X, y), path), path)
    with pytest.raises(ValueError, match="set cv before fitting"):
        clone(loaded).fit(X, y)
    assert loaded.set_params(cv=3).fit(X, y).cv_.folds == 3


def test_a_loaded_model_fits_again_as_before(path):
    (X, y), groups = numbers(), np.arange(30) // 3
    model = sh.Lasso(cv=GroupKFold(3), penalty_weights=pd.Series({"c": np.inf, "a": 0})).fit(X, y, groups=groups)
    assert_same(clone(reloaded(model, path)).fit(X, y, groups=groups).coef_, model.coef_)


@pytest.mark.parametrize(("model", "targets"), [(sh.Lasso(), 1), (sh.Ridge(), 1), (sh.Ridge(), 2), (sh.Ridge(), 12)])
def test_a_wide_path_is_compact(model, targets, path):
    X, y = regression(40, 4000)
    X *= 10.0 ** np.linspace(-5, 5, 4000)
    model.fit(X, y[:, None] + X[:, 2000 : 2000 + targets])
    coefs, stored = model.path_.coefs, reloaded(model, path).path_.coefs
    assert path.stat().st_size < coefs.nbytes / 2
    assert np.array_equal(stored == 0, coefs == 0)
    assert (np.abs(stored - coefs).max(axis=0) <= 1e-9 * np.abs(coefs).max(axis=0)).all()


class Tweaked(sh.Ridge):
    pass


def mirrored(X):
    return -X


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (sh.Augmented(sh.Ridge(), [mirrored]), r"transforms\[0\] is the function mirrored"),
        (sh.Average([sh.Ridge(), LinearRegression()]), r"models\[1\] is a LinearRegression from sklearn"),
        (sh.TableModel(LinearRegression()), "model is a LinearRegression"),
        (sh.Lasso(cv=type("Mine", (KFold,), {})(3)), "cv is a Mine"),
        (Tweaked(), "is a Tweaked"),
        (LinearRegression(), "is a LinearRegression"),
    ],
)
def test_what_cannot_be_saved_is_named_and_nothing_is_written(model, words, path):
    path.write_text("earlier")
    model.fit(houses(), "price") if isinstance(model, sh.TableModel) else model.fit(*numbers())
    with pytest.raises(ValueError, match=words):
        save(model, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize("model", [sh.Lasso(), sh.TableModel()])
def test_an_unfitted_model_is_refused(model, path):
    with pytest.raises(NotFittedError):
        model.save(path)
