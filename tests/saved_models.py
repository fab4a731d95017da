"""One small fitted model of every kind. Run this file to write fixtures for a new version of the model file.

Each fixture is a model file, and beside it what the release that wrote it answered for some new rows.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.model_selection import KFold

import shrinkage as sh
from shrinkage.features.images import Noise, Rotate, Shift
from shrinkage.models.mean import Mean
from shrinkage.saving import VERSION, save
from shrinkage.tables import ReadOptions

FIXTURES = Path(__file__).parent / "fixtures"
NEWEST_FIXTURES = max(FIXTURES.glob("version-*"))
LAMS = [0.01, 1.0, 0.1]
MEMBERS = [sh.Ridge(lam=LAMS), ("greedy", sh.ForwardStepwise(2))]
EXPAND = {"area": "log", "age": "legendre:2", "sold": "trigonometric:1", "floor": "bins:2"}
MODELS = {
    "LeastSquares": sh.LeastSquares(),
    "Ridge": sh.Ridge(lam=LAMS, per_target=True, shrink_toward={"b": 1.0}),
    "Lasso": sh.Lasso(lam=LAMS, relax=True, penalty_weights=[0, 1, 1, np.inf], cv=KFold(3)),
    "ElasticNet": sh.ElasticNet(lam=np.array(LAMS), l1_ratio=(0.2, 0.8), bounds=({"a": 0.0}, np.inf)),
    "BayesianRegression": sh.BayesianRegression(cv=3),
    "Mean": Mean(cv=3),
    "ForwardStepwise": sh.ForwardStepwise(forced=["d"]),
    "OrthogonalMatchingPursuit": sh.OrthogonalMatchingPursuit(2, cv=3),
    "BestSubset": sh.BestSubset(time_limit=np.inf),
    "Average": sh.Average(MEMBERS),
    "Stack": sh.Stack(MEMBERS, cv=4),
    "SelectBest": sh.SelectBest(MEMBERS, cv=3),
    "Augmented": sh.Augmented(sh.Ridge(lam=LAMS), [Shift(right=1), Rotate(10, shape=(2, 2)), Noise(0.1)]),
    "TableModel": sh.TableModel(
        sh.Ridge(lam=LAMS), expand=EXPAND, log_target=True, read_options=ReadOptions(decimal=".")
    ),
    "TableModel-compared": sh.TableModel(drop=["age", "sold", "floor", "garden"], cv=3),
    "LeastSquares-targets": sh.LeastSquares(),
    "Lasso-budget": sh.Lasso(budget=1.0, standardize=False, cv=3),
    "Ridge-smooth": sh.Ridge(lam=LAMS, penalty_matrix=np.diff(np.eye(4), axis=0)),
    "TableModel-typed": sh.TableModel(sh.BayesianRegression(), roles={"grade": "category"}),
    "LogisticRegression": sh.LogisticRegression(LAMS, cv=3),
    "LogisticRegression-classes": sh.LogisticRegression(LAMS, 1, relax=True, cv=3),
    "Lasso-tweedie": sh.Lasso(lam=LAMS, loss="tweedie", power=1.2, cv=3),
    "AdditiveRegression": sh.AdditiveRegression("auto", [("a", "b")], linear=["c"], cv=3),
    "AdditiveClassifier": sh.AdditiveClassifier(),
    "TableModel-additive": sh.TableModel(pairs=[("area", "age")], cv=3),
    "Lasso-groups": sh.Lasso(lam=LAMS, column_groups={"a": "pair", "c": "pair", "d": 7}, cv=3),
    "ElasticNet-targets": sh.ElasticNet(lam=LAMS, multi_task=True, cv=3),
    "ForwardStepwise-groups": sh.ForwardStepwise(column_groups=[0, 1, 0, 2], cv=3),
    "BayesianRegression-groups": sh.BayesianRegression(column_groups={"a": 1, "b": 1}),
    "TableModel-contrasts": sh.TableModel(sh.LeastSquares(errors="robust"), reference={"town": "Bude"}),
    "Ridge-huber": sh.Ridge(lam=LAMS, loss="huber", cv=3),
}


def numbers(n=30, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)).round(3), columns=list("abcd"))
    return X, X.to_numpy() @ [2, -1, 0, 0.5] + 3 + rng.normal(size=n)


def houses(n=40, seed=0):
    rng = np.random.default_rng(seed)
    area, town = rng.lognormal(4, 0.5, n).round(1), rng.choice(["Ayr", "Bude", "Crewe"], n)
    columns = {
        "id": [f"H{k:04}" for k in range(n)],
        "area": area,
        "age": np.where(np.arange(n) % 9 == 1, np.nan, rng.integers(1, 80, n)),
        "floor": rng.integers(0, 6, n),
        "town": np.where(np.arange(n) == 2, "Deal", town),
        "garden": rng.choice(["yes", "no"], n),
        "sold": (np.datetime64("2020-01-01") + rng.integers(0, 900, n)).astype(str),
        "country": "UK",
        "price": (1000 * area * np.where(town == "Bude", 1.5, 1) * rng.lognormal(0, 0.1, n)).round(),
    }
    return pd.DataFrame(columns)


def typed_houses(n=40, seed=0):
    """As a European spreadsheet shows them."""
    frame = houses(n, seed).drop(columns=["age", "country"])
    frame["area"] = [f"{area:.2f}".replace(".", ",") for area in frame["area"]]
    frame["sold"] = pd.to_datetime(frame["sold"]).dt.strftime("%d/%m/%Y")
    frame["town"] = [town.upper() if k % 4 == 1 else town for k, town in enumerate(frame["town"])]
    frame["grade"] = np.resize(["01", "A", "2.0", "NA", "1", "none"], n)
    frame["viewed"] = np.resize(["09:30", "14:00", "17:15"], n)
    return frame


@cache
def fitted(name):
    """The model, and new rows for it. Do not change either."""
    if name.startswith("TableModel"):
        table, count = (typed_houses, 8) if name.endswith("typed") else (houses, 3)
        return MODELS[name].fit(table(), "price"), table(count, seed=1)
    X, y = numbers()
    if is_classifier(MODELS[name]):
        y = np.array(["low", "middle", "high"])[np.digitize(y, [2, 4])] if name != "LogisticRegression" else y > 3
    y = np.maximum(y, 0) if name.endswith("tweedie") else y
    if name.endswith("targets"):
        return MODELS[name].fit(X, pd.DataFrame({"u": y, "v": X["c"] - y})), numbers(3, seed=1)[0]
    return MODELS[name].fit(X, np.column_stack([y, X["c"] - y]) if name == "Ridge" else y), numbers(3, seed=1)[0]


def answers(model, rows):
    """Whichever of these the model gives."""
    found = {"predictions": model.predict(rows), "explanations": model.explain(rows)}
    if is_classifier(model):
        return found | {"probabilities": model.predict_proba(rows)}
    if getattr(model, "loss", None) == "tweedie":
        return found
    return found | {"intervals": model.predict_interval(rows, 0.8)}


if __name__ == "__main__":
    folder = FIXTURES / f"version-{VERSION}"
    folder.mkdir(parents=True)  # Those of a released version are never written again.
    for name in MODELS:
        model, rows = fitted(name)
        save(model, folder / f"{name}.json")
        expected = {
            "rows": json.loads(rows.to_json(orient="records")),
            **{key: values.tolist() for key, values in answers(model, rows).items()},
            "summary": repr(model.summary()),
        }
        (folder / f"{name}.expected").write_text(json.dumps(expected) + "\n")
