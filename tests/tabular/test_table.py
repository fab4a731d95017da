"""TableModel against the plain estimators, and its held-out errors against refitting by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sales import numbers, sales
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor

import shrinkage as sh
from shrinkage.tables import read_table

MODELS = [sh.LeastSquares(), sh.Ridge(), sh.Lasso(), sh.ElasticNet(cv=4), sh.BayesianRegression(), sh.BestSubset()]


def held_out(model, *given):
    parts = list(model.held_out(*given))
    return (np.concatenate([getattr(part, name) for part in parts]) for name in ("actual", "predicted", "weights"))


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("grouped", [False, True])
def test_numbers_give_the_estimators_own_fit(model, grouped):
    frame = numbers()
    extra = (np.arange(120) % 3, np.arange(120) * 7 % 31) if grouped else ()
    ours, plain = sh.TableModel(model).fit(frame, "y", *extra), clone(model).fit(frame.iloc[:, :-1], frame.y, *extra)
    assert_allclose(ours.model_.coef_, plain.coef_, rtol=1e-9, atol=1e-13)
    assert ours.cv_rmse_ == pytest.approx(getattr(plain, "held_out_error_", ours.cv_rmse_**2) ** 0.5)
    assert ours.cv_rmse_ < 1.3 < ours.baseline_rmse_


def test_any_frame_and_any_form_of_target_give_one_model(tmp_path):
    frame = sales()
    frame.to_parquet(tmp_path / "t.parquet")
    X, expected = frame.drop(columns="price"), sh.TableModel(sh.Lasso()).fit(frame, "price").predict(frame)
    for table, y in [
        (X, frame.price),
        (X.set_index(X.index[::-1]), frame.price.tolist()),
        (pl.from_pandas(X), pl.Series(frame.price)),
        (tmp_path / "t.parquet", "PRICE"),
    ]:
        assert_allclose(sh.TableModel(sh.Lasso()).fit(table, y).predict(frame[frame.columns[::-1]]), expected)


def test_a_target_left_in_the_frame_is_no_predictor():
    frame = sales()
    assert "price" not in sh.TableModel(sh.Ridge()).fit(frame, frame.price).columns_


def test_weights_are_repeats_and_rows_without_a_target_are_counted():
    frame = sales()
    frame.loc[:4, "price"] = np.nan
    model = sh.TableModel(sh.Lasso(lam=0.05), drop=["id", "agent"])
    weighted = clone(model).fit(frame, "price", "copies")
    repeated = clone(model).fit(frame.loc[frame.index.repeat(frame.copies)].drop(columns="copies"), "price")
    assert (weighted.n_rows_, weighted.n_dropped_) == (235, 5)
    assert_allclose(weighted.predict(frame), repeated.predict(frame))


def test_a_columns_name_stands_for_all_its_levels():
    frame = sales()
    lasso = sh.Lasso(
        lam=100,
        penalty_weights={"City": 0},
        shrink_toward={"area": 0.5},
        bounds=({"agent": 1, "agent=agent 3": 2}, None),
    )
    model = sh.TableModel(lasso).fit(frame, "price")
    coef = dict(zip(model.encoding_.outputs.names, model.model_.coef_, strict=True))
    assert (coef["area"], coef["agent=agent 0"], coef["agent=agent 3"], coef["age"]) == (0.5, 1, 2, 0)
    assert coef["city=Sion"] - coef["city=Chur"] == pytest.approx(7, abs=1)
    assert len(sh.TableModel(sh.ForwardStepwise(3, forced="age")).fit(frame, "price").model_.path_.subsets[0]) == 2
    for name, cause in ("aera", "did you mean 'area'"), ("id", "left out"):
        with pytest.raises(ValueError, match=cause):
            sh.TableModel(sh.Lasso(penalty_weights={name: 0})).fit(frame, "price")


def test_a_log_target_returns_in_its_own_units():
    frame = sales()
    model = sh.TableModel(sh.Ridge(), log_target=True).fit(frame, "price")
    logged = sh.TableModel(sh.Ridge()).fit(frame.assign(price=np.log(frame.price)), "price")
    assert_allclose(model.predict(frame), np.exp(logged.predict(frame)))
    assert_allclose(model.predict_interval(frame), np.exp(logged.predict_interval(frame)))
    assert_allclose(model.baseline_ + model.explain(frame).sum(axis=1), logged.predict(frame))
    with pytest.raises(ValueError, match=r"row 1, column 'price'.*not above 0"):
        model.fit(frame.assign(price=0), "price")
    assert model.n_rows_ == 240


@pytest.mark.parametrize("model", [sh.Lasso(), None, DecisionTreeRegressor(random_state=0)], ids=repr)
def test_held_out_predictions_give_the_reported_error(model):
    frame = sales()
    fitted = sh.TableModel(model, cv=5).fit(frame, "price", "copies", "agent")
    actual, predicted, weights = held_out(fitted, frame)
    assert np.average((actual - predicted) ** 2, weights=weights) ** 0.5 == pytest.approx(fitted.cv_rmse_)
    assert next(fitted.held_out(frame)).identifiers == frame.id[frame.copies > 0].astype(str).tolist()


def test_many_levels_stay_sparse_and_are_explained():
    frame = sales(1500).assign(street=[f"street {k % 500}" for k in range(1500)])
    model = sh.TableModel(sh.Lasso(lam=0.005), cv=2).fit(frame, "price")
    assert model.encoding_.sparse
    parts, sources = (
        model.model_.explain(model.encoding_.transform(*read_table(frame))),
        model.encoding_.outputs.sources,
    )
    expected = pd.DataFrame(parts.T).groupby(np.array(sources), sort=False).sum().T
    assert_allclose(model.explain(frame), expected, atol=1e-10)


def test_leave_one_out_has_held_out_predictions_too():
    frame = sales()
    model = sh.TableModel(sh.Ridge()).fit(frame, "price")
    actual, predicted, _ = held_out(model, frame)
    assert np.sqrt(np.mean((actual - predicted) ** 2)) == pytest.approx(model.cv_rmse_, rel=0.05)


def test_ordered_folds_predict_each_period_from_the_past():
    frame = numbers(90).assign(day=np.random.default_rng(1).permutation(90) // 2)
    model = sh.TableModel(sh.LeastSquares(), cv=2).fit(frame, "y", time="day")
    X, errors = frame.iloc[:, :6], []
    for start in 15, 30:
        past, period = frame.day < start, frame.day.between(start, start + 14)
        errors += list(LinearRegression().fit(X[past], frame.y[past]).predict(X[period]) - frame.y[period])
    assert model.cv_rmse_ == pytest.approx(np.sqrt(np.mean(np.square(errors))))
    assert "day" not in model.columns_
    assert "day" in sh.TableModel(roles={"day": "number"}, cv=3).fit(frame, "y", time="day").columns_


@pytest.mark.parametrize(("shape", "logged"), [(np.log, ("x",)), (np.positive, ())])
def test_logs_are_taken_where_they_help(shape, logged):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=200)
    model = sh.TableModel(cv=4, linear=True).fit(
        pd.DataFrame({"x": x, "z": rng.normal(size=200)}), shape(x) + rng.normal(0, 0.1, 200)
    )
    assert model.logged_ == logged
    assert model.cv_rmse_ < 0.12


def test_a_folds_own_targets_never_decide_on_its_logs():
    """The first fold's held-out rows tip the whole table against logs, which must not change how they are predicted."""
    x, rows = np.repeat(np.geomspace(0.01, 10, 40), 4), np.arange(160)
    straight, logs, first = x / x.std(), np.log(x) / np.log(x).std(), rows % 4 == 0
    cv, found = [(rows[rows % 4 != k], rows[rows % 4 == k]) for k in range(4)], []
    for share, logged in (0.8, ("x",)), (np.where(first, -1.0, 0.8), ()):
        frame = pd.DataFrame({"x": x, "y": share * logs + (1 - share) * straight})
        model = sh.TableModel(cv=cv, linear=True).fit(frame, "y")
        actual, predicted, _ = held_out(model, frame)
        assert model.logged_ == logged
        assert np.sqrt(np.mean((actual - predicted) ** 2)) == pytest.approx(model.cv_rmse_)
        found.append(predicted[first])
    assert_allclose(*found, atol=1e-3)


