"""Additive fits, log targets and several targets, from the command line."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sales import curved, numbers

import shrinkage as sh
from shrinkage.display.sheet import number

FIT = "fit curved.csv --target y --folds 2 "


@pytest.fixture(autouse=True)
def _curved(shell):
    curved().to_csv("curved.csv", index=False)


def printed(shell, line):
    done = shell(line)
    assert done.code == 0, done.err
    return done.out


def test_an_additive_default_takes_every_flag(shell):
    found = json.loads(printed(shell, FIT + "--json --stability --test curved.csv --out m.json"))
    terms = {term["name"]: term for term in found["terms"]}
    assert (found["model"], found["terms"][0]["name"], "coefficients" in found) == ("additive", "dose", False)
    assert terms["paid"]["x"] == ["no", "yes"]
    x, values, lower, upper = (np.array(terms["dose"][key]) for key in ("x", "values", "lower", "upper"))
    assert np.corrcoef(values, np.sin(x))[0, 1] > 0.99
    assert (lower < values).all()
    assert (values < upper).all()
    assert found["comparison"][-1]["cv_rmse"] == found["cv_rmse"] > found["test_rmse"]
    assert "age" in found["stability"]["stable"]

    rows = pd.read_csv(io.StringIO(printed(shell, "predict m.json curved.csv --explain --interval 0.9")))
    np.testing.assert_allclose(rows.baseline + rows.filter(like="effect of").sum(axis=1), rows.prediction, atol=1e-6)
    assert 0.85 < curved().y.between(rows.lower, rows.upper).mean() < 0.99


def test_named_pairs_and_lines(shell):
    line = FIT + "--model additive --pairs AGE:site --linear age --json"
    terms = {term["name"]: term for term in json.loads(printed(shell, line))["terms"]}
    assert np.shape(terms["age × site"]["values"]) == tuple(map(len, terms["age × site"]["x"]))
    assert terms["age"]["df"] <= 1
    assert "(0 pairs)" in printed(shell, FIT + "--pairs 0")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--pairs dose", "--pairs takes"),
        ("--pairs dose:dose", "twice"),
        ("--pairs dose:agee", "agee"),
        ("--linear site", "category"),
        ("--model lasso --pairs 2", "--model additive"),
        ("--pairs 2 --bounds 0:", "only one"),
        ("--target age", "default fit fits one target"),
        ("--target age --model stepwise", "ForwardStepwise fits one target"),
        ("--target age --model ridge --loss huber", "huber loss fits one target"),
        ("--target age --model ridge --report r.html", "one target"),
        ("--target age --weights age --model ridge", "cannot also"),
    ],
)
def test_refusals(shell, flags, message):
    done = shell(FIT + flags)
    assert (done.code, message in done.err) == (1, True), done.err


def test_linear_models_have_one_figure_when_folds_differ_on_logs(shell):
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.6, 90)
    pd.DataFrame({"x": x, "y": x**0.4 + 0.2 * rng.normal(size=90)}).to_csv("t.csv", index=False)
    model = sh.TableModel(linear=True, cv=5).fit("t.csv", "y")
    assert len({id(fit.encoding) for fit in model._fold_fits}) == 2
    (held,) = model.held_out("t.csv")
    assert np.mean((held.actual - held.predicted) ** 2) == pytest.approx(model.cv_error_)
    assert model.comparison_[model.comparison_.recommended].error == model.cv_error_
    text = printed(shell, "fit t.csv --target y --model lines --folds 5 --report r.html")
    (kept,) = (line for line in text.splitlines() if " tied " in line)
    assert number(model.cv_rmse_) in kept
    assert f"held-out {number(model.cv_rmse_)}" in text
    assert Path("r.html").read_text().count(f">{model.cv_rmse_:#.4g}<") == 2


@pytest.mark.parametrize("model", ["ridge", "additive"])
def test_a_log_target_gives_the_mean_too(shell, model):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=2000)
    pd.DataFrame({"x": x, "y": (y := np.exp(x + 0.7 * rng.normal(size=2000)))}).to_csv("t.csv", index=False)
    found = json.loads(printed(shell, f"fit t.csv --target y --log-target --model {model} --json --out m.json"))
    rows = pd.read_csv(io.StringIO(printed(shell, "predict m.json t.csv --mean")))
    assert found["smearing"] == pytest.approx(np.exp(0.7**2 / 2), rel=0.02)
    assert rows.prediction.sum() / 0.85 < y.sum() == pytest.approx(rows["mean"].sum(), rel=0.02)
    for column, key in ("prediction", "median_rmse"), ("mean", "mean_rmse"):
        assert found[key] == pytest.approx(np.sqrt(np.mean((rows[column] - y) ** 2)), rel=0.005)


@pytest.mark.parametrize(("name", "model"), [("ridge", sh.Ridge()), ("lasso", sh.Lasso()), ("ols", sh.LeastSquares())])
def test_several_targets(shell, name, model):
    frame = numbers()
    frame.loc[3, "x5"] = np.nan
    frame.to_csv("t.csv", index=False)
    X, Y = frame.dropna().iloc[:, :5], frame.dropna()[["y", "x5"]]
    line = f"fit t.csv --target y,x5 --model {name} --test t.csv --out m.json"
    assert "x5: (intercept)" in printed(shell, line)
    found, expected = json.loads(printed(shell, line + " --json")), model.fit(X, Y).predict(frame.iloc[:, :5])
    assert list(found["coefficients"]["x5"].values()) == pytest.approx(model.coef_[1])
    assert (found["dropped_rows"], found["test_rmse"]) == (1, pytest.approx(found["training_rmse"]))
    rows = pd.read_csv(io.StringIO(printed(shell, "predict m.json t.csv --interval 0.9 --explain")))
    np.testing.assert_allclose(rows[["prediction of y", "prediction of x5"]], expected, rtol=1e-6)
    np.testing.assert_allclose(rows.filter(like="for x5").sum(axis=1), expected[:, 1], rtol=1e-6)
    assert rows["prediction of x5"].between(rows["lower of x5"], rows["upper of x5"]).all()
    table = sh.TableModel(model).fit(X, Y)
    assert (table.targets_, table.score(X, Y)) == (("y", "x5"), pytest.approx(model.score(X, Y)))


def test_a_code_in_any_target_is_refused(shell):
    numbers().assign(x0=lambda frame: frame.x0.mask(frame.index < 3, -999)).to_csv("t.csv", index=False)
    assert "'x0': -999" in shell("fit t.csv --target y,x0 --model ridge").err


@pytest.mark.parametrize("flags", ["site --model average --loss logistic", "count --model stack --exposure age"])
def test_ensembles_of_other_losses(shell, flags):
    curved(90).assign(count=lambda frame: frame.dose.round()).to_csv("t.csv", index=False)
    line = f"fit t.csv --folds 2 --drop y,paid --target {flags} --out m.json"
    assert json.loads(printed(shell, line + " --json"))["cv_error"] > 0
    assert "held-out" in sh.load("m.json").summary()
    assert len(printed(shell, "predict m.json t.csv").splitlines()) == 91
