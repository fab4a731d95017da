"""One small fitted model of every kind. Run this file to write fixtures for a new version of the model file."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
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


@cache
def fitted(name):
    """The model, and new rows for it. Do not change either."""
    if name.startswith("TableModel"):
        return MODELS[name].fit(houses(), "price"), houses(3, seed=1)
    X, y = numbers()
    return MODELS[name].fit(X, np.column_stack([y, X["c"] - y]) if name == "Ridge" else y), numbers(3, seed=1)[0]


if __name__ == "__main__":
    folder = FIXTURES / f"version-{VERSION}"
    folder.mkdir(parents=True)  # Those of a released version are never written again.
    for name in MODELS:
        model, rows = fitted(name)
        save(model, folder / f"{name}.json")
        expected = {
            "rows": json.loads(rows.to_json(orient="records")),
            "predictions": model.predict(rows).tolist(),
            "intervals": model.predict_interval(rows, 0.8).tolist(),
        }
        (folder / f"{name}.expected").write_text(json.dumps(expected) + "\n")