def test_foreign_regressors_and_scikit_learns_tools():
    frame = sales().drop(columns="agent")
    X, y = frame.drop(columns="price"), frame.price
    theirs = sh.TableModel(LinearRegression()).fit(X, y)
    assert_allclose(theirs.predict(X), sh.TableModel(sh.LeastSquares()).fit(X, y).predict(X), atol=1e-6)
    assert cross_val_score(sh.TableModel(sh.Lasso()), X, y, cv=2).min() > 0.9
    mixed = sh.Average([sh.Ridge(penalty_weights={"city": 0}), DecisionTreeRegressor()])
    assert sh.TableModel(mixed).fit(X, y).score(X, y) > 0.9
    with pytest.raises(ValueError, match="LinearRegression has no predict_interval"):
        theirs.predict_interval(X)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"y": [1, 2]}, "240 rows but y has 2"),
        ({"y": "prize"}, "did you mean 'price'"),
        ({"y": "city"}, "row 1, column 'city'"),
        ({"y": "price", "sample_weight": "price"}, "cannot also"),
        ({"y": "price", "groups": "agent", "time": "sold"}, "not both"),
    ],
)
def test_bad_requests_are_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        sh.TableModel(sh.Ridge()).fit(sales(), **given)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_target_given_as_a_frame_is_no_predictor(library):
    frame = sales()[["area", "price"]]
    assert sh.TableModel(sh.Ridge()).fit(library(frame), library(frame[["price"]])).columns_ == ("area",)


def test_columns_named_by_numbers():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 4)))
    assert sh.TableModel(sh.Ridge(), drop=frame.columns[2:], roles={1: "number"}).fit(frame, 0).columns_ == ("1",)
    assert sh.TableModel(sh.Ridge()).fit(frame, frame[3]).columns_ == ("0", "1", "2")


def test_names_that_look_different_stay_different():
    x = np.arange(10.0)
    frame = pd.DataFrame({"x²": x**2, "x2": np.cos(x), "y": x**2})
    model = sh.TableModel(sh.LeastSquares()).fit(frame, "y")
    assert model.columns_ == ("x²", "x2")
    assert_allclose(model.predict(frame[["x2", "x²"]]), x**2, atol=1e-9)


def test_letters_that_are_codes_are_not_merged_as_no():
    frame = pd.DataFrame({"grade": list("FNT") * 5, "y": [1, 2, 4] * 5})
    assert_allclose(sh.TableModel(sh.LeastSquares()).fit(frame, "y").predict(frame), frame.y)


def test_the_score_passes_over_rows_with_no_target():
    frame = pd.DataFrame({"x": [0, 1, 2, 3], "y": [0, 2, 1, None]})
    model = sh.TableModel(sh.LeastSquares()).fit(frame, "y")
    assert [model.score(frame, "y"), model.score(frame, frame.y)] == pytest.approx([0.25, 0.25])


@pytest.mark.parametrize(
    ("options", "y", "cause"),
    [
        ({"roles": ["x"]}, [1, 2, 4, 3], "roles must be a dictionary"),
        ({"expand": {"x": 3}}, [1, 2, 4, 3], "expand must be a dictionary"),
        ({"read_options": {"decimal": ","}}, [1, 2, 4, 3], "must be a shrinkage.tables.ReadOptions"),
        ({"cv": [([0, 1], [2])]}, [None, 2, 4, 3], "some have no target"),
        ({}, [None] * 4, "a target in none of its rows"),
        ({}, list("FMMF"), "a target must be numbers"),
    ],
)
def test_bad_options_and_targets_are_named(options, y, cause):
    with pytest.raises(ValueError, match=cause):
        sh.TableModel(sh.Ridge(), **options).fit(pd.DataFrame({"x": [1, 2, 3, 5]}), y)


def test_a_table_model_names_its_inputs_as_scikit_learn_expects():
    frame = sales()
    assert not hasattr(sh.TableModel(), "n_features_in_")
    model = sh.TableModel(sh.Ridge()).fit(frame, "price")
    assert list(model.feature_names_in_) == [name for name in frame.columns if name != "price"]
    assert model.n_features_in_ == frame.shape[1] - 1
